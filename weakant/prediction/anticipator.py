"""Predict the next action in any video, from a trained model's folder alone."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from weakant import params
from weakant.backbones.backend import Backend
from weakant.datasets.sources import MAX_OVERRUN_S
from weakant.errors import WeakantError
from weakant.features import ticks
from weakant.features.blocks import blocks
from weakant.machine import check_device
from weakant.model.forecaster import Forecaster
from weakant.model.predictor import Predictor
from weakant.model.saving import Model, load_model
from weakant.prediction.extraction import Extraction
from weakant.prediction.records import Prediction
from weakant.prediction.stepping import Stepper, within
from weakant.prediction.stream import Stream
from weakant.prediction.windows import after_windows
from weakant.video.arrays import ArrayVideo
from weakant.video.source import Video, open_video, scan
from weakant.video.timeline import Window

Source = str | Path | np.ndarray  # a file, a folder of numbered images, or RGB uint8[T, H, W, 3]
_SHORTEST_S = 0.01


class Anticipator:
    """Images need `fps`, and an array of frames either `fps` or `times_s`."""

    def __init__(self, folder: Path, model: Model, extraction: Extraction) -> None:
        self.folder, self.model, self.params, self._extraction = folder, model, model.params, extraction
        self._warm = False

    @classmethod
    def load(cls, folder: str | Path, *, device: str = "auto", trust: bool = False) -> Self:
        """Open a model that `dvc repro` wrote, such as `data/model`.

        No code in it is run, unless it is from your own project or you `trust` it. Only a model with
        its own YOLO or mmpose weights has any.
        """
        params.check({"runtime": {"device": device}}, origin="this device")
        check_device(device)
        saved = load_model(Path(folder))
        backend = Backend.choose(device, saved.model.params.runtime.precision)
        if isinstance(saved.model, Predictor):
            saved.model.to(backend.device)
        return cls(Path(folder), saved.model, Extraction(Path(folder), saved, backend, trusted=trust))

    def predict(
        self,
        video: Source,
        start_s: float,
        stop_s: float,
        *,
        earlier: Sequence[Window] = (),
        fps: float | None = None,
        times_s: ArrayLike | None = None,
    ) -> Prediction:
        """Watch from `start_s` up to, not including, `stop_s`, and nothing else.

        A history model also reads the windows of the `earlier` actions, oldest first, if they are given.
        The forecaster then watches from the first of them.
        """
        with closing(_open(video, fps, times_s)) as reader:
            duration_s = reader.timeline.duration_s
            for start, stop in [*earlier, (start_s, stop_s)]:
                if not (0 <= start < stop <= min(stop_s, duration_s + MAX_OVERRUN_S) and start < duration_s):
                    raise WeakantError(
                        f"cannot watch {start:g} to {stop:g} s of {reader.path}, which lasts "
                        f"{duration_s:g} s; a window starts at 0 or later, stops after it starts, and "
                        "follows the earlier ones"
                    )
            if isinstance(reader, ArrayVideo) and stop_s <= reader.timeline.times_s[0]:
                raise WeakantError(
                    f"the array's first frame is at {reader.timeline.times_s[0]:g} s, after {stop_s:g}"
                )
            window = float(start_s), min(float(stop_s), duration_s)
            if isinstance(self.model, Predictor):
                found = after_windows(self.model, self._extraction, reader, [*earlier, window])
            else:
                found = self._after_stretch(reader, min(start for start, _ in [*earlier, window]), window[1])
            if found is None:
                raise WeakantError(f"{reader.path} is damaged between {window[0]:g} and {window[1]:g} s")
            return replace(found, start=window[0], stop=window[1])

    def timeline(
        self,
        video: Source,
        *,
        every_s: float | None = None,
        fps: float | None = None,
        times_s: ArrayLike | None = None,
    ) -> Iterator[Prediction]:
        """A prediction for each step of an unsegmented video, or only the latest at every `every_s`.

        No prediction uses a frame at or after its `stop`. Damaged steps are left out, with a warning.
        """
        if every_s is not None and not _SHORTEST_S <= every_s < np.inf:
            raise WeakantError(f"predictions should be at least {_SHORTEST_S} s apart; got {every_s:g}")
        step_s = self._forecaster().step_s
        found = self._along(_open(video, fps, times_s))
        return found if every_s is None else _thinned(found, step_s, every_s)

    def stream(self) -> Stream:
        """For frames that arrive one by one. Several streams can share this model."""
        if not self._warm:  # the first use of each kernel is slow, and a live source would not wait
            rehearsal, step_s = Stream(self._forecaster(), self._extraction), self._forecaster().step_s
            for time_s in 0, step_s / 2, step_s:
                rehearsal.push(np.zeros((360, 640, 3), np.uint8), time_s)
            self._warm = True
        return Stream(self._forecaster(), self._extraction)

    def prepare(self, *, timeline: bool = True) -> None:
        """Load the pretrained networks now, rather than on first use."""
        if timeline:
            self._forecaster()
        self._extraction.networks()

    def _forecaster(self) -> Forecaster:
        if not isinstance(self.model, Forecaster):
            raise WeakantError(
                f"{self.folder} learned from whole segments, so it cannot predict along a video. Give it a "
                "window with --start and --stop, or set model.sequence: forecaster and run `dvc repro`"
            )
        return self.model

    def _along(self, reader: Video) -> Iterator[Prediction]:
        model, origin_s = self._forecaster(), 0.0
        if isinstance(reader, ArrayVideo):
            origin_s = ticks.origin(model.step_s, reader.timeline.times_s[0])
        with closing(reader):
            frames = ticks.from_origin(reader.timeline, origin_s)
            stepper = Stepper(model, self._extraction, frames, origin_s)
            stepper.plan(frames, float(ticks.step_ends(model.step_s, frames.duration_s)[-1]))
            for found in _answers(stepper, reader, origin_s):
                yield within(found, reader.timeline.duration_s)
            stepper.warn_of_damage(reader.path)

    def _after_stretch(self, reader: Video, start_s: float, stop_s: float) -> Prediction | None:
        """The grid is laid so that a step ends at `stop_s`. The first step may be a short one."""
        model, (first, last) = self._forecaster(), reader.timeline.span((start_s, stop_s))
        length_s = max(1, math.ceil((stop_s - start_s) / model.step_s - 1e-6)) * model.step_s
        origin_s = round(stop_s - length_s, 6)
        frames = ticks.from_origin(reader.timeline, origin_s)
        stepper = Stepper(model, self._extraction, frames, origin_s)
        stepper.plan(replace(frames, times_s=frames.times_s[first : last + 1]), length_s, first)
        found = list(_answers(stepper, reader, origin_s))
        if stepper.damaged_s:
            return None
        for earlier in found[:-1]:
            found[-1].evidence.nodes |= earlier.evidence.nodes
            found[-1].evidence.skeletons |= earlier.evidence.skeletons
        return found[-1]


def is_latest(prediction: Prediction, step_s: float, every_s: float) -> bool:
    """Whether a multiple of `every_s` comes before the next step's prediction does."""
    return math.ceil((prediction.stop - 1e-6) / every_s) * every_s < prediction.stop + step_s - 1e-6


def _thinned(predictions: Iterator[Prediction], step_s: float, every_s: float) -> Iterator[Prediction]:
    """A video that is shorter than `every_s` gives its last."""
    last, any_given = None, False
    for last in predictions:
        if is_latest(last, step_s, every_s):
            any_given = True
            yield last
    if last and not any_given:
        yield last


def _open(video: Source, fps: float | None, times_s: ArrayLike | None) -> Video:
    if isinstance(video, str | Path):
        return open_video(Path(video), scan(Path(video), fps))
    return ArrayVideo(video, fps, times_s)


def _answers(stepper: Stepper, reader: Video, origin_s: float) -> Iterator[Prediction]:
    def time_of(frame: int) -> float:
        return float(reader.timeline.times_s[frame])

    with closing(
        blocks(stepper.one_pass, ticks.from_origin(reader.timeline, origin_s), lambda: reader)
    ) as coming:
        for block in coming:
            stepper.one_pass.push(block)
            yield from stepper.answers(time_of)
    yield from stepper.answers(time_of)

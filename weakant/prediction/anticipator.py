"""Predict the next action in any video, from a trained model's folder alone."""

import warnings
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch

from weakant import fingerprint, params
from weakant.backbones import catalog, use
from weakant.backbones.backend import Backend
from weakant.datasets.sources import MAX_OVERRUN_S
from weakant.datasets.task import TOP
from weakant.errors import WeakantError
from weakant.machine import check_device
from weakant.model.predictor import Predictor
from weakant.model.saving import load_model
from weakant.prediction.observer import Observer, Sight
from weakant.video.timeline import Window

_SHORTEST_S = 0.01


class Guess(NamedTuple):
    label: str
    probability: float


@dataclass(frozen=True)
class Prediction:
    """What the model makes of the window from `start` up to `stop`, in seconds."""

    start: float
    stop: float
    next: list[Guess]  # the top five, best first
    current: Guess  # the action under way at `stop`
    seconds_to_next: float  # expected, from `stop`
    sight: Sight = field(repr=False, compare=False)
    attention: np.ndarray = field(repr=False, compare=False)  # the person's: float32[P, K]

    def to_json(self) -> dict[str, Any]:
        return {
            "start": self.start,
            "stop": self.stop,
            "next": [guess._asdict() for guess in self.next],
            "current": self.current._asdict(),
            "seconds_to_next": self.seconds_to_next,
        }


class Anticipator:
    def __init__(self, folder: Path, predictor: Predictor, weights: dict[str, Any], backend: Backend) -> None:
        self.folder, self.predictor, self.params = folder, predictor, predictor.params
        self._weights, self._backend = weights, backend

    @classmethod
    def load(cls, folder: str | Path, *, device: str = "auto") -> Self:
        """Open a model that `dvc repro` wrote, such as `data/model`. No code in it is run."""
        params.check({"runtime": {"device": device}}, origin="this device")
        check_device(device)
        predictor, extraction = load_model(Path(folder))
        if any(fingerprint.of_code(module) != code for module, code in extraction["code"].items()):
            warnings.warn(
                f"weakant's extraction code has changed since {folder} was trained, so features may "
                "differ from those that it learned; `dvc repro` trains it again",
                stacklevel=2,
            )
        if predictor.params.model.uses("motion") and predictor.params.motion.modality == "imported":
            raise WeakantError(f"{folder} learned from imported features, which weakant cannot compute")
        backend = Backend.choose(device, predictor.params.runtime.precision)
        return cls(Path(folder), predictor.to(backend.device), extraction["networks"], backend)

    def predict(
        self, video: str | Path, start_s: float, stop_s: float, *, earlier: Sequence[Window] = ()
    ) -> Prediction:
        """Watch from `start_s` up to, not including, `stop_s`.

        A history model also reads the windows of the `earlier` actions, oldest first, if they are given.
        """
        with closing(Observer(Path(video), self.params, self._networks, self._backend)) as observer:
            duration_s = observer.timeline.duration_s
            for start, stop in [*earlier, (start_s, stop_s)]:
                if not (0 <= start < stop <= min(stop_s, duration_s + MAX_OVERRUN_S) and start < duration_s):
                    raise WeakantError(
                        f"cannot watch {start:g} to {stop:g} s of {video}, which lasts {duration_s:g} s; "
                        "a window starts at 0 or later, stops after it starts, and follows the earlier ones"
                    )
            history = [observer.see(window) for window in deque(earlier, self._length - 1)]
            window = float(start_s), min(float(stop_s), duration_s)
            return self._answer(window, [*history, observer.see(window)])

    def timeline(self, video: str | Path, *, every_s: float | None = None) -> Iterator[Prediction]:
        """Slide over an unsegmented video, predicting every `every_s` (default: a window's length).

        No prediction uses a frame at or after its `stop`. A history model remembers the last window
        of each action that it believes has ended.
        """
        length_s = self.params.timeline.window_s
        step_s = length_s if every_s is None else every_s
        if not _SHORTEST_S <= step_s < np.inf:
            raise WeakantError(f"predictions should be at least {_SHORTEST_S} s apart; got {step_s:g}")
        with closing(Observer(Path(video), self.params, self._networks, self._backend)) as observer:
            duration_s = observer.timeline.duration_s
            history: deque[Sight] = deque(maxlen=self._length - 1)
            last = None
            for count in range(1, max(1, int(duration_s / step_s + 1e-6)) + 1):
                stop = round(min(count * step_s, duration_s), 6)
                window = round(max(stop - length_s, 0.0), 6), stop
                sight = observer.see(window, next_start_s=stop + step_s - length_s)
                if (
                    last
                    and history.maxlen
                    and self._answer(window, [sight]).current.label != last.current.label
                ):
                    history.append(last.sight)
                yield (last := self._answer(window, [*history, sight]))

    @property
    def _length(self) -> int:
        return self.params.model.length

    @torch.no_grad()
    def _answer(self, window: Window, sights: list[Sight]) -> Prediction:
        model, names = self.predictor, sights[0].features
        features = {n: torch.from_numpy(np.stack([s.features[n] for s in sights])) for n in names}
        rows = np.arange(len(sights) - self._length, len(sights)).clip(-1)
        current, wait_s = model.readout(model.describe(features, rows[-1:]))

        def ranked(probabilities: torch.Tensor) -> list[Guess]:
            best, classes = probabilities.topk(min(TOP, len(probabilities)))
            return [
                Guess(model.actions[c].label, round(p, 6))
                for c, p in zip(classes.tolist(), best.tolist(), strict=True)
            ]

        return Prediction(
            *window,
            next=ranked(model.probabilities(features, rows[None])["action"][0]),
            current=ranked(current[0])[0],
            seconds_to_next=round(float(wait_s), 3),
            sight=sights[-1],
            attention=model.explain(features, rows[-1:])[0][0],
        )

    @cached_property
    def _networks(self) -> dict[str, Any]:
        """The very networks that made the training features."""
        loaded = {}
        for name, network in use.read_by_model(self.params).items():
            saved = self._weights[name]
            files = {key: self.folder / place for key, place in saved["own"].items()}
            files = files or network.choose(self.folder).files
            if use.digests(files) != saved["weights"]:
                raise WeakantError(
                    f"{files['weights']} is not the {saved['title']} that {self.folder} was trained with"
                )
            module = catalog.entry(network.role, network.section.model).module
            loaded[name] = use.load(module, files, self._backend, network.settings)
        return loaded

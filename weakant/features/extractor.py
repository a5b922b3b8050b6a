"""The computation of one feature for one video, from frames that arrive in time order."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from weakant.backbones.batching import Batching
from weakant.features import artifacts
from weakant.video.timeline import Timeline, Window

Arrays = dict[str, np.ndarray]
Recipe = dict[str, Any]  # see `registry.recipes`
Clip = tuple[int, ...]  # the frames from which one value is computed, in time order


class View(NamedTuple):
    """The pixels that a feature wants: scaled by the short or the long side, or else at full size."""

    short: int = 0
    long: int = 0
    grey: bool = False

    def size(self, timeline: Timeline) -> tuple[int, int]:
        if self.short or self.long:
            return timeline.size(short=self.short, long=self.long)
        return timeline.width, timeline.height


@dataclass
class Frame:
    index: int
    time_s: float
    images: dict[View, np.ndarray] = field(default_factory=dict)
    values: dict[str, Any] = field(default_factory=dict)  # by feature, of a clip that ends with this frame
    damaged: bool = False


class Value(NamedTuple):
    clip: Clip
    value: Any


@dataclass
class Setup:
    """All that an extractor is given. It never sees `params.yaml`."""

    recipe: Recipe
    timeline: Timeline  # of the first frames at least: it gives their size
    inputs: Mapping[str, "Extractor"] = field(default_factory=dict)
    files: Mapping[str, Path] = field(default_factory=dict)
    network: Any = None
    batching: Batching = field(default_factory=Batching)
    device: str = "cpu"


class Extractor:
    """A feature says which clips a window needs, computes each clip once, and sums up each window.

    A window is a labelled segment's, or on the forecaster's grid one tick of the feature's own clock.
    Most features need only `view`, `sample` and `compute`.
    """

    view: View | None = None  # None: it reads only the values of its inputs

    def __init__(self, setup: Setup) -> None:
        self.setup, self.network = setup, setup.network
        self.settings = setup.recipe["settings"]
        self.on_grid = setup.recipe["rate"] is not None
        self.frame_size = setup.timeline.width, setup.timeline.height

    def sample(self, timeline: Timeline, window: Window) -> list[Clip]:
        """The clips of a window. No frame of them is at or after its end."""
        raise NotImplementedError

    def compute(self, clips: Sequence[Sequence[Frame]]) -> Iterable[Any]:
        """A value for each clip. Clips come in the order of their last frames, some at a time."""
        raise NotImplementedError

    def summarise(self, values: list[Any]) -> np.ndarray:
        """A window's vector, from the values of its clips."""
        return np.array(values, np.float32).mean(0).astype(np.float16)

    def arrays(self, windows: Sequence[list[Value]]) -> Arrays:
        """What is stored of some windows, of which there is at least one."""
        return {"features": np.array([self.summarise([v.value for v in values]) for values in windows])}

    def has_inputs(self, clip: Sequence[Frame]) -> bool:
        """False if damage kept an input from being computed for this clip."""
        return all(name in frame.values for frame in clip for name in self.setup.inputs)

    def image(self, frame: Frame) -> np.ndarray:
        assert self.view is not None
        return frame.images[self.view]

    def begin(self, out: Path) -> None:
        """Called first if an artifact is to be written, for values that are too large to wait."""

    def keep(self, value: Value) -> Any:
        """What `arrays` needs of a value."""
        return value.value

    def write(self, out: Path, arrays: Arrays) -> None:
        artifacts.write_features(out, self.setup.recipe, **arrays)

    def restore(self, artifact: Path) -> Callable[[int], Any]:
        """For a feature that others read: the stored value at a frame, or None."""
        raise NotImplementedError


def by_frame(windows: Sequence[list[Value]]) -> tuple[np.ndarray, list[Any], list[np.ndarray]]:
    """The distinct frames at which clips end, the value at each, and each window's places among them."""
    values = {value.clip[-1]: value.value for window in windows for value in window}
    frames = np.array(sorted(values), int)
    places = [np.searchsorted(frames, [value.clip[-1] for value in window]) for window in windows]
    return frames, [values[frame] for frame in frames.tolist()], places

"""The nodes of each frame's graph: the top-1 person, then the nearest objects (section 3.2.1)."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from weakant.backbones.roles import Detections
from weakant.features import artifacts, ticks
from weakant.features.declaration import Feature, Settings
from weakant.features.detect import graph_sizes
from weakant.features.extractor import Arrays, Clip, Extractor, Frame, Value, by_frame
from weakant.params import Params
from weakant.video.timeline import Timeline, Window

_NODE_STEPS = 7, 15, 31, 63  # the cached K grows in steps, so that it seldom has to


class Nodes(NamedTuple):
    xyxy: np.ndarray  # float32[K, 4], in pixels
    mask: np.ndarray  # bool[K]
    has_person: bool
    objects: int  # found, whether or not they are among the K


class ProposalsExtractor(Extractor):
    """A clip is one frame, and its value that frame's `Nodes`."""

    def sample(self, timeline: Timeline, window: Window) -> list[Clip]:
        if self.on_grid:
            return ticks.new_frame(timeline, window)
        return [(frame,) for count in self.settings["P"] for frame in timeline.spaced(window, count)]

    def compute(self, clips: Sequence[Sequence[Frame]]) -> Iterable[Nodes]:
        K = self.settings["K"]
        for (frame,) in clips:
            found = frame.values["detect"]
            boxes = rank(found, self.frame_size, K)
            xyxy = np.pad(boxes, ((0, K - len(boxes)), (0, 0)))
            yield Nodes(xyxy, np.arange(K) < len(boxes), found.is_person.any(), (~found.is_person).sum())

    def arrays(self, windows: Sequence[list[Value]]) -> Arrays:
        frames, nodes, places = by_frame(windows)
        arrays = {"frames": frames, "size": np.array(self.frame_size)}
        arrays |= {name: np.array([getattr(each, name) for each in nodes]) for name in Nodes._fields}
        sizes = self.settings["P"]
        for count, rows in zip(sizes, np.split(np.array(places), np.cumsum(sizes)[:-1], axis=1), strict=True):
            arrays[f"rows_{count}"] = (
                rows  # for this size of graph, each window's rows in the arrays by frame
            )
        return arrays

    def restore(self, artifact: Path) -> Callable[[int], Nodes | None]:
        saved = artifacts.read_features(artifact)
        if "frames" not in saved:
            return lambda frame: None
        nodes = map(Nodes, *(np.array(saved[name]) for name in Nodes._fields))
        return dict(zip(saved["frames"].tolist(), nodes, strict=True)).get


def top_person(found: Detections) -> np.ndarray | None:
    """The most confident person's box."""
    people = np.flatnonzero(found.is_person)
    return found.xyxy[people[found.confidence[people].argmax()]] if len(people) else None


def rank(found: Detections, size: tuple[int, int], K: int) -> np.ndarray:
    """Up to K boxes float32[n, 4]: the person, or the whole frame, then objects from the nearest.

    Open in the paper: distance is between the centres of boxes, and a tie goes to the more confident.
    """
    person = top_person(found)
    if person is None:
        person = np.array([0, 0, *size], np.float32)
    objects, confidence = found.xyxy[~found.is_person], found.confidence[~found.is_person]
    offsets = (objects[:, :2] + objects[:, 2:] - person[:2] - person[2:]) / 2
    order = np.lexsort((-confidence, np.hypot(*offsets.T)))
    return np.vstack([person, objects[order[: K - 1]]])


def graph_rows(arrays: Arrays, params: Params) -> np.ndarray:
    """The rows of the arrays by frame that the model reads: [W, P] for segments, and [W] for ticks."""
    return arrays["rows_1"][:, 0] if params.model.on_grid else arrays[f"rows_{params.graph.P}"]


def _settings(params: Params) -> Settings | None:
    if params.crops.model == "none":
        return None
    K = params.cache.K
    if params.graph.K > K:
        K = next(step for step in _NODE_STEPS if step >= params.graph.K)
    return {"P": graph_sizes(params), "K": K}


PROPOSALS = Feature(
    name="proposals",
    description="The top-1 person and distance-ranked objects (section 3.2.1).",
    version=1,
    settings=_settings,
    extractor=ProposalsExtractor,
    rate=lambda params: params.detect.rate,
    inputs=("detect",),
    files=(),
)

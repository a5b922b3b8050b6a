"""Object proposals from a pretrained detector, on the frames that are sampled (section 3.2.1)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np

from weakant.backbones.backbone import Backbone
from weakant.backbones.batching import apply
from weakant.backbones.roles import Detections
from weakant.features import artifacts, following, ticks
from weakant.features.declaration import Feature, Settings
from weakant.features.extractor import Arrays, Clip, Extractor, Frame, Setup, Value, View, by_frame
from weakant.params import Params
from weakant.video.timeline import Timeline, Window

_FIELDS = "xyxy", "confidence", "is_person"


class DetectExtractor(Extractor):
    """A clip is one frame, and its value that frame's boxes, in the source's pixels and inside it.

    On the grid the person is followed from frame to frame, and is the only person among the boxes.
    """

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.view = View(long=self.settings["size"])
        self._follower = following.Follower(self.settings["threshold"], self.frame_size)

    def sample(self, timeline: Timeline, window: Window) -> list[Clip]:
        if self.on_grid:
            return ticks.new_frame(timeline, window)
        coverage = self.setup.recipe["coverage"]
        frames = [timeline.spaced(window, count) for count in coverage["P"]]
        if coverage["candidates"]:
            frames.append(candidate_frames(timeline, window, coverage["candidates"]))
        return [(frame,) for frame in np.unique(np.concatenate(frames))]

    def compute(self, clips: Sequence[Sequence[Frame]]) -> Iterable[Detections]:
        frames = [frame for (frame,) in clips]
        found = self._find([self.image(frame) for frame in frames])
        if self.on_grid:
            return map(self._follower.follow, [frame.time_s for frame in frames], found)
        return found

    def arrays(self, windows: Sequence[list[Value]]) -> Arrays:
        frames, found, _ = by_frame(windows)
        boxes = {name: np.concatenate([getattr(each, name) for each in found]) for name in _FIELDS}
        return {"frames": frames, "counts": np.array([len(each.xyxy) for each in found]), **boxes}

    def restore(self, artifact: Path) -> Callable[[int], Detections | None]:
        saved = artifacts.read_features(artifact)
        if "frames" not in saved:
            return lambda frame: None
        cuts = np.cumsum(saved["counts"])[:-1]
        parts = (np.split(np.array(saved[name]), cuts) for name in _FIELDS)
        return dict(zip(saved["frames"].tolist(), map(Detections, *parts), strict=True)).get

    def _find(self, images: list[np.ndarray]) -> Iterator[Detections]:
        zoom = np.tile(np.divide(self.frame_size, images[0].shape[1::-1]), 2)
        batching = self.setup.batching
        if self.on_grid and self.setup.device == "cpu":
            # In bf16 the boxes depend a little on the size of their batch, and so on where the video ends.
            batching = batching._replace(batch_size=1)
        for found in apply(self.network, images, batching):
            xyxy = np.clip(found.xyxy * zoom, 0, self.frame_size * 2)
            visible = (xyxy[:, 2:] - xyxy[:, :2] >= 1).all(1)
            yield Detections(
                xyxy[visible].astype(np.float32), found.confidence[visible], found.is_person[visible]
            )


def candidate_frames(timeline: Timeline, window: Window, candidates: int | str) -> np.ndarray:
    """The distinct frames of a segment's window on which pose is estimated."""
    first, last = timeline.span(window)
    if isinstance(candidates, str):
        return np.arange(first, last + 1)
    return np.unique(timeline.spaced(window, candidates))


def graph_sizes(params: Params) -> list[int]:
    """The values of P to extract for. On the grid, a graph is made of the last P ticks instead."""
    if params.crops.model == "none":
        return []
    return [1] if params.model.on_grid else sorted({*params.cache.P, params.graph.P})


def _settings(params: Params) -> Settings | None:
    if params.crops.model == "none" and params.pose.model == "none":
        return None
    return {"size": params.detect.size, "threshold": params.detect.threshold}


def _coverage(params: Params) -> Settings:
    if params.model.on_grid:
        return {}
    return {
        "P": graph_sizes(params),
        "candidates": params.pose.candidates if params.pose.model != "none" else 0,
    }


def _backbone(params: Params) -> Backbone:
    threshold = params.detect.threshold
    if params.model.on_grid:
        threshold = min(threshold, following.FAINTEST)
    return Backbone("detect", params.detect, {"size": params.detect.size, "threshold": threshold})


DETECT = Feature(
    name="detect",
    description="People and objects on the sampled frames (section 3.2.1).",
    version=1,
    settings=_settings,
    coverage=_coverage,
    extractor=DetectExtractor,
    rate=lambda params: params.detect.rate,
    backbone=_backbone,
    params=("detect.model", "detect.size", "detect.threshold"),
)

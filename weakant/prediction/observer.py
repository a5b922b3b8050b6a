"""The features of one window after another, from the same functions that the pipeline runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from weakant.backbones.backend import Backend
from weakant.backbones.batching import Batching
from weakant.features import crops, detect, flow, i3d, mbh, pose, pose_filter, proposals
from weakant.params import Params
from weakant.video.source import open_video, scan
from weakant.video.timeline import Window


@dataclass
class Sight:
    """What was extracted from a window."""

    features: dict[str, np.ndarray] = field(default_factory=dict)  # one row of the model's input
    nodes: dict[str, np.ndarray] = field(default_factory=dict)  # for each of the P graph frames
    skeletons: dict[int, np.ndarray] = field(default_factory=dict)  # those kept, by frame


class Observer:
    """Watches one video. Memory does not grow with its length."""

    def __init__(self, path: Path, params: Params, networks: Mapping[str, Any], backend: Backend) -> None:
        self.params, self.networks, self.backend = params, networks, backend
        self.timeline = scan(path)
        # A reader for each pass over the frames, so that each only ever moves forwards.
        self._videos = {
            name: open_video(path, self.timeline) for name in ("flow", "rgb", "detect", "crops", "pose")
        }
        self._flows: dict[int, np.ndarray] = {}  # by the first frame of the pair

    def see(self, window: Window, next_start_s: float = np.inf) -> Sight:
        """Flow from `next_start_s` on is kept for the next window, and not computed again."""
        sight, params = Sight(), self.params
        for stream in params.motion.modalities if params.model.uses("motion") else []:
            sight.features[stream] = self._motion(stream, window, next_start_s)
        if "detect" in self.networks:
            self._local(window, sight)
        return sight

    def close(self) -> None:
        for video in self._videos.values():
            video.close()

    def _motion(self, stream: str, window: Window, next_start_s: float) -> np.ndarray:
        settings = self.params.flow
        if stream == "rgb":
            frames = i3d.rgb_frames(self._videos["rgb"], window, size=settings.size, rate=settings.rate)
        else:
            frames = self._flow(window, next_start_s)
        if stream == "mbh":
            return mbh.describe(frames)
        size = self.timeline.size(short=settings.size)
        (feature,) = i3d.embed(self.networks[f"i3d_{stream}"], [frames], size, crop=self.params.i3d.crop)
        return feature

    def _flow(self, window: Window, next_start_s: float) -> Iterator[np.ndarray]:
        settings = self.params.flow.model_dump()
        if settings["method"] == "published":
            settings["method"] = "tvl1"  # which is how EPIC's flow was made
        pairs = flow.pairs_of(self.timeline, window, settings["rate"])
        known, self._flows = self._flows, {}
        new = pairs[~np.isin(pairs[:, 0], list(known))]
        computed = flow.estimate(self._videos["flow"], new, **settings, device=str(self.backend.device))
        keep_from = self.timeline.on_screen(next_start_s)
        for first in pairs[:, 0].tolist():
            image = known[first] if first in known else next(computed)
            if first >= keep_from:
                self._flows[first] = image
            yield image

    def _local(self, window: Window, sight: Sight) -> None:
        params, timeline, pace = self.params, self.timeline, Batching(self.backend.batch())
        P = [params.graph.P] if "crops" in self.networks else []
        candidates = params.pose.candidates if "pose" in self.networks else 0
        frames = detect.sampled_frames(timeline, [window], P=P, candidates=candidates)
        boxes = detect.find(
            self.networks["detect"], self._videos["detect"], frames, size=params.detect.size, pace=pace
        )
        found = dict(zip(frames.tolist(), boxes, strict=True))

        if P:
            K = params.graph.K
            nodes = sight.nodes = proposals.nodes(found, timeline.spaced(window, params.graph.P), timeline, K)
            vectors = crops.embed(
                self.networks["crops"], self._videos["crops"], nodes, size=params.crops.size, pace=pace
            )
            states = crops.by_node(np.array(list(vectors)), nodes["mask"], np.arange(params.graph.P), K)
            sight.features |= {"nodes": states, "mask": nodes["mask"], "boxes": nodes["xyxy"]}
        if candidates:
            frames, threshold = (detect.candidate_frames(timeline, window, candidates), params.pose.threshold)
            joints = pose.estimate(self.networks["pose"], self._videos["pose"], frames, found, pace=pace)
            sight.features["pose"] = pose_filter.select(
                joints, threshold=threshold, frames=params.pose.frames
            )
            kept = pose_filter.confident(joints, threshold)
            sight.skeletons = dict(zip(frames[kept].tolist(), joints[kept], strict=True))

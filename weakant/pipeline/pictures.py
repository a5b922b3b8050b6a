"""What the model saw of a test sample, for the report. The frames come from the video itself."""

import sys
from contextlib import closing

import numpy as np

from weakant.datasets.grid import steps_until
from weakant.errors import WeakantError
from weakant.evaluation.drawing import Overlay, overlay_of
from weakant.evaluation.metrics import Truth
from weakant.features import timeline
from weakant.features.artifacts import read_features
from weakant.features.extractor import Arrays
from weakant.features.pose_filter import confident
from weakant.features.proposals import graph_rows
from weakant.pipeline.project import Project
from weakant.video.source import open_video
from weakant.video.timeline import Window

_LONG_SIDE_PX = 1280  # enough for a close-up of a small person
_SHOWN = 3  # frames of a sample


class Pictures:
    def __init__(self, project: Project, truth: Truth, attention: np.ndarray) -> None:
        self.project, self.truth, self.attention = project, truth, attention
        self.saved = {name: project.published(name) for name in ("timeline", "proposals", "pose")}

    def __call__(self, n: int) -> list[tuple[np.ndarray, Overlay]]:
        """Three frames of test sample n: those of its graph, if it has one, with any skeletons."""
        seen = self.truth.seen[self.truth.samples[n]]
        name = self.truth.dataset.segments[seen.segment].video
        if not seen.window or name not in self.saved["timeline"]:
            return []
        scanned = timeline.read(self.saved["timeline"][name].verified())
        graphs = self._graphs(name, seen.window, self.attention[n])
        frames = np.array(sorted(graphs)) if graphs else scanned.spaced(seen.window, _SHOWN)
        frames = frames[np.unique(np.linspace(0, len(frames) - 1, _SHOWN).round().astype(int))]
        skeletons = self._skeletons(name, frames)
        overlays = [overlay_of(graphs.get(frame), skeletons.get(frame)) for frame in frames]
        place = self.project.ingested("locations")[name]["video"]
        size = scanned.size(long=min(_LONG_SIDE_PX, max(scanned.width, scanned.height)))
        try:
            with closing(open_video(self.project.root / place, scanned)) as video:
                return list(zip(video.read(frames, size), overlays, strict=True))
        except (WeakantError, OSError) as error:  # no score depends on these frames
            print(f"the report has no pictures of {name}: {error}", file=sys.stderr)
            return []

    def _graphs(
        self, name: str, window: Window, attention: np.ndarray
    ) -> dict[int, tuple[Arrays, int, np.ndarray]]:
        """By frame: the proposals, the frame's row in them, and the person's attention."""
        params = self.project.params
        if not params.model.uses("appearance"):
            return {}
        nodes = read_features(self.saved["proposals"][name].verified())
        if params.model.on_grid:
            step_s = params.timeline.step_s
            ticks = np.searchsorted(nodes["windows"][:, 1], steps_until(window[1], step_s) * step_s + 1e-6)
            rows = graph_rows(nodes, params)[np.arange(ticks - params.graph.P, ticks).clip(0)]
        else:
            rows = graph_rows(nodes, params)[(nodes["windows"] == window).all(1).argmax()]
        return {
            nodes["frames"][row]: (nodes, row, weights) for row, weights in zip(rows, attention, strict=True)
        }

    def _skeletons(self, name: str, frames: np.ndarray) -> dict[int, np.ndarray]:
        params = self.project.params
        if not params.model.uses("pose"):
            return {}
        pose = read_features(self.saved["pose"][name].verified())
        kept = np.isin(pose["frames"], frames) & confident(pose["joints"], params.pose.threshold)
        return dict(zip(pose["frames"][kept], pose["joints"][kept], strict=True))

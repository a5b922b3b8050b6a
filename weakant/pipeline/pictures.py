"""What the model saw of a test sample, for the report. The frames come from the video itself."""

import sys
from contextlib import closing

import numpy as np

from weakant.errors import WeakantError
from weakant.evaluation.drawing import Overlay
from weakant.evaluation.metrics import Truth
from weakant.features.artifacts import read_features, read_timeline
from weakant.features.pose_filter import confident
from weakant.files import read_json
from weakant.pipeline.project import Project
from weakant.video.source import open_video

_LONG_SIDE_PX = 576


class Pictures:
    def __init__(self, project: Project, truth: Truth, attention: np.ndarray) -> None:
        self.project, self.truth, self.attention = project, truth, attention
        self.windows = project.windows()
        self.saved = {name: project.published(name) for name in ("timeline", "proposals", "pose")}

    def __call__(self, n: int) -> list[tuple[np.ndarray, Overlay]]:
        """Test sample n's first, middle and last frame, with the graph and skeleton where it has them."""
        seen = self.truth.seen[self.truth.samples[n]]
        name = self.truth.dataset.segments[seen.segment].video
        if not seen.window or name not in self.saved["timeline"]:
            return []
        timeline = read_timeline(self.saved["timeline"][name].verified())
        frames, window = timeline.spaced(seen.window, 3), self.windows[name].index(seen.window)
        graphs, skeletons = self._graphs(name, window, self.attention[n]), self._skeletons(name, frames)
        no_graph = np.zeros((1, 4)), np.zeros(1), False
        overlays = [Overlay(*graphs.get(frame, no_graph), skeletons.get(frame)) for frame in frames]
        place = read_json(self.project.data / "ingest" / "locations.json")[name]["video"]
        try:
            with closing(open_video(self.project.root / place, timeline)) as video:
                return list(zip(video.read(frames, timeline.size(long=_LONG_SIDE_PX)), overlays, strict=True))
        except (WeakantError, OSError) as error:  # no score depends on these frames
            print(f"the report has no pictures of {name}: {error}", file=sys.stderr)
            return []

    def _graphs(
        self, name: str, window: int, attention: np.ndarray
    ) -> dict[int, tuple[np.ndarray, np.ndarray, bool]]:
        params, graphs = self.project.params, {}
        if params.model.uses("appearance"):
            nodes = read_features(self.saved["proposals"][name].verified())
            for row, weights in zip(nodes[f"rows_{params.graph.P}"][window], attention, strict=True):
                count = nodes["mask"][row, : params.graph.K].sum()
                xyxy = nodes["xyxy"][row, :count] / np.tile(nodes["size"], 2)
                graphs[nodes["frames"][row]] = xyxy, weights[:count], nodes["has_person"][row]
        return graphs

    def _skeletons(self, name: str, frames: np.ndarray) -> dict[int, np.ndarray]:
        params = self.project.params
        if not params.model.uses("pose"):
            return {}
        pose = read_features(self.saved["pose"][name].verified())
        kept = np.isin(pose["frames"], frames) & confident(pose["joints"], params.pose.threshold)
        return dict(zip(pose["frames"][kept], pose["joints"][kept], strict=True))

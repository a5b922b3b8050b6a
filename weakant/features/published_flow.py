"""EPIC-Kitchens-55's published flow, as pairs of a video's own frames. It is read from the tar in place."""

from pathlib import Path

import numpy as np

from weakant.errors import WeakantError
from weakant.features import ticks
from weakant.features.extractor import Clip
from weakant.video.timeline import Timeline, Window, thin

_MISSING_END_S = 1.0


class PublishedFlow:
    def __init__(self, path: Path, timeline: Timeline, rate: float) -> None:
        from weakant.video.archive import FlowArchive

        self._tar = FlowArchive(path)
        starts_s, ends_s = self._tar.spans_s.T
        if ends_s[-1] < timeline.duration_s - _MISSING_END_S:
            raise WeakantError(f"{path} ends at {ends_s[-1]:.1f} s, well before its video")
        images = thin(starts_s + 1e-6, rate)
        seconds = np.searchsorted(timeline.times_s, ends_s[images] - timeline.slack_s)
        seconds, distinct = np.unique(seconds, return_index=True)
        self.images = images[distinct]  # places among the tar's usable images
        self.pairs = np.column_stack([timeline.on_screen(starts_s[self.images]), seconds])  # enclose each

    def pairs_in(self, timeline: Timeline, window: Window, on_grid: bool) -> list[Clip]:
        """Those that lie wholly inside a segment's window, or that end during a tick."""
        first, last = timeline.span(window)
        start = np.searchsorted(self.pairs[:, 0], first)
        if on_grid:
            start = np.searchsorted(self.pairs[:, 1], ticks.newest(timeline, window[0]), "right")
        return list(map(tuple, self.pairs[start : np.searchsorted(self.pairs[:, 1], last, "right")].tolist()))

    def read(self, second: int) -> tuple[np.ndarray, float]:
        """The flow in pixels, float32[H, W, 2], that ends at a frame, and the seconds that it spans."""
        image = int(self.images[np.searchsorted(self.pairs[:, 1], second)])
        start_s, end_s = self._tar.spans_s[image]
        return self._tar.flow_px(image), end_s - start_s

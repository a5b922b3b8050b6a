"""Motion boundary histograms (Dalal et al., 2006) of the stored flow, for Contexts (section 4.3.1).

Each descriptor covers 32 x 32 pixels and 15 frames, in 2 x 2 x 3 cells of 8 directions for each of
the flow's two components. They lie on a fixed grid, where dense trajectories would follow points.
"""

from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from weakant.features.declaration import Feature, ModelInput
from weakant.features.extractor import Clip, Extractor, Frame
from weakant.machine import cores
from weakant.threads import batches, in_order
from weakant.video.timeline import Timeline, Window

CELL_PX, CELL_FRAMES, BINS, LENGTH = 16, 5, 8, 192
KEPT = 64  # for each window, those with the most motion; rows of zeros fill up


class MBHExtractor(Extractor):
    def sample(self, timeline: Timeline, window: Window) -> list[Clip]:
        frames = [second for _, second in self.setup.inputs["flow"].sample(timeline, window)]
        return [tuple(chunk) for chunk in batches(frames, 3 * CELL_FRAMES)]

    def compute(self, clips: Sequence[Sequence[Frame]]) -> Iterable[np.ndarray]:
        return in_order(describe, ([frame.values["flow"] for frame in clip] for clip in clips), cores())

    def summarise(self, values: list[np.ndarray]) -> np.ndarray:
        return normalise(values)


def describe(flows: Sequence[np.ndarray]) -> np.ndarray:
    """The strongest histograms float32[n, LENGTH] of up to 15 frames of flow."""
    cells = np.array([_cells(flow) for flow in flows])  # [T, Y, X, 2 * BINS]
    looped = cells[np.arange(max(len(cells), 3)) % len(cells)]
    thirds = np.stack([part.sum(0) for part in np.array_split(looped, 3)], axis=2)
    blocks = np.lib.stride_tricks.sliding_window_view(thirds, (2, 2), axis=(0, 1))
    return _strongest(blocks.reshape(-1, LENGTH))


def normalise(described: list[np.ndarray]) -> np.ndarray:
    """uint8[KEPT, LENGTH]: square roots of the strongest L1-normalised histograms, times 255."""
    best = _strongest(np.concatenate([np.zeros((KEPT, LENGTH), np.float32), *described]))
    return np.rint(255 * np.sqrt(best / np.maximum(best.sum(1, keepdims=True), 1e-6))).astype(np.uint8)


def _strongest(histograms: np.ndarray) -> np.ndarray:
    return histograms[np.argsort(-histograms.sum(1), kind="stable")[:KEPT]]


def _cells(flow: np.ndarray) -> np.ndarray:
    rows, columns = flow.shape[0] // CELL_PX, flow.shape[1] // CELL_PX
    image = flow[: rows * CELL_PX, : columns * CELL_PX].astype(np.float32)
    dx, dy = (cv2.Sobel(image, -1, *order, ksize=1) for order in ((1, 0), (0, 1)))
    strength, angle = cv2.cartToPolar(dx, dy)
    y, x, component = np.ogrid[: image.shape[0], : image.shape[1], :2]
    first_bin = ((y // CELL_PX * columns + x // CELL_PX) * 2 + component) * BINS
    direction = (angle * (BINS / (2 * np.pi)) + 0.5).astype(np.int32) % BINS
    counts = np.bincount((first_bin + direction).ravel(), strength.ravel(), rows * columns * 2 * BINS)
    return counts.reshape(rows, columns, 2 * BINS).astype(np.float32)


MBH = Feature(
    name="mbh",
    description="Motion boundary histograms, only if asked for (section 4.3.1).",
    version=1,
    settings=lambda params: {} if "mbh" in params.cached_modalities else None,
    extractor=MBHExtractor,
    inputs=("flow",),
    model_input=ModelInput("motion", "mbh"),
    files=("flow",),
)

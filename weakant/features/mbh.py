"""Motion boundary histograms (Dalal et al., 2006) of the stored flow, for Contexts (section 4.3.1).

Each descriptor covers 32 x 32 pixels and 15 frames, in 2 x 2 x 3 cells of 8 directions for each of
the flow's two components. They lie on a fixed grid, where dense trajectories would follow points.
"""

from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from weakant.features import artifacts
from weakant.features.flow import StoredFlow
from weakant.features.job import Job
from weakant.threads import batches

CELL_PX, CELL_FRAMES, BINS, LENGTH = 16, 5, 8, 192
KEPT = 64  # for each window, those with the most motion; rows of zeros fill up


def describe(flows: Iterable[np.ndarray]) -> np.ndarray:
    """uint8[KEPT, LENGTH]: square roots of L1-normalised histograms, times 255."""
    best = np.zeros((KEPT, LENGTH), np.float32)
    for chunk in batches(flows, 3 * CELL_FRAMES):
        cells = np.array([_cells(flow) for flow in chunk])  # [T, Y, X, 2 * BINS]
        looped = cells[np.arange(max(len(cells), 3)) % len(cells)]
        thirds = np.stack([part.sum(0) for part in np.array_split(looped, 3)], axis=2)
        blocks = np.lib.stride_tricks.sliding_window_view(thirds, (2, 2), axis=(0, 1))
        both = np.concatenate([best, blocks.reshape(-1, LENGTH)])
        best = both[np.argsort(-both.sum(1), kind="stable")[:KEPT]]
    return np.rint(255 * np.sqrt(best / np.maximum(best.sum(1, keepdims=True), 1e-6))).astype(np.uint8)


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


def write(job: Job, out: Path) -> None:
    stored = StoredFlow(job)
    features = [describe(stored.of(window)) for window in job.track(job.windows, len(job.windows))]
    artifacts.write_features(out, job.recipe, windows=np.array(job.windows), features=np.array(features))

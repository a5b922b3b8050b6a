"""Real footage for the benchmarks and tests of flow."""

from pathlib import Path

import cv2
import numpy as np

from weakant.video.source import open_video, scan


def grey_pairs(path: Path, size: tuple[int, int], count: int) -> np.ndarray:
    """uint8[count, 2, H, W]: neighbouring frames from all over a video."""
    timeline = scan(path)
    firsts = ((np.arange(count) + 0.5) / count * (len(timeline.times_s) - 1)).astype(int)
    frames = open_video(path, timeline).read((firsts[:, None] + [0, 1]).ravel(), size, grey=True)
    return np.array(list(frames)).reshape(count, 2, *size[::-1])


def middlebury(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """A grey pair and its true flow, which is NaN where unknown."""
    pair = np.array([cv2.imread(str(folder / f"frame{n}.png"), cv2.IMREAD_GRAYSCALE) for n in (10, 11)])
    truth = cv2.readOpticalFlow(str(folder / "flow10.flo"))
    return pair, np.where(np.abs(truth) < 1e6, truth, np.nan)


def distance_px(flow: np.ndarray, other: np.ndarray) -> float:
    """Mean end-point distance."""
    return float(np.nanmean(np.linalg.norm(flow - other, axis=-1)))

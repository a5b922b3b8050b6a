"""Keep the confident skeletons, and make one vector of them for each window (section 3.2.2)."""

from pathlib import Path

import numpy as np

from weakant.features import artifacts
from weakant.features.job import Job
from weakant.video.timeline import fractions

UPPER_BODY = 13  # COCO's joints from the nose to the hips


def confident(joints: np.ndarray, threshold: float) -> np.ndarray:
    """bool[F]. Open in the paper: its threshold of 6.0 is read as a sum over the 17 joints."""
    return joints[..., 2].sum(-1) > threshold


def select(joints: np.ndarray, *, threshold: float, frames: int) -> np.ndarray:
    """float16[frames * 13 * 2] from a window's candidates float32[F, 17, 3]; zeros if none is kept."""
    kept = joints[confident(joints, threshold), :UPPER_BODY, :2]
    if not len(kept):
        return np.zeros(frames * UPPER_BODY * 2, np.float16)
    return kept[np.rint(fractions(frames) * (len(kept) - 1)).astype(int)].astype(np.float16).ravel()


def write(job: Job, out: Path, *, threshold: float, frames: int) -> None:
    pose = job.read("pose")
    each = [pose["joints"][rows] for rows in np.split(pose["rows"], np.cumsum(pose["counts"])[:-1])]
    artifacts.write_features(
        out,
        job.recipe,
        windows=pose["windows"],
        features=np.array([select(joints, threshold=threshold, frames=frames) for joints in each]),
        candidates=pose["counts"],
        kept=np.array([confident(joints, threshold).sum() for joints in each]),
    )

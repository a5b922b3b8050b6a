"""Motion features that were computed elsewhere: a .npy a video, by frame or by segment."""

from bisect import bisect_left
from pathlib import Path

import numpy as np

from weakant.errors import WeakantError
from weakant.extraction import artifacts
from weakant.extraction.job import Job
from weakant.video.timeline import Timeline


def write(job: Job, out: Path, *, per: str) -> None:
    path = job.files["features"]
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError):
        array = np.empty(0)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "fiu":
        raise WeakantError(f"{path} should hold a matrix of numbers, saved by numpy.save")
    features = _by_segment(job, path, array) if per == "segment" else _by_frame(job, path, array)
    if not np.abs(features).max() <= np.finfo(np.float16).max:
        raise WeakantError(f"{path} has values that are not finite, or too large for float16")
    artifacts.write_features(
        out, job.recipe, windows=np.array(job.windows), features=features.astype(np.float16)
    )


def _by_frame(job: Job, path: Path, array: np.ndarray) -> np.ndarray:
    """The mean of the columns of [D, frames] that lie in each window."""
    count, end_s = array.shape[1], job.notes["spans_s"][-1][1]
    rate = job.notes["rate"] or count / (job.notes["duration_s"] or end_s)
    if count / rate < end_s - 1:
        raise WeakantError(
            f"{path} is {list(array.shape)}, but should be [D, frames] with {end_s * rate:.0f} frames"
        )
    frames = np.arange(count)
    timeline = Timeline(frames / rate, frames, frames, count / rate, 1e-6, 0, 0)
    spans = map(timeline.span, job.windows)
    return np.array([array[:, first : last + 1].mean(1, dtype=np.float32) for first, last in spans])


def _by_segment(job: Job, path: Path, array: np.ndarray) -> np.ndarray:
    """For each window, the row of [segments, D] of the segment that it was cut from."""
    spans = [tuple(span) for span in job.notes["spans_s"]]
    if len(array) != len(spans):
        raise WeakantError(f"{path} has {len(array)} rows, but its video has {len(spans)} segments")
    rows = [bisect_left(spans, window, hi=len(spans) - 1) for window in job.windows]
    return array[rows].astype(np.float32)

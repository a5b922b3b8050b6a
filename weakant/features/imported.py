"""Motion features that were computed elsewhere: a .npy a video, by frame or by segment."""

from bisect import bisect_left
from pathlib import Path

import numpy as np

from weakant.errors import WeakantError
from weakant.features import artifacts
from weakant.features.job import Job
from weakant.video.timeline import Timeline

_SPARSEST = 16  # frames to a column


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
    count, rate = array.shape[1], job.notes["rate"]
    expected = job.notes["duration_s"] * rate
    step = min(max(round(expected / count), 1), _SPARSEST)
    if abs(count * step - expected) > rate:
        raise WeakantError(
            f"{path} is {list(array.shape)}, but should be [D, frames], with a column for each of "
            f"{expected:.0f} frames or for every few. For a row a segment, set data.features_per: segment"
        )
    rate /= step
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

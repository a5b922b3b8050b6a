"""The chosen person's skeleton on each candidate frame (section 3.2.2)."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import numpy as np

from weakant.backbones.batching import Batching, apply
from weakant.backbones.roles import JOINTS, Detections, PoseEstimator
from weakant.features import artifacts, detect
from weakant.features.job import Job
from weakant.features.proposals import top_person
from weakant.video.source import Video


def estimate(
    network: PoseEstimator,
    video: Video,
    frames: np.ndarray,
    found: Mapping[int, Detections],
    *,
    pace: Batching,
    track: Callable[[Iterable, int], Iterable] = lambda items, total: items,
) -> np.ndarray:
    """float32[F, 17, 3]: x and y as fractions of the frame, and confidence. Zeros with no person."""
    boxes = {row: box for row, f in enumerate(frames) if (box := top_person(found[f])) is not None}
    people = zip(video.read(frames[list(boxes)]), boxes.values(), strict=True)
    joints = np.zeros((len(frames), JOINTS, 3), np.float32)
    for row, skeleton in zip(boxes, track(apply(network, people, pace), len(boxes)), strict=True):
        joints[row] = skeleton / (video.timeline.width, video.timeline.height, 1)
    return joints


def write(job: Job, out: Path, *, candidates: int | str) -> None:
    each = [detect.candidate_frames(job.timeline, window, candidates) for window in job.windows]
    frames = np.unique(np.concatenate(each))
    found = detect.read(job)
    artifacts.write_features(
        out,
        job.recipe,
        windows=np.array(job.windows),
        frames=frames,
        joints=estimate(job.network, job.video, frames, found, pace=job.pace, track=job.track),
        counts=np.array([len(window) for window in each]),
        rows=np.searchsorted(frames, np.concatenate(each)),
    )

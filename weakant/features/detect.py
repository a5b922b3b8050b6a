"""Object proposals from a pretrained detector, on the frames that are sampled (section 3.2.1)."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from weakant.backbones.batching import Batching, apply
from weakant.backbones.roles import Detections, Detector
from weakant.features import artifacts
from weakant.features.job import Job
from weakant.video.source import Video
from weakant.video.timeline import Timeline, Window


def candidate_frames(timeline: Timeline, window: Window, candidates: int | str) -> np.ndarray:
    """The distinct frames of a window on which pose is estimated."""
    first, last = timeline.span(window)
    if isinstance(candidates, str):
        return np.arange(first, last + 1)
    return np.unique(timeline.spaced(window, candidates))


def sampled_frames(
    timeline: Timeline, windows: Sequence[Window], *, P: Sequence[int], candidates: int | str = 0
) -> np.ndarray:
    """Every frame that a graph of any of these sizes, or pose, looks at."""
    frames = [timeline.spaced(window, count) for window in windows for count in P]
    frames += [candidate_frames(timeline, window, candidates) for window in windows if candidates]
    return np.unique(np.concatenate(frames))


def find(
    detector: Detector, video: Video, frames: np.ndarray, *, size: int, pace: Batching
) -> Iterator[Detections]:
    """Each frame's boxes, in the source's pixels and inside it."""
    shown, source = video.timeline.size(long=size), (video.timeline.width, video.timeline.height)
    for found in apply(detector, video.read(frames, shown), pace):
        xyxy = np.clip(found.xyxy * np.tile(np.divide(source, shown), 2), 0, source * 2)
        visible = (xyxy[:, 2:] - xyxy[:, :2] >= 1).all(1)
        yield Detections(
            xyxy[visible].astype(np.float32), found.confidence[visible], found.is_person[visible]
        )


def write(job: Job, out: Path, *, size: int, P: list[int], candidates: int | str) -> None:
    frames = sampled_frames(job.timeline, job.windows, P=P, candidates=candidates)
    found = find(job.network, job.video, frames, size=size, pace=job.pace)
    each = list(job.track(found, len(frames)))
    artifacts.write_features(
        out,
        job.recipe,
        frames=frames,
        counts=np.array([len(detections.xyxy) for detections in each]),
        xyxy=np.concatenate([detections.xyxy for detections in each]),
        confidence=np.concatenate([detections.confidence for detections in each]),
        is_person=np.concatenate([detections.is_person for detections in each]),
    )


def read(job: Job) -> dict[int, Detections]:
    """The stored boxes, by frame."""
    saved = job.read("detect")
    cuts = np.cumsum(saved["counts"])[:-1]
    parts = (np.split(np.array(saved[name]), cuts) for name in ("xyxy", "confidence", "is_person"))
    return dict(zip(saved["frames"].tolist(), map(Detections, *parts), strict=True))

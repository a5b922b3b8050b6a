"""The nodes of each frame's graph: the top-1 person, then the nearest objects (section 3.2.1)."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from weakant.backbones.roles import Detections
from weakant.features import artifacts, detect
from weakant.features.job import Job
from weakant.video.timeline import Timeline


def top_person(found: Detections) -> np.ndarray | None:
    """The most confident person's box."""
    people = np.flatnonzero(found.is_person)
    return found.xyxy[people[found.confidence[people].argmax()]] if len(people) else None


def rank(found: Detections, size: tuple[int, int], K: int) -> np.ndarray:
    """Up to K boxes float32[n, 4]: the person, or the whole frame, then objects from the nearest.

    Open in the paper: distance is between the centres of boxes, and a tie goes to the more confident.
    """
    person = top_person(found)
    if person is None:
        person = np.array([0, 0, *size], np.float32)
    objects, confidence = found.xyxy[~found.is_person], found.confidence[~found.is_person]
    offsets = (objects[:, :2] + objects[:, 2:] - person[:2] - person[2:]) / 2
    order = np.lexsort((-confidence, np.hypot(*offsets.T)))
    return np.vstack([person, objects[order[: K - 1]]])


def nodes(
    found: Mapping[int, Detections], frames: np.ndarray, timeline: Timeline, K: int
) -> dict[str, np.ndarray]:
    """`xyxy` float32[F, K, 4] in pixels, `mask` bool[F, K], and what the report counts."""
    size = timeline.width, timeline.height
    xyxy, mask = np.zeros((len(frames), K, 4), np.float32), np.zeros((len(frames), K), bool)
    for row, frame in enumerate(frames):
        boxes = rank(found[frame], size, K)
        xyxy[row, : len(boxes)], mask[row, : len(boxes)] = boxes, True
    return {
        "frames": frames,
        "size": np.array(size),
        "xyxy": xyxy,
        "mask": mask,
        "has_person": np.array([found[frame].is_person.any() for frame in frames]),
        "objects": np.array([(~found[frame].is_person).sum() for frame in frames]),
    }


def write(job: Job, out: Path, *, P: list[int], K: int) -> None:
    frames = detect.sampled_frames(job.timeline, job.windows, P=P)
    rows = {  # for each size of graph, each window's rows in the arrays by frame
        f"rows_{count}": np.searchsorted(frames, [job.timeline.spaced(w, count) for w in job.windows])
        for count in P
    }
    found = nodes(detect.read(job), frames, job.timeline, K)
    artifacts.write_features(out, job.recipe, windows=np.array(job.windows), **rows, **found)

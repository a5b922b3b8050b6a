"""How well extraction went, and what a reader of the scores should be told."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from weakant.datasets import task
from weakant.features.artifacts import read_features
from weakant.features.proposals import graph_rows
from weakant.pipeline.project import Project

_NAMED = 10  # videos, and windows of each


class Detected(NamedTuple):
    """In the frames that the model reads, so that the size of the cached range does not show."""

    has_person: np.ndarray  # bool[F]
    objects: np.ndarray  # int64[F]


def detected(project: Project) -> Detected:
    person, objects = [], []
    for nodes in _artifacts(project, "proposals"):
        rows = np.unique(graph_rows(nodes, project.params))
        person += nodes["has_person"][rows].tolist()
        objects += nodes["objects"][rows].tolist()
    return Detected(np.array(person, bool), np.array(objects, int))


def measure(project: Project, predictions: dict[str, np.ndarray], found: Detected) -> dict[str, float]:
    health: dict[str, Any] = {}
    person, objects = found
    kept, candidates = 0, 0
    for pose in _artifacts(project, "pose_filter"):
        kept, candidates = kept + pose["kept"].sum(), candidates + pose["candidates"].sum()
    if len(person):
        health |= {"frames_with_person": 100 * np.mean(person), "objects_per_frame": np.mean(objects)}
    if candidates:
        health["pose_frames_kept"] = 100 * kept / candidates
    if len(predictions["likeness"]):
        health["node_likeness"] = predictions["likeness"].mean()
    counts = project.ingested("dataset")["counts"] | {"damaged_windows": len(predictions["left_out"])}
    if "damaged" in predictions:
        counts["damaged_steps"] = int(predictions["damaged"].sum())
    if ahead := _seeing_ahead(project):
        counts["windows_seeing_ahead"] = ahead
    return {name: round(float(value), 3) for name, value in health.items()} | counts


def cautions(project: Project, predictions: dict[str, np.ndarray]) -> list[str]:
    said = []
    if damaged := _damaged(project, predictions):
        count = len(predictions["left_out"])
        said.append(f"Damaged video was left out, and with it the windows of {count} segments:")
        for video, spans in list(damaged.items())[:_NAMED]:
            times = ", ".join(f"{start:g} to {end:g} s" for start, end in spans[:_NAMED])
            said.append(f"  {video}: {times}" + (" and more" if len(spans) > _NAMED else ""))
        if len(damaged) > _NAMED:
            said.append(f"  and parts of {len(damaged) - _NAMED} more videos")
    if ahead := _seeing_ahead(project):
        said.append(
            f"These scores may be too high: the features of {ahead} segments see past their windows' ends, "
            "and features by segment cannot be cut short. Use features by frame."
        )
    return said


def _artifacts(project: Project, name: str) -> list[dict[str, np.ndarray]]:
    each = (read_features(artifact.verified()) for artifact in project.published(name).values())
    wanted = "has_person", "objects", "kept", "candidates", "rows_"
    return [{k: np.array(x) for k, x in a.items() if k.startswith(wanted)} for a in each if len(a["windows"])]


def _damaged(project: Project, predictions: dict[str, np.ndarray]) -> dict[str, list[tuple[float, float]]]:
    """By video, the stretches that were left out: of steps on the grid, and otherwise the windows."""
    found = defaultdict(list)
    if "damaged" in predictions:
        by_video = np.split(predictions["damaged"], predictions["steps"].cumsum()[:-1])
        for video, damaged in zip(project.windows(), by_video, strict=True):
            edges = np.flatnonzero(np.diff(damaged, prepend=False, append=False))
            for start, end in (edges.reshape(-1, 2) * project.params.timeline.step_s).tolist():
                found[video].append((start, end))
    elif len(predictions["left_out"]):
        segments = project.dataset().segments
        seen = task.observe(segments, project.params.task)
        for index in predictions["left_out"].tolist():
            found[segments[index].video].append(seen[index].window or (0, 0))
    return found


def _seeing_ahead(project: Project) -> int:
    """How many windows end before the features of their segment do."""
    params = project.params
    imported = params.model.uses("motion") and params.motion.modality == "imported"
    if not imported or params.data.features_per != "segment":
        return 0
    segments, ahead_s = project.dataset().segments, params.data.features_ahead_s
    seen = task.observe(segments, params.task)
    return sum(o.window[1] < segments[o.segment].stop + ahead_s for o in seen if o.window)

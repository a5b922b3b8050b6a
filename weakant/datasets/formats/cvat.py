"""CVAT for video 1.1: a track has a shape for each frame, from 0. The shapes' attributes are tiers.

Where there are no attributes, a track's own label is the action.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple
from xml.etree.ElementTree import Element

from weakant.datasets.formats.annotation import Annotation, LabelFile
from weakant.datasets.linking import Names
from weakant.errors import WeakantError

_OWN_LABEL = "label"  # the tier of the tracks' labels
_UNSET = "__undefined__"


class _Task(NamedTuple):
    video: Names
    step: int  # frames from one shape to the next
    offset: int  # a project's export numbers its frames on from one task to the next


def read(file: LabelFile, root: Element) -> Iterator[Annotation]:
    tasks, tracks = _tasks(file, root), defaultdict(list)
    if root.find("track") is None and root.find("image") is not None:
        raise WeakantError(f"{file.path} is CVAT's export for images; export it as: CVAT for video 1.1")
    for track in root.iterfind("track"):
        tracks[tasks[track.attrib["task_id"] if len(tasks) > 1 else next(iter(tasks))]].append(track)
    fixed = {a.findtext("name") for a in root.iterfind("meta//attribute") if a.findtext("mutable") == "False"}
    used = {attribute.get("name") for attribute in root.iterfind("track/*/attribute")}
    usual = (used - fixed) or {_OWN_LABEL}
    for task, its_tracks in tracks.items():
        runs = [list(_runs(track, task)) for track in its_tracks]
        are_people = _OWN_LABEL not in usual and _overlap(runs, usual)
        for track, entries in zip(its_tracks, runs, strict=True):
            subject = f"{task.video[0]} track {track.get('id')}" if are_people else ""
            for entry in entries:
                own = "" if entry.tier == _OWN_LABEL else subject
                yield entry._replace(subject=own, on_request=entry.tier not in usual)


def _tasks(file: LabelFile, root: Element) -> dict[str, _Task]:
    tasks: dict[str, _Task] = {}
    offset, last_subset = 0, None
    listed = root.findall("meta/project/tasks/task") or root.findall("meta/task") or root.findall("meta/job")
    for task in listed:
        names = [task.findtext("source"), root.findtext("meta/source"), task.findtext("name")]
        if len(listed) == 1:
            names += file.own_video
        stepping = re.search(r"step\s*=\s*([1-9]\d*)", task.findtext("frame_filter", ""))
        step = int(stepping[1]) if stepping else 1
        if (subset := task.findtext("subset")) != last_subset:
            offset, last_subset = 0, subset
        video = tuple(name.strip() for name in names if name) or ("",)
        tasks[task.findtext("id", "")] = _Task(video, step, offset)
        offset += int(task.findtext("start_frame") or 0) + step * int(task.findtext("size") or 0)
    return tasks or {"": _Task(file.own_video, 1, 0)}


def _runs(track: Element, task: _Task) -> Iterator[Annotation]:
    """Each stretch over which an attribute keeps its value, while the track is in view."""
    shapes = sorted((s for s in track if "frame" in s.attrib), key=lambda shape: int(shape.attrib["frame"]))
    frames = [int(shape.attrib["frame"]) - task.offset for shape in shapes]
    begun: dict[str, tuple[int, str]] = {}  # by tier: the first frame, and the value
    values: dict[str, str] = {}
    for frame, shape in zip(
        [*frames, frames[-1] + task.step] if frames else [], [*shapes, None], strict=False
    ):
        shown: dict[str, str] = {}
        if shape is not None and shape.get("outside") != "1":
            values |= {a.attrib["name"]: a.text or "" for a in shape.iterfind("attribute")}
            shown = {_OWN_LABEL: track.attrib["label"], **values}
        for tier, (first, value) in list(begun.items()):
            if shown.get(tier) != value:
                del begun[tier]
                place, label = f"track {track.get('id')}, frame {first}", "" if value == _UNSET else value
                yield Annotation(place, task.video, first, frame, label, tier, in_frames=True)
        for tier, value in shown.items():
            begun.setdefault(tier, (frame, value))


def _overlap(runs: list[list[Annotation]], tiers: set[str | None]) -> bool:
    """Whether two tracks are in view at once, and so follow different people."""
    chosen = ([entry for entry in entries if entry.tier in tiers] for entries in runs)
    spans = sorted(
        (min(e.start for e in entries), max(e.stop for e in entries)) for entries in chosen if entries
    )
    return any(later[0] < earlier[1] for earlier, later in pairwise(spans))

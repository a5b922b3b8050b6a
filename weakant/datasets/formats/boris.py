"""BORIS: its project, and its exports of tabular and of aggregated events.

An observation's clock starts at its time offset, and runs on from each of its files to the next.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import accumulate
from typing import Any, NamedTuple

from weakant.datasets import spelling, times
from weakant.datasets.cells import Row, Sheet, plain
from weakant.datasets.formats.annotation import Annotation, LabelFile
from weakant.errors import WeakantError

_COLUMNS = {
    "observation": ["Observation id"],
    "label": ["Behavior"],
    "kind": ["Behavior type", "Status"],
    "start": ["Start (s)", "Time"],
    "stop": ["Stop (s)"],
    "subject": ["Subject"],
    "file": ["Media file name", "Media file path", "Media file"],
    "source": ["Source"],
    "lengths": ["Media duration (s)"],
    "total": ["Total length"],
    "offset": ["Time offset (s)"],
    "modifiers": ["Modifiers"],
    **{f"modifier {n}": [f"Modifier #{n}"] for n in range(1, 10)},
}
_NO_FILE = {"", "NA", "Not found", "LIVE"}
_SLACK_S = 1.0  # between BORIS's length of a file and ours


class _Part(NamedTuple):
    """A file of an observation."""

    file: str
    start: float  # on the observation's clock


def read_project(file: LabelFile, project: dict[str, Any]) -> Iterator[Annotation]:
    states = {
        spelling.key(b["code"]) for b in project["behaviors_conf"].values() if "state" in b["type"].lower()
    }
    observed: dict[str, list[str]] = defaultdict(list)
    for name, observation in project["observations"].items():
        marks = []
        for number, (time, subject, code, modifiers, *_) in enumerate(observation["events"], 1):
            time = math.nan if time in (None, "NA") else float(time)
            entry = Annotation(f"{name}, event {number}", ("",), time, time, code, subject=subject)
            marks.append((entry, "EITHER" if spelling.key(code) in states else "POINT", str(modifiers)))
        entries = list(_paired(marks))
        parts = _project_parts(file, name, observation) if entries else []
        for entry in _placed(entries, parts):
            if entry.stop > entry.start and name not in observed[entry.video[0]]:
                observed[entry.video[0]].append(name)
            yield entry
    for video, names in observed.items():
        if video and len(names) > 1:
            file.notes.append(
                f"The events of several observations were joined for {video}: {', '.join(names)}."
            )


def _project_parts(file: LabelFile, name: str, observation: dict[str, Any]) -> list[_Part]:
    if observation["type"] != "MEDIA":
        return []
    files, info = observation["file"]["1"], observation.get("media_info") or {}
    if observation.get("media_creation_date_as_offset"):
        return sorted((_Part(f, float(info["media_creation_time"][f])) for f in files), key=lambda p: p.start)
    lengths = [info.get("length", {}).get(path) for path in files]
    return _in_sequence(file, name, files, lengths, float(observation.get("time offset") or 0))


def is_export(grid: Sheet) -> bool:
    needed = [_COLUMNS[column] for column in ("label", "kind", "start")]
    return grid.has([*needed, _COLUMNS["file"] + _COLUMNS["source"] + _COLUMNS["observation"]])


def read_export(file: LabelFile, grid: Sheet) -> Iterator[Annotation]:
    table = grid.table(_COLUMNS, ["label", "kind", "start"])
    stated = {plain(cells[0]): cells[1].strip() for cells in table.above if len(cells) > 1}
    observations: dict[str, list[Row]] = defaultdict(list)
    for row in table.rows:
        observations[row.cells.get("observation", stated.get("observationid", ""))].append(row)
    for name, rows in observations.items():
        marks = [_mark(row) for row in rows]
        offset = rows[0].cells.get("offset") or stated.get("timeoffsets") or "0"
        parts = _export_parts(file, name, rows, [m[0] for m in marks], times.written_by_tool(offset))
        yield from _placed(_paired(marks), parts)


def _mark(row: Row) -> tuple[Annotation, str, str]:
    cells, kind = row.cells, row.cells["kind"].upper()
    subject = "" if spelling.key(cells.get("subject", "")) == "no focal subject" else cells.get("subject", "")
    entry = Annotation(f"row {row.number}", (cells.get("file", ""),), label=cells["label"], subject=subject)
    try:
        if kind not in ("STATE", "POINT", "START", "STOP") or (kind == "STATE" and "stop" not in cells):
            raise ValueError(f"the behavior type {cells['kind']!r} should be START, STOP, POINT or STATE")
        if row.overflow:
            raise ValueError("it has more cells than the header")
        start = times.written_by_tool(cells["start"])
        entry = entry._replace(
            start=start, stop=times.written_by_tool(cells["stop"]) if kind == "STATE" else start
        )
    except ValueError as error:
        entry = entry._replace(faults=(str(error),))
    return entry, kind, "|".join(text for column, text in cells.items() if column.startswith("modifier"))


def _export_parts(
    file: LabelFile, name: str, rows: list[Row], marks: list[Annotation], offset: float
) -> list[_Part]:
    cells = rows[0].cells
    if player := re.match(r"player #1:([^|]*)", cells.get("source", ""), re.IGNORECASE):
        files = player[1].split(";")
        listed = cells.get("lengths", "").partition("|")[0].split(";")
        lengths = [times.written_by_tool(text) for text in listed] if len(listed) == len(files) > 1 else []
        return _in_sequence(file, name, files, lengths or [None] * len(files), offset)
    # Older exports name only the file of each event, and the length of all files together.
    marks = sorted((m for m in marks if m.video[0] not in _NO_FILE and not m.faults), key=lambda m: m.start)
    files = list(dict.fromkeys(mark.video[0] for mark in marks))
    parts = _in_sequence(file, name, files, [None] * len(files), offset)
    last_s = file.videos.duration_s((files[-1],)) if files else None
    if last_s is None or not times.looks_like_time(cells.get("total", "")):
        return parts
    unnamed_s = times.written_by_tool(cells["total"]) - (parts[-1].start - offset + last_s)
    if unnamed_s <= _SLACK_S:
        return parts
    # Files without events came before or after these.
    fitting = []
    for shift in 0, unnamed_s:
        starts = [part.start + shift for part in parts]
        spans = dict(zip(files, zip(starts, [*starts[1:], starts[-1] + last_s], strict=True), strict=True))
        if all(spans[m.video[0]][0] - _SLACK_S <= m.start <= spans[m.video[0]][1] + _SLACK_S for m in marks):
            fitting.append(list(map(_Part, files, starts)))
    if len(fitting) != 1:
        raise WeakantError(
            f"{file.path}: observation {name!r} has files that it does not name, so its times cannot be "
            "placed; give the .boris project, or export it with BORIS 8 or later"
        )
    file.notes.append(f"Assumed that {files[0]} begins at {fitting[0][0].start:g} s of observation {name!r}.")
    return fitting[0]


def _in_sequence(
    file: LabelFile, name: str, files: list[str], lengths: Iterable[Any], offset: float
) -> list[_Part]:
    """Files that play one after another. A length that BORIS does not give is taken from the video."""
    known: list[float] = []
    for path, length in zip(files[:-1], lengths, strict=False):
        length = length or file.videos.duration_s((path,))
        if length is None:
            raise WeakantError(
                f"{file.path}: the times of observation {name!r} run on from {path}, whose length it does "
                "not give; put that video in --videos DIR, or give the .boris project"
            )
        known.append(float(length))
    return list(map(_Part, files, accumulate(known, initial=offset)))


def _paired(marks: list[tuple[Annotation, str, str]]) -> Iterator[Annotation]:
    """A state's start and stop have the same subject, behavior and modifiers. In a project they alternate."""
    begun: dict[tuple[str, str, str], Annotation] = {}
    for entry, kind, modifiers in sorted(marks, key=lambda mark: (mark[0].start, mark[1] != "STOP")):
        key = spelling.key(entry.subject), spelling.key(entry.label), spelling.key(modifiers)
        if kind in ("POINT", "STATE") or entry.faults:
            yield entry
        elif kind != "START" and key in begun:
            yield begun.pop(key)._replace(stop=entry.stop)
        elif kind == "STOP":
            yield entry._replace(faults=(f"{entry.label!r} stops, but has not started",))
        else:
            if key in begun:
                yield _unstopped(begun[key])
            begun[key] = entry
    yield from map(_unstopped, begun.values())


def _unstopped(entry: Annotation) -> Annotation:
    return entry._replace(faults=(f"{entry.label!r} starts, but never stops; pair it in BORIS",))


def _placed(entries: Iterable[Annotation], parts: list[_Part]) -> Iterator[Annotation]:
    """In the time of its own file. A state that runs into the next file is a segment in each."""
    ends = [part.start for part in parts[1:]] + [math.inf]
    for entry in entries:
        if not parts:
            yield entry._replace(video=("",), faults=(), left_out="events_without_video")
            continue
        first = sum(entry.start >= end for end in ends[:-1])
        for index in range(first, len(parts)):
            file, begins = parts[index]
            start = entry.start if index == first else begins
            span = round(start - begins, 6), round(min(entry.stop, ends[index]) - begins, 6)
            yield entry._replace(video=(file,), start=span[0], stop=span[1])
            if not entry.stop > ends[index]:
                break

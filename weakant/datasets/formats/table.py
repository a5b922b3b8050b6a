"""A table of `video,start,stop,label[,subject][,split]`, in seconds, milliseconds or frame numbers."""

import re
import shlex
from collections.abc import Iterator

from weakant.datasets import times
from weakant.datasets.cells import Row, Sheet, plain, unescaped
from weakant.datasets.formats.annotation import Annotation, LabelFile, UnknownFormat
from weakant.errors import WeakantError

_SECONDS = "", " s", " time", " sec", " seconds", " time s", " time sec", " time seconds", " timestamp"
_OTHER_UNITS = " ms", " msec", " time ms", " frame", " frames", " frame number"
_WORDS = {"start": ["start", "begin"], "stop": ["stop", "end"]}
_COLUMNS = {  # the first name that the table has is taken
    "video": [
        *("video", "video name", "video id", "video file", "file", "file name"),
        *("video path", "recording", "recording id"),
    ],
    **{
        column: [word + unit for units in (_SECONDS, _OTHER_UNITS) for word in words for unit in units]
        + [f"frame {word}" for word in words]
        + [frame]
        for (column, words), frame in zip(_WORDS.items(), ("first frame", "last frame"), strict=True)
    },
    "label": ["label", "action", "action label", "activity", "behavior", "behaviour", "class", "description"],
    "subject": ["subject"],
    "split": ["split"],
}
_REQUIRED = "video", "start", "stop", "label"
_HINTS = {
    "video": "video|file|clip",
    "start": "start|begin|onset",
    "stop": "stop|end|offset",
    "label": "label",
}
_FRAME_KEYS = {"start_frame": "start", "stop_frame": "stop"}


def has_header(file: LabelFile, grid: Sheet) -> bool:
    return grid.has([_COLUMNS[column] for column in _required(file)])


def read(file: LabelFile, grid: Sheet) -> Iterator[Annotation]:
    given, says_frames = _given(file.data.columns)
    columns = _COLUMNS | {column: [name] for column, name in given.items()}
    required = list(dict.fromkeys([*_required(file), *given]))
    if not grid.has([columns[column] for column in required]):
        raise _lacking(grid, columns, required)
    table = grid.table(columns, required)
    rows = table.rows
    marks = times.decimal_marks(row.cells[column] for row in rows for column in ("start", "stop"))
    filled = {"label"} | {"subject" for row in rows if row.cells.get("subject")}
    unit = "frames" if says_frames else _unit(file, table.names, rows)
    is_exported = {"probability", "nextlabel"} <= set(map(plain, table.header))
    entries = [_entry(file, row, unit, marks, filled, is_exported) for row in rows]
    yield from _from_frame_zero(file, entries) if unit == "frames" else entries


def _required(file: LabelFile) -> tuple[str, ...]:
    """A file for each video need not name it."""
    return _REQUIRED[1:] if file.in_folder or file.is_named_after_a_video() else _REQUIRED


def _given(option: str | None) -> tuple[dict[str, str], bool]:
    """The names that `--columns` gives, and whether it calls the times frames."""
    given, says_frames = {}, False
    for pair in re.split(r",(?=\s*\w+\s*=)", option) if option is not None else []:
        key, _, name = (part.strip() for part in pair.partition("="))
        key = key.lower().replace("end", "stop")
        if not name or key not in _COLUMNS | _FRAME_KEYS:
            raise WeakantError(
                f"--columns (data.columns): {pair!r} should be KEY=NAME, where KEY is one of: "
                f"{', '.join(_COLUMNS | _FRAME_KEYS)}"
            )
        given[_FRAME_KEYS.get(key, key)] = name
        says_frames = says_frames or key in _FRAME_KEYS
    return given, says_frames


def _lacking(grid: Sheet, columns: dict[str, list[str]], required: list[str]) -> UnknownFormat:
    header = [cell.strip() for cell in grid.likeliest_header(columns) if cell.strip()]
    there = set(map(plain, header))
    missing = [column for column in required if there.isdisjoint(map(plain, columns[column]))]
    message = f"{grid.path} has no column named {', '.join(columns[column][0] for column in missing)}. "
    if len(header) < 2:
        return UnknownFormat(f"{message}Its header should be: {','.join(_REQUIRED)}")
    if sum(map(times.looks_like_time, header)) >= 2:
        return UnknownFormat(
            f"{message}It seems to have no header: add one, such as {','.join(_REQUIRED)}. "
            "Only ELAN's and Audacity's text needs none, with the tabs that they write"
        )
    pairs = []
    for column in missing:
        fitting = [name for name in header if re.search(_HINTS.get(column, column), name.lower())]
        pairs.append(f"{column}={fitting[0] if len(fitting) == 1 else 'NAME'}")
    return UnknownFormat(
        f"{message}Its columns are: {', '.join(name[:40] for name in header[:40])}. Say which is which, "
        f"as in: --columns {shlex.quote(','.join(pairs))} (data.columns in params.yaml)"
    )


def _unit(file: LabelFile, names: dict[str, str], rows: list[Row]) -> str:
    unit, other = (_unit_named(names[column]) for column in ("start", "stop"))
    if unit and other and unit != other:
        raise WeakantError(
            f"{file.path}: {names['start']} is in {unit}, but {names['stop']} is in {other}; "
            "choose two columns in one unit with --columns start=NAME,stop=NAME"
        )
    if unit or other:
        return unit or other
    # With no folder of images, --fps can only be meant for the table.
    whole = (re.fullmatch(r"-?\d*", row.cells[column]) for row in rows for column in ("start", "stop"))
    if file.data.fps and all(whole) and not file.videos.has_image_folders:
        file.notes.append("Since --fps is given, start and stop were read as frame numbers.")
        return "frames"
    return "seconds"


def _unit_named(name: str) -> str:
    words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if "frame" in name.lower():
        return "frames"
    if words & {"ms", "msec", "millis", "milliseconds"} and not words & {"ss"}:
        return "milliseconds"
    return "seconds" if words & {"s", "ss", "sec", "secs", "seconds", "time", "timestamp"} else ""


def _entry(
    file: LabelFile, row: Row, unit: str, marks: set[str], filled: set[str], exported: bool
) -> Annotation:
    cells = {column: unescaped(text) for column, text in row.cells.items()} if exported else row.cells
    place, video = f"row {row.number}", (cells["video"],) if "video" in cells else file.own_video
    if times.is_minus_one(cells["start"]) and times.is_minus_one(cells["stop"]):
        return Annotation(place, video, -1, -1)
    faults = [f"the {column} is empty" for column in sorted(filled) if not cells[column]]
    if row.overflow:
        faults.append("it has more cells than the header; quote any cell that holds the separator")
    span = []
    for column in "start", "stop":
        try:
            span.append(_time(row, column, unit, marks))
        except ValueError as error:
            faults.append(str(error))
            span.append(0.0)
    subject, split = cells.get("subject", ""), cells.get("split", "")
    return Annotation(
        place, video, span[0], span[1], cells["label"], "", subject, split, faults=tuple(faults)
    )


def _time(row: Row, column: str, unit: str, marks: set[str]) -> float:
    if unit == "frames":
        return row.whole(column)
    text = row.cells[column]
    try:
        if unit == "milliseconds" and ":" not in text:
            return times.milliseconds(text)
        return times.seconds(text, marks)
    except ValueError as error:
        raise ValueError(f"{column} {error}") from None


def _from_frame_zero(file: LabelFile, entries: list[Annotation]) -> Iterator[Annotation]:
    """Frames count from 1 and include the last, unless the table shows otherwise."""
    spans = [entry for entry in entries if entry.start >= 0 and not entry.faults]
    starts = {(entry.video, entry.start) for entry in spans}
    first = 0 if any(entry.start == 0 for entry in spans) else 1
    shared = sum((e.video, e.stop) in starts for e in spans if e.stop > e.start)
    adjacent = sum((e.video, e.stop + 1) in starts for e in spans)
    beyond = 0 if shared > adjacent else 1
    last = "includes" if beyond else "ends before"
    file.notes.append(f"Assumed that frames count from {first}, and that a segment {last} its stop frame.")
    for entry in entries:
        if entry.start < 0 or entry.faults:
            yield entry
        elif entry.stop < entry.start:
            yield entry._replace(faults=(f"stop ({entry.stop:g}) is before start ({entry.start:g})",))
        else:
            yield entry._replace(start=entry.start - first, stop=entry.stop - first + beyond, in_frames=True)

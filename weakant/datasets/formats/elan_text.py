"""ELAN's tab-delimited text: a line for each annotation and no header, or else a column for each tier."""

import re
from collections.abc import Iterator

from weakant.datasets import times
from weakant.datasets.cells import Sheet, plain
from weakant.datasets.formats.annotation import Annotation, LabelFile
from weakant.datasets.linking import Names
from weakant.errors import WeakantError

_FORMS = "hh:mm:ss.ms", "ss.msec", "msec"
_BEGIN, _END = ([f"{which} Time - {form}" for form in _FORMS] for which in ("Begin", "End"))
_NO_TIER = re.compile(r"(begintime|endtime|duration)(hhmmss.*|ssmsec|msec|pal.*|ntsc)|file|filepath|")
_TIMECODE = re.compile(r"\d+:\d\d:\d\d:\d\d")


def has_header(grid: Sheet) -> bool:
    return grid.has([_BEGIN, _END])


def read_columns(file: LabelFile, grid: Sheet) -> Iterator[Annotation]:
    columns = {"start": _BEGIN, "stop": _END, "file": ["File"]}
    tiers = [name for name in grid.likeliest_header(columns) if not _NO_TIER.fullmatch(plain(name))]
    table = grid.table(columns | {f"tier {tier}": [tier] for tier in tiers}, ["start", "stop"])
    in_ms = plain(table.names["start"]) == "begintimemsec"
    for row in table.rows:
        video = _video(file, row.cells.get("file", ""))
        for tier in tiers:
            if label := row.cells[f"tier {tier}"]:
                entry = Annotation(f"row {row.number}", video, label=label, tier=tier)
                yield _timed(entry, row.cells["start"], row.cells["stop"], in_ms)


def is_export(file: LabelFile, grid: Sheet) -> bool:
    """Four columns could as well be a table of video, start, stop and label that lacks its header."""
    lines = _lines(grid)
    if not lines or not any(map(times.looks_like_time, lines[0][1][1:])):  # it is a header
        return False
    sound = _first_sound(lines)
    return len(sound) > 4 or (
        bool(sound) and times.looks_like_time(sound[1]) and file.is_named_after_a_video()
    )


def read(file: LabelFile, grid: Sheet) -> Iterator[Annotation]:
    """A line is tier, [participant,] begin, end, [duration,] text, [file, path].

    Each time may be given in several forms.
    """
    lines = _lines(grid)
    first = _first_sound(lines)
    text = _text_column(first)
    start, stop, in_ms = _time_columns(file, [first[:text], *(cells[:text] for _, cells in lines)])
    has_participant = start > 1 and ":" not in first[1]
    for number, cells in lines:
        video = _video(file, cells[text + 1] if text + 1 < len(first) else "")
        subject = cells[1] if has_participant else ""
        entry = Annotation(f"line {number}", video, label=cells[text], tier=cells[0], subject=subject)
        yield _timed(entry, cells[start], cells[stop], in_ms)


def _lines(grid: Sheet) -> list[tuple[int, list[str]]]:
    """All as wide as the widest, not counting empty cells at the end."""
    width = max((i for _, cells in grid.tabbed for i, cell in enumerate(cells, 1) if cell), default=0)
    return [(number, (cells + [""] * width)[:width]) for number, cells in grid.tabbed]


def _first_sound(lines: list[tuple[int, list[str]]]) -> list[str]:
    """The first line that has only times between its participant and its text."""
    for _, cells in lines:
        if len(cells) >= 4 and all(map(times.looks_like_time, cells[2 : _text_column(cells)])):
            return cells
    return []


def _text_column(cells: list[str]) -> int:
    return next((i - 1 for i in range(4, len(cells)) if cells[i].lower().endswith(".eaf")), len(cells) - 1)


def _time_columns(file: LabelFile, lines: list[list[str]]) -> tuple[int, int, bool]:
    """The columns of begin and end, and whether they are in milliseconds."""
    first = lines[0]
    by_form: dict[str, list[int]] = {form: [] for form in _FORMS}
    for column in range(1, len(first)):
        if times.looks_like_time(first[column]) and not _TIMECODE.fullmatch(first[column]):
            texts = [cells[column] for cells in lines if "e" not in cells[column].lower()]  # 1.5E+03 is whole
            marks = {mark for text in texts for mark in ":.," if mark in text}
            form = "hh:mm:ss.ms" if ":" in marks else "ss.msec" if marks else "msec"
            by_form[form].append(column)
    form = next((form for form in _FORMS if len(by_form[form]) >= 2), "")
    if not form:
        raise WeakantError(f"{file.path} needs begin and end times in one of: {', '.join(_FORMS)}")
    columns = by_form[form]
    values = [times.written_by_tool(first[column]) for column in columns]
    has_duration = len(columns) > 2 and abs(values[-2] - values[-3] - values[-1]) < 0.0015
    start, stop = columns[-3:-1] if has_duration or len(columns) > 3 else columns[-2:]
    return start, stop, form == "msec"


def _video(file: LabelFile, document: str) -> Names:
    """An export of several documents names each."""
    return (document.rpartition(".")[0],) if document else file.own_video


def _timed(entry: Annotation, start: str, stop: str, in_ms: bool) -> Annotation:
    try:
        span = [times.milliseconds(time) if in_ms else times.written_by_tool(time) for time in (start, stop)]
    except ValueError as error:
        return entry._replace(faults=(str(error),))
    return entry._replace(start=span[0], stop=span[1])

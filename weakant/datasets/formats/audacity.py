"""Audacity's labels: start, stop and text between tabs, in a file for each video."""

from collections.abc import Iterator

from weakant.datasets import times
from weakant.datasets.cells import Sheet
from weakant.datasets.formats.annotation import Annotation, LabelFile

_FREQUENCIES = "\\"  # begins a line that gives the spectral range of the label above


def is_export(file: LabelFile, grid: Sheet) -> bool:
    first = grid.tabbed[0][1] if grid.tabbed else []
    has_times = len(first) >= 2 and all(map(times.looks_like_time, first[:2]))
    return has_times and (not any(first[3:]) or file.is_named_after_a_video())


def read(file: LabelFile, grid: Sheet) -> Iterator[Annotation]:
    video = file.own_video
    for number, cells in grid.tabbed:
        if cells[0] == _FREQUENCIES:
            continue
        start, stop, *text = cells
        if not text and not times.looks_like_time(stop):  # a point may be written with one time
            stop, text = start, [stop]
        try:
            span = [times.written_by_tool(time) for time in (start, stop)]
        except ValueError as error:
            yield Annotation(f"line {number}", video, faults=(str(error),))
        else:
            yield Annotation(f"line {number}", video, span[0], span[1], text[0] if text else "")

"""The VGG Image Annotator, version 3: its project, and both of its CSV exports. Attributes are tiers."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from weakant.datasets import times
from weakant.datasets.cells import Sheet
from weakant.datasets.formats.annotation import Annotation, LabelFile

_COLUMNS = {
    "files": ["file_list"],
    "values": ["metadata"],
    "start": ["temporal_segment_start"],
    "stop": ["temporal_segment_end"],
    "times": ["temporal_coordinates"],
}
_CHECKBOX = 2  # the type of attribute whose value lists several options


def read_project(project: dict[str, Any]) -> Iterator[Annotation]:
    for name, item in project["metadata"].items():
        view = project["view"].get(str(item["vid"]))
        if view is None:  # its video was removed from the project
            yield Annotation(f"metadata {name}", ("",), left_out="events_without_video")
            continue
        file = project["file"][str(view["fid_list"][0])]
        entry = Annotation(f"metadata {name}", (str(file.get("fname") or file["src"]),))
        yield from _entries(entry, item["z"], item["av"], project["attribute"])


def is_export(grid: Sheet) -> bool:
    return grid.has([_COLUMNS["files"], _COLUMNS["values"], _COLUMNS["start"] + _COLUMNS["times"]])


def read_export(file: LabelFile, grid: Sheet) -> Iterator[Annotation]:
    attributes, numbered = _attributes(grid), set()
    for row in grid.table(_COLUMNS, ["files", "values"]).rows:
        cells, entry = row.cells, Annotation(f"row {row.number}", ("",))
        try:
            entry = entry._replace(video=(json.loads(cells["files"])[0],))
            if "times" in cells:
                span = json.loads(cells["times"])
            else:
                span = [times.written_by_tool(cells[end]) for end in ("start", "stop") if cells[end]]
            values = json.loads(cells["values"])
        except ValueError as error:
            yield entry._replace(faults=(f"it is not as VIA 3 writes it: {error}",))
            continue
        for found in _entries(entry, span, values, attributes):
            if found.label.isdigit() and not attributes:
                numbered.add(found.tier)
            yield found
    for tier in sorted(numbered):
        file.notes.append(f"The labels of {tier} are VIA's option numbers. Its JSON project has their names.")


def _attributes(grid: Sheet) -> dict[str, Any]:
    """The full export lists them in a comment. Early versions give only their names."""
    # A spreadsheet splits that comment into cells, and drops the quotes at the start of each.
    rejoined = (",".join(re.sub(r'^([^#":{}]+):', r'"\1":', cell) for cell in row) for row in grid.head)
    for text in grid.text, *rejoined:
        if comment := re.search(r"^# ATTRIBUTES? = ", text, re.MULTILINE):
            with suppress(ValueError):
                listed = json.JSONDecoder().raw_decode(text, comment.end())[0]
                return {key: a if isinstance(a, dict) else {"aname": a} for key, a in listed.items()}
    return {}


def _entries(
    entry: Annotation, span: list[Any], values: dict[str, Any], attributes: dict[str, Any]
) -> Iterator[Annotation]:
    if not span:  # it describes the whole video
        return
    entry = entry._replace(start=float(span[0]), stop=float(span[-1]))
    if not values:
        yield entry
    for key, value in values.items():
        attribute = attributes.get(key, {})
        options = attribute.get("options") or {}
        chosen = str(value).split(",") if attribute.get("type") == _CHECKBOX else [str(value)]
        for option in chosen:
            label = "" if option == "_DEFAULT" else str(options.get(option, option))
            yield entry._replace(label=label, tier=str(attribute.get("aname", key)))

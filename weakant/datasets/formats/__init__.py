"""A reader for each format of label file, and the choice between them."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

from defusedxml import DefusedXmlException, ElementTree

from weakant.datasets import cells
from weakant.datasets.formats import (
    activitynet,
    audacity,
    boris,
    cvat,
    elan,
    elan_text,
    label_studio,
    subtitles,
    table,
    via,
)
from weakant.datasets.formats.annotation import Annotation, LabelFile, UnknownFormat
from weakant.datasets.linking import Videos
from weakant.datasets.records import Request
from weakant.errors import WeakantError

_JSON, _XML, _SUBTITLES = {".json", ".boris"}, {".xml", ".eaf"}, {".srt", ".vtt"}
_SUFFIXES = {*_JSON, *_XML, *_SUBTITLES, *cells.WORKBOOKS, ".csv", ".tsv", ".txt"}
_NAMED = 5


def read_all(request: Request, videos: Videos) -> tuple[dict[str, list[Annotation]], list[str]]:
    """The entries of each file that `data.segments` names, and notes on what was assumed."""
    root, data = request.path("segments"), request.params.data
    if root.is_dir():
        files = [LabelFile(p, p.relative_to(root).as_posix(), data, videos, True) for p in _paths_in(root)]
    else:
        files = [LabelFile(root, root.name, data, videos, False)]
    if not files:
        raise WeakantError(f"data.segments: {root} has no label files ({', '.join(sorted(_SUFFIXES))})")
    found: dict[str, list[Annotation]] = {}
    unknown: list[tuple[LabelFile, UnknownFormat]] = []
    room = cells.MAX_ROWS
    for file in files:
        try:
            found[file.name] = _read(file, room)
            room -= len(found[file.name])
        except UnknownFormat as error:
            unknown.append((file, error))
    notes = list(dict.fromkeys(note for file in files for note in file.notes))
    suffixes = {Path(name).suffix.lower() for name in found}
    for file, reason in unknown:
        if not found or _is_meant_as_labels(file, suffixes):
            raise reason
    if unknown:
        request.counts["files_passed_over"] = len(unknown)
        notes.append(f"No labels were recognised in: {some([file.name for file, _ in unknown])}.")
    return found, notes


def some(names: Sequence[str]) -> str:
    listed = ", ".join(names[:_NAMED])
    return listed if len(names) <= _NAMED else f"{listed} and {len(names) - _NAMED:,} more"


def _paths_in(root: Path) -> list[Path]:
    """Without hidden files, and the lock files of an open workbook."""
    return [
        path
        for path in sorted(root.rglob("*"))
        if path.suffix.lower() in _SUFFIXES
        and not any(part.startswith((".", "~$")) for part in path.relative_to(root).parts)
        and path.is_file()
        and path.stat().st_size
    ]


def _is_meant_as_labels(file: LabelFile, suffixes: set[str]) -> bool:
    """It is of the same kind as files that were read. A text file may still be a note about them."""
    suffix = file.path.suffix.lower()
    return suffix in suffixes and (suffix != ".txt" or file.is_named_after_a_video())


def _read(file: LabelFile, room: int) -> list[Annotation]:
    tool, entries = _reader(file)
    try:
        found = list(islice(entries, room + 1))
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, RecursionError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise WeakantError(f"{file.path} is not as {tool} writes it ({cause}); export it again") from None
    if len(found) > room:
        raise WeakantError(f"{file.path} takes the labels past the limit of {cells.MAX_ROWS:,} rows")
    if file.in_folder:
        return [entry._replace(place=f"{file.name}, {entry.place}") for entry in found]
    return found


def _reader(file: LabelFile) -> tuple[str, Iterator[Annotation]]:
    """The tool that wrote a file, and its entries, which are read only as they are asked for."""
    path, suffix = file.path, file.path.suffix.lower()
    if suffix in (".zip", ".gz"):
        raise WeakantError(f"{path} is an archive; unpack it, and give the file or folder that it holds")
    if suffix in _SUBTITLES:
        return "a subtitle editor", subtitles.read(file)
    if suffix in _JSON:
        return _json_reader(file, _parsed_json(path))
    if suffix in _XML:
        root = _parsed_xml(path)
        if root.tag == "ANNOTATION_DOCUMENT":
            return "ELAN", elan.read(file, root)
        if root.tag == "annotations":
            return "CVAT", cvat.read(file, root)
        raise UnknownFormat(f"{path} is XML, but not ELAN's or CVAT's: it begins with <{root.tag}>")
    return _table_reader(file, cells.Sheet(path))


def _json_reader(file: LabelFile, document: Any) -> tuple[str, Iterator[Annotation]]:
    if isinstance(document, dict):
        if "observations" in document and "behaviors_conf" in document:
            return "BORIS", boris.read_project(file, document)
        if "metadata" in document and "attribute" in document:
            return "VIA 3", via.read_project(document)
        if "database" in document:
            return "ActivityNet", activitynet.read(document)
    if tasks := label_studio.tasks_of(document):
        return "Label Studio", label_studio.read_tasks(file, tasks)
    first = document[0] if isinstance(document, list) and document else document
    keys = f" Its keys are: {some(list(first))}." if isinstance(first, dict) and first else ""
    raise UnknownFormat(
        f"{file.path} is JSON, but not labels from BORIS, Label Studio or VIA 3, nor in ActivityNet's form."
        f"{keys} Save the labels as a table of video,start,stop,label"
    )


def _table_reader(file: LabelFile, grid: cells.Sheet) -> tuple[str, Iterator[Annotation]]:
    if file.data.columns is None:
        if boris.is_export(grid):
            return "BORIS", boris.read_export(file, grid)
        if via.is_export(grid):
            return "VIA 3", via.read_export(file, grid)
        if not table.has_header(file, grid):
            if label_studio.is_export(grid):
                return "Label Studio", label_studio.read_export(file, grid)
            if elan_text.has_header(grid):
                return "ELAN", elan_text.read_columns(file, grid)
            if audacity.is_export(file, grid):
                return "Audacity", audacity.read(file, grid)
            if elan_text.is_export(file, grid):
                return "ELAN", elan_text.read(file, grid)
    return "a spreadsheet", table.read(file, grid)


def _parsed_json(path: Path) -> Any:
    try:
        return json.loads(cells.read_text(path))
    except (ValueError, RecursionError) as error:
        raise WeakantError(f"{path} is not valid JSON ({error}); export it again") from None


def _parsed_xml(path: Path) -> Element:
    cells.check_size(path)
    try:
        return ElementTree.fromstring(path.read_bytes())
    except DefusedXmlException:
        raise WeakantError(f"{path} declares XML entities, which are never expanded; remove them") from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise WeakantError(f"{path} is not valid XML ({error}); export it again") from None

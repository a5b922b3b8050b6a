"""Predicted segments as files for other tools. The CSV, EAF and WebVTT read back as labels."""

import csv
import datetime
import html
import io
import json
import mimetypes
import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from weakant.datasets.cells import escaped
from weakant.datasets.formats.elan import PREDICTION_TYPE
from weakant.datasets.records import NO_ACTION
from weakant.errors import WeakantError
from weakant.files import write_text

_UNWRITABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_OF_ONE_VIDEO = ".eaf", ".vtt"
_EAF_SCHEMA = {
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


class PredictedSegment(NamedTuple):
    video: str
    start: float
    stop: float
    label: str
    probability: float
    next_label: str
    next_probability: float
    familiar: bool


def check(path: Path, video_count: int) -> None:
    """Refuse, before any work, a file that could not be written."""
    suffix = path.suffix.lower()
    if suffix not in _WRITERS:
        raise WeakantError(f"--out {path} should end in one of: {', '.join(_WRITERS)}")
    if video_count > 1 and suffix in _OF_ONE_VIDEO:
        raise WeakantError(
            f"--out {path}: a {suffix} file holds one video, but there are {video_count}; "
            "write .csv or .json, or give one video at a time"
        )


def write(path: Path, rows: Sequence[PredictedSegment], videos: Mapping[str, Path]) -> None:
    """`videos` has the file of each video, where there is one. `path` is replaced whole or not at all."""
    check(path, len({*videos, *(row.video for row in rows)}))
    write_text(path, _WRITERS[path.suffix.lower()](path, list(map(_plain, rows)), videos))


def _plain(row: PredictedSegment) -> PredictedSegment:
    """With Python's own numbers, and a space for each control character."""
    video, label, next_label = (_UNWRITABLE.sub(" ", text) for text in (row.video, row.label, row.next_label))
    return PredictedSegment(
        video,
        round(float(row.start), 6),
        round(float(row.stop), 6),
        label or NO_ACTION,
        round(float(row.probability), 4),
        next_label,
        round(float(row.next_probability), 4),
        bool(row.familiar),
    )


def _csv(path: Path, rows: list[PredictedSegment], videos: Mapping[str, Path]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(PredictedSegment._fields)
    for row in rows:
        writer.writerow(escaped(cell) if isinstance(cell, str) else json.dumps(cell) for cell in row)
    return "\ufeff" + text.getvalue()  # with a byte order mark, Excel reads it as UTF-8


def _json(path: Path, rows: list[PredictedSegment], videos: Mapping[str, Path]) -> str:
    return json.dumps([row._asdict() for row in rows], indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _vtt(path: Path, rows: list[PredictedSegment], videos: Mapping[str, Path]) -> str:
    blocks = ["WEBVTT"]
    for row in rows:
        label, next_label = (html.escape(text, quote=False) for text in (row.label, row.next_label))
        details = [f"{row.probability:.0%}"]
        if next_label:
            details.append(f"next: {next_label} {row.next_probability:.0%}")
        if not row.familiar:
            details.append("unlike the training video")
        timing = f"{_clock(row.start)} --> {_clock(row.stop)}"
        blocks.append(f"{timing}\n{label}\n<c.weakant>{', '.join(details)}</c>")
    return "\n\n".join(blocks) + "\n"


def _clock(time_s: float) -> str:
    seconds, milliseconds = divmod(round(time_s * 1000), 1000)
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"


def _eaf(path: Path, rows: list[PredictedSegment], videos: Mapping[str, Path]) -> str:
    """The tier `action`, and below it a tier for each other field."""
    now = datetime.datetime.now().astimezone().isoformat(timespec="seconds")
    root = Element(
        "ANNOTATION_DOCUMENT", _EAF_SCHEMA, AUTHOR="weakant", DATE=now, FORMAT="3.0", VERSION="3.0"
    )
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    for video in videos.values():
        SubElement(header, "MEDIA_DESCRIPTOR", _media_descriptor(video, path))

    order = SubElement(root, "TIME_ORDER")
    actions = SubElement(root, "TIER", LINGUISTIC_TYPE_REF="action", TIER_ID="action")
    for n, row in enumerate(rows, 1):
        slots = {"TIME_SLOT_REF1": f"ts{2 * n - 1}", "TIME_SLOT_REF2": f"ts{2 * n}"}
        for slot, time_s in zip(slots.values(), (row.start, row.stop), strict=True):
            SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(round(time_s * 1000)))
        _annotate(actions, "ALIGNABLE_ANNOTATION", row.label, ANNOTATION_ID=f"a{n}", **slots)

    beside = {
        "next action": [row.next_label for row in rows],
        "probability": [str(row.probability) for row in rows],
        "next probability": [str(row.next_probability) for row in rows],
        "familiar": [json.dumps(row.familiar) for row in rows],
    }
    last = len(rows)
    for name, texts in beside.items():
        tier = SubElement(
            root, "TIER", LINGUISTIC_TYPE_REF=PREDICTION_TYPE, PARENT_REF="action", TIER_ID=name
        )
        for n, text in enumerate(texts, 1):
            last += 1
            _annotate(tier, "REF_ANNOTATION", text, ANNOTATION_ID=f"a{last}", ANNOTATION_REF=f"a{n}")
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(last)

    stereotype = "Symbolic_Association"
    SubElement(root, "LINGUISTIC_TYPE", LINGUISTIC_TYPE_ID="action", TIME_ALIGNABLE="true")
    SubElement(
        root,
        "LINGUISTIC_TYPE",
        LINGUISTIC_TYPE_ID=PREDICTION_TYPE,
        TIME_ALIGNABLE="false",
        CONSTRAINTS=stereotype,
    )
    SubElement(root, "CONSTRAINT", STEREOTYPE=stereotype, DESCRIPTION="One for each annotation of the parent")
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _media_descriptor(video: Path, beside: Path) -> dict[str, str]:
    """The relative address lets the two be moved together."""
    found = {"MEDIA_URL": video.absolute().as_uri(), "MIME_TYPE": mimetypes.guess_type(video)[0] or "video/*"}
    if video.absolute().anchor == beside.absolute().anchor:
        relative = Path(os.path.relpath(video, beside.parent)).as_posix()
        found["RELATIVE_MEDIA_URL"] = quote(
            os.fsencode(relative if relative.startswith("../") else f"./{relative}")
        )
    return found


def _annotate(tier: Element, kind: str, text: str, **attributes: str) -> None:
    SubElement(SubElement(SubElement(tier, "ANNOTATION"), kind, attributes), "ANNOTATION_VALUE").text = text


_WRITERS: dict[str, Callable[[Path, list[PredictedSegment], Mapping[str, Path]], str]] = {
    ".csv": _csv,
    ".json": _json,
    ".eaf": _eaf,
    ".vtt": _vtt,
}

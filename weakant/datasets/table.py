"""Your own videos: a folder, and a table of `video,start,stop,label[,subject][,split]`."""

import unicodedata
from collections import defaultdict

from weakant.datasets import times
from weakant.datasets.cells import Row, read_rows
from weakant.datasets.folder import Folder, without_suffix
from weakant.datasets.records import Dataset, Media, Request, Segment


def _timed(*names: str) -> list[str]:
    return [name + unit for name in names for unit in ("", " s", " time", " sec", " seconds")]


_COLUMNS = {
    "video": ["video name", "video id", "video file", "file", "file name"],
    "start": _timed("start", "begin"),
    "stop": _timed("stop", "end"),
    "label": ["action"],
    "subject": [],
    "split": [],
}
_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= {"val": "val", "valid": "val", "validation": "val"}


def read(request: Request) -> Dataset:
    path = request.path("segments")
    rows = read_rows(path, _COLUMNS, required=["video", "start", "stop", "label"])
    marks = times.decimal_marks(row.cells[column] for row in rows for column in ("start", "stop"))
    filled = {column for row in rows for column, text in row.cells.items() if text}
    folder = Folder(request.path("videos")) if request.probe else None

    segments: dict[tuple, Segment] = {}
    media: dict[str, Media] = {}
    spellings: dict[str, str] = {}
    for row in rows:
        segment, faults = _segment(row, marks, filled)
        name = row.cells["video"]
        if folder is None:
            video = spellings.setdefault(segment.video.casefold(), segment.video)
        elif len(found := folder.matches(name)) == 1:
            video = folder.name(found[0])
            media[video] = Media(folder.root / found[0])
        else:
            video = segment.video
            if found:
                request.faults.append(
                    f"row {row.number}: {name!r} could be {' or '.join(found)}; write one of those"
                )
            elif name and request.needs_videos and video not in request.reported_missing:
                request.reported_missing.add(video)
                request.faults.append(f"row {row.number}: there is no video {name!r} in {folder.root}")
        for fault in faults:
            request.fault_in(video, f"row {row.number}: {fault}")
        if not faults:
            segment = segment._replace(video=video)
            first = segments.setdefault(segment[:5], segment)  # a repeated row counts once
            if first[:-1] != segment[:-1]:
                request.fault_in(video, f"row {row.number}: repeats row {first.row} with another split")
    used = [s for s in segments.values() if s.video in media or folder is None or request.keep_missing]
    request.faults += _subjects_in_two_splits(used)
    return Dataset(list(segments.values()), media=media, origin=str(path))


def _segment(row: Row, marks: set[str], filled: set[str]) -> tuple[Segment, list[str]]:
    text = {column: _tidy(row.cells.get(column, "")) for column in ("label", "subject", "split")}
    faults = [f"the {c} is empty" for c in text if not text[c] and (c == "label" or c in filled)]
    if not row.cells["video"]:
        faults.append("the video is empty")
    if row.overflow:
        faults.append("it has more cells than the header; quote any cell that holds the separator")
    if text["split"] and text["split"] not in _SPLITS:
        faults.append(f"split {text['split']!r} should be train, val or test")
    span = {}
    for column in "start", "stop":
        try:
            span[column] = times.seconds(row.cells[column], marks)
        except ValueError as error:
            faults.append(f"{column} {error}")
    start, stop = span.get("start", 0.0), span.get("stop", float("inf"))
    if stop <= start:
        faults.append(f"stop ({stop:g}) is not after start ({start:g})")
    video, split = without_suffix(row.cells["video"]), _SPLITS.get(text["split"], "")
    return Segment(video, start, stop, text["label"], text["subject"], split, row=row.number), faults


def _tidy(text: str) -> str:
    """Letter case and spacing do not make another label."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\u200b", "").lower().split())


def _subjects_in_two_splits(segments: list[Segment]) -> list[str]:
    rows: dict[str, dict[str, int]] = defaultdict(dict)  # subject -> split -> its first row
    for segment in segments:
        if segment.subject and segment.split:
            rows[segment.subject].setdefault(segment.split, segment.row)
    scored = "test" if any(segment.split == "test" for segment in segments) else "val"
    return [
        f"row {splits[scored]}: subject {subject!r} is in {scored}, but also in {split} (row {row})"
        for subject, splits in rows.items()
        for split, row in splits.items()
        if scored in splits and split != scored
    ]

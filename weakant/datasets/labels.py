"""Your own videos and labels: the checks that every format of label file goes through."""

import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Callable
from pathlib import Path

from weakant.datasets import formats
from weakant.datasets.formats.annotation import Annotation
from weakant.datasets.frames import FrameTimes
from weakant.datasets.linking import Names, Videos
from weakant.datasets.records import NO_ACTION, Dataset, Request, Segment
from weakant.datasets.spelling import commonest, key, tidy
from weakant.errors import WeakantError

_SPLITS = {"train": "train", "training": "train", "test": "test", "testing": "test"}
_SPLITS |= {"val": "val", "valid": "val", "validation": "val"}


def read(request: Request) -> Dataset:
    path, videos = request.path("segments"), Videos(request)
    files, notes = formats.read_all(request, videos)
    files = _of_chosen_tiers(files, request.params.data.tier, path, notes)
    places: dict[Names, str] = {}
    needed: set[Names] = set()
    for entries in files.values():
        for entry in entries:
            places.setdefault(entry.video, entry.place)
            if entry.video not in needed and not _why_left_out(entry):
                needed.add(entry.video)
    checks = _Checks(request, videos, videos.link(places, needed))
    by_file = {name: checks.segments(entries) for name, entries in files.items()}
    notes += _videos_in_several_files(by_file, request)
    segments = _respelled([segment for found in by_file.values() for segment in found])
    segments = _distinct(segments, request)
    _check_splits([segment for segment in segments if checks.is_used(segment.video)], request)
    return Dataset(segments, media=videos.media, origin=str(path), notes=notes)


def _of_chosen_tiers(
    files: dict[str, list[Annotation]], asked: str | None, path: Path, notes: list[str]
) -> dict[str, list[Annotation]]:
    """Without `--tier`, the only tier that has segments. Formats that have no tiers are read whole."""
    tiered = [entry for entries in files.values() for entry in entries if entry.tier]
    tier_of = commonest(entry.tier for entry in tiered)
    sizes = Counter(tier_of[entry.tier] for entry in tiered)
    listed = ", ".join(f"{tier!r} ({size:,})" for tier, size in sizes.items())
    if asked is None:
        usual = [entry for entry in tiered if not entry.on_request]
        chosen = list(dict.fromkeys(tier_of[entry.tier] for entry in usual if entry.start != entry.stop))
        if len(chosen) > 1:
            raise WeakantError(
                f"{path} has several tiers: {listed}. Choose the one that holds the actions, "
                f"as in: --tier {shlex.quote(chosen[0])} (data.tier in params.yaml)"
            )
        chosen = [tier_of[entry.tier] for entry in usual]  # the others hold only points or faults
    else:
        known = {key(tier): tier for tier in sizes}
        names = [asked] if key(asked) in known else asked.split(",")
        chosen = [known.get(key(name), "") for name in names]
        if not all(chosen):
            hint = f"Its tiers are: {listed}" if sizes else "It has no tiers, so leave the option out"
            raise WeakantError(f"--tier (data.tier): {path} has no tier {asked!r} with annotations. {hint}")
    wanted = {"", *chosen}
    kept = {
        name: [e for e in entries if tier_of.get(e.tier, "") in wanted] for name, entries in files.items()
    }
    if lacking := [name for name in files if files[name] and not kept[name]]:
        notes.append(f"Nothing is in that tier in: {formats.some(lacking)}.")
    return kept


class _Checks:
    """Turns entries into segments. Those that are none are counted, and those that are wrong are faults."""

    def __init__(self, request: Request, videos: Videos, linked: dict[Names, str]) -> None:
        self.request, self.videos, self.linked = request, videos, linked
        self._clocks: dict[str, Callable[[float], float] | None] = {}

    def is_used(self, video: str) -> bool:
        return video in self.videos.media or not self.videos.folder or self.request.keep_missing

    def segments(self, entries: list[Annotation]) -> list[Segment]:
        found = []
        for entry in entries:
            video = self.linked[entry.video]
            if why := _why_left_out(entry):
                if self.is_used(video) or not video:
                    self.request.counts[why] += 1
            elif faults := _faults(entry):
                for fault in faults:
                    self.request.fault_in(video, f"{entry.place}: {fault}")
            elif clock := self._clock(video, entry) if entry.in_frames else float:
                start, stop = round(clock(entry.start), 6), round(clock(entry.stop), 6)
                split = _SPLITS.get(key(entry.split), "")
                found.append(
                    Segment(video, start, stop, entry.label, entry.subject, split, place=entry.place)
                )
        return found

    def _clock(self, video: str, entry: Annotation) -> Callable[[float], float] | None:
        """From a frame's number to its time."""
        if fps := self.request.params.data.fps:
            return lambda frame: frame / fps
        if video not in self._clocks:
            media = self.videos.media.get(video)
            self._clocks[video] = FrameTimes(media.video) if media and media.video else None
            if media is None and video not in self.request.reported_missing:
                self.request.fault_in(
                    video, f"{entry.place}: frame numbers need the video in --videos DIR, or --fps N"
                )
        return self._clocks[video]


def _why_left_out(entry: Annotation) -> str:
    if entry.left_out or entry.faults:
        return entry.left_out
    if entry.start == entry.stop:
        return "skipped_steps" if entry.start == -1 else "point_events"
    return "" if tidy(entry.label) else "segments_without_label"


def _faults(entry: Annotation) -> list[str]:
    faults = list(entry.faults)
    if not entry.video[0]:
        faults.append("the video is empty")
    if entry.split and key(entry.split) not in _SPLITS:
        faults.append(f"split {entry.split!r} should be train, val or test")
    if entry.faults:
        return faults
    if not math.isfinite(entry.start + entry.stop):
        faults.append(f"start ({entry.start:g}) and stop ({entry.stop:g}) should be numbers")
    elif entry.start < 0:
        faults.append(f"start ({entry.start:g}) is before the video's first frame, which is at 0")
    elif entry.stop <= entry.start:
        faults.append(f"stop ({entry.stop:g}) is not after start ({entry.start:g})")
    return faults


def _respelled(segments: list[Segment]) -> list[Segment]:
    labels = commonest(segment.label for segment in segments)
    labels |= {label: "" for label in labels if key(label) == NO_ACTION}
    subjects = commonest(segment.subject for segment in segments)
    has_subjects = any(subjects.values())
    found = []
    for segment in segments:
        subject = subjects[segment.subject]
        if has_subjects and not subject:
            subject = f"unnamed in {segment.video}"
        found.append(segment._replace(label=labels[segment.label], subject=subject))
    return found


def _distinct(segments: list[Segment], request: Request) -> list[Segment]:
    """A repeated row counts once."""
    found: dict[tuple, Segment] = {}
    for segment in segments:
        first = found.setdefault(segment[:5], segment)
        if first.split != segment.split:
            request.fault_in(segment.video, f"{segment.place}: repeats {first.place} with another split")
    return list(found.values())


def _videos_in_several_files(by_file: dict[str, list[Segment]], request: Request) -> list[str]:
    """Files of one kind may each label a part of a video. An export beside its project must agree with it."""
    if len(by_file) == 1:
        return []
    labelled: dict[str, dict[str, set[tuple]]] = defaultdict(lambda: defaultdict(set))
    for name, segments in by_file.items():
        for segment in segments:
            labelled[segment.video][name].add((segment.start, segment.stop, key(segment.label)))
    joined = []
    for video, files in labelled.items():
        first, *others = files
        if other := next((name for name in others if files[name] != files[first]), None):
            if Path(first).suffix.lower() == Path(other).suffix.lower():
                joined.append(video)
            else:
                request.fault_in(video, f"{first} and {other} give different labels; keep one of them")
    return [f"Labels from several files were joined for: {formats.some(joined)}."] if joined else []


def _check_splits(segments: list[Segment], request: Request) -> None:
    if not any(segment.split for segment in segments):
        return
    places: dict[str, dict[str, str]] = defaultdict(dict)  # subject -> split -> where it is first
    for segment in segments:
        if not segment.split:
            request.fault_in(segment.video, f"{segment.place}: the split is empty")
        elif segment.subject:
            places[segment.subject].setdefault(segment.split, segment.place)
    scored = "test" if any(segment.split == "test" for segment in segments) else "val"
    request.faults += [
        f"{splits[scored]}: subject {subject!r} is in {scored}, but also in {split} ({place})"
        for subject, splits in places.items()
        for split, place in splits.items()
        if scored in splits and split != scored
    ]

"""GTEA, 50 Salads and Breakfast in the layout of MS-TCN (Abu Farha and Gall, 2019)."""

from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

from weakant.datasets.cells import read_text
from weakant.datasets.folder import Folder
from weakant.datasets.records import Dataset, Media, Request, Segment, Split, find_below
from weakant.errors import WeakantError


class Published(NamedTuple):
    name: str
    label_rate: float
    classes: set[str]  # enough of them to know it by


_PUBLISHED = [
    Published("GTEA", 15.0, {"take", "open", "pour", "close", "shake", "scoop", "stir", "fold", "spread"}),
    Published("50 Salads", 30.0, {"cut_tomato", "peel_cucumber", "add_vinegar", "serve_salad_onto_plate"}),
    Published("Breakfast", 15.0, {"pour_cereals", "crack_egg", "take_bowl", "add_teabag"}),
]
_USUAL_RATE = 15.0
_FEATURE_SIZE, _FEATURE_FRAMES_AHEAD = 2048, 10  # the published I3D: 21 frames, centred on the column's own
_BACKGROUND = {"background", "SIL", "action_start", "action_end"}


def read(request: Request) -> Dataset:
    data, truth = request.params.data, request.require("groundTruth")
    root = truth.parent
    classes, known = _classes(root), published(root)
    assumed = data.label_rate or (known.label_rate if known else _USUAL_RATE)
    folder = videos_in(request.path("root"), data.fps)
    segments, media, lengths = [], {}, {}
    for path in sorted(truth.glob("[!.]*.txt")):
        video, labels, rate = path.stem, _lines(path), assumed
        lengths[video] = len(labels)
        features = root / "features" / f"{video}.npy"
        if request.probe:
            if file := request.video(folder, *_video_names(video)):
                rate = _label_rate(request, path, len(labels), *request.probe(file))
            media[video] = Media(
                file, None, features if features.is_file() else None, rate, len(labels) / rate
            )
        first = 0
        for label, run in groupby(labels):
            after = first + len(list(run))
            if label not in classes:
                request.fault_in(video, f"{path.name}, line {first + 1}: {label!r} is not in mapping.txt")
            counts = data.background or label not in _BACKGROUND
            segments.append(
                Segment(video, first / rate, after / rate, label if counts else "", place=f"line {first + 1}")
            )
            first = after

    splits = _splits(request, root, set(lengths))
    notes = []
    if lengths and not folder.has_videos():
        notes = _assumptions(request, root, assumed, sum(lengths.values()) / len(lengths))
    if unlabelled := sorted({video for s in splits for video in s.train + s.test} - set(lengths)):
        notes.append(f"Left out, since groundTruth has no file for them: {', '.join(unlabelled)}.")
    return Dataset(segments, splits, media=media, origin=str(truth), notes=notes)


def videos_in(root: Path, fps: float | None) -> Folder:
    """Frames often come with the features. They are videos only if the user gives their rate."""
    return Folder(root, image_folders=fps is not None)


def published(root: Path) -> Published | None:
    """The dataset that was downloaded into `root`, if its classes are those of a known one."""
    truth = find_below(root, "groundTruth")
    if truth is None or not truth.with_name("mapping.txt").is_file():
        return None
    classes = _classes(truth.parent)
    return next((known for known in _PUBLISHED if known.classes <= classes), None)


def published_features_ahead_s(root: Path) -> float:
    """How far the published features in `root` look ahead. 0 for any others, of which nothing is known."""
    known = published(root)
    if known is None:
        return 0.0
    if file := find_below(root, "features/[!.]*.npy"):
        try:
            if np.load(file, mmap_mode="r").shape[:1] != (_FEATURE_SIZE,):
                return 0.0
        except (ValueError, EOFError):
            pass  # still being downloaded
    return round(_FEATURE_FRAMES_AHEAD / known.label_rate, 3)


def _assumptions(request: Request, root: Path, rate: float, mean_rows: float) -> list[str]:
    """What only a video could have confirmed."""
    data, known, notes = request.params.data, published(root), []
    why = ""
    if known and rate == known.label_rate:
        why = f"as in the published {known.name}"
    elif data.label_rate is None:
        why = "since no video gives the rate"
    if why:
        notes.append(
            f"Assumed {rate:g} rows of labels a second, {why}, so that a video lasts "
            f"{mean_rows / rate:.0f} s on average. If that is wrong, set data.label_rate in params.yaml."
        )
    if not data.features_ahead_s and (root / "features").is_dir():
        notes.append(
            "Assumed that no column of features has seen a later frame than its own. "
            "If they look ahead, set data.features_ahead_s in params.yaml."
        )
    return notes


def _splits(request: Request, root: Path, videos: set[str]) -> list[Split]:
    splits = []
    for test in sorted(root.glob("splits/test.split*.bundle")):
        train = test.with_name(test.name.replace("test", "train", 1))
        split = Split(test.suffixes[0][1:], _bundle(train), _bundle(test))
        if both := set(split.train) & set(split.test):
            request.faults.append(f"{min(both)} is in both {train.name} and {test.name}")
        for bundle, listed in (train, split.train), (test, split.test):
            for video in listed:
                if video not in videos and video not in request.video_faults:
                    request.fault_in(video, f"{bundle.name} lists {video}.txt, which is not in groundTruth")
        splits.append(split)
    if not splits:
        raise WeakantError(f"data.root: there is no splits/test.split1.bundle in {root}")
    return splits


def _classes(root: Path) -> set[str]:
    return {line.split(maxsplit=1)[-1] for line in _lines(root / "mapping.txt")}


def _video_names(labels: str) -> list[str]:
    """GTEA and 50 Salads name a video as its labels. Breakfast has P03/cam01/P03_tea, and two in stereo."""
    nested = labels.replace("_", "/", 2)
    return [labels, nested, *(nested.replace("/stereo01/", "/stereo/") + eye for eye in ("_ch0", "_ch1"))]


def _label_rate(request: Request, path: Path, count: int, duration_s: float, rate: float) -> float:
    """Labels are for every frame of the video, or for every second, third or fourth."""
    for step in range(1, 5):
        if abs(count * step / rate - duration_s) <= max(1, 0.02 * duration_s):
            return rate / step
    request.faults.append(
        f"{path.name} has {count} labels, but its video has about {duration_s * rate:.0f} frames"
    )
    return rate


def _lines(path: Path) -> list[str]:
    lines = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    if not lines:
        raise WeakantError(f"{path} is empty")
    return lines


def _bundle(path: Path) -> list[str]:
    return [PurePosixPath(line).stem for line in _lines(path) if not line.startswith("#")]

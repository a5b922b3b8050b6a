"""GTEA, 50 Salads and Breakfast in the layout of MS-TCN (Abu Farha and Gall, 2019)."""

from itertools import groupby
from pathlib import Path, PurePosixPath

from weakant.datasets.cells import read_text
from weakant.datasets.folder import Folder
from weakant.datasets.records import Dataset, Media, Request, Segment, Split
from weakant.errors import WeakantError

_RATE = 15.0  # labels a second where no video says otherwise; it then only names the times
_BACKGROUND = {"background", "SIL", "action_start", "action_end"}


def read(request: Request) -> Dataset:
    truth = request.require("groundTruth")
    root = truth.parent
    classes = {line.split(maxsplit=1)[-1] for line in _lines(root / "mapping.txt")}
    folder = Folder(request.path("root")) if request.probe else None
    segments, media = [], {}
    for path in sorted(truth.glob("[!.]*.txt")):
        video, labels, rate = path.stem, _lines(path), _RATE
        features = root / "features" / f"{video}.npy"
        if request.probe and folder:
            file = request.video(folder, *_video_names(video))
            rate = _label_rate(request, path, len(labels), *request.probe(file)) if file else _RATE
            media[video] = Media(
                file, None, features if features.is_file() else None, rate, len(labels) / rate
            )
        first = 0
        for label, run in groupby(labels):
            after = first + len(list(run))
            if label not in classes:
                request.faults.append(f"{path.name}, line {first + 1}: {label!r} is not in mapping.txt")
            counts = request.params.data.background or label not in _BACKGROUND
            segments.append(
                Segment(video, first / rate, after / rate, label if counts else "", row=first + 1)
            )
            first = after

    splits = []
    for test in sorted(root.glob("splits/test.split*.bundle")):
        train = test.with_name(test.name.replace("test", "train", 1))
        splits.append(Split(test.suffixes[0][1:], _bundle(train), _bundle(test)))
        if both := set(splits[-1].train) & set(splits[-1].test):
            request.faults.append(f"{min(both)} is in both {train.name} and {test.name}")
    if not splits:
        raise WeakantError(f"data.root: there is no splits/test.split1.bundle in {root}")
    return Dataset(segments, splits, media=media, origin=str(truth))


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

"""The record that every dataset is read into, and what its reader is given."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from weakant.datasets.folder import Folder
from weakant.errors import WeakantError, refuse
from weakant.params import Params

Probe = Callable[[Path], tuple[float, float]]  # a video's duration in seconds, and its frame rate
NO_ACTION = "no action"  # the reserved label of time that was annotated, and holds no action


class Segment(NamedTuple):
    video: str
    start: float  # seconds, as a player shows them
    stop: float
    label: str  # empty in a challenge's test set, for `no action`, and for background that is not to count
    subject: str = ""
    split: str = ""  # train, val, test, or a test set of a challenge
    verb: int = -1  # class numbers, where the dataset has them
    noun: int = -1
    uid: str = ""
    place: str = ""  # in the annotation file, such as "row 4", for messages


class Action(NamedTuple):
    label: str
    verb: int = -1
    noun: int = -1


def actions_of(segments: Sequence[Segment]) -> list[Action]:
    """The classes of a dataset. Their places in this list are their numbers everywhere."""
    return sorted({Action(s.label, s.verb, s.noun) for s in segments if s.label})


def classes_of(segments: Sequence[Segment]) -> dict[str, np.ndarray]:
    """For each head, the class of each segment. One more entry makes the index -1 give -1."""
    number: dict[tuple, int] = {action: n for n, action in enumerate(actions_of(segments))}
    classes = {"action": [number.get((s.label, s.verb, s.noun), -1) for s in segments]}
    if any(segment.verb >= 0 for segment in segments):
        classes |= {"verb": [s.verb for s in segments], "noun": [s.noun for s in segments]}
    return {head: np.array([*values, -1]) for head, values in classes.items()}


class Split(NamedTuple):
    """A fold that the dataset itself defines, as names of videos."""

    name: str
    train: list[str]
    test: list[str]


@dataclass
class Media:
    """The files of one video."""

    video: Path | None = None  # or a tar of its frames
    flow: Path | None = None  # a tar of published flow
    features: Path | None = None  # a .npy of published features
    features_rate: float | None = None  # frames a second; the video's, unless the dataset says
    duration_s: float | None = None

    @property
    def files(self) -> dict[str, Path]:
        return {kind: path for kind, path in vars(self).items() if isinstance(path, Path)}


@dataclass
class Dataset:
    segments: list[Segment]  # kept in order of video, start and stop
    splits: list[Split] = field(default_factory=list)
    subsets: dict[str, list[Any]] = field(default_factory=dict)  # unseen subjects, tail classes
    media: dict[str, Media] = field(default_factory=dict)
    origin: str = ""  # the annotation file, for messages
    absent: list[Segment] = field(default_factory=list)  # a challenge's, whose videos are missing
    counts: dict[str, int] = field(default_factory=dict)  # of what was left out or cut
    notes: list[str] = field(default_factory=list)  # what was assumed, in sentences for the user

    def __post_init__(self) -> None:
        self.segments = sorted(self.segments)

    def remarks(self) -> list[str]:
        """What was left out, cut or assumed, as lines to print."""
        counted = [f"{name.replace('_', ' ').capitalize()}: {n:,}" for name, n in self.counts.items() if n]
        return counted + self.notes

    def to_json(self) -> dict[str, Any]:
        """Without file names and places, which must not cause a rerun."""
        saved = {name: [s[:-1] for s in getattr(self, name)] for name in ("segments", "absent")}
        return {**saved, "splits": self.splits, "subsets": self.subsets}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        segments, absent = ([Segment(*s) for s in saved[name]] for name in ("segments", "absent"))
        return cls(segments, [Split(*s) for s in saved["splits"]], saved["subsets"], absent=absent)


def find_below(root: Path, name: str) -> Path | None:
    """A file or folder of a download, in `root` or up to two folders below it."""
    return next((p for up in ("", "*/", "*/*/") for p in sorted(root.glob(up + name))), None)


@dataclass
class Request:
    """What a reader works from. It notes faults rather than raising, so that all are told at once."""

    params: Params
    base: Path  # what relative paths start from
    probe: Probe | None = None  # None: read the annotations alone
    keep_missing: bool = False  # the segments of a video that is not found stay in the dataset
    faults: list[str] = field(default_factory=list)
    # These count only if the video is used: `data.partial` drops those of a video that is absent.
    video_faults: dict[str, list[str]] = field(default_factory=dict)
    reported_missing: set[str] = field(default_factory=set)  # videos whose absence is already a fault
    counts: Counter[str] = field(default_factory=Counter)

    @property
    def needs_videos(self) -> bool:
        return not (self.keep_missing or self.params.data.partial)

    def fault_in(self, video: str, fault: str) -> None:
        if video:
            self.video_faults.setdefault(video, []).append(f"{fault} (video {video})")
        else:
            self.faults.append(fault)

    def refuse(self, origin: str | Path) -> None:
        """Raise one error with all the faults, if there are any."""
        in_videos = [fault for faults in self.video_faults.values() for fault in faults]
        refuse(f"cannot use {origin}", self.faults + in_videos)

    def path(self, key: str) -> Path:
        """The file or folder that the parameter `data.<key>` names."""
        value = getattr(self.params.data, key)
        if value is None:
            raise WeakantError(f"data.{key} is not set, but data.source {self.params.data.source} needs it")
        path = self.base / Path(value).expanduser()
        if key == "segments" and not path.exists():
            raise WeakantError(f"data.segments: there is no file or folder {path}")
        if key != "segments" and not path.is_dir():
            raise WeakantError(f"data.{key}: there is no folder {path}")
        return path

    def find(self, name: str) -> Path | None:
        return find_below(self.path("root"), name)

    def video(self, folder: Folder, *names: str) -> Path | None:
        """The one video that goes by the first of these names that any does."""
        found = next(filter(None, map(folder.matches, names)), [])
        if len(found) > 1:
            self.faults.append(f"{names[0]} could be {' or '.join(found)}; keep only one of them")
        return folder.root / found[0] if found else None

    def require(self, name: str) -> Path:
        found = self.find(name)
        if found is None:
            raise WeakantError(f"data.root: there is no {name} in {self.path('root')} or just below it")
        return found

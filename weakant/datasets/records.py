"""The record that every dataset is read into, and what its reader is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np

from weakant.datasets.folder import Folder
from weakant.errors import WeakantError
from weakant.params import Params

Probe = Callable[[Path], tuple[float, float]]  # a video's duration in seconds, and its frame rate


class Segment(NamedTuple):
    video: str
    start: float  # seconds from the video's first frame
    stop: float
    label: str  # empty in a challenge's test set, and for background that is not to count
    subject: str = ""
    split: str = ""  # train, val, test, or a test set of a challenge
    verb: int = -1  # class numbers, where the dataset has them
    noun: int = -1
    uid: str = ""
    row: int = 0  # in the annotation file, for messages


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

    def __post_init__(self) -> None:
        self.segments = sorted(self.segments)

    def to_json(self) -> dict[str, Any]:
        """Without file names and row numbers, which must not cause a rerun."""
        saved = {name: [s[:-1] for s in getattr(self, name)] for name in ("segments", "absent")}
        return {**saved, "splits": self.splits, "subsets": self.subsets}

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        segments, absent = ([Segment(*s) for s in saved[name]] for name in ("segments", "absent"))
        return cls(segments, [Split(*s) for s in saved["splits"]], saved["subsets"], absent=absent)


@dataclass
class Request:
    """What a reader works from. It notes faults rather than raising, so that all are told at once."""

    params: Params
    base: Path  # what relative paths start from
    probe: Probe | None = None  # None: read the annotations alone
    faults: list[str] = field(default_factory=list)

    def path(self, key: str) -> Path:
        """The file or folder that the parameter `data.<key>` names."""
        value = getattr(self.params.data, key)
        if value is None:
            raise WeakantError(f"data.{key} is not set, but data.source {self.params.data.source} needs it")
        path = self.base / Path(value).expanduser()
        if not (path.is_file() if key == "segments" else path.is_dir()):
            raise WeakantError(f"data.{key}: there is no {'file' if key == 'segments' else 'folder'} {path}")
        return path

    def find(self, name: str) -> Path | None:
        """A file or folder of a download, in `data.root` or up to two folders below it."""
        root = self.path("root")
        return next((p for up in ("", "*/", "*/*/") for p in sorted(root.glob(up + name))), None)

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

"""The record that every dataset is read into, and what its reader is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from weakant.errors import WeakantError
from weakant.params import Params

Probe = Callable[[Path], tuple[float, float]]  # a video's duration in seconds, and its frame rate


class Segment(NamedTuple):
    video: str
    start: float  # seconds from the video's first frame
    stop: float
    label: str  # empty in a challenge's test set
    subject: str = ""
    split: str = ""  # train, val, test, or a test set of a challenge
    verb: int = -1  # class numbers, where the dataset has them
    noun: int = -1
    uid: str = ""
    row: int = 0  # in the annotation file, for messages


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
    features_rate: float | None = None  # its frames a second, if they do not just span the video
    duration_s: float | None = None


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

    def require(self, name: str) -> Path:
        found = self.find(name)
        if found is None:
            raise WeakantError(f"data.root: there is no {name} in {self.path('root')} or just below it")
        return found

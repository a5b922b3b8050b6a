"""What the reader of each format is given, and what it gives back for the shared checks."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from weakant.datasets.linking import Names, Videos
from weakant.errors import WeakantError
from weakant.params import Data


class UnknownFormat(WeakantError):
    """A file that holds no labels in any form that is read."""


class Annotation(NamedTuple):
    """One annotation as its file has it."""

    place: str  # such as "row 4", for messages
    video: Names
    start: float = 0.0
    stop: float = 0.0  # equal to `start` for a point event
    label: str = ""
    tier: str = ""
    subject: str = ""
    split: str = ""
    in_frames: bool = False  # `start` and `stop` are frame numbers from 0, and `stop` is not included
    on_request: bool = False  # its tier is read only if `--tier` names it
    left_out: str = ""  # the name under which it is counted, if it is no segment
    faults: tuple[str, ...] = ()


@dataclass
class LabelFile:
    path: Path
    name: str  # its path below `data.segments`, or its own name if it is the only one
    data: Data
    videos: Videos
    in_folder: bool
    notes: list[str] = field(default_factory=list)  # what was assumed

    @property
    def own_video(self) -> Names:
        """The video that the file's name gives: `take1.srt`, `take1.mp4.srt` or `take1.en.srt`."""
        stem = Path(self.name).with_suffix("")
        return tuple(dict.fromkeys([stem.as_posix(), stem.with_suffix("").as_posix()]))

    def is_named_after_a_video(self) -> bool:
        return self.videos.find(self.own_video) is not None

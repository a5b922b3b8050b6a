"""What an extraction function is given for one video."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from weakant.backbones.batching import Batching
from weakant.features import artifacts
from weakant.video.source import Video, open_video
from weakant.video.timeline import Timeline, Window

Item = TypeVar("Item")


@dataclass
class Job:
    files: dict[str, Path]  # the user's: video, and perhaps published flow or features
    windows: list[Window]
    inputs: dict[str, Path]  # this video's artifacts from earlier stages
    recipe: dict[str, Any]
    device: str = "cpu"
    pace: Batching = field(default_factory=Batching)
    network: Any = None
    notes: dict[str, Any] = field(default_factory=dict)  # what the annotations say of the files
    progress: Callable[[float], object] = lambda share: None

    @cached_property
    def timeline(self) -> Timeline:
        return artifacts.read_timeline(self.inputs["timeline"])

    @cached_property
    def video(self) -> Video:
        return open_video(self.files["video"], self.timeline)

    def read(self, artifact: str) -> dict[str, np.ndarray]:
        return artifacts.read_features(self.inputs[artifact])

    def track(self, items: Iterable[Item], total: int) -> Iterator[Item]:
        """Report progress as `items` are used up."""
        for item in items:
            yield item
            self.progress(1 / total)

    def close(self) -> None:
        if "video" in self.__dict__:
            self.video.close()

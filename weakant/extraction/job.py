"""What an extraction function is given for one video."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from weakant.extraction import artifacts
from weakant.machine import halving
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
    batch_size: int = 1
    network: Any = None
    notes: dict[str, Any] = field(default_factory=dict)  # what the annotations say of the files
    progress: Callable[[float], object] = lambda share: None

    @cached_property
    def timeline(self) -> Timeline:
        group = artifacts.read_group(self.inputs["timeline"])
        arrays = {name: group[name][...] for name in ("times_s", "stamps", "entry_points")}
        return Timeline(**arrays, **group.attrs["video"])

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


def batches(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    """Lists of `size` items. The next is made in a thread, so decoding overlaps with the network."""
    rest = iter(items)
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: list(islice(rest, size)))
        while batch := coming.result():
            coming = pool.submit(lambda: list(islice(rest, size)))
            yield batch


def apply(
    network: Callable[[Any], Sequence | np.ndarray], items: Iterable, batch_size: int
) -> Iterator:
    """The network's result for each item."""
    for batch in batches(items, batch_size):
        for results in halving(network, batch):
            yield from results

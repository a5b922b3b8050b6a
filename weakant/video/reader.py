"""What every reader of frames offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from itertools import groupby, repeat
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import ArrayLike

from weakant.errors import WeakantError
from weakant.video.picture import Picture, Size
from weakant.video.timeline import Timeline

T = TypeVar("T")
Convert = Callable[[int, Picture], T]


class Video(ABC):
    """A video file, an archive of frames or a folder of images."""

    def __init__(self, path: Path, timeline: Timeline) -> None:
        self.path, self.timeline = path, timeline

    @abstractmethod
    def decode(self, indices: ArrayLike, convert: Convert[T], bytes_each: int) -> Iterator[T | None]:
        """`convert(index, picture)` for each frame, or None for one that damage has spoiled.

        `convert` runs in the decoding threads, and must not keep the picture. `bytes_each` is about how
        large its result is, which bounds how far decoding runs ahead.
        """

    @abstractmethod
    def close(self) -> None: ...

    def read(
        self, indices: ArrayLike, size: Size | None = None, *, grey: bool = False
    ) -> Iterator[np.ndarray]:
        """Upright frames at `size` (width, height): RGB uint8[H, W, 3], or grey uint8[H, W]."""
        runs = [(index, len(list(run))) for index, run in groupby(np.asarray(indices, int).tolist())]
        width, height = size or (self.timeline.width, self.timeline.height)
        images = self.decode(
            [index for index, _ in runs],
            lambda _, picture: picture.image(size, grey=grey),
            width * height * (1 if grey else 3),
        )
        for (index, repeats), image in zip(runs, images, strict=True):
            if image is None:
                time_s = self.timeline.times_s[index]
                raise WeakantError(f"{self.path} is damaged: the frame at {time_s:.2f} s cannot be decoded")
            yield from repeat(image, repeats)

"""EPIC-Kitchens' tar files of JPEG frames and of flow, read in place."""

import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import ArrayLike

from weakant.errors import WeakantError
from weakant.machine import cores
from weakant.threads import in_order
from weakant.video.picture import Size
from weakant.video.reader import Convert, T, Video
from weakant.video.timeline import Timeline

RATE = 60  # every video was resampled to this before its frames were saved
FLOW_STRIDE, FLOW_SPAN = 2, 3  # flow image n runs from RGB frame 2n to 2n + 3, counting from 0
FLOW_BOUND_PX = 25  # the motion that 0 and 255 stand for
_MEMBER = re.compile(r"(?:.*?/)??(?:([uv])/)?frame_(\d+)\.jpg")


class Archive:
    """The numbered images of one tar file: RGB frames (folder ""), or flow ("u" and "v")."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._members = self._list()

    def count(self, folder: str) -> int:
        numbers = [number for name, number in self._members if name == folder]
        if not numbers or len(numbers) != max(numbers) + 1:
            raise WeakantError(f"{self.path} lacks some or all of {Path(folder, 'frame_*.jpg')}")
        return len(numbers)

    def image(self, folder: str, index: int, *, grey: bool) -> np.ndarray:
        offset, size = self._members.get((folder, index), (0, 0))
        data = np.fromfile(self.path, np.uint8, size, offset=offset)
        mode = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR_RGB
        image = cv2.imdecode(data, mode) if size else None
        if image is None:
            raise WeakantError(f"{self.path} is damaged: image {index + 1} cannot be decoded")
        return image

    def _list(self) -> dict[tuple[str, int], tuple[int, int]]:
        try:
            with tarfile.open(self.path, "r:") as tar:
                return {
                    (match[1] or "", int(match[2]) - 1): (member.offset_data, member.size)
                    for member in tar
                    if (match := _MEMBER.fullmatch(member.name))
                }
        except tarfile.TarError as error:
            raise WeakantError(f"{self.path} cannot be read as a tar file: {error}") from None


def probe(path: Path) -> tuple[float, float]:
    return Archive(path).count("") / RATE, RATE


def scan(path: Path) -> Timeline:
    archive = Archive(path)
    frames = np.arange(archive.count(""))
    height, width = archive.image("", 0, grey=True).shape
    return Timeline(frames / RATE, frames, frames, len(frames) / RATE, 1e-6, width, height)


class _Member:
    def __init__(self, archive: Archive, index: int) -> None:
        self._archive, self._index = archive, index

    def image(self, size: Size | None = None, *, grey: bool = False) -> np.ndarray:
        image = self._archive.image("", self._index, grey=grey)
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA) if size else image


class FrameArchive(Video):
    """An archive of RGB frames."""

    def __init__(self, path: Path, timeline: Timeline) -> None:
        super().__init__(path, timeline)
        self._archive = Archive(path)

    def decode(self, indices: ArrayLike, convert: Convert[T], bytes_each: int) -> Iterator[T | None]:
        def decode(index: int) -> T | None:
            return convert(index, _Member(self._archive, index))

        return in_order(decode, np.asarray(indices, int).tolist(), cores())

    def close(self) -> None:
        """Nothing is held open between reads."""

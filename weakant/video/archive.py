"""EPIC-Kitchens' tar files of JPEG frames and of flow, read in place."""

import re
import tarfile
from pathlib import Path

import numpy as np

from weakant.errors import WeakantError
from weakant.video.images import ImageSequence, decode_image
from weakant.video.timeline import Timeline

RATE = 60  # every video was resampled to this before its frames were saved
FLOW_BOUND_PX = 25  # the motion that 0 and 255 stand for
_FIRST_REGULAR = 3  # the flow images before this one span other frames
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
        return decode_image(data, f"{self.path} is damaged: image {index + 1}", grey=grey)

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


class FrameArchive(ImageSequence):
    """An archive of RGB frames."""

    def __init__(self, path: Path, timeline: Timeline) -> None:
        super().__init__(path, timeline)
        self._archive = Archive(path)

    def load(self, index: int, *, grey: bool) -> np.ndarray:
        return self._archive.image("", index, grey=grey)


class FlowArchive:
    """EPIC-55's published flow. Counting from 0, image n runs from RGB frame 2n - 4 to frame 2n + 2."""

    def __init__(self, path: Path) -> None:
        self.path, self._archive = path, Archive(path)
        images = np.arange(_FIRST_REGULAR, min(self._archive.count("u"), self._archive.count("v")))
        if not len(images):
            raise WeakantError(f"{path} has no flow beyond its first {_FIRST_REGULAR} images")
        self.spans_s: np.ndarray = (2 * images[:, None] + [-4, 2]) / RATE  # float64[n, 2]: start, end

    def flow_px(self, row: int) -> np.ndarray:
        """The motion over `spans_s[row]`, in the archive's pixels: float32[H, W, 2], x and then y."""
        codes = np.dstack([self._archive.image(axis, int(row) + _FIRST_REGULAR, grey=True) for axis in "uv"])
        return (codes.astype(np.float32) - 128) * (FLOW_BOUND_PX / 127.5)

"""Videos that are kept as an image file for each frame."""

from abc import abstractmethod
from collections.abc import Iterator

import cv2
import numpy as np
from numpy.typing import ArrayLike

from weakant.errors import WeakantError
from weakant.machine import cores
from weakant.threads import in_order
from weakant.video.picture import Size
from weakant.video.reader import Convert, T, Video


class DamagedImageError(WeakantError):
    pass


def decode_image(data: np.ndarray, name: str, *, grey: bool) -> np.ndarray:
    """An image file's pixels, turned as its EXIF data says."""
    image = cv2.imdecode(data, cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR_RGB) if len(data) else None
    if image is None:
        raise DamagedImageError(f"{name} cannot be decoded")
    return image


class ImageSequence(Video):
    @abstractmethod
    def load(self, index: int, *, grey: bool) -> np.ndarray:
        """One frame, at its own size."""

    def decode(self, indices: ArrayLike, convert: Convert[T], bytes_each: int) -> Iterator[T | None]:
        def decode(index: int) -> T | None:
            try:
                return convert(index, _Still(self, index))
            except DamagedImageError:
                return None

        return in_order(decode, np.asarray(indices, int).tolist(), cores())

    def close(self) -> None:
        """Nothing is held open between reads."""


class _Still:
    def __init__(self, video: ImageSequence, index: int) -> None:
        self._video, self._index = video, index
        self._loaded: dict[bool, np.ndarray] = {}

    def image(self, size: Size | None = None, *, grey: bool = False) -> np.ndarray:
        if grey not in self._loaded:
            self._loaded[grey] = self._video.load(self._index, grey=grey)
        image = self._loaded[grey]
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA) if size else image.copy()

"""A decoded frame, which becomes an upright array at whatever size is asked for."""

from collections import defaultdict
from typing import Any, Protocol

import numpy as np
from av.video.reformatter import VideoReformatter

Size = tuple[int, int]  # width and height


class Picture(Protocol):
    def image(self, size: Size | None = None, *, grey: bool = False) -> np.ndarray:
        """The upright frame at `size`, or as displayed: RGB uint8[H, W, 3], or grey uint8[H, W]."""


class Scalers(defaultdict[tuple[Size, bool], VideoReformatter]):
    """One thread's scalers, by size and colour. Setting one up costs more than scaling a frame."""

    def __init__(self) -> None:
        super().__init__(VideoReformatter)


class DecodedPicture:
    """A frame from FFmpeg."""

    def __init__(self, frame: Any, size: Size, scalers: Scalers) -> None:
        self._frame, self._size, self._scalers = frame, size, scalers

    def image(self, size: Size | None = None, *, grey: bool = False) -> np.ndarray:
        width, height = size or self._size
        turned, flips = orientation(self._frame)
        scaled = self._scalers[(width, height), grey].reformat(
            self._frame,
            *((height, width) if turned else (width, height)),
            format="gray" if grey else "rgb24",
            interpolation="BILINEAR",
            threads=1,
        )
        image: np.ndarray = scaled.to_ndarray()
        return np.ascontiguousarray(np.flip(image.swapaxes(0, 1) if turned else image, flips))


def orientation(frame: Any) -> tuple[bool, tuple[int, ...]]:
    """Whether to swap a frame's axes, and then which to flip, as its display matrix says."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, ()
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)
    turned = abs(b) > abs(a)
    signs = (b, c) if turned else (d, a)
    return bool(turned), tuple(axis for axis, sign in enumerate(signs) if sign < 0)

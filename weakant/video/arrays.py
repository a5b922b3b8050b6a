"""A caller's frames in memory, read like any other video."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike

from weakant.errors import WeakantError
from weakant.video.picture import Size
from weakant.video.reader import Convert, T, Video
from weakant.video.timeline import Timeline

_SMALLEST_PX = 16


def check_rgb(array: Any, *, axes: str) -> None:
    if not isinstance(array, np.ndarray):
        raise TypeError(f"expected a NumPy array of RGB uint8[{axes}]; got {type(array).__name__}")
    fits = array.ndim == len(axes.split(",")) and array.shape[-1] == 3 and array.dtype == np.uint8
    if not fits or not array.size or min(array.shape[-3:-1]) < _SMALLEST_PX:
        raise ValueError(
            f"expected RGB uint8[{axes}], with H and W at least {_SMALLEST_PX}; "
            f"got {array.dtype}{list(array.shape)}"
        )


class _Image:
    def __init__(self, rgb: np.ndarray) -> None:
        self._rgb = np.ascontiguousarray(rgb)

    def image(self, size: Size | None = None, *, grey: bool = False) -> np.ndarray:
        image = cv2.cvtColor(self._rgb, cv2.COLOR_RGB2GRAY) if grey else self._rgb
        return cv2.resize(image, size, interpolation=cv2.INTER_AREA) if size else image


class ArrayVideo(Video):
    def __init__(self, frames: np.ndarray, fps: float | None, times_s: ArrayLike | None) -> None:
        check_rgb(frames, axes="T, H, W, 3")
        numbers = np.arange(len(frames))
        if times_s is None and fps is not None and 0 < fps < np.inf:
            times, last_s = numbers / fps, 1 / fps
        elif fps is None and times_s is not None:
            times = np.asarray(times_s, float)
            if times.shape != numbers.shape or not (np.diff(times, prepend=-1e-9, append=np.inf) > 0).all():
                raise WeakantError(
                    f"times_s should be {len(frames)} increasing times from 0 on, one for each frame"
                )
            last_s = float(np.median(np.diff(times))) if len(times) > 1 else 1e-3
        else:
            raise WeakantError("an array of frames needs either fps=, above 0, or times_s=")
        height, width = frames.shape[1:3]
        super().__init__(
            Path("the array"), Timeline(times, numbers, numbers, times[-1] + last_s, 1e-6, width, height)
        )
        self._frames = frames

    def decode(self, indices: ArrayLike, convert: Convert[T], bytes_each: int) -> Iterator[T | None]:
        return (convert(index, _Image(self._frames[index])) for index in np.asarray(indices, int).tolist())

    def close(self) -> None:
        """Nothing is held open."""

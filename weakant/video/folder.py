"""A folder of numbered images, read as a video."""

import math
from itertools import pairwise
from pathlib import Path

import numpy as np

from weakant.errors import WeakantError
from weakant.video.container import MAX_SIDE_PX
from weakant.video.images import ImageSequence, decode_image
from weakant.video.kinds import numbered_images
from weakant.video.timeline import Timeline

_FEWEST_PRESENT = 0.5  # of the numbers from the first to the last


def scan(path: Path, fps: float | None) -> Timeline:
    """The lowest number is at time 0. Where numbers are missing, the image before stays on screen."""
    images = _images(path)
    if fps is None:
        raise WeakantError(f"{path} is a folder of images, which has no frame rate; give it with --fps")
    if not (math.isfinite(fps) and fps > 0):
        raise WeakantError(f"--fps is {fps}; expected a number above 0")
    count = images[-1][0] - images[0][0] + 1
    if len(images) <= _FEWEST_PRESENT * count:
        raise WeakantError(
            f"{path} has only {len(images)} images from {images[0][1]} to {images[-1][1]}, so their "
            "numbers do not count frames; number them 1, 2, 3 and so on, and give their rate with --fps"
        )
    steps = np.array([number - images[0][0] for number, _ in images], np.int64)
    height, width = _load(path / images[0][1], grey=True).shape
    if max(width, height) > MAX_SIDE_PX:
        raise WeakantError(f"{path} is {width}x{height}; the limit is {MAX_SIDE_PX} pixels a side")
    return Timeline(steps / fps, steps, np.arange(len(steps)), count / fps, 1e-6, width, height)


class ImageFolder(ImageSequence):
    def __init__(self, path: Path, timeline: Timeline) -> None:
        super().__init__(path, timeline)
        self._names = [name for _, name in _images(path)]
        if len(self._names) != len(timeline.times_s):
            raise WeakantError(f"{path} had {len(timeline.times_s)} images and now has {len(self._names)}")

    def load(self, index: int, *, grey: bool) -> np.ndarray:
        file = self.path / self._names[index]
        image = _load(file, grey=grey)
        height, width = image.shape[:2]
        if (width, height) != (self.timeline.width, self.timeline.height):
            raise WeakantError(
                f"{file} is {width}x{height}, but {self._names[0]} is {self.timeline.width}x"
                f"{self.timeline.height}; the images of one video must have one size"
            )
        return image


def _load(file: Path, *, grey: bool) -> np.ndarray:
    return decode_image(np.fromfile(file, np.uint8), str(file), grey=grey)


def _images(path: Path) -> list[tuple[int, str]]:
    series = numbered_images(path)
    if not series:
        raise WeakantError(f"{path} is a folder with no numbered images, such as frame_0001.jpg")
    if len(series) > 1:
        raise WeakantError(
            f"{path} holds more than one series of images ({', '.join(sorted(series)[:4])}); "
            "keep each in a folder of its own"
        )
    (images,) = series.values()
    for (number, name), (next_number, next_name) in pairwise(images):
        if number == next_number:
            raise WeakantError(f"{path} has two images with the number {number}: {name} and {next_name}")
    return images

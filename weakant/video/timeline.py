"""When each frame is on screen, and which frames a window of time may use."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

Window = tuple[float, float]  # start and end in seconds; the end is not part of it


@dataclass(frozen=True)
class Timeline:
    """A video's frames in presentation order, at the times that a player shows.

    The first frame is at 0, unless the sound or frames that cannot be decoded come before it.
    """

    times_s: np.ndarray  # float64[T], increasing
    stamps: np.ndarray  # int64[T]: what the container calls each frame
    entry_points: np.ndarray  # int64[n]: the frames at which decoding can start
    duration_s: float
    slack_s: float  # how far the container's rounding may have moved a time
    width: int  # as displayed: upright, with square pixels
    height: int
    counted: bool = False  # the stamps are not to be trusted, so frames are counted
    damaged_s: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))  # float64[n, 2]: start, end
    # The rest tells a decoder how to find its way in an unusual file.
    entry_bytes: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))  # of each entry point
    clock_shifts: np.ndarray = field(default_factory=lambda: np.empty((0, 2), np.int64))  # byte, ticks
    first_packet: int = 0  # those before it cannot be decoded
    by_byte: bool = False  # seek to `entry_bytes`, and not to times
    by_index: bool = False  # find packets through the index of a damaged AVI file
    error_checks: bool = False  # have the decoder look for damage

    def is_damaged(self, frames: ArrayLike) -> np.ndarray:
        """Whether each frame lies in a damaged stretch."""
        edges_before = np.searchsorted(np.ravel(self.damaged_s), self.times_s[np.asarray(frames, int)] + 1e-9)
        return np.asarray(edges_before % 2 == 1)

    def touches_damage(self, window: Window) -> bool:
        """Whether any part of a window lies in a stretch that the file has lost."""
        starts_s, ends_s = np.reshape(self.damaged_s, (-1, 2)).T
        return bool(((starts_s < window[1] - self.slack_s) & (ends_s > window[0] + self.slack_s)).any())

    def on_screen(self, times_s: ArrayLike) -> np.ndarray:
        """The index of the frame that is shown at each time."""
        return np.maximum(np.searchsorted(self.times_s, np.add(times_s, self.slack_s), "right") - 1, 0)

    def entry(self, frames: ArrayLike) -> np.ndarray:
        """The number of the last entry point at or before each frame, or -1."""
        return np.asarray(np.searchsorted(self.entry_points, frames, "right") - 1)

    def span(self, window: Window) -> tuple[int, int]:
        """The first and the last frame of a window. None is at or after its end."""
        last = max(int(np.searchsorted(self.times_s, window[1] - self.slack_s)) - 1, 0)
        return min(int(self.on_screen(window[0])), last), last

    def spaced(self, window: Window, count: int) -> np.ndarray:
        """`count` frames equally spaced in time from the first to the last; one is the middle."""
        first, last = self.span(window)
        start, stop = self.times_s[first], self.times_s[last]
        return np.minimum(self.on_screen(start + fractions(count) * (stop - start) + self.slack_s), last)

    def at_rate(self, window: Window, rate: float) -> np.ndarray:
        """The window's frames, thinned to `rate` a second. No frame is ever repeated.

        The thinning is fixed for the whole video and looks only backwards, so overlapping windows
        share their frames and cutting the video short changes none of them.
        """
        first, last = self.span(window)
        if rate not in self._thinned:
            self._thinned[rate] = thin(self.times_s + self.slack_s, rate)
        kept = self._thinned[rate]
        return kept[np.searchsorted(kept, first) : np.searchsorted(kept, last, "right")]

    def size(self, *, short: int = 0, long: int = 0) -> tuple[int, int]:
        """Width and height when the short, or else the long, side is scaled to that many pixels."""
        sides = self.width, self.height
        scale = short / min(sides) if short else long / max(sides)
        return max(2, round(self.width * scale)), max(2, round(self.height * scale))

    @cached_property
    def _thinned(self) -> dict[float, np.ndarray]:
        return {}


def covered_s(windows: Iterable[Window]) -> float:
    """The time that lies in at least one of the windows."""
    total_s, covered_to = 0.0, 0.0
    for start, end in sorted(windows):
        total_s, covered_to = total_s + max(end - max(start, covered_to), 0), max(end, covered_to)
    return total_s


def fractions(count: int) -> np.ndarray:
    """`count` equally spaced points of [0, 1]. Equal fractions are equal floats for any count."""
    return np.arange(count) / (count - 1) if count > 1 else np.array([0.5])


def thin(times_s: np.ndarray, rate: float) -> np.ndarray:
    """The indices of the first time in each tick of a clock that runs at `rate`."""
    return np.unique(np.floor(times_s * rate), return_index=True)[1]

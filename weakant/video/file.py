"""Frames of a video file, decoded on every core."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from queue import LifoQueue

import numpy as np
from numpy.typing import ArrayLike

from weakant.machine import cores
from weakant.threads import AHEAD, in_order
from weakant.video.decoder import Decoder
from weakant.video.reader import Convert, T, Video
from weakant.video.timeline import Timeline

_READ_AHEAD_BYTES = 1 << 29
_FEWEST_STRETCHES = 4  # a short read is better off going on from where the last one ended
_MOST_OVERLAPS = 8


class VideoFile(Video):
    """Frames between two keyframes depend on no others, so each such stretch can have its own core.

    Where stretches are few, or too long to hold, one decoder shares its frames among the cores.
    """

    def __init__(self, path: Path, timeline: Timeline) -> None:
        super().__init__(path, timeline)
        self._shared: list[Decoder] = []
        self._singles = [Decoder(path, timeline, 1) for _ in range(cores())]  # opened on first use
        self._idle: LifoQueue[Decoder] = LifoQueue()
        for decoder in self._singles:
            self._idle.put(decoder)

    def decode(self, indices: ArrayLike, convert: Convert[T], bytes_each: int) -> Iterator[T | None]:
        frames, threads = np.asarray(indices, int), len(self._singles)
        stretches = np.split(frames, 1 + np.flatnonzero(np.diff(self.timeline.entry(frames))))
        held = np.convolve([len(stretch) for stretch in stretches], np.ones(AHEAD * threads)).max()
        too_long = held * bytes_each > _READ_AHEAD_BYTES
        if threads == 1 or len(stretches) < max(threads, _FEWEST_STRETCHES) or too_long:
            return self._nearest(frames.min(initial=len(self.timeline.stamps))).decode(frames, convert)

        def decode(stretch: np.ndarray) -> list[T | None]:
            decoder = self._idle.get()
            try:
                return list(decoder.decode(stretch, convert))
            finally:
                self._idle.put(decoder)

        return chain.from_iterable(in_order(decode, stretches, threads))

    def close(self) -> None:
        """Waits for stretches that were being read ahead."""
        for decoder in [self._idle.get() for _ in self._singles]:
            decoder.close()
            self._idle.put(decoder)
        for decoder in self._shared:
            decoder.close()

    def _nearest(self, first: int) -> Decoder:
        """In a video that cannot seek, going back means starting over, so overlapping reads get their own."""
        behind = [decoder for decoder in self._shared if decoder.index <= first]
        if not behind and len(self._shared) < (1 if len(self.timeline.entry_points) else _MOST_OVERLAPS):
            self._shared.append(Decoder(self.path, self.timeline, cores()))
        return max(behind or self._shared[-1:], key=lambda decoder: decoder.index)

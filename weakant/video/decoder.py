"""Decode a video file frame by frame. Each is checked against the timeline before it is used."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np

from weakant.video.container import named, video_stream
from weakant.video.picture import DecodedPicture, Scalers
from weakant.video.reader import Convert, T
from weakant.video.timeline import Timeline


class Decoder:
    """Reads frames by index. Going forwards is cheapest; it seeks only where that saves work."""

    def __init__(self, path: Path, timeline: Timeline, threads: int) -> None:
        self.path, self.timeline, self.threads = path, timeline, threads
        self._container: Any = None
        self._decoded: Iterator[tuple[int, Any]] = iter(())
        self.index, self._frame = -1, None
        self._damaged = False
        self._unwanted: set[int] = set()  # stamps
        self._scalers = Scalers()

    def decode(self, indices: np.ndarray, convert: Convert[T]) -> Iterator[T | None]:
        size = self.timeline.width, self.timeline.height
        if len(indices) and not self.timeline.counted:
            stamps = self.timeline.stamps
            start = self.timeline.entry_points[: self.timeline.entry(indices.min()) + 1].max(initial=0)
            self._unwanted = set(np.setdiff1d(stamps[start : indices.max()], stamps[indices]).tolist())
        for index in indices.tolist():
            with named(self.path):
                frame = self._go_to(index)
            yield None if frame is None else convert(index, DecodedPicture(frame, size, self._scalers))

    def close(self) -> None:
        if self._container is not None:
            self._decoded = iter(())
            self._container.close()
        self._container, self.index = None, -1

    def _go_to(self, index: int) -> Any:
        entries = self.timeline.entry_points
        entry = int(self.timeline.entry(index))
        on_the_way = self.index <= index and (entry < 0 or entries[entry] <= self.index + 1)
        if self._container is not None and on_the_way and self._advance(index):
            return self._frame
        # A seek can land late. Then try the entry point before, and last the start of the file.
        for attempt in dict.fromkeys([max(entry, 0), max(entry - 1, 0), 0]):
            self._restart(int(entries[attempt]) if attempt else None)
            if self._advance(index):
                return self._frame
            self._unwanted = set()
        return None

    def _advance(self, index: int) -> bool:
        while self.index < index:
            self.index, self._frame = next(self._decoded, (len(self.timeline.stamps), None))
            if (frame := self._frame) is not None:  # a decoder paints over damage, up to the next keyframe
                self._damaged = frame.is_corrupt or (self._damaged and not frame.key_frame)
        return self.index == index and not self._damaged

    def _restart(self, entry: int | None) -> None:
        if entry is None or self._container is None:
            self.close()
            self._container = av.open(str(self.path.absolute()), metadata_errors="ignore")
            video_stream(self.path, self._container, self.threads)
        stream = self._container.streams.best("video")
        if entry is not None:
            self._container.seek(int(self.timeline.stamps[entry]), stream=stream)
        self._decoded, self.index = self._decode(stream, from_keyframe=entry is not None), -1

    def _decode(self, stream: Any, *, from_keyframe: bool) -> Iterator[tuple[int, Any]]:
        stamps, count = self.timeline.stamps, 0
        codec = stream.codec_context
        for packet in self._container.demux(stream):
            if codec.name == "h264":  # which marks exactly the frames that no other depends on
                codec.skip_frame = "NONREF" if packet.pts in self._unwanted else "DEFAULT"
            from_keyframe = from_keyframe and not packet.is_keyframe
            for frame in [] if from_keyframe else packet.decode():
                if self.timeline.counted:
                    yield count, frame
                    count += 1
                elif frame.pts is not None:
                    index = int(np.searchsorted(stamps, frame.pts))
                    if index < len(stamps) and stamps[index] == frame.pts:
                        yield index, frame

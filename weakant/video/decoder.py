"""Decode a video file frame by frame. Each is checked against the timeline before it is used."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np

from weakant.video.container import named, open_container, video_stream
from weakant.video.decoding import Decoded, Decoding, Numbered, ThreadedDamageError, ask_for_errors
from weakant.video.picture import DecodedPicture, Scalers
from weakant.video.reader import Convert, T
from weakant.video.timeline import Timeline


class Decoder:
    """Reads frames by index. Going forwards is cheapest; it seeks only where that saves work."""

    def __init__(self, path: Path, timeline: Timeline, threads: int) -> None:
        self.path, self.timeline, self.threads = path, timeline, threads
        self._container: Any = None
        self._decoded: Iterator[tuple[int, Any]] = iter(())  # a spoiled frame is None
        self.index, self._frame = -1, None
        self._before: int | None = None  # the frame before `index`; None if a seek led straight there
        self._unwanted = np.zeros(len(timeline.stamps), bool)
        self._skipped = np.zeros(len(timeline.stamps), bool)
        self._scalers = Scalers()

    def decode(self, indices: np.ndarray, convert: Convert[T]) -> Iterator[T | None]:
        size = self.timeline.width, self.timeline.height
        self._unwanted[:] = False
        self._unwanted[: indices.max(initial=0)] = True
        self._unwanted[indices] = False
        for index, damaged in zip(indices.tolist(), self.timeline.is_damaged(indices), strict=True):
            with named(self.path):
                frame = None if damaged else self._find(index)
            yield None if frame is None else convert(index, DecodedPicture(frame, size, self._scalers))

    def close(self) -> None:
        if self._container is not None:
            self._decoded = iter(())
            self._container.close()
        self._container, self.index = None, -1

    def _find(self, index: int) -> Any:
        self._unwanted[index] = False
        try:
            return self._go_to(index)
        except ThreadedDamageError:
            self.close()
            self.threads = 1
            return self._go_to(index)

    def _go_to(self, index: int) -> Any:
        entry = int(self.timeline.entry(index))
        near = entry < 0 or self.timeline.entry_points[entry] <= self.index + 1
        if self._container is not None and near and self._reaches(index):
            return self._frame if self.index == index else None
        # A seek can land late. Then try the entry points before, and last the start of the file.
        for attempt in dict.fromkeys(max(entry - back, 0) for back in (0, 1, 2, entry)):
            if self._restart(attempt) and self._reaches(index):
                break
        return self._frame if self.index == index else None

    def _reaches(self, index: int) -> bool:
        """Decode up to a frame. True if it is there, or is known to be lost."""
        while self.index < index:
            if self.index >= 0:
                self._before = self.index
            self.index, self._frame = next(self._decoded, (len(self.timeline.stamps), None))
        lost = self._before is not None and self._before < index and not self._skipped[index]
        return self.index == index or lost

    def _restart(self, entry: int) -> bool:
        """Go to an entry point, or for 0 to the start of the file. False if FFmpeg cannot."""
        timeline = self.timeline
        if not entry or self._container is None:
            self.close()
            self._container = open_container(self.path, by_index=timeline.by_index)
            codec = video_stream(self.path, self._container, self.threads).codec_context
            if timeline.error_checks:
                ask_for_errors(codec)
        stream = self._container.streams.best("video")
        self._decoded, self.index = self._frames(stream, entry), -1
        self._before = None if entry else -1
        self._skipped[:] = False
        try:
            if entry and timeline.by_byte:
                self._container.seek(int(timeline.entry_bytes[entry]), unsupported_byte_offset=True)
            elif entry:
                self._container.seek(int(timeline.stamps[timeline.entry_points[entry]]), stream=stream)
        except av.FFmpegError:
            return False
        return True

    def _frames(self, stream: Any, entry: int) -> Iterator[tuple[int, Any]]:
        timeline = self.timeline
        decoding, packets = Decoding(stream.codec_context), self._packets(stream, entry)
        indexed: Iterator[tuple[int | None, Decoded]]
        if not timeline.counted:
            indexed = ((self._index_of(each.stamp), each) for each in decoding.frames(packets))
        elif len(timeline.entry_points):
            indexed = decoding.counted(packets, len(timeline.stamps))
        else:
            indexed = enumerate(decoding.frames(packets))
        for index, decoded in indexed:
            if index is not None:
                yield index, decoded.frame if decoded.sound else None

    def _packets(self, stream: Any, entry: int) -> Iterator[Numbered]:
        """Each packet from a keyframe on, with its number and stamp. An empty one ends them."""
        timeline, codec = self.timeline, stream.codec_context
        number, byte = None if entry else 0, 0
        with suppress(av.InvalidDataError):  # the scan ended there too
            packets = (packet for packet in self._container.demux(stream) if packet.size)
            for packet in islice(packets, 0 if entry else timeline.first_packet, None):
                byte = packet.pos or byte
                if number is None and (number := self._number_of_keyframe(packet)) is None:
                    continue
                stamp = None if timeline.counted or packet.pts is None else packet.pts + self._shift(byte)
                if codec.name == "h264":  # which marks exactly the frames that no other depends on
                    codec.skip_frame = "NONREF" if self._skips(stamp) else "DEFAULT"
                yield number, stamp, packet
                number += 1
        yield number or 0, None, av.Packet()

    def _number_of_keyframe(self, packet: Any) -> int | None:
        if not packet.is_keyframe:
            return None
        if not self.timeline.counted:
            return 0
        entries = self.timeline.entry_points[self.timeline.entry_bytes == packet.pos]
        return int(entries[0]) if len(entries) else None

    def _shift(self, byte: int) -> int:
        shifts = self.timeline.clock_shifts
        piece = np.searchsorted(shifts[:, 0], byte, "right") if len(shifts) else 0
        return int(shifts[piece - 1, 1]) if piece else 0

    def _skips(self, stamp: int | None) -> bool:
        index = self._index_of(stamp)
        if index is None:
            return False
        self._skipped[index] = self._unwanted[index]
        return bool(self._skipped[index])

    def _index_of(self, stamp: int | None) -> int | None:
        if stamp is None:
            return None
        stamps = self.timeline.stamps
        index = int(stamps.searchsorted(stamp))
        return index if index < len(stamps) and stamps[index] == stamp else None

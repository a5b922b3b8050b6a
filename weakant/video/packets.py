"""A table of a video's packets, made without decoding them."""

from array import array
from dataclasses import dataclass, fields
from typing import Any

import av
import numpy as np

from weakant.video.bitstream import Bitstream

NONE = np.iinfo(np.int64).min  # stands for a time that a packet lacks
_FLAGGED, _ZEROED = -2, -1  # the last two columns


@dataclass
class Packets:
    """One row for each packet of the video stream, in decoding order. Times are in the stream's ticks."""

    pts: np.ndarray  # presentation time
    dts: np.ndarray  # decoding time
    length: np.ndarray  # how long it is shown, or 0
    byte: np.ndarray  # where it starts in the file, or -1
    size: np.ndarray
    skipped_bytes: np.ndarray  # before it, that belong to no packet of any stream
    key: np.ndarray  # decoding can start here
    shown: np.ndarray  # it gives a frame
    flagged: np.ndarray  # FFmpeg found it incomplete
    zeroed: np.ndarray  # part of it was overwritten with zeros

    def __len__(self) -> int:
        return len(self.pts)

    def __getitem__(self, rows: Any) -> "Packets":
        return Packets(*(getattr(self, column.name)[rows] for column in fields(self)))


def read_packets(container: Any, stream: Any) -> tuple[Packets, np.ndarray]:
    """The video's packets, and the times in seconds at which those of the other streams end."""
    bitstream, rows, other_ends_s = Bitstream(stream.codec_context), array("q"), array("d")
    ticks_s = [float(each.time_base or 0) for each in container.streams]
    video, read_to, skipped = stream.index, None, 0
    try:
        for packet in container.demux():
            size, byte, pts, length = packet.size, packet.pos, packet.pts, packet.duration or 0
            if not size:
                continue
            if byte is not None:
                skipped += max(0, byte - read_to) if read_to else 0
                read_to = max(byte, read_to or 0) + size
            if packet.stream_index != video:
                if pts is not None:
                    other_ends_s.append((pts + length) * ticks_s[packet.stream_index])
                continue
            times = NONE if pts is None else pts, NONE if packet.dts is None else packet.dts
            shown = not packet.is_discard and not bitstream.is_hidden(packet)
            if rows and bitstream.starts_with_zeros(packet):
                rows[_ZEROED] = True  # they have run on from the packet before
            rows.extend((*times, length, -1 if byte is None else byte, size, skipped))
            rows.extend((packet.is_keyframe, shown, packet.is_corrupt, bitstream.is_zeroed(packet)))
            skipped = 0
    except av.InvalidDataError:  # nothing more can be read, so the file counts as cut here
        if not rows:
            raise
        rows[_FLAGGED] = True
    columns = np.array(rows, np.int64).reshape(-1, len(fields(Packets))).T
    return Packets(*columns[:6], *columns[6:].astype(bool)), np.array(other_ends_s)


def fill_decoding_times(packets: Packets) -> None:
    """Give each packet that lacks a decoding time the one at which the packet before it ends."""
    elapsed = np.cumsum(packets.length) - packets.length
    known = packets.dts != NONE
    anchors = np.maximum.accumulate(np.where(known, np.arange(len(packets)), np.argmax(known)))
    packets.dts[:] = elapsed + (packets.dts[anchors] - elapsed[anchors] if known.any() else 0)


def increasing(times: np.ndarray) -> bool:
    return NONE not in times and bool((np.diff(times) > 0).all())


def usual_step(times: np.ndarray) -> float:
    """The median time between frames, in ticks."""
    steps = np.diff(np.unique(times[times != NONE]))
    return float(np.median(steps)) if len(steps) else 1

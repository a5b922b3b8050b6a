"""What the bytes of a packet show without decoding."""

from collections.abc import Iterator
from typing import Any

_ZEROS = bytes(8)
_START_CODE = b"\0\0\1"


class Bitstream:
    def __init__(self, codec: Any) -> None:
        self._codec = codec.name
        self._length_bytes = 0  # before each unit of H.264 or HEVC; 0 where start codes divide them
        setup, place = codec.extradata or b"", {"h264": 4, "hevc": 21}.get(codec.name)
        if place and len(setup) > place and setup[0] == 1:
            self._length_bytes = 1 + (setup[place] & 3)

    def is_hidden(self, packet: Any) -> bool:
        """VP8 has frames that only serve to predict others."""
        return self._codec == "vp8" and not memoryview(packet)[0] & 0x10

    def starts_with_zeros(self, packet: Any) -> bool:
        """Where the length of its first unit should be."""
        return bool(self._length_bytes) and memoryview(packet)[: len(_ZEROS)] == _ZEROS

    def is_zeroed(self, packet: Any) -> bool:
        """H.264 and HEVC never have three zero bytes in a row inside a slice.

        Failed disks and copies leave zeros, which decoders often take for a picture.
        """
        if self._codec not in ("h264", "hevc") or _ZEROS not in (data := bytes(packet)):
            return False
        if self.starts_with_zeros(packet):
            return True
        units = (unit.rstrip(b"\0") for unit in self._units(data))  # zeros after a unit are padding
        return any(_ZEROS in unit and self._is_slice(unit) for unit in units)

    def _units(self, data: bytes) -> Iterator[bytes]:
        if not self._length_bytes:
            yield from data.split(_START_CODE)[1:]
            return
        at = 0
        while at < len(data):
            start = at + self._length_bytes
            at = start + int.from_bytes(data[at:start], "big")
            yield from data[start:at].split(_START_CODE)  # some writers leave start codes inside

    def _is_slice(self, unit: bytes) -> bool:
        return unit[0] & 0x1F <= 5 if self._codec == "h264" else unit[0] >> 1 < 32

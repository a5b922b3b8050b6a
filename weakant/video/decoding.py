"""Decode packets, and tell which frames damage has spoiled."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import av

_MOST_REORDERED = 24  # packets; a frame that is later than this will never come
_REMEMBERED = 256  # keyframes and failures, so that an endless stream needs no more memory
# These decoders say nothing about damage unless they are asked to. Most others mark what they repair.
_QUIET_CODECS = {"hevc", "mjpeg"}


Numbered = tuple[int, int | None, Any]  # a packet's number, its stamp if it has one, and it or its frame


class Decoded(NamedTuple):
    number: int  # of its packet, in decoding order
    stamp: int | None
    frame: Any
    sound: bool


class ThreadedDamageError(Exception):
    """A decoder with several threads does not tell which packet was damaged."""


def ask_for_errors(codec: Any) -> bool:
    """Turn on a decoder's own checks, before its first packet. False if they would add nothing."""
    if codec.name in _QUIET_CODECS:
        codec.options = {"err_detect": "crccheck+explode"}
    return codec.name in _QUIET_CODECS


class Decoding:
    """One run of a decoder, from a keyframe on.

    A frame may depend on any packet since the last keyframe, and B-frames are shown before a frame that
    they depend on. So frames are given out in groups, once all their earlier packets are known to be sound.
    """

    def __init__(self, codec: Any) -> None:
        self._codec = codec
        self._start: int | None = None  # the number of the first keyframe's packet
        self._keys = deque([-1], maxlen=_REMEMBERED)  # the same for the latest ones
        self._failed: deque[int] = deque(maxlen=_REMEMBERED)
        self._spoiled: dict[int, int] = {}  # the first bad packet from each keyframe on
        self._distrusted: set[int] = set()
        self._awaited: dict[int, int | None] = {}  # the stamps of packets whose frames are still to come
        self._shown_key = -1

    def distrust(self, number: int) -> None:
        """Count a packet that is still to come as damaged, whatever the decoder says."""
        self._distrusted.add(number)

    def frames(self, packets: Iterable[Numbered]) -> Iterator[Decoded]:
        """Frames in presentation order."""
        return chain.from_iterable(self._groups(packets))

    def counted(self, packets: Iterable[Numbered], total: int) -> Iterator[tuple[int, Decoded]]:
        """The same with the index of each, in a video whose `total` packets give one frame each.

        A group's frames take the places of its packets, in the order in which they left the decoder.
        """
        held: list[Decoded] = []
        for group in self._groups(packets):
            start = min(each.number for each in group)
            if held and max(each.number for each in held) + 1 == start:
                yield from self._placed(held, start)
                held = []
            held += group
        if held:
            yield from self._placed(held, total)

    def _placed(self, group: list[Decoded], stop: int) -> Iterator[tuple[int, Decoded]]:
        """Where frames are missing, only those from the next keyframe on have a sure place."""
        numbers = {each.number for each in group}
        missing = sorted(set(range(min(numbers), stop)) - numbers)
        # After a seek, a decoder leaves out the frames that are shown before the keyframe.
        start = self._start or 0
        leading = missing == list(range(start + 1, start + 1 + len(missing)))
        sure = leading and not set(self._failed).intersection(missing)
        for place, each in enumerate(group):
            sure = sure or (each.frame.key_frame and each.number > missing[-1])
            yield stop - len(group) + place, each._replace(sound=each.sound and sure)

    def _groups(self, packets: Iterable[Numbered]) -> Iterator[list[Decoded]]:
        held: list[Numbered] = []
        for number, stamp, frame in self._decoded(packets):
            held.append((number, stamp, frame))
            if min(self._awaited, default=float("inf")) > max(each[0] for each in held):
                yield self._judged(held)
                held = []
        if held:
            yield self._judged(held)

    def _decoded(self, packets: Iterable[Numbered]) -> Iterator[Numbered]:
        for number, stamp, packet in packets:
            if packet.size:
                packet.pts = number  # which the decoder passes on to the frame
                self._awaited[number] = stamp
                if packet.is_keyframe:
                    self._start = number if self._start is None else self._start
                    self._keys.append(number)
                if number in self._distrusted:
                    self._distrusted.remove(number)
                    self._mark(number)
            try:
                frames = self._codec.decode(packet)
            except av.FFmpegError:
                self._mark(number)
                continue
            for frame in frames:
                source = number if frame.pts is None else frame.pts
                if frame.is_corrupt:
                    self._mark(source)
                shown = self._awaited.pop(source, None)
                self._awaited = {
                    other: due
                    for other, due in self._awaited.items()
                    if other > source - _MOST_REORDERED and (shown is None or due is None or due >= shown)
                }
                yield source, shown, frame

    def _mark(self, number: int) -> None:
        if self._codec.thread_count > 1:
            raise ThreadedDamageError
        self._failed.append(number)
        key = self._key_of(number)
        self._spoiled = {old: bad for old, bad in self._spoiled.items() if old >= self._keys[0]}
        self._spoiled[key] = min(number, self._spoiled.get(key, number))

    def _key_of(self, number: int) -> int:
        return next((key for key in reversed(self._keys) if key <= number), -1)

    def _judged(self, held: list[Numbered]) -> list[Decoded]:
        judged = []
        for number, stamp, frame in held:
            key = self._key_of(number)
            if number == key:
                self._shown_key = key
            # A frame that is shown before its keyframe may depend on the frames before that.
            leads_from_damage = key > self._shown_key and self._key_of(key - 1) in self._spoiled
            sound = number < self._spoiled.get(key, number + 1) and not leads_from_damage
            judged.append(Decoded(number, stamp, frame, sound))
        return judged

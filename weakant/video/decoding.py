"""Decode packets, and tell which frames damage has spoiled."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import av

_MOST_REORDERED = 24  # packets; a frame that is later than this will never come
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
        self._keys: list[int] = []  # numbers of packets
        self._first_bad: dict[int, int] = {}  # by how many keyframes there were up to it
        self._failed: set[int] = set()
        self._awaited: dict[int, int | None] = {}  # the stamps of packets whose frames are still to come
        self._shown_key = 0  # how many keyframes there were up to the last one shown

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
        leading = self._keys and missing == list(range(self._keys[0] + 1, self._keys[0] + 1 + len(missing)))
        sure = not missing or (bool(leading) and not self._failed.intersection(missing))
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
                    self._keys.append(number)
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
        self._failed.add(number)
        group = bisect_right(self._keys, number)
        self._first_bad[group] = min(number, self._first_bad.get(group, number))

    def _judged(self, held: list[Numbered]) -> list[Decoded]:
        judged = []
        for number, stamp, frame in held:
            group = bisect_right(self._keys, number)
            if group and number == self._keys[group - 1]:
                self._shown_key = group
            # A frame that is shown before its keyframe may depend on the group before.
            leads_from_damage = group > self._shown_key and group - 1 in self._first_bad
            sound = number < self._first_bad.get(group, number + 1) and not leads_from_damage
            judged.append(Decoded(number, stamp, frame, sound))
        return judged

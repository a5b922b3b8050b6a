"""Frames from a pipe, a camera or a network address, as they come."""

import math
import time
from collections.abc import Callable, Iterator
from itertools import groupby
from threading import Event, Thread

import av
import numpy as np

from weakant.errors import WeakantError
from weakant.video.address import PIPE, is_live, is_network, shown
from weakant.video.backlog import Arrival, Backlog, Pace
from weakant.video.bitstream import Bitstream
from weakant.video.container import display_size
from weakant.video.decoding import Decoded, Decoding, Numbered
from weakant.video.feed import Feed, connect
from weakant.video.picture import DecodedPicture, Scalers, Size

__all__ = ["LiveSource", "is_live", "shown"]

RETRY_S = 1.0  # between attempts to reconnect
_REPORT_S = 10.0  # between reports of dropped frames
_CLOSING_S = 1.0


class LiveSource:
    """Yields (upright RGB uint8[H, W, 3], seconds since the first frame). It can be iterated once.

    A thread reads packets as they arrive, and the iterating thread decodes them. Both call `notify`, with
    sentences for the user about dropped frames and broken connections.
    """

    def __init__(self, source: str, notify: Callable[[str], None]) -> None:
        self._source, self._notify = source, notify
        self.name = "the standard input" if source == PIPE else shown(source)
        self._backlog, self._stop = Backlog(), Event()
        self._thread = Thread(target=self._read, daemon=True)
        self._error: Exception | None = None
        self._arrival: Arrival  # the packet that was decoded last
        self._late = self._damaged = 0  # frames that were left out
        self._reported, self._reported_s = (0, 0), -math.inf

    def __iter__(self) -> Iterator[tuple[np.ndarray, float]]:
        self._thread.start()
        size: Size | None = None
        scalers = Scalers()
        try:
            for decoded, time_s in self._timed():
                if self._stop.is_set():
                    return
                self._report(every_s=_REPORT_S)
                if not decoded.sound:
                    self._damaged += 1
                elif self._backlog.is_stale(self._arrival):
                    self._late += 1
                else:
                    size = size or display_size(self.name, self._arrival.feed.aspect, decoded.frame)
                    yield DecodedPicture(decoded.frame, size, scalers).image(), time_s
            self._report(every_s=0)
            if self._error is not None:
                raise self._error
            if size is None and not self._stop.is_set():
                raise WeakantError(f"{self.name} ended with no frame that can be decoded")
        finally:
            self.close()

    def close(self) -> None:
        """Ends the iteration, from any thread. A silent connection is left to time out by itself."""
        self._stop.set()
        self._backlog.end(discard=True)
        if self._thread.is_alive():
            self._thread.join(_CLOSING_S)

    def _timed(self) -> Iterator[tuple[Decoded, float]]:
        """Every frame, at strictly increasing times. A break between connections lasts as long as it did."""
        last_s, last_clock_s = -math.inf, None
        for feed, arrivals in groupby(iter(self._backlog.get, None), lambda arrival: arrival.feed):
            first = tick = None
            for decoded in self._decoded(feed, arrivals):
                # A frame's dts is that of the packet that pushed it out of the decoder.
                stamp = decoded.stamp if feed.stamped else decoded.frame.dts
                tick = stamp if stamp is not None else 0 if tick is None else tick + feed.step
                if first is None:
                    first, start_s = tick, 0.0
                    if last_clock_s is not None:
                        start_s = last_s + max(self._arrival.clock_s - last_clock_s, feed.step * feed.tick_s)
                time_s = start_s + (tick - first) * feed.tick_s
                if time_s > last_s:
                    last_s, last_clock_s = time_s, self._arrival.clock_s
                    yield decoded, time_s

    def _decoded(self, feed: Feed, arrivals: Iterator[Arrival]) -> Iterator[Decoded]:
        gaps, bitstream = 0, Bitstream(feed.codec)

        def gaps_so_far(arrival: Arrival) -> int:
            nonlocal gaps
            gaps += arrival.after_gap
            return gaps

        def numbered(run: Iterator[Arrival], decoding: Decoding) -> Iterator[Numbered]:
            number = 0
            for self._arrival in run:
                packet = self._arrival.packet
                if number or packet.is_keyframe:
                    if bitstream.is_zeroed(packet):
                        decoding.distrust(number)
                    yield number, packet.pts if feed.stamped else None, packet
                    number += 1
            yield number, None, av.Packet()

        for _, run in groupby(arrivals, gaps_so_far):
            decoding = Decoding(feed.codec)
            yield from decoding.frames(numbered(run, decoding))
            feed.codec.flush_buffers()

    def _report(self, every_s: float) -> None:
        counts = self._late + self._backlog.dropped, self._damaged
        if counts == self._reported or time.monotonic() - self._reported_s < every_s:
            return
        if counts[0] > self._reported[0]:
            self._notify(f"Cannot keep up with {self.name}; frames dropped so far: {counts[0]}")
        if counts[1] > self._reported[1]:
            self._notify(f"{self.name} has damage; frames left out so far: {counts[1]}")
        self._reported, self._reported_s = counts, time.monotonic()

    def _read(self) -> None:
        try:
            self._read_and_reconnect()
        except Exception as error:  # raised again in the iterating thread
            self._error = None if self._stop.is_set() else error
        finally:
            self._backlog.end()

    def _read_and_reconnect(self) -> None:
        reconnecting = False
        while not self._stop.is_set():
            feed, fault = None, None
            try:
                with connect(self._source, self._stop) as feed:
                    if reconnecting:
                        self._notify(f"Connected to {self.name} again")
                    self._queue(feed)
            except (av.FFmpegError, OSError) as error:
                fault = error.strerror  # the error's own text has the address, with its password
            except WeakantError:
                if not reconnecting:
                    raise
            if self._stop.is_set():
                return
            if feed is not None and feed.format == "mov" and not feed.count:
                raise WeakantError(
                    f"{self.name} is an MP4 file whose index is at its end, so it cannot be streamed. "
                    "Give the file's path, or send it through `ffmpeg -i FILE -c copy -f matroska -`"
                )
            if not (is_network(self._source) and self._backlog.live):
                if fault is not None:
                    raise WeakantError(f"{self.name} cannot be read as a video: {fault}")
                return
            if feed is not None:
                self._notify(f"Lost {self.name} ({fault or 'the stream ended'}); trying to connect again")
            reconnecting = True
            self._stop.wait(RETRY_S)

    def _queue(self, feed: Feed) -> None:
        pace, backlog = Pace(), self._backlog
        known_live = feed.surely_live or backlog.live
        backlog.live = known_live and not feed.finite
        for packet, clock_s in feed.packets():
            if self._stop.is_set():
                return
            if packet.dts is not None:
                pace.add(packet.dts * feed.tick_s, clock_s)
            backlog.live = not feed.finite and (known_live or pace.real_time)
            backlog.slack_s = pace.burst_s
            if backlog.put(Arrival(packet, feed, clock_s)):
                pace.restart()

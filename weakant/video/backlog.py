"""Packets that have arrived from a live source and wait to be decoded."""

import math
import time
from collections import deque
from dataclasses import dataclass
from threading import Condition
from typing import Any

MOST_BEHIND_S = 2.0
_MOST_BYTES, _MOST_PACKETS = 1 << 28, 10_000
_WINDOW_S, _MOST_DRIFT, _LONGEST_BURST_S = 1.0, 0.1, 10.0


class Pace:
    """Tells a source that comes in real time from a file that is sent faster.

    A source's lead is the time of its newest frame less the time on the clock. A file's lead keeps growing.
    A live source may start with a burst and send in bursts, but its greatest lead then stays the same.
    """

    def __init__(self) -> None:
        self.real_time = False
        self.burst_s = 0.0  # the longest recent wait between two packets
        self._found_lead_s = math.inf  # when it was found to be real time
        self.restart()

    def restart(self) -> None:
        """Measure anew, since a source that was kept waiting shows nothing about its own pace."""
        self._start_s: float | None = None
        self._lead_s, self._earlier_lead_s, self._last_s, self._wait_s = -math.inf, math.inf, 0.0, 0.0

    def add(self, media_s: float, clock_s: float) -> None:
        if self._start_s is None:
            self._start_s = self._last_s = clock_s
        self._wait_s, self._last_s = max(self._wait_s, clock_s - self._last_s), clock_s
        if clock_s - self._start_s >= _WINDOW_S:
            if abs(self._lead_s - self._earlier_lead_s) <= _MOST_DRIFT * (clock_s - self._start_s):
                self.real_time, self._found_lead_s = True, self._lead_s
            self.burst_s = min(self._wait_s, _LONGEST_BURST_S)
            self._start_s, self._earlier_lead_s, self._lead_s = clock_s, self._lead_s, -math.inf
            self._wait_s = 0
        self._lead_s = max(self._lead_s, media_s - clock_s)
        if self._lead_s > self._found_lead_s + _LONGEST_BURST_S:  # a file after all
            self.real_time = False


@dataclass
class Arrival:
    packet: Any
    feed: Any  # the connection that it came through
    clock_s: float
    after_gap: bool = False  # the packets before it were dropped


class Backlog:
    """A bounded queue between two threads. When it is full, a file waits, and a live source loses packets."""

    def __init__(self) -> None:
        self.live, self.slack_s = False, 0.0
        self.dropped = 0  # packets
        self._waiting: deque[Arrival] = deque()
        self._keys: deque[Arrival] = deque()
        self._bytes, self._needs_key, self._ended = 0, False, False
        self._changed = Condition()

    def is_stale(self, arrival: Arrival) -> bool:
        return self.live and time.monotonic() - arrival.clock_s > MOST_BEHIND_S + self.slack_s

    def put(self, arrival: Arrival) -> bool:
        """True if it had to wait for room."""
        with self._changed:
            self._drop_old()
            waited = self._is_full()
            self._changed.wait_for(lambda: self._ended or not self._is_full())
            if self._needs_key and not arrival.packet.is_keyframe:
                self.dropped += 1
            elif not self._ended:
                arrival.after_gap, self._needs_key = self._needs_key, False
                self._waiting.append(arrival)
                self._bytes += arrival.packet.size
                if arrival.packet.is_keyframe:
                    self._keys.append(arrival)
                self._changed.notify_all()
            return waited

    def get(self) -> Arrival | None:
        """The oldest packet, or None after the last."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._ended)
            self._changed.notify_all()
            return self._pop() if self._waiting else None

    def end(self, *, discard: bool = False) -> None:
        with self._changed:
            self._ended = True
            while discard and self._waiting:
                self._pop()
            self._changed.notify_all()

    def _is_full(self) -> bool:
        return self._bytes >= _MOST_BYTES or len(self._waiting) >= _MOST_PACKETS

    def _drop_old(self) -> None:
        """Decoding can only go on from a keyframe, so packets are dropped up to one."""
        while self.live and self._waiting:
            key = next((key for key in self._keys if key is not self._waiting[0]), None)
            if not self._is_full() and (key is None or not self.is_stale(key)):
                return
            while self._waiting and self._waiting[0] is not key:
                self._pop()
                self.dropped += 1
            if key is None:
                self._needs_key = True
            else:
                key.after_gap = True

    def _pop(self) -> Arrival:
        arrival = self._waiting.popleft()
        self._bytes -= arrival.packet.size
        if self._keys and self._keys[0] is arrival:
            self._keys.popleft()
        return arrival

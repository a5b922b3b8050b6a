"""One connection to a pipe, a camera or a network address."""

import errno
import os
import select
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import Event
from typing import Any

import av

from weakant.video import address, clock
from weakant.video.container import format_of, lacks_times, video_stream

TIMEOUT_S = 10.0  # a network source that is silent for this long has broken off
_POLL_S = 0.1


class _Pipe:
    """Reads what has arrived, and gives up waiting when told to stop."""

    def __init__(self, descriptor: int, stop: Event) -> None:
        self._descriptor, self._stop = descriptor, stop

    def read(self, count: int) -> bytes:
        while not self._stop.is_set():
            if select.select([self._descriptor], [], [], _POLL_S)[0]:
                return os.read(self._descriptor, count)
        return b""


@contextmanager
def connect(source: str, stop: Event) -> Iterator["Feed"]:
    with ExitStack() as stack:
        target: Any = source
        options: dict[str, Any] = {}
        is_file = False
        if address.is_network(source):
            options = {"timeout": TIMEOUT_S, "container_options": {"rtsp_flags": "prefer_tcp"}}
        elif address.is_camera(source) and sys.platform == "darwin":
            options = {"format": "avfoundation", "container_options": {"framerate": "30"}}
        elif address.is_camera(source):
            target, options = f"/dev/video{source}" if source.isdigit() else source, {"format": "v4l2"}
        elif source != address.PIPE:
            descriptor = os.open(source, os.O_RDONLY | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            target = _Pipe(descriptor, stop)
        elif is_file := stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode):
            target = stack.enter_context(open(sys.stdin.fileno(), "rb", closefd=False))
        else:
            target = _Pipe(sys.stdin.fileno(), stop)
        container = stack.enter_context(av.open(target, metadata_errors="ignore", **options))
        yield Feed(source, container, is_file=is_file)


class Feed:
    """The facts about a connection outlast it, since its last packets are decoded after it has closed."""

    def __init__(self, source: str, container: Any, *, is_file: bool) -> None:
        stream = video_stream(address.shown(source), container, threads=1)  # more threads add delay
        self._container, self._stream = container, stream
        self.codec, self.format = stream.codec_context, format_of(container)
        self.aspect = stream.sample_aspect_ratio
        self.count = 0  # packets so far
        self.tick_s = float(stream.time_base)
        self.step = max(1, round(1 / (self.tick_s * float(stream.guessed_rate or 25))))  # ticks a frame
        self._bare = lacks_times(container)
        self.stamped = not self._bare and self.format != "avi"  # packets have presentation times

        network, scheme = address.is_network(source), source.partition(":")[0].lower()
        web = scheme in ("http", "https")
        if self.format in ("hls", "dash", "rtsp"):
            self.finite = bool(container.duration)
        else:
            self.finite = is_file or (web and bool(container.size))
        # A web camera's JPEGs have no times, and FFmpeg would assume 25 a second.
        self._timed_on_arrival = web and not self.finite and self.format in ("mpjpeg", "mjpeg", "jpeg_pipe")
        if self._timed_on_arrival:
            self.tick_s, self.step, self.stamped = 1e-3, 40, True
        self._ends_by_closing = web and not self.finite
        pushed = self.format in ("hls", "dash") or (network and not web and scheme != "tcp")
        self.surely_live = not self.finite and (address.is_camera(source) or pushed or self._timed_on_arrival)

    def packets(self) -> Iterator[tuple[Any, float]]:
        """Each packet with a decoding time that runs on across jumps, and the clock's time at its arrival."""
        shift, latest, last = 0, 0, None
        for packet in self._demuxed():
            clock_s = time.monotonic()
            if self._timed_on_arrival:
                packet.pts = packet.dts = round(clock_s / self.tick_s)
            elif self._bare:
                packet.pts = packet.dts = None
            if packet.dts is not None:
                if last is not None and self._jumps(packet.dts + shift - last[0], clock_s - last[2]):
                    shift = latest + self.step - (packet.dts if packet.pts is None else packet.pts)
                packet.dts += shift
            elif last is not None or packet.pts is None:
                packet.dts = last[0] + last[1] if last else 0
            if packet.pts is not None:
                packet.pts += shift
                latest = max(latest, packet.pts) if last else packet.pts
            if packet.dts is not None:
                last = packet.dts, packet.duration or self.step, clock_s
            self.count += 1
            yield packet, clock_s

    def _jumps(self, step: int, waited_s: float) -> bool:
        if self.format not in (*clock.JUMPING_FORMATS, "rtsp", "rtp", "hls"):
            return False
        return not -clock.BACK_S <= step * self.tick_s <= clock.JUMP_S + waited_s

    def _demuxed(self) -> Iterator[Any]:
        while True:
            try:
                yield from (packet for packet in self._container.demux(self._stream) if packet.size)
                return
            except av.BlockingIOError:  # a camera that has no frame yet
                time.sleep(_POLL_S / 10)
            except av.FFmpegError as error:
                if self._ends_by_closing and error.errno == errno.EIO:  # FFmpeg's word for that end
                    return
                raise

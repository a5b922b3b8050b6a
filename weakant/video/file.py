"""Video files, through PyAV. Each frame is checked against the timeline before it is used."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from fractions import Fraction
from itertools import groupby
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import VideoReformatter
from numpy.typing import ArrayLike

from weakant.errors import WeakantError
from weakant.machine import cores
from weakant.video.timeline import Timeline

MAX_SIDE_PX, MAX_ASPECT = 8192, 16
_INDEXED = {"mov", "matroska", "mpegts"}  # containers whose packets carry presentation times
_FINE_TICK_S = 1 / 600
_MISSING_END_S = 0.5  # a header may promise this much more than there is


def read_frames(path: str | Path, times_s: ArrayLike) -> np.ndarray:
    """The frame on screen at each time (0 is the first frame): upright RGB, uint8[N, H, W, 3]."""
    timeline = scan(Path(path))
    times = np.atleast_1d(np.asarray(times_s, float))
    outside = ~((times >= 0) & (times <= timeline.duration_s + timeline.slack_s))
    if outside.any():
        raise WeakantError(
            f"{path} runs from 0 to {timeline.duration_s:g} s; asked for {times[outside][0]:g} s"
        )
    wanted = timeline.on_screen(times)
    frames = np.empty((len(wanted), timeline.height, timeline.width, 3), np.uint8)
    order = np.argsort(wanted)
    with closing(VideoFile(Path(path), timeline)) as video:
        for place, frame in zip(order, video.read(wanted[order]), strict=True):
            frames[place] = frame
    return frames


def probe(path: Path) -> tuple[float, float]:
    """Duration in seconds and frames a second: from the header if it has them, and quickly."""
    with _opened(path) as (container, stream):
        _display_size(path, container, stream)
        if stream.duration and stream.average_rate:
            return float(stream.duration * stream.time_base), float(stream.average_rate)
    timeline = scan(path)
    return timeline.duration_s, len(timeline.times_s) / timeline.duration_s


def scan(path: Path) -> Timeline:
    """List every frame. Packets are enough for most files; the rest are decoded once."""
    with _opened(path) as (container, stream):
        width, height = _display_size(path, container, stream)
    with _opened(path) as (container, stream):
        tick = float(stream.time_base)
        stamps: list[Any] = []  # presentation times; `order` has decoding times
        order, keys, last_length = [], [], 0
        for packet in container.demux(stream):
            if packet.is_corrupt:
                raise WeakantError(f"{path} is cut short or damaged after frame {len(stamps)}")
            if packet.size and not packet.is_discard:
                if packet.is_keyframe:
                    keys.append(packet.pts)
                stamps.append(packet.pts)
                order.append(packet.dts)
                last_length = packet.duration or 0
        indexed = container.format.name.split(",")[0] in _INDEXED
        counted = not indexed and bool(stream.codec_context.has_b_frames)
        promised_s = _promised_s(container, stream)

    if counted or not indexed or None in stamps or len(set(stamps)) < len(stamps):
        with _opened(path) as (container, stream):
            stamps = [frame.pts for frame in container.decode(stream)]
        counted = counted or not _increasing(stamps)
        if counted:
            if len(order) != len(stamps) or not _increasing(order):
                raise WeakantError(f"{path} has no usable timestamps; convert it to MP4 with ffmpeg")
            stamps, keys = order, []

    ticks = np.sort(np.array(stamps, np.int64))
    times_s = (ticks - ticks[0]) * tick
    usual_s = float(np.median(np.diff(times_s))) if len(ticks) > 1 else tick
    duration_s = float(times_s[-1] + (last_length * tick or usual_s))
    if promised_s > duration_s + _MISSING_END_S:
        raise WeakantError(f"{path} is cut short: it has {duration_s:.1f} of {promised_s:.1f} s")
    # A clock as coarse as the frame rate is exact; a finer one has rounded to its nearest tick.
    slack_s = 1e-6 + (tick / 2 if tick <= _FINE_TICK_S else 0)
    entry_points = np.flatnonzero(np.isin(ticks, [key for key in keys if key is not None]))
    return Timeline(times_s, ticks, entry_points, duration_s, slack_s, width, height, counted)


class VideoFile:
    """Reads frames by index. Going forwards is cheapest; it seeks only where that saves work."""

    def __init__(self, path: Path, timeline: Timeline) -> None:
        self.path, self.timeline = path, timeline
        self._container: Any = None
        self._decoded: Iterator[tuple[int, Any]] = iter(())
        self._index, self._frame = -1, None
        self._damaged = False
        self._scaler = VideoReformatter()

    def read(
        self, indices: Iterable[int], size: tuple[int, int] | None = None, *, grey: bool = False
    ) -> Iterator[np.ndarray]:
        """Upright frames at `size` (width, height): RGB uint8[H, W, 3], or grey uint8[H, W]."""
        width, height = size or (self.timeline.width, self.timeline.height)
        for index, repeats in groupby(indices):
            with _named(self.path):
                frame = self._go_to(int(index))
                turned, flips = _orientation(frame)
                image: np.ndarray = self._scaler.reformat(
                    frame,
                    *((height, width) if turned else (width, height)),
                    format="gray" if grey else "rgb24",
                    interpolation="BILINEAR",
                    threads=1,
                ).to_ndarray()
            image = np.ascontiguousarray(np.flip(image.swapaxes(0, 1) if turned else image, flips))
            yield from (image for _ in repeats)

    def close(self) -> None:
        if self._container is not None:
            self._decoded = iter(())
            self._container.close()
        self._container, self._index = None, -1

    def _go_to(self, index: int) -> Any:
        entries = self.timeline.entry_points
        entry = int(np.searchsorted(entries, index, "right")) - 1
        on_the_way = self._index <= index and (entry < 0 or entries[entry] <= self._index + 1)
        if self._container is not None and on_the_way and self._advance(index):
            return self._frame
        # A seek can land late. Then try the entry point before, and last the start of the file.
        for attempt in dict.fromkeys([max(entry, 0), max(entry - 1, 0), 0]):
            self._restart(int(entries[attempt]) if attempt else None)
            if self._advance(index):
                return self._frame
        time_s = self.timeline.times_s[index]
        raise WeakantError(f"{self.path} is damaged: the frame at {time_s:.2f} s cannot be decoded")

    def _advance(self, index: int) -> bool:
        while self._index < index:
            self._index, self._frame = next(self._decoded, (len(self.timeline.stamps), None))
            if (frame := self._frame) is not None:  # a decoder paints over damage, up to the next keyframe
                self._damaged = frame.is_corrupt or (self._damaged and not frame.key_frame)
        return self._index == index and not self._damaged

    def _restart(self, entry: int | None) -> None:
        if entry is None or self._container is None:
            self.close()
            self._container = av.open(str(self.path.absolute()), metadata_errors="ignore")
            _stream(self.path, self._container)
        stream = self._container.streams.best("video")
        if entry is not None:
            self._container.seek(int(self.timeline.stamps[entry]), stream=stream)
        self._decoded, self._index = self._decode(stream, from_keyframe=entry is not None), -1

    def _decode(self, stream: Any, *, from_keyframe: bool) -> Iterator[tuple[int, Any]]:
        stamps, count = self.timeline.stamps, 0
        for packet in self._container.demux(stream):
            from_keyframe = from_keyframe and not packet.is_keyframe
            for frame in [] if from_keyframe else packet.decode():
                if self.timeline.counted:
                    yield count, frame
                    count += 1
                elif frame.pts is not None:
                    index = int(np.searchsorted(stamps, frame.pts))
                    if index < len(stamps) and stamps[index] == frame.pts:
                        yield index, frame


@contextmanager
def _named(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise WeakantError(f"{path} cannot be read as a video: {error.strerror}") from None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    if not path.is_file() or not path.stat().st_size:
        raise WeakantError(f"{path} is empty" if path.is_file() else f"{path}: no such video")
    with _named(path), av.open(str(path.absolute()), metadata_errors="ignore") as container:
        yield container, _stream(path, container)


def _stream(path: Path, container: Any) -> Any:
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None or container.format.name == "tty":
        raise WeakantError(f"{path} holds no video")
    if max(stream.width, stream.height) > MAX_SIDE_PX:
        raise WeakantError(
            f"{path} is {stream.width}x{stream.height}; the limit is {MAX_SIDE_PX} pixels a side"
        )
    stream.thread_type, stream.thread_count = "AUTO", min(cores(), 16)
    return stream


def _display_size(path: Path, container: Any, stream: Any) -> tuple[int, int]:
    frame = next(container.decode(stream), None)
    if frame is None:
        raise WeakantError(f"{path} has no frame that can be decoded")
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    if max(width, frame.height) > MAX_ASPECT * min(width, frame.height):
        raise WeakantError(f"{path} is {width}x{frame.height}; the limit on its shape is {MAX_ASPECT} to 1")
    return (frame.height, width) if _orientation(frame)[0] else (width, frame.height)


def _orientation(frame: Any) -> tuple[bool, tuple[int, ...]]:
    """Whether to swap a frame's axes, and then which to flip, as its display matrix says."""
    matrix = frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return False, ()
    (a, b, _), (c, d, _), _ = np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)
    turned = abs(b) > abs(a)
    signs = (b, c) if turned else (d, a)
    return bool(turned), tuple(axis for axis, sign in enumerate(signs) if sign < 0)


def _promised_s(container: Any, stream: Any) -> float:
    """How long the header says that the video is, or 0 if it does not say."""
    if container.format.name == "avi":  # ffmpeg shortens the duration of a cut file, not the count
        return float(stream.frames * stream.time_base)
    if stream.duration:
        return float(stream.duration * stream.time_base)
    start_s = float((stream.start_time or 0) * stream.time_base)
    if "DURATION" in stream.metadata:  # Matroska gives the time at which the track ends
        hours, minutes, seconds = stream.metadata["DURATION"].split(":")
        return int(hours) * 3600 + int(minutes) * 60 + float(seconds) - start_s
    alone = len(container.streams) == 1
    return float(Fraction(container.duration or 0, av.time_base)) - start_s if alone else 0


def _increasing(stamps: list[int | None]) -> bool:
    return bool(stamps) and None not in stamps and bool((np.diff(np.array(stamps)) > 0).all())

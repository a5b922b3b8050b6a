"""What a video file holds, through PyAV: its stream, its size and the time of every frame."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av
import numpy as np

from weakant.errors import WeakantError
from weakant.machine import cores
from weakant.video.picture import orientation
from weakant.video.timeline import Timeline

MAX_SIDE_PX, MAX_ASPECT = 8192, 16
_INDEXED = {"mov", "matroska", "mpegts"}  # containers whose packets carry presentation times
_FINE_TICK_S = 1 / 600
_MISSING_END_S = 0.5  # a header may promise this much more than there is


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


def holds_video(path: Path) -> bool:
    """Whether FFmpeg finds a moving picture in a file. A still image or an album's cover is none."""
    try:
        with _opened(path) as (container, stream):
            return len(list(islice(container.decode(stream), 2))) == 2
    except (WeakantError, OSError):
        return False


@contextmanager
def named(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise WeakantError(f"{path} cannot be read as a video: {error.strerror}") from None


@contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, Any]]:
    if not path.is_file() or not path.stat().st_size:
        raise WeakantError(f"{path} is empty" if path.is_file() else f"{path}: no such video")
    with named(path), av.open(str(path.absolute()), metadata_errors="ignore") as container:
        yield container, video_stream(path, container, cores())


def video_stream(path: Path, container: Any, threads: int) -> Any:
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None or container.format.name == "tty":
        raise WeakantError(f"{path} holds no video")
    if max(stream.width, stream.height) > MAX_SIDE_PX:
        raise WeakantError(
            f"{path} is {stream.width}x{stream.height}; the limit is {MAX_SIDE_PX} pixels a side"
        )
    stream.thread_type, stream.thread_count = "AUTO", min(threads, 16)
    return stream


def _display_size(path: Path, container: Any, stream: Any) -> tuple[int, int]:
    frame = next(container.decode(stream), None)
    if frame is None:
        raise WeakantError(f"{path} has no frame that can be decoded")
    width = round(frame.width * (stream.sample_aspect_ratio or 1))
    if max(width, frame.height) > MAX_ASPECT * min(width, frame.height):
        raise WeakantError(f"{path} is {width}x{frame.height}; the limit on its shape is {MAX_ASPECT} to 1")
    return (frame.height, width) if orientation(frame)[0] else (width, frame.height)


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

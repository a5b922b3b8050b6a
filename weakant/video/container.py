"""Open a video file through PyAV, and read what its header says."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import islice
from pathlib import Path
from typing import Any

import av

from weakant.errors import WeakantError
from weakant.video.picture import Size, orientation

MAX_SIDE_PX, MAX_ASPECT = 8192, 16
ENCODER_DELAY_S = 0.1  # a picture that starts less than this after the sound starts at 0
_UNFINISHED_AVI = 1 << 30  # the frame count of a header that was never filled in
_NO_VIDEO = {"tty", "bin", "xbin", "adf", "idf"}  # FFmpeg can draw text files as pictures


def open_container(path: Path, *, by_index: bool = False) -> Any:
    """`by_index` makes FFmpeg find an AVI file's packets through its index, and not one after another."""
    options = {"fflags": "+sortdts"} if by_index else {}
    return av.open(str(path.absolute()), metadata_errors="ignore", container_options=options)


@contextmanager
def opened(path: Path, *, by_index: bool = False) -> Iterator[tuple[Any, Any]]:
    """The container and its video stream."""
    if not path.is_file() or not path.stat().st_size:
        raise WeakantError(f"{path} is empty" if path.is_file() else f"{path}: no such video")
    with named(path), open_container(path, by_index=by_index) as container:
        yield container, video_stream(path, container, threads=1)


@contextmanager
def named(path: Path) -> Iterator[None]:
    try:
        yield
    except av.FFmpegError as error:
        raise WeakantError(f"{path} cannot be read as a video: {error.strerror}") from None


def video_stream(name: Path | str, container: Any, threads: int) -> Any:
    stream = container.streams.best("video")
    if stream is None or stream.codec_context is None or container.format.name in _NO_VIDEO:
        raise WeakantError(f"{name} holds no video")
    if max(stream.width, stream.height) > MAX_SIDE_PX:
        raise WeakantError(
            f"{name} is {stream.width}x{stream.height}; the limit is {MAX_SIDE_PX} pixels a side"
        )
    stream.thread_type, stream.thread_count = "AUTO", min(threads, 16)
    return stream


def format_of(container: Any) -> str:
    return str(container.format.name.split(",")[0])


def lacks_times(container: Any) -> bool:
    """Whether this is a bare stream, such as a `.h264` file."""
    return bool(container.format.flags & av.format.Flags.no_timestamps.value)


def holds_video(path: Path) -> bool:
    """Whether FFmpeg finds a moving picture in a file. A still image or an album's cover is none."""
    try:
        with opened(path) as (container, stream):
            return len(list(islice(frames_of(container, stream), 2))) == 2
    except (WeakantError, OSError):
        return False


def frames_of(container: Any, stream: Any) -> Iterator[Any]:
    """Every frame that can be decoded."""
    for packet in container.demux(stream):
        with suppress(av.FFmpegError):
            yield from packet.decode()


def first_frame(path: Path, container: Any, stream: Any) -> Any:
    frame = next(frames_of(container, stream), None)
    if frame is None:
        raise WeakantError(f"{path} has no frame that can be decoded")
    return frame


def display_size(name: Path | str, aspect: Fraction | None, frame: Any) -> Size:
    """Upright, with square pixels. `aspect` is a stored pixel's width over its height."""
    width = round(frame.width * (aspect or 1))
    if max(width, frame.height) > MAX_ASPECT * min(width, frame.height):
        raise WeakantError(f"{name} is {width}x{frame.height}; the limit on its shape is {MAX_ASPECT} to 1")
    return (frame.height, width) if orientation(frame)[0] else (width, frame.height)


def header(path: Path) -> tuple[float, float] | None:
    """Duration in seconds and frames a second, where the header can be trusted for them."""
    with opened(path) as (container, stream):
        display_size(path, stream.sample_aspect_ratio, first_frame(path, container, stream))
        if not (format_of(container) == "mov" or is_whole_avi(container, stream)) or not stream.duration:
            return None
        if not stream.average_rate or start_s(stream) - origin_s(container, stream) >= ENCODER_DELAY_S:
            return None
        return float(stream.duration * stream.time_base), float(stream.average_rate)


def is_whole_avi(container: Any, stream: Any) -> bool:
    return format_of(container) == "avi" and bool(stream.duration == stream.frames < _UNFINISHED_AVI)


def start_s(stream: Any) -> float:
    return float((stream.start_time or 0) * stream.time_base)


def origin_s(container: Any, stream: Any) -> float:
    """The container's time that a player shows as 0: the start of the picture or of the sound."""
    sounds = [sound for sound in container.streams.audio if sound.start_time is not None]
    return min(start_s(each) for each in [stream, *sounds])


def promised_end_s(container: Any, stream: Any) -> float | None:
    """The container's time at which the header says that the picture ends."""
    if format_of(container) == "avi":  # FFmpeg shortens the duration of a cut file, but not the count
        return float(stream.frames * stream.time_base) if stream.frames < _UNFINISHED_AVI else None
    if format_of(container) in ("mov", "mxf") and stream.duration:
        return start_s(stream) + float(stream.duration * stream.time_base)
    if format_of(container) == "matroska" and "DURATION" in stream.metadata:
        with suppress(ValueError):
            hours, minutes, seconds = stream.metadata["DURATION"].split(":")
            return int(hours) * 3600 + int(minutes) * 60 + float(seconds)
    return None


def promised_file_end_s(container: Any, stream: Any) -> float | None:
    """The same for the longest stream, which is all that some headers tell."""
    if format_of(container) == "asf" and stream.duration:
        return float(stream.duration * stream.time_base)
    if format_of(container) in ("matroska", "flv") and container.duration:
        return float(container.duration / av.time_base)
    return None

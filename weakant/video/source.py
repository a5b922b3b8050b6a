"""Open a video file, a frame archive or a folder of images, whichever a path names."""

from contextlib import closing
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from weakant.errors import WeakantError
from weakant.video import archive, container, file, folder, scanning
from weakant.video.kinds import files_of, is_image_folder, is_video_file
from weakant.video.reader import Video
from weakant.video.timeline import Timeline

__all__ = [
    "Video",
    "files_of",
    "is_image_folder",
    "is_video_file",
    "open_video",
    "probe",
    "read_frames",
    "scan",
]


def probe(path: Path, fps: float | None = None) -> tuple[float, float]:
    """Duration in seconds, and frames a second: quickly, where a header has them."""
    if path.is_dir():
        return scan(path, fps).duration_s, float(fps or 0)
    if path.suffix == ".tar":
        return archive.probe(path)
    if facts := container.header(path):
        return facts
    timeline = scan(path)
    if len(timeline.damaged_s) and len(timeline.times_s) > 1:
        return timeline.duration_s, float(1 / np.median(np.diff(timeline.times_s)))
    return timeline.duration_s, len(timeline.times_s) / (timeline.duration_s - float(timeline.times_s[0]))


def scan(path: Path, fps: float | None = None) -> Timeline:
    """List every frame. `fps` is the rate of a folder of images; files have their own times."""
    if path.is_dir():
        return folder.scan(path, fps)
    if not path.is_file():
        raise WeakantError(f"{path}: no such video")
    stat = path.stat()
    return _scan_file(path, (stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


@lru_cache(maxsize=8)
def _scan_file(path: Path, version: tuple[int, ...]) -> Timeline:
    """`version` is only part of the cache's key, so that a changed file is scanned again."""
    return archive.scan(path) if path.suffix == ".tar" else scanning.scan(path)


def open_video(path: Path, timeline: Timeline) -> Video:
    if path.is_dir():
        return folder.ImageFolder(path, timeline)
    if path.suffix == ".tar":
        return archive.FrameArchive(path, timeline)
    return file.VideoFile(path, timeline)


def read_frames(path: str | Path, times_s: ArrayLike, *, fps: float | None = None) -> np.ndarray:
    """The frame that a player shows at each time: upright RGB, uint8[N, H, W, 3].

    A folder of numbered images needs `fps`.
    """
    timeline = scan(Path(path), fps)
    times = np.atleast_1d(np.asarray(times_s, float))
    outside = ~((times >= 0) & (times <= timeline.duration_s + timeline.slack_s))
    if outside.any():
        raise WeakantError(
            f"{path} runs from 0 to {timeline.duration_s:g} s; asked for {times[outside][0]:g} s"
        )
    for start_s, end_s in timeline.damaged_s:
        if ((times + timeline.slack_s >= start_s) & (times + timeline.slack_s < end_s)).any():
            raise WeakantError(f"{path} is damaged from {start_s:.2f} to {end_s:.2f} s")
    wanted = timeline.on_screen(times)
    frames = np.empty((len(wanted), timeline.height, timeline.width, 3), np.uint8)
    order = np.argsort(wanted)
    with closing(open_video(Path(path), timeline)) as video:
        for place, frame in zip(order, video.read(wanted[order]), strict=True):
            frames[place] = frame
    return frames

"""Open a video file or a frame archive, whichever a path names."""

from pathlib import Path
from types import ModuleType

from weakant.video import archive, container, file
from weakant.video.kinds import files_of, is_image_folder, is_video_file
from weakant.video.reader import Video
from weakant.video.timeline import Timeline

__all__ = ["Video", "files_of", "is_image_folder", "is_video_file", "open_video", "probe", "scan"]


def probe(path: Path, fps: float | None = None) -> tuple[float, float]:
    """Duration in seconds, and frames a second."""
    return _format(path).probe(path)


def scan(path: Path, fps: float | None = None) -> Timeline:
    return _format(path).scan(path)


def open_video(path: Path, timeline: Timeline) -> Video:
    reader = archive.FrameArchive if _format(path) is archive else file.VideoFile
    return reader(path, timeline)


def _format(path: Path) -> ModuleType:
    return archive if path.suffix == ".tar" else container

"""Which paths are videos. Importing this loads neither FFmpeg nor OpenCV."""

import os
import re
from pathlib import Path

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg", ".ts", ".mts", ".m2ts"),
    *(".wmv", ".flv", ".ogv", ".3gp", ".mxf", ".dv", ".y4m", ".h264", ".h265", ".hevc"),
}
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
_OTHER_SUFFIXES = {
    *(".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".yaml", ".yml", ".eaf", ".srt", ".vtt", ".log"),
    *(".xlsx", ".pdf", ".html", ".py", ".dvc", ".npy", ".npz", ".pkl", ".pt", ".pth", ".mat", ".h5"),
    *(".wav", ".mp3", ".m4a", ".aac", ".flac", ".zip", ".tar", ".gz", ".heic", ".avif", ".svg"),
    *(".m3u", ".m3u8", ".mpd", ".sdp", ".ffconcat"),  # these only point to videos
}
_LAST_NUMBER = re.compile(r"(.*?)(\d+)(\D*)", re.ASCII)


def is_video_file(path: Path) -> bool:
    """Whether a file is meant as a video. FFmpeg is asked only where the suffix does not tell."""
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return True
    if suffix in IMAGE_SUFFIXES or suffix in _OTHER_SUFFIXES:
        return False
    from weakant.video.container import holds_video

    return holds_video(path)


def is_image_folder(path: Path) -> bool:
    """Whether a folder holds a video's frames: two or more images of one numbered series, and no video."""
    if not path.is_dir():
        return False
    if any(Path(name).suffix.lower() in VIDEO_SUFFIXES for name in _names(path)):
        return False
    return any(len(images) > 1 for images in numbered_images(path).values())


def files_of(path: Path) -> list[Path]:
    """The files that a video consists of: itself, or a folder's numbered images in order."""
    if not path.is_dir():
        return [path]
    return [path / name for _, images in sorted(numbered_images(path).items()) for _, name in images]


def numbered_images(folder: Path) -> dict[str, list[tuple[int, str]]]:
    """The numbers and names of a folder's images, in order, for each pattern such as `frame_*.jpg`."""
    series: dict[str, list[tuple[int, str]]] = {}
    for name in _names(folder):
        stem, suffix = os.path.splitext(name)
        if suffix.lower() in IMAGE_SUFFIXES and (match := _LAST_NUMBER.fullmatch(stem)):
            series.setdefault(f"{match[1]}*{match[3]}{suffix.lower()}", []).append((int(match[2]), name))
    return {pattern: sorted(images) for pattern, images in series.items()}


def _names(folder: Path) -> list[str]:
    with os.scandir(folder) as entries:
        return [entry.name for entry in entries if not entry.name.startswith(".") and entry.is_file()]

"""Find videos in a folder by the names that a table gives them."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

from weakant.video.kinds import IMAGE_SUFFIXES, VIDEO_SUFFIXES, is_image_folder, is_video_file

# A camera's original often lies beside its converted copy. A name without extension means the copy.
_USUAL_SUFFIXES = VIDEO_SUFFIXES - {".mxf", ".dv", ".y4m", ".h264", ".h265", ".hevc"}


def without_suffix(name: str) -> str:
    name = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in VIDEO_SUFFIXES else name


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").casefold()


class Folder:
    """The videos in a folder and below it. Letter case, extension and sub-folder may be left out.

    A video is any file that FFmpeg decodes, or a folder of numbered images. An entry is examined only
    when its name is asked for.
    """

    def __init__(self, root: Path, *, image_folders: bool = True) -> None:
        self.root = root
        self._stems: dict[str, str] = {}  # of every entry, by relative path
        self._paths: dict[str, list[str]] = defaultdict(list)  # by whole path, as loosely written
        self._ends: dict[str, list[str]] = defaultdict(list)  # by each of its tails
        self._is_video: dict[str, bool] = {}
        for folder, folders, names in os.walk(root, followlinks=True):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            above = Path(folder).relative_to(root)
            for name in sorted(names):
                if not name.startswith(".") and not name.lower().endswith(tuple(IMAGE_SUFFIXES)):
                    self._add((above / name).as_posix(), (above / Path(name).stem).as_posix())
            if image_folders and above.parts:
                self._add(above.as_posix(), above.as_posix())

    def has_videos(self) -> bool:
        return any(map(self._holds_video, self._stems))

    def videos(self) -> list[str]:
        """The relative paths of them all."""
        return sorted(filter(self._holds_video, self._stems))

    def matches(self, name: str) -> list[str]:
        """The relative paths that `name` could mean: one, unless it is missing or ambiguous."""
        loose = _loose(name).removeprefix("./").rstrip("/")
        _, found, below = f"/{loose}".rpartition(f"/{_loose(self.root.name)}/")
        candidates = self._paths.get(loose), self._ends.get(loose), self._paths.get(below) if found else None
        paths = self._best(*candidates)
        exact = [path for path in paths if name in (path, self._stems[path])]
        return exact or paths

    def name(self, path: str) -> str:
        """What results call a video: its path without the extension, if that is enough."""
        short = unicodedata.normalize("NFC", self._stems[path])
        return short if self._best(self._paths[_loose(short)]) == [path] else path

    def _best(self, *candidates: list[str] | None) -> list[str]:
        """The videos of the first list that has any. Those of the usual kinds come before all others."""
        lists = [paths for paths in candidates if paths]
        for is_wanted in _is_usual, self._holds_video:
            for paths in lists:
                if found := list(filter(is_wanted, paths)):
                    return [path for path in found if not (self.root / path).is_dir()] or found
        return []

    def _holds_video(self, path: str) -> bool:
        if path not in self._is_video:
            full = self.root / path
            self._is_video[path] = is_image_folder(full) if full.is_dir() else is_video_file(full)
        return self._is_video[path]

    def _add(self, path: str, stem: str) -> None:
        self._stems[path] = stem
        for spelling in dict.fromkeys([_loose(path), _loose(stem)]):
            self._paths[spelling].append(path)
            parts = spelling.split("/")
            for depth in range(1, len(parts)):
                self._ends["/".join(parts[depth:])].append(path)


def _is_usual(path: str) -> bool:
    return PurePosixPath(path).suffix.lower() in _USUAL_SUFFIXES

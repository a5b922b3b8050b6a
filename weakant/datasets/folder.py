"""Find videos in a folder by the names that a table gives them."""

import os
import unicodedata
from collections import defaultdict
from pathlib import Path, PurePosixPath

SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".mkv", ".webm", ".avi", ".mpg", ".mpeg"),
    *(".ts", ".mts", ".m2ts", ".wmv", ".flv", ".ogv", ".3gp"),
}


def without_suffix(name: str) -> str:
    name = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
    suffix = PurePosixPath(name).suffix
    return name.removesuffix(suffix) if suffix.lower() in SUFFIXES else name


def _loose(name: str) -> str:
    return unicodedata.normalize("NFC", name).replace("\\", "/").casefold()


class Folder:
    """The videos in a folder and below it. Letter case, extension and sub-folder may be left out."""

    def __init__(self, root: Path) -> None:
        self.root, self.count = root, 0
        self._paths: dict[str, list[str]] = defaultdict(list)  # by whole path, as loosely written
        self._ends: dict[str, list[str]] = defaultdict(list)  # by each of its tails
        for folder, folders, names in os.walk(root, followlinks=True):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in sorted(names):
                if not name.startswith(".") and Path(name).suffix.lower() in SUFFIXES:
                    self._add(Path(folder, name).relative_to(root).as_posix())

    def matches(self, name: str) -> list[str]:
        """The relative paths that `name` could mean: one, unless it is missing or ambiguous."""
        loose = _loose(name).removeprefix("./")
        _, found, below = f"/{loose}".rpartition(f"/{_loose(self.root.name)}/")
        paths = self._paths.get(loose) or self._ends.get(loose) or (found and self._paths.get(below))
        exact = [path for path in paths or [] if name in (path, without_suffix(path))]
        return exact or paths or []

    def name(self, path: str) -> str:
        """What results call a video: its path without the extension, if that is enough."""
        short = without_suffix(path)
        return short if len(self._paths[_loose(short)]) == 1 else path

    def _add(self, path: str) -> None:
        self.count += 1
        for spelling in _loose(path), _loose(without_suffix(path)):
            self._paths[spelling].append(path)
            parts = spelling.split("/")
            for depth in range(1, len(parts)):
                self._ends["/".join(parts[depth:])].append(path)

"""The store of finished videos, and the outs that are linked from it.

An entry is a folder named by its key. It holds one artifact and a manifest of that artifact's
files, and appears by one rename, so it is whole or absent. Nothing is ever written in place.
"""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from weakant.errors import WeakantError
from weakant.files import check_format, digest, read_json, write_json

FORMAT = 1
INDEX = "index.json"
Manifest = dict[str, tuple[int, str]]  # size and digest by file; "." if the artifact is one file


def _manifest(artifact: Path) -> Manifest:
    files = sorted(p for p in [artifact, *artifact.rglob("*")] if p.is_file())
    return {p.relative_to(artifact).as_posix(): (p.stat().st_size, digest(p)) for p in files}


def damaged(artifact: Path, manifest: Manifest, *, thorough: bool = True) -> list[Path]:
    """The files that are missing or are not what was written.

    DVC trusts a read-only file in its cache, which may be this very file under another name. A
    damaged one is made writable, so that DVC checks its copy and drops it too.
    """
    found = []
    for name, (size, expected) in manifest.items():
        path = artifact / name
        if not (
            path.is_file() and path.stat().st_size == size and (not thorough or digest(path) == expected)
        ):
            found.append(path)
            with suppress(OSError):
                path.chmod(0o644)
    return found


class Entry(NamedTuple):
    folder: Path
    suffix: str

    @property
    def artifact(self) -> Path:
        return self.folder / f"artifact{self.suffix}"

    def manifest(self) -> Manifest | None:
        """None if the entry is not there, or not whole."""
        try:
            manifest = read_json(self.folder / "manifest.json")
            return manifest if manifest and not damaged(self.artifact, manifest) else None
        except (OSError, ValueError, TypeError, AttributeError):
            return None

    def make(self, write: Callable[[Path], None]) -> Manifest:
        """Fill the entry, unless another process does so first."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        draft = Entry(self.folder.with_suffix(".draft"), self.suffix)
        with FileLock(self.folder.with_suffix(".lock")):
            if manifest := self.manifest():
                return manifest
            for leftover in self.folder, draft.folder:
                shutil.rmtree(leftover, ignore_errors=True)
            try:
                draft.folder.mkdir()
                write(draft.artifact)
                manifest = _manifest(draft.artifact)
                write_json(draft.folder / "manifest.json", manifest)
                draft.folder.rename(self.folder)
            finally:
                shutil.rmtree(draft.folder, ignore_errors=True)
        return manifest


def publish(folder: Path, finished: dict[str, tuple[Entry, Manifest]]) -> None:
    """Make an out of hard links, one artifact a video, with an index of what they should hold."""
    shutil.rmtree(folder, ignore_errors=True)
    index = {}
    for video, (entry, manifest) in sorted(finished.items()):
        index[video] = {"path": video + entry.suffix, "files": manifest}
        for name in manifest:
            target = folder / (video + entry.suffix) / name
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                os.link(entry.artifact / name, target)
            except OSError:  # a file system without hard links
                shutil.copyfile(entry.artifact / name, target)
    write_json(folder / INDEX, {"format": FORMAT, "videos": index})


class Published(NamedTuple):
    """One video's artifact in an out."""

    path: Path
    manifest: Manifest

    def verified(self) -> Path:
        if faults := damaged(self.path, self.manifest):
            raise WeakantError(f"{faults[0]} is missing or damaged; run `dvc repro` to rebuild it")
        return self.path


def published(folder: Path) -> dict[str, Published]:
    index = read_json(folder / INDEX)
    check_format(folder / INDEX, index["format"], FORMAT)
    return {video: Published(folder / e["path"], e["files"]) for video, e in index["videos"].items()}


def entries(store: Path) -> Iterator[Path]:
    """The folders of all entries, and of drafts."""
    return (path for path in sorted(store.glob("*/*")) if path.is_dir())


def size_of(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


def prune(store: Path, in_use: list[Manifest]) -> int:
    """Delete the entries that nothing uses, and return their bytes.

    In use are those of the workspace, of the latest run of each stage (which may not have
    finished), and those that are linked elsewhere, such as into DVC's cache for an experiment.
    """
    wanted = {key for path in store.glob("*/wanted.json") for key in read_json(path)}
    freed = 0
    for folder in entries(store):
        with suppress(Timeout), FileLock(folder.with_suffix(".lock"), timeout=0):
            manifest = None
            with suppress(OSError, ValueError):
                manifest = read_json(folder / "manifest.json")
            largest = max(
                (p.stat() for p in folder.rglob("*") if p.is_file()), key=lambda s: s.st_size, default=None
            )
            if not (folder.name in wanted or manifest in in_use or (largest and largest.st_nlink > 1)):
                freed += size_of(folder)
                shutil.rmtree(folder)
    return freed

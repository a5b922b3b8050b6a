"""The store of finished videos, and the outs that are linked from it.

An entry is a folder named by its key. It holds one artifact and a manifest of that artifact's
files, and appears by one rename, so it is whole or absent. Nothing is ever written in place.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from weakant.errors import WeakantError
from weakant.files import check_format, digest, read_json, write_json
from weakant.machine import library_versions

FORMAT = 1
INDEX, _MANIFEST = "index.json", "manifest.json"
Manifest = dict[str, tuple[int, str]]  # size and digest by file; "." if the artifact is one file


def manifest_of(artifact: Path) -> Manifest:
    files = sorted(p for p in [artifact, *artifact.rglob("*")] if p.is_file())
    return {p.relative_to(artifact).as_posix(): (p.stat().st_size, digest(p)) for p in files}


def damaged(artifact: Path, manifest: Manifest, *, thorough: bool = True) -> list[Path]:
    """The files that are missing or are not what was written.

    DVC trusts a read-only file in its cache, which may be this very file under another name. A
    damaged one is made writable and touched, so that DVC checks its copy and drops it too.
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
                os.utime(path)
    return found


class Artifact(NamedTuple):
    """One video's file or folder of one feature, in the store or in an out."""

    path: Path
    manifest: Manifest
    key: str = ""

    def verified(self) -> Path:
        if faults := damaged(self.path, self.manifest):
            raise WeakantError(f"{faults[0]} is missing or damaged; run `dvc repro` to rebuild it")
        return self.path


class Entry(NamedTuple):
    folder: Path
    suffix: str

    @property
    def key(self) -> str:
        return self.folder.name

    def unchecked(self) -> Artifact | None:
        """None if the entry is not there."""
        try:
            manifest = {
                name: (size, found) for name, (size, found) in read_json(self.folder / _MANIFEST).items()
            }
        except (OSError, ValueError, TypeError, AttributeError):
            return None
        return Artifact(self.folder / f"artifact{self.suffix}", manifest, self.key) if manifest else None

    def checked(self) -> Artifact | None:
        """None if the entry is not there, or not whole."""
        found = self.unchecked()
        return found if found and not damaged(found.path, found.manifest) else None

    def lock(self) -> FileLock:
        """To be held from `checked` until `commit`, so that no two processes make one entry."""
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder.with_suffix(".lock"))

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Where to write the artifact. Unless it is committed within the block, it is deleted."""
        for leftover in self.folder, self._draft:
            shutil.rmtree(leftover, ignore_errors=True)
        try:
            self._draft.mkdir()
            yield self._draft / f"artifact{self.suffix}"
        finally:
            shutil.rmtree(self._draft, ignore_errors=True)

    def commit(self, libraries: dict[str, str] | None = None) -> Artifact:
        """The versions of the `libraries` that made it are recorded, but are no part of its key."""
        manifest = manifest_of(self._draft / f"artifact{self.suffix}")
        write_json(self._draft / "libraries.json", library_versions() if libraries is None else libraries)
        write_json(self._draft / _MANIFEST, manifest)
        self._draft.rename(self.folder)
        return Artifact(self.folder / f"artifact{self.suffix}", manifest, self.key)

    @property
    def _draft(self) -> Path:
        return self.folder.with_suffix(".draft")


def link(artifact: Artifact, target: Path) -> None:
    for name in artifact.manifest:
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        try:
            os.link(artifact.path / name, target / name)
        except OSError:  # a file system without hard links
            shutil.copyfile(artifact.path / name, target / name)


def publish(folder: Path, finished: dict[str, Artifact], recipe: str) -> None:
    """Make an out of hard links, one artifact a video, with an index of what they should hold."""
    shutil.rmtree(folder, ignore_errors=True)
    index = {}
    for video, artifact in sorted(finished.items()):
        index[video] = {"path": video + artifact.path.suffix, "key": artifact.key, "files": artifact.manifest}
        link(artifact, folder / (video + artifact.path.suffix))
    write_json(folder / INDEX, {"format": FORMAT, "recipe": recipe, "videos": index})


def published(folder: Path) -> dict[str, Artifact]:
    index = read_json(folder / INDEX)
    check_format(folder / INDEX, index["format"], FORMAT)
    return {v: Artifact(folder / e["path"], e["files"], e.get("key", "")) for v, e in index["videos"].items()}


def published_recipe(folder: Path) -> str | None:
    """The digest of the recipe that an out was made from."""
    return read_json(folder / INDEX).get("recipe")


def note_wanted(folder: Path, wanted: list[Entry]) -> None:
    """Keep `prune` away from the entries of a run, which may not finish."""
    write_json(folder / "wanted.json", [entry.key for entry in wanted])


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
                manifest = read_json(folder / _MANIFEST)
            largest = max(
                (p.stat() for p in folder.rglob("*") if p.is_file()), key=lambda s: s.st_size, default=None
            )
            if not (folder.name in wanted or manifest in in_use or (largest and largest.st_nlink > 1)):
                freed += size_of(folder)
                shutil.rmtree(folder)
    return freed

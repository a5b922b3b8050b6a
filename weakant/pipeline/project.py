"""Where things are in a project."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from weakant import params
from weakant.datasets.records import Dataset
from weakant.errors import WeakantError, reported
from weakant.files import read_json
from weakant.params import Params
from weakant.pipeline.recipes import ARTIFACTS
from weakant.pipeline.store import Published, published
from weakant.video.timeline import Window


@dataclass(frozen=True)
class Project:
    folder: Path  # holds params.yaml and the outs; a snapshot in a --temp or --queue experiment
    root: Path  # the real project, which alone has the files that git ignores
    params: Params

    @property
    def data(self) -> Path:
        return self.folder / "data"

    @property
    def store(self) -> Path:
        return self.root / ".weakant" / "store"

    def dataset(self) -> Dataset:
        return Dataset.from_json(read_json(self.data / "ingest" / "dataset.json"))

    def published(self, artifact: str) -> dict[str, Published]:
        """By video."""
        return published(self.data / ARTIFACTS[artifact].folder)

    def windows(self) -> dict[str, list[Window]]:
        saved = read_json(self.data / "plan" / "windows.json")
        return {video: [(start, end) for start, end in windows] for video, windows in saved.items()}


@contextmanager
def stage() -> Iterator[Project]:
    """The project of the DVC stage that is running. Its faults end it with a short message."""
    with reported():
        here = Path.cwd()
        yield Project(here, Path(os.environ.get("DVC_ROOT", here)), params.load(here / "params.yaml"))


def find_folder() -> Path | None:
    """The project that the current folder is in."""
    around = Path.cwd(), *Path.cwd().parents
    return next((f for f in around if (f / "dvc.yaml").is_file() and (f / "params.yaml").is_file()), None)


def require_folder() -> Path:
    if folder := find_folder():
        return folder
    raise WeakantError(f"{Path.cwd()} is not in a weakant project; make one with: weakant init DIR")


def current() -> Project:
    folder = require_folder()
    return Project(folder, folder, params.load(folder / "params.yaml"))

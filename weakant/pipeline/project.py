"""Where things are in a project."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from weakant import params
from weakant.datasets.records import Dataset
from weakant.errors import WeakantError, reported
from weakant.features.extractor import Recipe
from weakant.features.registry import FEATURES
from weakant.files import read_json
from weakant.params import Params
from weakant.pipeline import dag
from weakant.pipeline.store import Artifact, published
from weakant.video.timeline import Window

_COPY = "data/ingest/params.json"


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

    def ingested(self, name: str) -> Any:
        return read_json(self.data / "ingest" / f"{name}.json")

    def dataset(self) -> Dataset:
        return Dataset.from_json(self.ingested("dataset"))

    def recipe(self, feature: str) -> Recipe | None:
        """As it was planned; None if the feature is not called for."""
        return read_json(self.data / "plan" / f"{feature}.json")

    def published(self, feature: str) -> dict[str, Artifact]:
        """By video."""
        return published(self.data / FEATURES[feature].folder)

    def windows(self) -> dict[str, list[Window]]:
        """Each video's windows. On the forecaster's grid there is one, of the whole video."""
        saved = read_json(self.data / "plan" / "windows.json")
        return {video: [(start, end) for start, end in windows] for video, windows in saved.items()}


@contextmanager
def stage(*, first: bool = False) -> Iterator[Project]:
    """The project of the DVC stage that is running. Its faults end it with a short message.

    Only the `first` stage reads `params.yaml`. The others get the copy that it made, so that an edit
    during a run cannot give results that are filed under other settings than their own.
    """
    with reported():
        here = Path.cwd()
        require_current(here)
        root = Path(os.environ.get("DVC_ROOT", here))
        if first:
            yield Project(here, root, params.load(here / "params.yaml"))
            return
        project = as_ingested(here, root)
        if _edited(project):
            print("params.yaml has changed since `ingest` ran; that takes a new `dvc repro`", file=sys.stderr)
        yield project


def as_ingested(folder: Path, root: Path | None = None) -> Project:
    """A project with the parameters that its last run began with."""
    if not (folder / _COPY).is_file():
        raise WeakantError(f"the stage ingest has not run in {folder}; run `dvc repro`")
    return Project(folder, root or folder, Params.model_validate(read_json(folder / _COPY)))


def _edited(project: Project) -> bool:
    path = project.folder / "params.yaml"
    if path.stat().st_mtime_ns <= (project.folder / _COPY).stat().st_mtime_ns:
        return False
    try:
        now = params.load(path)
    except WeakantError:
        return True
    chosen = {} if now.timeline.step_s else {"timeline": project.params.timeline}
    return now.model_copy(update=chosen) != project.params


def require_current(folder: Path) -> None:
    if dag.signature() not in (folder / "dvc.yaml").read_text("utf-8"):
        raise WeakantError("this project's stages are those of another weakant. Run: weakant upgrade")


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
    require_current(folder)
    return Project(folder, folder, params.load(folder / "params.yaml"))

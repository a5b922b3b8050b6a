"""Decide what to extract: the windows, and a recipe for each feature.

Each is a file of its own. While its bytes stay the same, DVC skips the stages that depend on it.
"""

from functools import partial
from pathlib import Path

from weakant.backbones import backbone
from weakant.backbones.catalog import Choice
from weakant.datasets import folds, task
from weakant.datasets.records import Dataset
from weakant.errors import WeakantError
from weakant.features import registry
from weakant.files import memoized, write_json
from weakant.machine import library_versions
from weakant.params import Params
from weakant.pipeline.project import Project

_FEWEST_SAMPLES = 2  # one to learn from, and one to stop on


def run(project: Project) -> None:
    check_folds(project.dataset(), project.params)
    _check_networks(project)
    write(project)


def write(project: Project) -> None:
    params, out = project.params, project.data / "plan"
    if params.model.on_grid:
        windows = {
            video: [(0.0, seconds)] for video, seconds in sorted(project.ingested("durations").items())
        }
    else:
        windows = task.windows(project.dataset().segments, params.task)
    write_json(out / "windows.json", windows)
    recipes = registry.recipes(params, project.ingested("weights"))
    for name in registry.FEATURES:
        write_json(out / f"{name}.json", recipes.get(name), indent=1)


def check_folds(dataset: Dataset, params: Params) -> None:
    seen = task.observe(dataset.segments, params.task)
    found = folds.make_folds(dataset, seen)
    if not found:
        raise WeakantError(
            "there is nothing to score: no segment of a test split is followed by another action"
        )
    for fold in found:
        count = sum(seen[i].target >= 0 and seen[i].window is not None for i in fold.train)
        if count < _FEWEST_SAMPLES:
            raise WeakantError(
                f"testing on {fold.name} leaves {count} samples to train on, and {_FEWEST_SAMPLES} "
                "is the least that works; add videos or segments"
            )


def _check_networks(project: Project) -> None:
    """Load each network once for these weights and libraries, rather than fail on it hours into the run."""
    libraries = library_versions()
    for named in registry.backbones(project.params).values():
        if not (named.section.weights or named.adapter.library):  # the published weights are known to load
            continue
        choice = named.choose(project.root)
        question = f"loads as {choice.module} {named.settings} {backbone.digests(choice.files)} {libraries}"
        memoized(question, choice.files["weights"], partial(_loads, choice, named.settings))


def _loads(choice: Choice, settings: dict, _: Path) -> bool:
    from weakant.backbones.backend import Backend

    return backbone.load(choice.module, choice.files, Backend.choose("cpu"), settings) is not None

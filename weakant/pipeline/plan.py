"""Decide what to extract: the windows, and a recipe for each artifact.

Each is an out of its own. While its bytes stay the same, DVC skips the stages that depend on it.
"""

from weakant.backbones import use
from weakant.backbones.catalog import Choice
from weakant.datasets import folds, task
from weakant.datasets.records import Dataset
from weakant.errors import WeakantError
from weakant.files import memoized, read_json, write_json
from weakant.params import Params
from weakant.pipeline.project import Project
from weakant.pipeline.recipes import ARTIFACTS

_FEWEST_SAMPLES = 2  # one to learn from, and one to stop on


def run(project: Project) -> None:
    _check_folds(project.dataset(), project.params)
    _check_own_weights(project)
    write(project)


def write(project: Project) -> None:
    params, dataset, out = project.params, project.dataset(), project.data / "plan"
    write_json(out / "windows.json", task.windows(dataset.segments, params.task, params.timeline))
    networks = use.uses(params)
    for name, recipe in read_json(project.data / "ingest" / "extraction.json").items():
        recipe |= {"artifact": name, "settings": ARTIFACTS[name].settings(params)}
        if name in networks:
            recipe["network"] |= {"settings": networks[name].settings, "precision": params.runtime.precision}
        write_json(out / f"{name}.json", None if recipe["settings"] is None else recipe, indent=1)


def _check_folds(dataset: Dataset, params: Params) -> None:
    seen = task.observe(dataset.segments, params.task)
    found = folds.make_folds(dataset, seen)
    if not found:
        raise WeakantError(
            "there is nothing to score: no segment on a test side is followed by another action"
        )
    for fold in found:
        count = sum(seen[i].target >= 0 and seen[i].window is not None for i in fold.train)
        if count < _FEWEST_SAMPLES:
            raise WeakantError(
                f"testing on {fold.name} leaves {count} samples to train on, and {_FEWEST_SAMPLES} "
                "is the least that works; add videos or segments"
            )


def _check_own_weights(project: Project) -> None:
    """Load each of the user's own checkpoints once, rather than fail on it hours into the run."""
    for network in use.uses(project.params).values():
        choice = network.choose(project.root)

        def loads(_: object, network: use.Use = network, choice: Choice = choice) -> bool:
            from weakant.backbones.backend import Backend

            return bool(use.load(choice.module, choice.files, Backend.choose("cpu"), network.settings))

        if choice.local:
            question = f"loads as {choice.module} {network.settings} {use.digests(choice.files)}"
            memoized(question, choice.files["weights"], loads)

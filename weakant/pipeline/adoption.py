"""File the heavy entries of a version 1 store under today's keys, so that an upgrade extracts nothing.

A version 1 key was a digest of the recipe, the user's files, the windows and the inputs' manifests.
Each can be worked out again from the windows of the last run and the recipes that the artifacts hold.
Today's key has a digest of the timeline, so a video that is now read differently finds no entry.
"""

import json
from collections import Counter
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from weakant.datasets import task
from weakant.features import artifacts, registry, timeline
from weakant.features.extractor import Recipe
from weakant.features.registry import FEATURES
from weakant.files import digest_of
from weakant.pipeline import jobs, store
from weakant.pipeline.project import Project
from weakant.pipeline.store import Artifact, Entry

# The files and inputs in each version 1 key. What is not here is quick to make again.
_KEYED_BY = {
    "timeline": (["video"], []),
    "flow": (["video", "flow"], ["timeline"]),
    "i3d_flow": (["flow"], ["timeline", "flow"]),
    "i3d_rgb": (["video"], ["timeline"]),
    "mbh": (["flow"], ["timeline", "flow"]),
    "detect": (["video"], ["timeline"]),
    "proposals": ([], ["timeline", "detect"]),
    "crops": (["video"], ["timeline", "proposals"]),
    "pose": (["video"], ["timeline", "detect"]),
}


class Found(NamedTuple):
    artifact: Artifact
    recipe: Recipe  # as it is written today
    inputs: dict[str, "Found"]


def adopt(project: Project) -> Counter[str]:
    """How many entries of each feature were adopted. The old ones stay, until the store is pruned."""
    adopted = Counter[str]()
    planned = project.data / "plan" / "timeline.json"
    if not planned.is_file() or '"code"' not in planned.read_text("utf-8"):
        return adopted  # the last plan was not of version 1
    recipes = {name: _old_recipes(project, name) for name in _KEYED_BY}
    videos, old_windows = project.ingested("videos"), project.windows()
    for video, windows in task.windows(project.dataset().segments, project.params.task).items():
        if not set(windows) <= set(old_windows.get(video, [])):
            continue
        found: dict[str, list[Found]] = {}
        for name in _KEYED_BY:
            found[name] = list(
                _entries(project, name, recipes[name], videos[video], old_windows[video], found)
            )
            for each in found[name] if name not in ("timeline", "proposals") else []:
                scanned = timeline.summary(each.inputs["timeline"].artifact.path)["digest"]
                key = jobs.key(FEATURES[name], each.recipe, videos[video] | {"timeline": scanned}, windows)
                adopted[name] += _file(each, Entry(project.store / name / key, FEATURES[name].suffix))
    return +adopted


def _old_recipes(project: Project, name: str) -> list[dict[str, Any]]:
    """The distinct ones in the store."""
    recipes = {}
    for path in (project.store / name).glob(f"*/artifact{FEATURES[name].suffix}"):
        try:
            recipe = artifacts.read_recipe(path)
        except (OSError, ValueError, KeyError):
            continue
        if "code" in recipe and recipe["settings"].get("method") != "published":  # which was misread
            recipes[json.dumps(recipe, sort_keys=True)] = recipe
    return list(recipes.values())


def _entries(
    project: Project,
    name: str,
    recipes: list[dict[str, Any]],
    contents: dict[str, str],
    windows: list[Any],
    found: dict[str, list[Found]],
) -> Iterator[Found]:
    kinds, names = _KEYED_BY[name]
    files = {kind: digest for kind, digest in contents.items() if kind in kinds}
    for old, *inputs in product(recipes, *(found[other] for other in names)):
        manifests = [each.artifact.manifest for each in inputs]
        key = digest_of([old, files, {}, [] if name == "timeline" else windows, manifests])
        if artifact := Entry(project.store / name / key, FEATURES[name].suffix).checked():
            by_name = dict(zip(names, inputs, strict=True))
            yield Found(artifact, _recipe(name, old, by_name), by_name)


def _recipe(name: str, old: dict[str, Any], inputs: dict[str, Found]) -> Recipe:
    settings, coverage, network = dict(old["settings"]), {}, old.get("network")
    settings.pop("stream", None)
    if name == "detect":
        coverage = {key: settings.pop(key) for key in ("P", "candidates")}
        settings["threshold"] = old["network"]["settings"]["threshold"]
    if network:
        network = {key: network[key] for key in ("model", "settings", "weights", "precision")}
        if "stream" in network["settings"]:
            network["settings"] = {"modality": network["settings"]["stream"]}
    return {
        "artifact": name,
        "version": 1,
        "settings": settings,
        "coverage": coverage,
        "rate": None,
        "network": network and network | {"version": 1},
        "inputs": {other: registry.identity(inputs[other].recipe) for other in FEATURES[name].inputs},
    }


def _file(found: Found, entry: Entry) -> bool:
    with entry.lock():
        if entry.checked():
            return False
        with entry.draft() as out:
            _write(found, out)
            entry.commit(libraries={})  # version 1 did not record them
    return True


def _write(found: Found, out: Path) -> None:
    if "proposals" not in found.inputs:
        store.link(found.artifact, out)
        return
    paths = found.inputs["proposals"].artifact.path, found.artifact.path  # crops now hold their proposals
    arrays = {name: array for path in paths for name, array in artifacts.read_features(path).items()}
    artifacts.write_features(out, found.recipe, **arrays)

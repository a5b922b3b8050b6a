"""The real extraction code on one video, without DVC or a store."""

from collections import defaultdict
from functools import cache
from pathlib import Path

from weakant.backbones import backbone
from weakant.backbones.backend import Backend
from weakant.backbones.batching import Batching
from weakant.features import registry
from weakant.pipeline import store, work
from weakant.pipeline.jobs import Job


def extract(folder, files, params, networks, windows=(), names=None, earlier=None, notes=None):
    """The path of each feature's artifact. `names` are made in one pass, from the `earlier` ones."""
    recipes = registry.recipes(params, defaultdict(dict))
    job = Job(
        "a", folder, {kind: (path, "") for kind, path in files.items()}, notes or {}, windows, recipes, {}
    )
    paths, folder = dict(earlier or {}), Path(folder)
    folder.mkdir(exist_ok=True)
    names = [name for name in names or recipes if name not in paths and name != "timeline"]
    for due in ["timeline"] if "timeline" in recipes and "timeline" not in paths else [], names:
        outs = {name: folder / f"{name}{registry.FEATURES[name].suffix}" for name in due}
        stored = {name: store.Artifact(path, store.manifest_of(path)) for name, path in paths.items()}
        batched = {name: (network, Batching(2)) for name, network in networks.items()}
        work.write(job, outs, stored, batched, "cpu", lambda share: None)
        paths |= outs
    return paths


def real_networks(params):
    """In float32, which every CPU computes nearly alike."""
    return {
        name: _loaded(choice.module, tuple(choice.files.items()), tuple(named.settings.items()))
        for name, named in registry.backbones(params).items()
        for choice in [named.choose(Path())]
    }


@cache
def _loaded(module, files, settings):
    return backbone.load(module, dict(files), Backend.choose("cpu", "float32"), dict(settings))

"""The very recipes and pretrained networks that made a saved model's training features."""

import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from weakant.backbones import backbone, trust
from weakant.backbones.backend import Backend
from weakant.backbones.batching import Batching
from weakant.errors import WeakantError
from weakant.features import registry
from weakant.features.extractor import Recipe
from weakant.features.one_pass import Finished, OnePass
from weakant.features.pose_filter import confident
from weakant.model.saving import Saved
from weakant.prediction.records import Evidence
from weakant.video.timeline import Timeline


class Extraction:
    """Any number of videos and streams can share one, from any threads."""

    def __init__(self, folder: Path, saved: Saved, backend: Backend, *, trusted: bool) -> None:
        self.params, self.read = saved.model.params, registry.read_by_model(saved.model.params)
        self._folder, self._described, self._backend = folder, saved.networks, backend
        features = registry.with_inputs(self.read)
        if any(feature.extractor is None for feature in features):
            raise WeakantError(f"{folder} learned from imported features, which weakant cannot compute")
        self._backbones = {f.name: f.backbone(self.params) for f in features if f.backbone}
        today = registry.recipes(
            self.params, {n: saved.networks[n]["weights"] for n in self._backbones}, features
        )
        self.recipes = saved.recipes or today
        then = {name: _versions(recipe) if saved.recipes else (1, 1) for name, recipe in self.recipes.items()}
        changed = [name for name in today if _versions(today[name]) != then[name]]
        if self.params.flow.method == "published" and "flow" in today and not saved.recipes:
            changed.append("flow")
        if changed:
            warnings.warn(
                f"weakant now computes {', '.join(changed)} differently than when {folder} was trained; "
                "`dvc repro` trains it again",
                stacklevel=3,
            )
        for name, named in self._backbones.items():
            if named.adapter.runs_code and not trusted:
                self._check_own(name)
        self._networks: dict[str, tuple[Any, Batching]] | None = None
        self._loading = threading.Lock()

    def one_pass(self, frames: Timeline) -> OnePass:
        """For a video that begins with these frames."""
        device = str(self._backend.device)
        return OnePass(registry.extractors(self.recipes, self.recipes, frames, self.networks(), {}, device))

    def networks(self) -> dict[str, tuple[Any, Batching]]:
        """Loaded on first use."""
        with self._loading:
            if self._networks is None:
                self._networks = {name: self._load(name) for name in self._backbones}
            return self._networks

    def note(
        self,
        evidence: Evidence,
        name: str,
        finished: Finished,
        time_of: Callable[[int], float],
        frames: Timeline,
    ) -> None:
        """Add the boxes or the skeletons among a feature's finished windows."""
        for clip, value in (value for _, values in finished for value in values or []):
            if name == "proposals":
                xyxy = value.xyxy / np.tile([frames.width, frames.height], 2)
                evidence.nodes[time_of(clip[-1])] = value._replace(xyxy=xyxy)
            elif name == "pose":
                evidence.skeletons[time_of(clip[-1])] = (
                    value if confident(value, self.params.pose.threshold) else None
                )

    def _files(self, name: str) -> tuple[dict[str, Path], bool]:
        """A network's files, and whether they are somebody's own rather than the published ones."""
        if own := self._described[name]["own"]:
            return {key: self._folder / place for key, place in own.items()}, True
        choice = self._backbones[name].choose(self._folder)
        return choice.files, choice.local

    def _check_own(self, name: str) -> None:
        files, local = self._files(name)
        for path in files.values() if local else ():
            if not trust.is_own(path):
                raise WeakantError(
                    f"loading {path} runs any code that is in it, and no `dvc repro` of yours has used "
                    "that file. If you trust its maker, pass --trust, or trust=True in Python"
                )

    def _load(self, name: str) -> tuple[Any, Batching]:
        files, described = self._files(name)[0], self._described[name]
        if backbone.digests(files) != described["weights"]:
            raise WeakantError(
                f"{files['weights']} is not the {described['title']} that {self._folder} was trained with"
            )
        settings = self.recipes[name]["network"]["settings"]
        network = backbone.load(self._backbones[name].adapter.module, files, self._backend, settings)
        return network, Batching.of(self._backend, settings.get("size"))


def _versions(recipe: Recipe) -> tuple[int, int]:
    return recipe["version"], recipe["network"]["version"] if recipe["network"] else 1

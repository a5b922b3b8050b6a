"""What there is to say about a feature. Recipes, store keys, `dvc.yaml` and the model's inputs follow."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from weakant.backbones.backbone import Backbone
from weakant.features import ticks
from weakant.features.extractor import Arrays, Extractor, Recipe
from weakant.params import Params
from weakant.video.timeline import Window

Settings = dict[str, Any]


@dataclass(frozen=True)
class ModelInput:
    """How the model reads a feature. By default it is one vector a window, with a branch of its own."""

    branch: str  # as in `model.branches`
    modality: str = ""  # as in `motion.modality`, for the features of the motion branch
    rows: Callable[[Arrays, Params], Arrays] | None = None  # default: the artifact's `features`
    step: Callable[[np.ndarray, int, Params], np.ndarray] = (
        ticks.mean
    )  # on the grid: a step's row from its ticks'


@dataclass(frozen=True)
class VideoFiles:
    """The user's files for one video, and what the annotations say of them."""

    files: Mapping[str, Path]  # by kind: video, flow, features
    notes: Mapping[str, Any]
    windows: list[Window]


@dataclass(frozen=True, kw_only=True)
class Feature:
    name: str
    description: str  # of its stage in dvc.yaml
    version: int  # raised whenever the same recipe gives another result
    settings: Callable[[Params], Settings | None]  # all that shapes it; None: it is not called for
    extractor: type[Extractor] | None = None  # computes it from frames
    convert: Callable[[VideoFiles, Recipe, Path], None] | None = None  # or else makes it from a whole file
    rate: Callable[[Params], float] = lambda params: 1 / params.timeline.step_s  # ticks a second on the grid
    inputs: tuple[str, ...] = ()  # the features whose values it reads
    backbone: Callable[[Params], Backbone] | None = None
    model_input: ModelInput | None = None
    coverage: Callable[[Params], Settings] = lambda params: {}  # settings that add frames but change no value
    files: tuple[str, ...] = ("video",)  # the user's files that it reads; only with "video" is it decoded
    params: tuple[str, ...] = ()  # the keys that dvc.yaml lists for its stage
    stage_name: str = ""  # if not its own name
    folder_name: str = ""  # under data/, if not its own name
    suffix: str = ".h5"

    @property
    def stage(self) -> str:
        return self.stage_name or self.name

    @property
    def folder(self) -> str:
        return self.folder_name or self.name

    @property
    def decodes(self) -> bool:
        return self.extractor is not None and "video" in self.files

    @property
    def is_heavy(self) -> bool:
        return self.decodes or self.backbone is not None

    def is_read(self, params: Params) -> bool:
        """Whether the model reads it, rather than only a later feature or the cache."""
        if self.model_input is None or not params.model.uses(self.model_input.branch):
            return False
        return self.model_input.modality in ("", *params.motion.modalities)

    def rows(self, arrays: Arrays, params: Params) -> Arrays:
        """The model's inputs by name, with a row for each window of an artifact."""
        assert self.model_input is not None
        if self.model_input.rows:
            return self.model_input.rows(arrays, params)
        return {self.model_input.modality or self.model_input.branch: arrays["features"]}

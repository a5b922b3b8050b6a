"""The types and limits of `params.yaml`. The defaults are in the `params.yaml` beside this file."""

import difflib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from ruamel.yaml import YAML, YAMLError

from weakant import migration
from weakant.errors import WeakantError, refuse

DEFAULTS = Path(__file__).with_name("params.yaml")
MAX_P, MAX_K = 33, 63

Count = Annotated[int, Field(ge=1, le=100_000)]
Frames = Annotated[int, Field(ge=1, le=MAX_P)]
Nodes = Annotated[int, Field(ge=1, le=MAX_K)]
Pixels = Annotated[int, Field(ge=32, le=2048)]
Seconds = Annotated[float, Field(ge=0.01, le=3600)]
Rate = Annotated[float, Field(ge=0.01, le=1000)]  # a second
TickRate = Annotated[float, Field(ge=0.1, le=240)]  # frames a second, on the forecaster's grid
Share = Annotated[float, Field(ge=0, lt=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Modality = Literal["flow", "rgb", "mbh", "imported"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False)


class Data(Section):
    source: str
    videos: str | None
    segments: str | None
    root: str | None
    features: str | None
    fps: Rate | None
    tier: str | None
    columns: str | None
    label_rate: Rate | None
    features_ahead_s: float = Field(ge=0, le=3600)
    features_per: Literal["frame", "segment"]
    partial: bool
    background: bool
    test_subjects: list[int] = Field(min_length=1)
    challenge: bool


class Demo(Section):
    seed: Seed
    rule: Literal["plain", "history"]
    timing: Literal["uneven", "even"]
    videos: int = Field(ge=1, le=1000)
    segments: int = Field(ge=2, le=10_000)


class Task(Section):
    target: Literal["next_different", "next"]
    protocol: Literal["segment", "gap"]
    observe_s: Seconds
    gap_s: float = Field(ge=0, le=3600)


class Steps(Section):
    step_s: float = Field(ge=0, le=60)  # 0 stands for auto, until `ingest` chooses it

    @field_validator("step_s", mode="before")
    @classmethod
    def _auto(cls, value: Any) -> Any:
        if isinstance(value, float) and 0 < value < 0.01:
            raise ValueError("should be auto, or at least 0.01")
        return 0.0 if value == "auto" else value


class Cache(Section):
    P: list[Frames]
    K: Nodes
    modalities: list[Modality]


class Flow(Section):
    method: Literal["tvl1", "dis", "published", "none"]
    size: Pixels
    rate: float = Field(ge=1, le=240)


class Pretrained(Section):
    model: str
    weights: str | None


class I3D(Pretrained):
    crop: Literal["full", "center"]


class Detect(Pretrained):
    size: Pixels
    threshold: Share
    rate: TickRate


class Crops(Pretrained):
    size: Pixels


class Branch(Section):
    """A section whose name may stand in `model.branches`."""


class Pose(Pretrained, Branch):
    config: str | None
    candidates: Count | Literal["all"]
    threshold: float = Field(ge=0, lt=17)
    frames: int = Field(ge=1, le=256)
    joints: Literal["upper", "all"]
    rate: TickRate


class Scene(Pretrained, Branch):
    frames: int = Field(ge=1, le=256)
    rate: TickRate


class Motion(Section):
    modality: Literal["flow", "rgb", "both", "mbh", "imported"]
    words: int = Field(ge=2, le=8192)

    @property
    def modalities(self) -> list[str]:
        """The motion features in use. Each gets a full model of its own."""
        return ["flow", "rgb"] if self.modality == "both" else [self.modality]


class Graph(Section):
    P: Frames
    K: Nodes
    relation: Literal["attention", "concat"]
    node_fusion: Literal["fc", "person"]
    frame_fusion: Literal["fc", "mean", "max"]
    dropout: Share
    residual: bool
    geometry: bool


class Model(Section):
    branches: list[str] = Field(min_length=1)
    sequence: Literal["forecaster", "none", "history", "contexts"]
    windows: int = Field(ge=1, le=32)
    width: int = Field(ge=1, le=8192)
    dropout: Share

    @property
    def length(self) -> int:
        """How many windows the model reads at once."""
        return self.windows if self.sequence in ("history", "contexts") else 1

    @property
    def on_grid(self) -> bool:
        """Whether it steps along a regular grid, instead of being shown the windows of segments."""
        return self.sequence == "forecaster"

    def uses(self, branch: str) -> bool:
        """Whether the model has this branch. Contexts is made of motion alone."""
        return branch == "motion" if self.sequence == "contexts" else branch in self.branches


class Train(Section):
    optimizer: Literal["adam", "sgd"]
    lr: float = Field(gt=0)
    momentum: Share
    batch_size: Count
    action_weight: float = Field(gt=0)
    verb_weight: float = Field(ge=0)
    rounds: int = Field(ge=1, le=1000)
    max_epochs: Count
    patience: Count
    holdout: float = Field(gt=0, le=0.5)
    seed: Seed


class Runtime(Section):
    precision: Literal["auto", "float32"]
    device: str = Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")
    workers: Annotated[int, Field(ge=1, le=1024)] | Literal["auto"]
    batch_size: Annotated[int, Field(ge=1, le=4096)] | Literal["auto"]
    cluster: str | None


class Params(Section):
    data: Data
    demo: Demo
    task: Task
    timeline: Steps
    cache: Cache
    flow: Flow
    i3d: I3D
    detect: Detect
    crops: Crops
    pose: Pose
    scene: Scene
    motion: Motion
    graph: Graph
    model: Model
    train: Train
    runtime: Runtime

    @property
    def cached_modalities(self) -> set[str]:
        """The motion features to extract: those cached ahead of need, and those in use."""
        return {*self.cache.modalities, *(self.motion.modalities if self.model.uses("motion") else ())}

    @property
    def branch_sections(self) -> dict[str, Section]:
        return {name: section for name, section in self if isinstance(section, Branch)}

    @property
    def reads_video(self) -> bool:
        on = [self._is_on(name) for name in ("detect", *self.branch_sections)]
        return bool(self.cached_modalities - {"imported"}) or any(on)

    def _is_on(self, name: str) -> bool:
        """A section with a network is on unless that is none; any other is on if the model has its branch."""
        section = getattr(self, name)
        return section.model != "none" if isinstance(section, Pretrained) else self.model.uses(name)

    @model_validator(mode="after")
    def _parts_fit(self) -> Self:
        branches = ["motion", "appearance", *self.branch_sections]
        for branch in self.model.branches:
            if branch not in branches:
                raise ValueError(f"model.branches: {branch!r} should be one of: {', '.join(branches)}")
        needs = [
            ("model.branches has appearance", self.model.uses("appearance"), "crops"),
            *((f"model.branches has {name}", self.model.uses(name), name) for name in self.branch_sections),
            ("crops.model is set", self._is_on("crops"), "detect"),
            ("pose.model is set", self._is_on("pose"), "detect"),
        ]
        for reason, applies, name in needs:
            if applies and not self._is_on(name):
                raise ValueError(f"{reason}, so {name}.model cannot be none")
        if self.flow.method == "none" and self.cached_modalities & {"flow", "mbh"}:
            raise ValueError("flow.method is none, but motion.modality or cache.modalities needs flow")
        by_segment = "imported" in self.cached_modalities and self.data.features_per == "segment"
        if by_segment and self.task.protocol == "gap":
            raise ValueError("data.features_per: segment would see into the gap of task.protocol: gap")
        reads_mbh = self.model.uses("motion") and self.motion.modality == "mbh"
        if self.model.on_grid and (by_segment or reads_mbh):
            what = "data.features_per: segment" if by_segment else "motion.modality: mbh"
            raise ValueError(f"{what} needs the windows of segments; set model.sequence to none or history")
        if self.graph.relation == "concat" and self.graph.node_fusion == "person":
            raise ValueError("graph.relation: concat needs graph.node_fusion: fc, or no object is seen")
        return self


def load(path: Path) -> Params:
    """Read and check a project's parameters."""
    values = read_yaml(path)
    if migration.is_version_1(values):
        values = migration.from_version_1(values)
    return check(values, origin=str(path))


def check(*layers: dict[str, Any], origin: str = "the parameters") -> Params:
    """The defaults, overlaid with each of `layers` (section -> key -> value) in turn."""
    values = read_yaml(DEFAULTS)
    known = [*values, *(f"{section}.{key}" for section in values for key in values[section])]
    for layer in layers:
        for name, section in layer.items():
            mergeable = isinstance(section, dict) and isinstance(values.get(name), dict)
            values[name] = values[name] | section if mergeable else section
    try:
        return Params.model_validate(values)
    except ValidationError as error:
        faults: dict[str, str] = {}
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"][:2]))
            faults.setdefault(key, _describe(key, fault, known))
    refuse(f"cannot use {origin}", list(faults.values()))
    raise AssertionError("a validation error has at least one fault")


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = YAML(typ="safe", pure=True).load(path)  # YAML 1.2, as DVC writes: 1e-05 is a number
    except YAMLError as error:
        raise WeakantError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict):
        raise WeakantError(f"{path} should hold sections such as data: and graph:")
    return values


def _describe(key: str, fault: Any, known: list[str]) -> str:
    if fault["type"] == "extra_forbidden":
        near = difflib.get_close_matches(key, known, n=1)
        return f"{key}: no such parameter" + (f"; did you mean {near[0]}?" if near else "")
    if not key:
        return fault["msg"].removeprefix("Value error, ")
    return f"{key}: {fault['input']!r} {fault['msg'].removeprefix('Input ').removeprefix('Value error, ')}"

"""Every feature, and the recipes that a set of parameters makes of their declarations."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from weakant.backbones.backbone import Backbone
from weakant.backbones.batching import Batching
from weakant.features import (
    crops,
    detect,
    flow,
    i3d,
    imported,
    mbh,
    pose,
    pose_filter,
    proposals,
    scene,
    timeline,
)
from weakant.features.declaration import Feature
from weakant.features.extractor import Extractor, Recipe, Setup
from weakant.files import digest_of
from weakant.params import Params
from weakant.video.timeline import Timeline

_DECLARED = (  # each after its inputs, and in the order of dvc.yaml
    timeline.TIMELINE,
    flow.FLOW,
    i3d.I3D_FLOW,
    i3d.I3D_RGB,
    mbh.MBH,
    imported.IMPORTED,
    detect.DETECT,
    proposals.PROPOSALS,
    crops.CROPS,
    pose.POSE,
    pose_filter.POSE_FILTER,
    scene.SCENE,
)
FEATURES = {feature.name: feature for feature in _DECLARED}


def called_for(params: Params) -> list[Feature]:
    """The features that these parameters extract."""
    return [feature for feature in FEATURES.values() if feature.settings(params) is not None]


def read_by_model(params: Params) -> list[Feature]:
    return [feature for feature in called_for(params) if feature.is_read(params)]


def with_inputs(features: Iterable[Feature]) -> list[Feature]:
    """These features and all that they are computed from, each after its inputs."""
    names = {feature.name for feature in features}
    for feature in reversed(FEATURES.values()):
        if feature.name in names:
            names.update(feature.inputs)
    return [feature for feature in FEATURES.values() if feature.name in names]


def backbones(params: Params) -> dict[str, Backbone]:
    """The pretrained networks that these parameters call for, by feature."""
    return {feature.name: feature.backbone(params) for feature in called_for(params) if feature.backbone}


def recipes(
    params: Params, weights: Mapping[str, Any], features: Iterable[Feature] = ()
) -> dict[str, Recipe]:
    """All that each feature is computed from, besides the video. `weights` has each network's digests.

    By default, of every feature that is called for.
    """
    found: dict[str, Recipe] = {}
    for feature in features or called_for(params):
        on_grid = params.model.on_grid and feature is not timeline.TIMELINE
        found[feature.name] = {
            "artifact": feature.name,
            "version": feature.version,
            "settings": feature.settings(params),
            "coverage": feature.coverage(params),
            "rate": feature.rate(params) if on_grid else None,
            "network": _network(feature, params, weights),
            "inputs": {name: identity(found[name]) for name in feature.inputs},
        }
    return found


def extractors(
    names: Iterable[str],
    recipes: Mapping[str, Recipe],
    frames: Timeline,
    networks: Mapping[str, tuple[Any, Batching]],
    files: Mapping[str, Path],
    device: str,
) -> dict[str, Extractor]:
    """For one video, the extractors of these features and of all that they are computed from."""
    found: dict[str, Extractor] = {}
    for feature in with_inputs(FEATURES[name] for name in names):
        assert feature.extractor is not None
        network, batching = networks.get(feature.name, (None, Batching()))
        inputs = {name: found[name] for name in feature.inputs}
        setup = Setup(recipes[feature.name], frames, inputs, files, network, batching, device)
        found[feature.name] = feature.extractor(setup)
    return found


def identity(recipe: Recipe) -> str:
    """A digest of all that shapes a feature's values."""
    return digest_of(recipe | {"coverage": None})


def _network(feature: Feature, params: Params, weights: Mapping[str, Any]) -> dict[str, Any] | None:
    if feature.backbone is None:
        return None
    backbone = feature.backbone(params)
    return {
        "model": backbone.section.model,
        "version": backbone.adapter.version,
        "settings": backbone.settings,
        "weights": weights[feature.name],
        "precision": params.runtime.precision,
    }

"""The train stage: held-out predictions for `eval`, and the model for `predict`."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch

from weakant import params
from weakant.backbones import backbone, trust
from weakant.backbones.backend import Backend
from weakant.datasets import task
from weakant.datasets.records import Dataset
from weakant.errors import WeakantError
from weakant.features import registry
from weakant.features.artifacts import write_features
from weakant.files import write_json
from weakant.machine import cores
from weakant.model.forecaster import Forecaster
from weakant.model.predictor import Predictor
from weakant.model.saving import Saved, own_settings, save_model
from weakant.pipeline import inputs, store
from weakant.pipeline.project import Project
from weakant.training import submission
from weakant.training.cross_validation import CrossValidation
from weakant.training.forecasting import Forecasting
from weakant.training.rounds import run_all
from weakant.training.runs import joined
from weakant.video.timeline import Window

_CORES_BEAT_A_GPU = 4  # the model is so small that a GPU mostly waits, while each core takes a run


def prepare(project: Project) -> CrossValidation | Forecasting:
    settings, dataset = project.params, project.dataset()
    torch.set_num_threads(1)  # the runs share the cores, and their results do not depend on how many
    if settings.model.on_grid:
        if settings.data.challenge:
            raise WeakantError("data.challenge is for the paper's model; set model.sequence to none")
        features, steps, damaged = inputs.by_step(project, torch.device("cpu"))
        step_s = settings.timeline.step_s

        def touches_damage(video: str, window: Window) -> bool:
            rows = steps[video][int(window[0] / step_s) : int(np.ceil(window[1] / step_s - 1e-6))]
            return bool(damaged[rows.start : rows.stop].any())

        left_out = _left_out(project, dataset, touches_damage)
        return Forecasting(settings, dataset, features, steps, step_s, damaged, left_out=left_out)
    asked = "auto" if settings.runtime.cluster else settings.runtime.device
    device = Backend.choose("cpu" if asked == "auto" and cores() >= _CORES_BEAT_A_GPU else asked).device
    features, row_of = inputs.by_window(project, device)
    left_out = _left_out(project, dataset, lambda *key: key not in row_of)
    return CrossValidation(settings, dataset, features, row_of, device, left_out=left_out)


def run(project: Project) -> None:
    training, out = prepare(project), project.data / "train"
    if not training.folds:
        raise WeakantError(
            "every sample of the test splits touches damaged video, so there is nothing to score"
        )
    runs = run_all(training)
    arrays = joined(runs)
    whole = task.observe(training.segments, project.params.task)
    arrays["left_out"] = np.flatnonzero(
        [a.window != b.window for a, b in zip(whole, training.seen, strict=True)]
    )
    if isinstance(training, Forecasting):
        arrays |= {
            "steps": np.array([len(rows) for rows in training.steps.values()]),
            "damaged": training.damaged,
        }
    out.mkdir(parents=True, exist_ok=True)
    write_features(out / "predictions.h5", {"artifact": "predictions"}, **arrays)
    curves = [
        {"fold": run.fold, "round": run.round, "epochs": np.nan_to_num(run.curves[0]).tolist()}
        for run in runs
    ]
    write_json(out / "curves.json", curves)
    model = training.final(runs)
    save_model(project.data / "model", Saved(model, *_extraction(project)))
    if isinstance(model, Forecaster):
        write_json(out / "branch_weights.json", model.weights_by_branch())
    if (
        isinstance(training, CrossValidation)
        and isinstance(model, Predictor)
        and project.params.data.challenge
    ):
        submission.write(out / "submission.zip", training, model, project.dataset().absent)
    (out / store.INDEX).unlink(missing_ok=True)  # it cannot list itself
    manifest = {
        f"{folder}/{name}": entry
        for folder in ("train", "model")
        for name, entry in store.manifest_of(project.data / folder).items()
    }
    write_json(out / store.INDEX, manifest)


def _left_out(project: Project, dataset: Dataset, touches_damage: Callable[[str, Window], bool]) -> list[int]:
    """The segments whose windows touch damaged video."""
    segments = dataset.segments
    seen = task.observe(segments, project.params.task)
    return [o.segment for o in seen if o.window and touches_damage(segments[o.segment].video, o.window)]


def _extraction(project: Project) -> tuple[dict[str, Any], dict[str, Any]]:
    """The networks and the recipes behind the model's features. The user's own weights go with it.

    The recipes are those that the features were made from, less the frames that were only cached.
    """
    features = registry.with_inputs(registry.read_by_model(project.params))
    learned_from, folder, networks = project.ingested("weights"), project.data / "model", {}
    for feature in features:
        if not feature.backbone:
            continue
        choice = feature.backbone(project.params).choose(project.root)
        if backbone.digests(choice.files) != learned_from[feature.name]:
            raise WeakantError(f"the weights of {choice.title} changed during the run; run `dvc repro` again")
        kept = [key for key in choice.files if choice.local and not key.startswith("base ")]  # see `_copy`
        own = {key: f"{feature.name}/{choice.files[key].name}" for key in kept}
        for key, place in own.items():
            _copy(choice.files[key], folder / place)
        files = {key: folder / place for key, place in own.items()}
        if choice.runs_code:
            trust.note_as_own(files.values())
        networks[feature.name] = {
            "title": choice.title,
            "weights": backbone.digests(files or choice.files),
            "own": own,
        }
    return networks, registry.recipes(params.check(own_settings(project.params)), learned_from, features)


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix == ".py":  # an mmpose config, which names the configs that it builds on
        from mmengine.config import Config

        Config.fromfile(source).dump(target)
    else:
        shutil.copyfile(source, target)

"""The train stage: held-out predictions for `eval`, and the model for `predict`."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
import torch

from weakant import fingerprint
from weakant.backbones import catalog, use
from weakant.backbones.backend import Backend
from weakant.features.artifacts import write_features
from weakant.files import write_json
from weakant.machine import cores
from weakant.model.saving import save_model
from weakant.pipeline.features import gather
from weakant.pipeline.project import Project
from weakant.pipeline.recipes import ARTIFACTS, OF_STREAM
from weakant.training import submission
from weakant.training.cross_validation import CrossValidation, Run

_CORES_BEAT_A_GPU = 4  # the model is so small that a GPU mostly waits, while each core takes a run


def prepare(project: Project) -> CrossValidation:
    runtime = project.params.runtime
    asked = "auto" if runtime.cluster else runtime.device
    device = Backend.choose("cpu" if asked == "auto" and cores() >= _CORES_BEAT_A_GPU else asked).device
    torch.set_num_threads(1)  # the runs share the cores, and their results do not depend on how many
    return CrossValidation(project.params, project.dataset(), *gather(project, device), device)


def run(project: Project) -> None:
    study, out = prepare(project), project.data / "train"
    runs = study.run_all()
    out.mkdir(parents=True, exist_ok=True)
    write_features(out / "predictions.h5", {"artifact": "predictions"}, **predictions(study, runs))
    curves = [
        {"fold": run.fold, "round": run.round, "epochs": np.nan_to_num(run.curves[0]).tolist()}
        for run in runs
    ]
    write_json(out / "curves.json", curves)
    predictor = study.final(runs)
    folder = project.data / "model"
    save_model(folder, predictor, {"networks": _networks(project, folder), "code": _code(project)})
    if project.params.data.challenge:
        submission.write(out / "submission.zip", study, predictor, project.dataset().absent)


def predictions(study: CrossValidation, runs: list[Run]) -> dict[str, np.ndarray]:
    """Arrays over the test samples of one fold after another; those by head are [rounds, N, 5]."""
    rounds = [[run for run in runs if run.round == r] for r in range(study.params.train.rounds)]
    arrays = {}
    for head in runs[0].top:
        for place, name in enumerate([head, f"{head}_probability"]):
            arrays[name] = np.array([np.concatenate([run.top[head][place] for run in r]) for r in rounds])
    explanations = [run.explanation for run in rounds[0] if run.explanation]
    attention, likeness = (np.concatenate(column) for column in zip(*explanations, strict=True))
    return arrays | {"attention": attention, "likeness": likeness[np.isfinite(likeness)]}


def _networks(project: Project, folder: Path) -> dict[str, Any]:
    """The pretrained networks behind the model's features. The user's own weights go with it."""
    networks = {}
    for name, network in use.read_by_model(project.params).items():
        choice = network.choose(project.root)
        kept = {key for key in choice.files if choice.local and not key.startswith("base ")}  # see `_copy`
        own = {key: f"{name}/{path.name}" for key, path in choice.files.items() if key in kept}
        for key, place in own.items():
            _copy(choice.files[key], folder / place)
        files = {key: folder / place for key, place in own.items()} or choice.files
        networks[name] = {"title": choice.title, "weights": use.digests(files), "own": own}
    return networks


def _code(project: Project) -> dict[str, str]:
    """The fingerprint of each module that helped to make the features."""
    params = project.params
    names = [OF_STREAM[stream] for stream in params.motion.modalities if params.model.uses("motion")]
    names += ["crops"] * params.model.uses("appearance") + ["pose_filter"] * params.model.uses("pose")
    for name in names:  # grows as it goes, to take in the inputs of inputs
        names += ARTIFACTS[name].inputs
    modules = {f"weakant.features.{ARTIFACTS[name].module}" for name in names}
    modules |= {catalog.entry(n.role, n.section.model).module for n in use.read_by_model(params).values()}
    return {module: fingerprint.of_code(module) for module in sorted(modules)}


def _copy(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix == ".py":  # an mmpose config, which names the configs that it builds on
        from mmengine.config import Config

        Config.fromfile(source).dump(target)
    else:
        shutil.copyfile(source, target)

"""A model on disk: tensors in safetensors and the rest in JSON, so that loading them runs no code."""

from pathlib import Path
from typing import Any, NamedTuple

from safetensors import SafetensorError
from safetensors.torch import load_file, save

from weakant import migration, params
from weakant.datasets.records import Action
from weakant.errors import WeakantError
from weakant.files import check_format, digest, read_json, write_json
from weakant.model.forecaster import Forecaster
from weakant.model.predictor import Predictor
from weakant.params import Params

FORMAT = 2
Model = Predictor | Forecaster
_NOT_OF_THE_MODEL = {"data", "demo", "cache", "runtime"}


class Saved(NamedTuple):
    model: Model
    networks: dict[str, Any]  # by feature: the title and digests of its weights, and any copy of them
    recipes: dict[str, Any] | None  # of the features that it learned from; format 1 did not record them


def own_settings(settings: Params) -> dict[str, Any]:
    """The parameters that go with a model. They cache nothing beyond what it reads."""
    values = settings.model_dump(exclude=_NOT_OF_THE_MODEL)
    values["cache"] = {"P": [], "K": settings.graph.K, "modalities": []}
    values["runtime"] = {"precision": settings.runtime.precision}
    if "imported" in settings.cached_modalities:
        values["data"] = settings.data.model_dump(include={"features_per", "features_ahead_s"})
    return values


def save_model(folder: Path, saved: Saved) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    tensors = {name: x.contiguous() for name, x in saved.model.state_dict().items()}
    (folder / "model.safetensors").write_bytes(save(tensors))
    description = {
        "format": FORMAT,
        "classes": [action._asdict() for action in saved.model.actions],
        "sizes": saved.model.sizes,
        "params": own_settings(saved.model.params),
        "networks": saved.networks,
        "recipes": saved.recipes,
        "tensors": digest(folder / "model.safetensors"),
    }
    write_json(folder / "model.json", description, indent=1)


def load_model(folder: Path) -> Saved:
    path, tensors = folder / "model.json", folder / "model.safetensors"
    if not path.is_file():
        raise WeakantError(f"there is no model in {folder}; `dvc repro` trains one into data/model")
    try:
        saved = read_json(path)
        if saved["format"] == 1:
            values = own_settings(params.check(migration.from_version_1(saved["params"]), origin=str(path)))
            saved |= {"params": values, "recipes": None}
        else:
            check_format(path, saved["format"], FORMAT)
            if digest(tensors) != saved["tensors"]:
                raise ValueError("model.safetensors is not as it was written; `dvc repro` rebuilds it")
        settings = params.check(saved["params"], origin=str(path))
        actions = [Action(**action) for action in saved["classes"]]
        model: Model
        if settings.model.on_grid:
            model = Forecaster(settings, actions, saved["sizes"], settings.timeline.step_s)
        else:
            model = Predictor(settings, actions, saved["sizes"])
        state = load_file(tensors)
        if saved["format"] == 1 and not all(x.isfinite().all() for x in state.values()):
            raise ValueError("model.safetensors holds numbers that are not finite")
        model.load_state_dict(state)
        return Saved(model.eval(), saved["networks"], saved["recipes"])
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise WeakantError(f"the model in {folder} is damaged: {str(error)[:200]}") from None

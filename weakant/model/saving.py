"""A model on disk: tensors in safetensors and the rest in JSON, so that loading runs no code."""

from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save

from weakant import params
from weakant.datasets.records import Action
from weakant.errors import WeakantError
from weakant.files import check_format, read_json, write_json
from weakant.model.predictor import Predictor

FORMAT = 1
_NOT_OF_THE_MODEL = {"data", "demo", "cache", "runtime"}


def save_model(folder: Path, predictor: Predictor, extraction: dict[str, Any]) -> None:
    """`extraction` has the `networks` and the `code` that made the features it learned from."""
    settings = predictor.params.model_dump(exclude=_NOT_OF_THE_MODEL)
    settings["cache"] = {"modalities": []}
    settings["runtime"] = {"precision": predictor.params.runtime.precision}
    description = {
        "format": FORMAT,
        "classes": [action._asdict() for action in predictor.actions],
        "sizes": predictor.sizes,
        "params": settings,
        **extraction,
    }
    write_json(folder / "model.json", description, indent=1)
    (folder / "model.safetensors").write_bytes(save(predictor.state_dict()))


def load_model(folder: Path) -> tuple[Predictor, dict[str, Any]]:
    path = folder / "model.json"
    if not path.is_file():
        raise WeakantError(f"there is no model in {folder}; `dvc repro` trains one into data/model")
    try:
        saved = read_json(path)
        check_format(path, saved["format"], FORMAT)
        actions = [Action(**action) for action in saved["classes"]]
        predictor = Predictor(params.check(saved["params"], origin=str(path)), actions, saved["sizes"])
        predictor.load_state_dict(load_file(folder / "model.safetensors"))
        return predictor.eval(), {name: saved[name] for name in ("networks", "code")}
    except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError) as error:
        raise WeakantError(f"the model in {folder} is damaged: {str(error)[:200]}") from None

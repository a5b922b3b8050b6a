"""The files of a model that is named on the Hugging Face hub, or saved in a folder. Imports no torch."""

import re
from itertools import chain
from pathlib import Path

from weakant.backbones.configs import clip_frames, is_timm, read_config
from weakant.backbones.weights import Download, Files, on_hub, present
from weakant.errors import WeakantError

PINNED = {  # the default models: a commit, and the SHA-256 of each file in it
    "timm/resnet18.a1_in1k": (
        "491b427b45c94c7fb0e78b5474cc919aff584bbf",
        {
            "config.json": "a15887d36094642dbffa237f2c7b66101d7f8ab704c45981b9fafb107cd99d28",
            "model.safetensors": "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        },
    ),
    "facebook/detr-resnet-50": (
        "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
        {
            "config.json": "e7bcf3992363f27717a863f14b193140ad2e41d4338ee012730e58a92cae17e6",
            "model.safetensors": "830f5e2eeaada8c8c8281779dcc8ab12833972eb8514ed0a35be6c1d4420ad81",
        },
    ),
    "facebook/dinov2-small": (
        "ed25f3a31f01632728cabb09d1542f84ab7b0056",
        {
            "config.json": "1809f83e3bdb1609a501a610ad4a742f4fd8ae44d72ca4aa0df52d1f2ac8628d",
            "preprocessor_config.json": "14e780d86fa1861f8751f868d7f45425b5feb55c38ca26f152ca5097ab30f828",
            "model.safetensors": "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        },
    ),
}
_SHARDS = "model.safetensors.index.json"


def hub_files(weights: str | Path, modality: str = "") -> Files:
    """A model's `config.json` and `model.safetensors`."""
    return {"config": hub_file(weights, "config.json"), "weights": hub_file(weights, "model.safetensors")}


def encoder_files(weights: str | Path, modality: str = "") -> Files:
    """The files of a timm model, or of a transformers model together with its preprocessing."""
    if isinstance(weights, str) and re.fullmatch(r"\w+\.\w+", weights):  # timm's own name for a model
        weights = f"timm/{weights}"
    config = present(hub_file(weights, "config.json"))
    files = {"config": config}
    if not is_timm(read_config(config)):
        names = ["preprocessor_config.json", "processor_config.json"]
        if clip_frames(files):
            names.insert(0, "video_preprocessor_config.json")
        files["preprocessing"] = _first(weights, *names)
    files["weights"] = _first(weights, "model.safetensors", _SHARDS, "pytorch_model.bin")
    if files["weights"].name == _SHARDS:
        shards = sorted({Path(name).name for name in read_config(files["weights"])["weight_map"].values()})
        files |= {f"shard {n}": present(hub_file(weights, name)) for n, name in enumerate(shards)}
    return dict(files)


def hub_file(weights: str | Path, name: str) -> Download | Path:
    """One file of a folder, or of a repository on the hub."""
    if isinstance(weights, Path):
        return weights / name
    if weights.count("/") != 1 or weights.startswith(("/", ".", "~")):
        raise WeakantError(
            f"{weights} is neither a folder nor a name on the Hugging Face hub, such as timm/resnet18.a1_in1k"
        )
    revision, hashes = PINNED.get(weights, ("main", {}))
    return on_hub(weights, name, revision=revision, sha256=hashes.get(name, ""))


def _first(weights: str | Path, *names: str) -> Path:
    """The first of these files that the model has. The hub is asked only if none is on this machine."""
    files = [hub_file(weights, name) for name in names]
    fetched = (file for file in files if isinstance(file, Download) and file.path.is_file())
    cached = (file for file in files if isinstance(file, Download) and file.cached())
    errors = []
    for file in chain(fetched, cached, files):
        try:
            return present(file)
        except WeakantError as error:
            errors.append(error)
    raise WeakantError(f"{weights} should have one of {', '.join(names)}: {errors[0]}")

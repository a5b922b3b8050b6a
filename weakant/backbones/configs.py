"""Read the `config.json` of a timm or transformers model as data alone. Imports no torch.

Both libraries let a config name more to fetch or run: a repository, a checkpoint, a kernel or a class.
Such a key is left out where the network is the same without it, and refused otherwise.
"""

import re
from pathlib import Path
from typing import Any

from weakant.errors import WeakantError
from weakant.files import read_json

ANY_LENGTH = -1
_LEFT_OUT = re.compile(
    r"auto_map|custom_pipelines|configuration_files|transformers_weights|use_pretrained_backbone|pretrained"
    r"|.*_implementation.*|use_kernels|kernel_config|fusion_config"
)
_REFUSED = {"checkpoint_path", "pretrained_path", "pretrained_cfg_overlay", "quantization_config"}
_TIMM_NAMES = {"architecture", "backbone"}


def read_config(path: Path) -> dict[str, Any]:
    try:
        config = read_json(path)
    except ValueError as error:
        raise WeakantError(f"{path} is not JSON ({error})") from None
    if not isinstance(config, dict):
        raise WeakantError(f"{path} should hold a JSON object; found a {type(config).__name__}")
    return _as_data(config, path)


def _as_data(value: Any, path: Path) -> Any:
    if isinstance(value, list):
        return [_as_data(each, path) for each in value]
    if not isinstance(value, dict):
        return value
    kept = {key: _as_data(each, path) for key, each in value.items() if not _LEFT_OUT.fullmatch(key)}
    if kept.get("backbone_config") and "backbone" in kept:  # described in full, so its name adds nothing
        kept["backbone"] = None
    for key, each in kept.items():
        names_a_source = key in _TIMM_NAMES and isinstance(each, str) and not re.fullmatch(r"[\w.]+", each)
        backbone_on_hub = key == "backbone" and kept.get("use_timm_backbone") is False
        if each and (key in _REFUSED or names_a_source or backbone_on_hub):
            raise WeakantError(
                f"{path} has {key}: {each!r}, which would load files or code from elsewhere. "
                "Use a copy of the model that holds all its own weights, unquantised"
            )
    if kept.get("backbone") and kept.get("backbone_kwargs"):  # or transformers looks for that name on the hub
        described = {"model_type": "timm_backbone", "backbone": kept.pop("backbone")}
        kept["backbone_config"] = kept.pop("backbone_kwargs") | described
    return kept


def is_timm(config: dict[str, Any]) -> bool:
    return "architecture" in config and "pretrained_cfg" in config


def clip_frames(files: dict[str, Path]) -> int:
    """How many frames an encoder takes at once: 0 for an image encoder, a number, or `ANY_LENGTH`."""
    config = read_config(files["config"])
    vision = config.get("vision_config") or config
    if "frames_per_clip" in vision:  # V-JEPA 2, whose positions are relative
        return ANY_LENGTH
    return vision.get("num_frames") or 0

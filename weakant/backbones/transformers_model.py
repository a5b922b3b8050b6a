"""Build a transformers model from the files that were chosen, and from nothing that lies beside them."""

from pathlib import Path
from typing import Any

import torch
from transformers import CONFIG_MAPPING
from transformers.utils import logging

from weakant.backbones.backend import read_tensors
from weakant.backbones.configs import read_config
from weakant.errors import WeakantError


def configuration(path: Path) -> Any:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    config = read_config(path)
    if config.get("model_type") not in CONFIG_MAPPING:
        raise WeakantError(
            f"{path} has model_type {config.get('model_type')!r}, which transformers does not know. "
            "Code that comes with a model is never run; upgrade transformers, or choose another model"
        )
    return CONFIG_MAPPING[config["model_type"]].from_dict(config)


def build(kind: Any, config: Any, files: dict[str, Path]) -> tuple[Any, list[str]]:
    """A network of the class `kind` in float32, and the names of its tensors that the files lack."""
    network, report = kind.from_pretrained(
        None, config=config, state_dict=read_tensors(files), dtype=torch.float32, output_loading_info=True
    )
    return network, sorted(report["missing_keys"])

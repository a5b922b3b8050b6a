"""Crop features from any timm model."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from weakant.backbones import residual
from weakant.backbones.backend import Backend, loading, read_tensors
from weakant.backbones.configs import read_config
from weakant.backbones.roles import CropNetwork


def build(files: dict[str, Path]) -> Any:
    """The pretrained network without its classifier."""
    with loading(files["weights"], "a timm model"):
        config = read_config(files["config"])
        # Random weights take longer to draw than the real ones to load. A plain ResNet can start with
        # none, as its checkpoint has all its tensors; other models work some out when they are built.
        plain = bool(re.fullmatch(r"resnet\d+", config["architecture"])) and "model_args" not in config
        with torch.device("meta" if plain else "cpu"):
            network: Any = timm.create_model(
                config["architecture"],
                pretrained_cfg=config["pretrained_cfg"],
                num_classes=config["num_classes"],
                **config.get("model_args", {}),
            )
        network.load_state_dict(read_tensors(files), assign=plain)
    network.float().reset_classifier(0)
    return residual.fuse(network) if isinstance(network, timm.models.ResNet) else network


def load(files: dict[str, Path], backend: Backend, *, size: int) -> CropNetwork:
    network = build(files)
    if hasattr(network, "set_input_size"):  # transformers are built for one size
        network.set_input_size(img_size=(size, size))
    mean, std = network.pretrained_cfg["mean"], network.pretrained_cfg["std"]
    backend.prepare(network)

    def embed(crops: Sequence[np.ndarray]) -> np.ndarray:
        return network(backend.images(crops, mean, std)).float().cpu().numpy()

    return embed

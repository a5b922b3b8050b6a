"""Crop features from torchvision's ResNet-101, as in the paper (section 4.2)."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torchvision.models import resnet101

from weakant.backbones import residual
from weakant.backbones.backend import Backend, loading
from weakant.backbones.roles import CropNetwork


def load(files: dict[str, Path], backend: Backend, *, size: int) -> CropNetwork:
    with torch.device("meta"):  # draws no random weights
        network = resnet101()
    with loading(files["weights"], "torchvision's ResNet-101"):
        network.load_state_dict(torch.load(files["weights"], "cpu", weights_only=True), assign=True)
    network.fc = torch.nn.Identity()
    backend.prepare(residual.fuse(network.float()))

    def embed(crops: Sequence[np.ndarray]) -> np.ndarray:
        return network(backend.images(crops)).float().cpu().numpy()

    return embed

"""The portable motion network: an ImageNet ResNet inflated to 3D, as I3D's weights begin.

The stem and the first convolution of each block are repeated over three frames and divided by
three (Carreira and Zisserman, 2017). Such a convolution equals a mean over three frames followed by
the 2D one, and is computed that way for a third of the work. The weights have never seen flow.
"""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from weakant.backbones import timm_backbone
from weakant.backbones.backend import Backend
from weakant.backbones.roles import FLOW_BOUND_PX
from weakant.errors import WeakantError


class InflatedResNet:
    min_frames = 4  # time is halved twice

    def __init__(self, network: Any, backend: Backend) -> None:
        self.network, self.backend = backend.prepare(network), backend
        blocks = [*network.layer1, *network.layer2, *network.layer3, *network.layer4]
        network.conv1.register_forward_pre_hook(partial(_mean_over_time, stride=2))
        network.layer2.register_forward_pre_hook(partial(_mean_over_time, stride=2))
        for block in blocks:
            block.conv1.register_forward_pre_hook(partial(_mean_over_time, stride=1))

    def __call__(self, clip: np.ndarray) -> np.ndarray:
        return self.network(self.inputs(clip)).float().mean(0).cpu().numpy()

    def inputs(self, clip: np.ndarray) -> torch.Tensor:
        """[T, 3, H, W]. Flow becomes x, y and speed, compressed so that slow motion still shows."""
        if clip.dtype == np.uint8:
            config = self.network.pretrained_cfg
            return self.backend.images(list(clip), config["mean"], config["std"])
        # Each of the 65,536 stored vectors is looked up, which is cheaper than computing it.
        codes = np.ascontiguousarray(clip).view(np.uint16)[..., 0]
        colours = torch.from_numpy(_COLOURS.take(codes, axis=0))
        return self.backend.cast(colours.permute(0, 3, 1, 2))


def _colours() -> np.ndarray:
    flow_px = np.arange(1 << 16, dtype=np.uint16).view(np.int8).reshape(-1, 2) / 127 * FLOW_BOUND_PX
    return np.arcsinh(2 * np.column_stack([flow_px, np.hypot(*flow_px.T)])).astype(np.float32)


_COLOURS = _colours()


def _mean_over_time(_: Any, inputs: tuple[torch.Tensor], *, stride: int) -> torch.Tensor:
    """Average each frame of [T, C, H, W] with its neighbours; the ends are repeated."""
    frames = inputs[0].permute(0, 2, 3, 1)
    count = len(frames)
    neighbours = torch.arange(0, count, stride)[:, None] + torch.tensor([-1, 0, 1])
    weights = torch.eye(count)[neighbours.clamp(0, count - 1)].sum(1).to(frames)
    summed = weights @ frames.reshape(count, -1)
    return summed.div_(3).view(-1, *frames.shape[1:]).permute(0, 3, 1, 2)


def load(files: dict[str, Path], backend: Backend, *, modality: str) -> InflatedResNet:
    network = timm_backbone.build(files)
    if not isinstance(network, timm.models.ResNet):
        raise WeakantError(f"i3d.weights: only a timm ResNet can be inflated, not {files['weights']}")
    return InflatedResNet(network, backend)

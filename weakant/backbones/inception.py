"""Inception-v1 I3D (Carreira and Zisserman, 2017), the paper's motion network (section 3.1).

Modules carry the names of the published checkpoints. Batch norm's epsilon is 1e-3 and padding is
TensorFlow's SAME, worked out from each input's size, because that is how they were trained.
"""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from weakant.backbones.backend import Backend, fold_batch_norm, loading
from weakant.backbones.convolution import Fused
from weakant.errors import WeakantError

Triple = tuple[int, int, int]


def _same(size: int, kernel: int, stride: int) -> tuple[int, int]:
    """Padding before and after, such that the output has ceil(size / stride) elements."""
    total = max(kernel - (size % stride or stride), 0)
    return total // 2, total - total // 2


def pad(x: torch.Tensor, kernel: Triple, stride: Triple) -> torch.Tensor:
    pads = [_same(*axis) for axis in zip(x.shape[2:], kernel, stride, strict=True)]
    return functional.pad(x, [side for pair in reversed(pads) for side in pair])


class Unit(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1) -> None:
        super().__init__()
        self.kernel, self.stride = (kernel,) * 3, (stride,) * 3
        padding = kernel // 2 if stride == 1 else 0
        self.conv3d: Any = nn.Conv3d(inputs, outputs, kernel, stride, padding, bias=False)
        self.bn = nn.BatchNorm3d(outputs, eps=1e-3)
        self.relu: nn.Module = nn.ReLU(inplace=True)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.stride[0] > 1:
            x = pad(x, self.kernel, self.stride)
        return self.relu(self.bn(self.conv3d(x)))


class MaxPool(nn.Module):
    def __init__(self, kernel: Triple, stride: Triple) -> None:
        super().__init__()
        self.kernel, self.stride = kernel, stride

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """One axis at a time, which is the same and several times faster than `max_pool3d`."""
        for axis, (kernel, stride) in enumerate(zip(self.kernel, self.stride, strict=True), 2):
            size, before = x.shape[axis], _same(x.shape[axis], kernel, stride)[0]
            lead = (slice(None),) * axis
            pooled = x[*lead, ::stride].clone() if kernel > 1 else x
            for shift in set(range(-before, kernel - before)) - {0}:
                skipped = int(shift < 0)  # the first output's window starts in the padding
                neighbours = x[*lead, shift + skipped * stride : size : stride]
                count = min(neighbours.shape[axis], pooled.shape[axis] - skipped)
                part = pooled.narrow(axis, skipped, count)
                torch.maximum(part, neighbours.narrow(axis, 0, count), out=part)
            x = pooled
        return x


class Mixed(nn.Module):
    def __init__(self, inputs: int, b0: int, b1a: int, b1b: int, b2a: int, b2b: int, b3: int) -> None:
        super().__init__()
        self.b0 = Unit(inputs, b0)
        self.b1a, self.b1b = Unit(inputs, b1a), Unit(b1a, b1b, 3)
        self.b2a, self.b2b = Unit(inputs, b2a), Unit(b2a, b2b, 3)
        self.b3a, self.b3b = MaxPool((3, 3, 3), (1, 1, 1)), Unit(inputs, b3)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        branches = self.b0(x), self.b1b(self.b1a(x)), self.b2b(self.b2a(x)), self.b3b(self.b3a(x))
        return torch.cat(branches, dim=1)


class InceptionI3D(nn.Sequential):
    """[B, C, T, H, W] in [-1, 1] to Mixed_5c's [B, 1024, T/8, H/32, W/32]."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.Conv3d_1a_7x7 = Unit(channels, 64, 7, stride=2)
        self.MaxPool3d_2a_3x3 = MaxPool((1, 3, 3), (1, 2, 2))
        self.Conv3d_2b_1x1 = Unit(64, 64)
        self.Conv3d_2c_3x3 = Unit(64, 192, 3)
        self.MaxPool3d_3a_3x3 = MaxPool((1, 3, 3), (1, 2, 2))
        self.Mixed_3b = Mixed(192, 64, 96, 128, 16, 32, 32)
        self.Mixed_3c = Mixed(256, 128, 128, 192, 32, 96, 64)
        self.MaxPool3d_4a_3x3 = MaxPool((3, 3, 3), (2, 2, 2))
        self.Mixed_4b = Mixed(480, 192, 96, 208, 16, 48, 64)
        self.Mixed_4c = Mixed(512, 160, 112, 224, 24, 64, 64)
        self.Mixed_4d = Mixed(512, 128, 128, 256, 24, 64, 64)
        self.Mixed_4e = Mixed(512, 112, 144, 288, 32, 64, 64)
        self.Mixed_4f = Mixed(528, 256, 160, 320, 32, 128, 128)
        self.MaxPool3d_5a_2x2 = MaxPool((2, 2, 2), (2, 2, 2))
        self.Mixed_5b = Mixed(832, 256, 160, 320, 32, 128, 128)
        self.Mixed_5c = Mixed(832, 384, 192, 384, 48, 128, 128)


class Inception:
    min_frames = 9

    def __init__(self, network: InceptionI3D, backend: Backend) -> None:
        for unit in list(fold_batch_norm(network).modules()):
            if isinstance(unit, Unit):
                unit.conv3d, unit.relu = Fused(unit.conv3d, "relu"), nn.Identity()
        self.network, self.backend = backend.prepare(network), backend

    def __call__(self, clip: np.ndarray) -> np.ndarray:
        return self.network(self.inputs(clip))[0].float().mean((1, 2, 3)).cpu().numpy()

    def inputs(self, clip: np.ndarray) -> torch.Tensor:
        """[1, C, T, H, W] in [-1, 1]."""
        x = torch.from_numpy(clip).to(self.backend.device).float()
        x = x.div_(127.5).sub_(1) if clip.dtype == np.uint8 else x.div_(127)
        return self.backend.cast(x[None].permute(0, 4, 1, 2, 3))


def load(files: dict[str, Path], backend: Backend, *, modality: str) -> Inception:
    channels = 2 if modality == "flow" else 3
    network = InceptionI3D(channels)
    with loading(files["weights"], "an Inception I3D checkpoint"):
        state = torch.load(files["weights"], "cpu", weights_only=True)
        found = state["Conv3d_1a_7x7.conv3d.weight"].shape[1]
        if found != channels:
            raise WeakantError(
                f"{files['weights']} takes {found} channels, but {modality} has {channels}; set "
                "i3d.weights to a folder that holds flow_imagenet.pt and rgb_imagenet.pt"
            )
        network.load_state_dict({k: v for k, v in state.items() if not k.startswith("logits.")})
    return Inception(network, backend)

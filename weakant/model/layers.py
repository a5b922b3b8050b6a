"""What every branch is made of."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

WIDTH = 128  # of every branch (section 4.2)
Features = Mapping[str, Tensor]  # by name, each with a row for each window


def fc(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())


def elu(x: Tensor) -> Tensor:
    """ELU from `exp`, which on a CPU is several times faster than torch's own."""
    positive = x.float().relu()
    return positive + (x - positive).exp() - 1


def dropout(x: Tensor, share: float) -> Tensor:
    """Also faster than torch's own."""
    return x * torch.rand_like(x, dtype=torch.float32).ge_(share).div_(1 - share) if share else x

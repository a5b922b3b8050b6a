"""Rebuild a frozen ResNet, whether torchvision's or timm's, from fused convolutions."""

from typing import Any

from torch import Tensor, nn

from weakant.backbones.backend import Module, fold_batch_norm
from weakant.backbones.convolution import Fused

_PLAIN = nn.Conv2d, nn.ReLU, nn.Identity  # all that a block holds once batch norm is folded


class Block(nn.Module):
    def __init__(self, block: Any) -> None:
        super().__init__()
        first, *middle, last = (Fused(m, "relu") for m in block.children() if isinstance(m, nn.Conv2d))
        self.conv1, self.middle, self.last = first, nn.Sequential(*middle), last
        parts = block.downsample or []
        self.shortcut = nn.Sequential(*(Fused(m, "none") if isinstance(m, nn.Conv2d) else m for m in parts))

    def forward(self, x: Tensor) -> Tensor:
        return self.last(self.middle(self.conv1(x)), self.shortcut(x))


def fuse(network: Module) -> Module:
    """Blocks with more in them, such as attention or blurring, keep their own code."""
    for stage in list(fold_batch_norm(network).modules()):
        for name, block in stage.named_children():
            if type(block).__name__ in ("BasicBlock", "Bottleneck") and all(
                type(part) in _PLAIN for part in block.children() if part is not block.downsample
            ):
                setattr(stage, name, Block(block))
    return network

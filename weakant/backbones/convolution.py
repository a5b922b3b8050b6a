"""A frozen convolution with the sum and the activation that follow it, in the device's fastest way."""

import warnings
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from weakant.backbones.backend import cpu_has, has_onednn

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {  # under oneDNN's names
    "none": lambda x: x,
    "relu": torch.relu_,
    "swish": partial(functional.silu, inplace=True),
}
_WINOGRAD_FROM = 64  # channels; with fewer, the transforms cost more than they save


class Fused(nn.Module):
    """`activation(conv(x))`, or `relu(conv(x) + residual)` over `residual`. Once used, it cannot move."""

    def __init__(self, conv: Any, activation: str) -> None:
        """`conv` is 2D or 3D."""
        super().__init__()
        self.conv, self.activation = conv, activation
        self.layout = conv.padding, conv.stride, conv.dilation, conv.groups
        self.packed: tuple[Any, Any] = None, None  # a size of input, and the weights as laid out for it
        self.products: list[Fused] = []  # a list, as another thread may be reading while it is set

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        if x.is_cuda and self.activation == "relu" and x.dtype == torch.float16 and _works_on(x):
            return self._cudnn(x, residual)
        if not (x.is_cpu and has_onednn() and _works_on(x)):
            out = self.conv(x)
        elif not self._suits_winograd(x):
            return self._onednn(x, residual)
        elif self.activation == "relu" and residual is None:
            return self._winograd(x, relu=True)
        else:
            out = self._winograd(x, relu=False)
        return _ACTIVATIONS[self.activation](out if residual is None else out.add_(residual))

    def _cudnn(self, x: Tensor, residual: Tensor | None) -> Tensor:
        conv = self.conv
        rest = conv.bias, conv.stride, conv.padding, conv.dilation, conv.groups
        if residual is None:
            return torch.cudnn_convolution_relu(x, conv.weight, *rest)
        return torch.cudnn_convolution_add_relu(x, conv.weight, residual, 1, *rest)

    def _onednn(self, x: Tensor, residual: Tensor | None) -> Tensor:
        """The operators that torch.compile would emit, without its minute of compiling."""
        kernels, (size, weight) = torch.ops.mkldnn, self.packed
        if size != x.shape[2:]:
            weight = kernels._reorder_convolution_weight(self.conv.weight, *self.layout, x.shape)
            self.packed = x.shape[2:], weight
        rest = weight, self.conv.bias, *self.layout
        if residual is None:
            return kernels._convolution_pointwise(x, *rest, self.activation, [], "")
        return kernels._convolution_pointwise_(residual, x, *rest, "add", 1.0, self.activation, [], "")

    def _suits_winograd(self, x: Tensor) -> bool:
        conv = self.conv
        plain = conv.kernel_size == (3, 3) and self.layout == ((1, 1), (1, 1), (1, 1), 1)
        wide = conv.in_channels >= _WINOGRAD_FROM and conv.in_channels % 16 == conv.out_channels % 16 == 0
        cheap = x.dtype == torch.bfloat16 and cpu_has("amx_tile")  # nothing to save
        return plain and wide and not cheap

    def _winograd(self, x: Tensor, *, relu: bool) -> Tensor:
        from weakant.kernels import winograd  # Numba loads only where it is used

        if not self.products:
            self.products = [Fused(winograd.products(self.conv), "none")]
        return winograd.convolve(x, self.products[0], self.conv.out_channels, relu=relu)


def _works_on(x: Tensor) -> bool:
    return _operators_work(x.device, x.dtype, x.dim() - 2)


@cache
def _operators_work(device: torch.device, dtype: torch.dtype, axes: int) -> bool:
    """Try the fused operators against plain ones. They are private, so a new torch may change them."""
    random = torch.Generator().manual_seed(0)
    layout = torch.channels_last if axes == 2 else torch.channels_last_3d

    def noise(count: int, side: int) -> Tensor:
        values = torch.randn(count, 16, *[side] * axes, generator=random)
        return values.to(device, dtype, memory_format=layout)

    conv = (nn.Conv2d if axes == 2 else nn.Conv3d)(16, 16, 3, padding=1, device="meta").requires_grad_(False)
    conv.load_state_dict({"weight": noise(16, 3) / 16, "bias": noise(1, 1).flatten()}, assign=True)
    x, residual = noise(2, 4), noise(2, 4)
    cases: list[tuple[str, Tensor | None]] = [("relu", None), ("relu", residual)]
    if device.type == "cpu":
        cases += [("none", None), ("swish", None)]
    try:
        for activation, added in cases:
            expected = _ACTIVATIONS[activation](conv(x) if added is None else conv(x) + added)
            fused = Fused(conv, activation)
            found = fused._onednn(x, added) if device.type == "cpu" else fused._cudnn(x, added)
            if not torch.allclose(found, expected, rtol=0.05, atol=0.05):
                raise ValueError("their results differ from the plain ones")
    except Exception as error:  # an operator may be missing, take other arguments or give other results
        reason = " ".join(str(error).split())[:200]
        warnings.warn(
            f"torch {torch.__version__}'s fused convolutions do not work ({reason}); using slower ones",
            stacklevel=1,
        )
        return False
    return True

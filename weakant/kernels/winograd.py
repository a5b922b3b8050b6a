"""A 3x3 convolution from 16 products for each 2x2 tile, in place of 36 (Lavin and Gray, 2016).

Between the two transforms here, the products are one grouped 1x1 convolution.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from weakant.kernels.lanes import WIDTH, inlined, kernel, widen

_FILTER = torch.tensor([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]])
_TILES_AT_A_TIME = 1024  # or one image: what stays in the cache


def products(conv: nn.Conv2d) -> nn.Conv2d:
    """The convolution that stands for `conv` between the transforms."""
    grouped = nn.Conv2d(16 * conv.in_channels, 16 * conv.out_channels, 1, groups=16, device="meta")
    weight = torch.einsum("ia,kcab,jb->ijkc", _FILTER, conv.weight.float(), _FILTER)
    bias = torch.zeros(4, 4, conv.out_channels)
    bias[1, 1] = 0 if conv.bias is None else conv.bias  # that product goes whole into all four outputs
    grouped.load_state_dict(
        {"weight": weight.reshape(grouped.weight.shape), "bias": bias.ravel()}, assign=True
    )
    return grouped.requires_grad_(False).to(conv.weight.dtype)


def convolve(x: Tensor, multiply: Callable[[Tensor], Tensor], outputs: int, *, relu: bool) -> Tensor:
    """[N, C, H, W] to [N, outputs, H, W]. Both numbers of channels are multiples of `lanes.WIDTH`."""
    count, channels, height, width = x.shape
    rows, columns = (height + 1) // 2, (width + 1) // 2
    padded = functional.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1 + width % 2, 1, 1 + height % 2))
    out = x.new_empty(count, 2 * rows, 2 * columns, outputs)
    floor = np.float32(0 if relu else -np.inf)
    step = max(1, _TILES_AT_A_TIME // (rows * columns))
    for source, target in zip(padded.split(step), out.split(step), strict=True):
        tiles = x.new_empty(len(source), rows, columns, 16 * channels)
        _to_tiles(_array(source), _array(tiles))
        _from_tiles(_array(multiply(tiles.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)), _array(target), floor)
    return out[:, :height, :width].contiguous().permute(0, 3, 1, 2)


def _array(x: Tensor) -> np.ndarray:
    return x.contiguous().view(torch.uint16 if x.dtype == torch.bfloat16 else x.dtype).numpy()


@inlined
def _spread(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, ...]:
    return a - c, b + c, c - b, b - d


@inlined
def _collect(a: Any, b: Any, c: Any, d: Any) -> tuple[Any, ...]:
    return a + b + c, b - c - d


@inlined
def _four(s: Any, i: int, step: int) -> tuple[Any, ...]:
    return s[i], s[i + step], s[i + 2 * step], s[i + 3 * step]


@kernel
def _to_tiles(padded: np.ndarray, tiles: np.ndarray) -> None:
    step, line = padded.shape[3], padded.shape[2] * padded.shape[3]
    for n, y, x in np.ndindex(tiles.shape[:3]):
        s, out = widen(padded[n, 2 * y, 2 * x]), widen(tiles[n, y, x])
        for i in range(0, step, WIDTH):
            a, b = _spread(*_four(s, i, step)), _spread(*_four(s, i + line, step))
            c, d = _spread(*_four(s, i + 2 * line, step)), _spread(*_four(s, i + 3 * line, step))
            for column in range(4):
                for row, value in enumerate(_spread(a[column], b[column], c[column], d[column])):
                    out[i + (4 * row + column) * step] = value


@kernel
def _from_tiles(tiles: np.ndarray, image: np.ndarray, floor: np.float32) -> None:
    step, line = image.shape[3], image.shape[2] * image.shape[3]
    for n, y, x in np.ndindex(tiles.shape[:3]):
        s, out = widen(tiles[n, y, x]), widen(image[n, 2 * y, 2 * x])
        for i in range(0, step, WIDTH):
            a, b = _collect(*_four(s, i, step)), _collect(*_four(s, i + 4 * step, step))
            c, d = _collect(*_four(s, i + 8 * step, step)), _collect(*_four(s, i + 12 * step, step))
            for column in range(2):
                at = i + column * step
                upper, lower = _collect(a[column], b[column], c[column], d[column])
                out[at], out[at + line] = max(floor, upper), max(floor, lower)

"""TV-L1's passes on a CUDA GPU: a thread block a frame pair, and a whole warp in one launch.

The block decides for itself when its pair has converged, so nothing returns to the host between
iterations. The state lives in torch tensors on the current CUDA device.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numba import config, cuda, float32
from torch.nn import functional

from weakant.extraction.tvl1 import pixel
from weakant.extraction.tvl1.pixel import Grid

_SIMULATED = bool(config.ENABLE_CUDASIM)
_DEVICE = "cpu" if _SIMULATED else "cuda"
_COLUMNS, _ROWS = (2, 2) if _SIMULATED else (32, 16)  # the simulator starts a real thread for each
_THREADS = _COLUMNS * _ROWS
_BAND = 8  # rows that one thread's median walks down


@contextmanager
def using(device: str) -> Iterator[None]:
    """Make a GPU the current one, for torch and for Numba alike."""
    index = torch.device(device).index or 0
    with torch.cuda.device(-1 if _SIMULATED else index), cuda.gpus[index]:
        yield


def upload(pairs: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(pairs).to(_DEVICE).float()


def zeros(*shape: int) -> torch.Tensor:
    return torch.zeros(shape, device=_DEVICE)


def resize(images: torch.Tensor, height: int, width: int, scale: float = 0) -> torch.Tensor:
    """Bilinear resize of float32[B, C, H, W]; a `scale` sets the sampling step exactly."""
    if not scale:
        return functional.interpolate(images, (height, width), mode="bilinear")
    padded = functional.pad(images, (0, 2, 0, 2), mode="replicate")  # torch rounds sizes down
    return functional.interpolate(padded, None, scale, mode="bilinear")[..., :height, :width]


def refine(state: torch.Tensor, g: Grid) -> None:
    """Warp once, then iterate each pair of state float32[B, PLANES * plane] until it converges."""
    kernel[len(state), (_COLUMNS, _ROWS)](state.numpy() if _SIMULATED else state, *g)


@cuda.jit(**{} if _SIMULATED else {"max_registers": 65536 // _THREADS})
def kernel(state: np.ndarray, height: int, width: int, pitch: int, size: int) -> None:
    s, g = state[cuda.blockIdx.x], Grid(height, width, pitch, size)
    left, top = cuda.threadIdx.x, cuda.threadIdx.y
    thread = top * _COLUMNS + left
    changes = cuda.shared.array(_THREADS, float32)

    for y in range(top, height, _ROWS):
        for x in range(left, width, _COLUMNS):
            pixel.warp(s, g, y, x)
    cuda.syncthreads()

    for iteration in range(pixel.MAX_ITERATIONS):
        if iteration % pixel.MEDIAN_EVERY == 0:
            for plane in range(pixel.U, pixel.V + 1):
                _median(s, g, plane, top, left)

        change = pixel.ZERO
        for y in range(top, height, _ROWS):
            for x in range(left, width, _COLUMNS):
                change += pixel.primal(s, g, y, x)
        changes[thread] = change
        cuda.syncthreads()

        for y in range(top, height, _ROWS):
            for x in range(left, width, _COLUMNS):
                pixel.dual(s, g, y, x)
        if _sum(changes, thread) <= pixel.tolerance(g):
            break


@cuda.jit(device=True)
def _median(s: np.ndarray, g: Grid, plane: int, top: int, left: int) -> None:
    for y in range(top, g.height, _ROWS):
        for x in range(left, g.width, _COLUMNS):
            pixel.copy(s, g, y, x, plane)
    cuda.syncthreads()
    for y in range(top * _COLUMNS + left, g.height, _THREADS):
        pixel.repeat_edges(s, g, y)
    cuda.syncthreads()
    for y in range(top * _BAND, g.height, _ROWS * _BAND):
        for x in range(left, g.width, _COLUMNS):
            pixel.median(s, g, y, min(y + _BAND, g.height), x, plane)
    cuda.syncthreads()


@cuda.jit(device=True)
def _sum(values: np.ndarray, thread: int) -> float:
    """Add up the block's values in a fixed order, so that the result is repeatable."""
    half = _THREADS // 2
    while half:
        if thread < half:
            values[thread] += values[thread + half]
        cuda.syncthreads()
        half //= 2
    result = values[0]
    cuda.syncthreads()
    return result

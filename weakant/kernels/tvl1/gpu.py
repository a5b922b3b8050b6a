"""TV-L1's passes on a CUDA GPU: a thread block a frame pair, and a whole scale in one launch.

The block decides for itself when its pair has converged, so nothing returns to the host between
iterations. It may stop a few iterations after the CPU would.
The state lives in torch tensors on the current CUDA device.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import config, cuda, float32, types
from numba.extending import intrinsic
from torch.nn import functional

from weakant.kernels.tvl1 import pixel
from weakant.kernels.tvl1.pixel import Layout

_SIMULATED = bool(config.ENABLE_CUDASIM)
_DEVICE = "cpu" if _SIMULATED else "cuda"
_COLUMNS, _ROWS = (2, 2) if _SIMULATED else (32, 32)  # the simulator starts a real thread for each
_THREADS = _COLUMNS * _ROWS
_DEEPEST = 8  # iterations in one sweep
_MEDIAN_ROWS = 8  # that one thread's median walks down
_BYTES_A_PIXEL = 160  # of a pair, at the peak
_BATCH, _STREAMS = 132, 8  # while a slow pair holds up one batch, the others fill the GPU


def batching(device: str, pixels: int) -> tuple[int, int]:
    """How many pairs to put in a batch, and how many batches to run at once, in half the free memory."""
    if _SIMULATED:
        return _BATCH, 1
    free = (
        torch.cuda.mem_get_info(device)[0]
        + torch.cuda.memory_reserved(device)
        - torch.cuda.memory_allocated(device)
    )
    return max(1, min(_BATCH, free // (2 * _STREAMS * _BYTES_A_PIXEL * pixels))), _STREAMS


@contextmanager
def using(device: str) -> Iterator[None]:
    """Work on this thread's own stream of a GPU, in torch and Numba alike, and wait for the result."""
    if _SIMULATED:
        yield
        return
    index = torch.device(device).index or 0
    stream = _stream(index, threading.get_ident())
    with torch.cuda.device(index), cuda.gpus[index], torch.cuda.stream(stream):
        yield
        stream.synchronize()


@cache
def _stream(index: int, thread: int) -> torch.cuda.Stream:
    return torch.cuda.Stream(index)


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


def refine(state: torch.Tensor, g: Layout) -> None:
    """For each pair of state float32[B, PLANES * plane] and each warp, iterate until it converges."""
    stream = 0 if _SIMULATED else cuda.external_stream(torch.cuda.current_stream().cuda_stream)
    kernel[len(state), (_COLUMNS, _ROWS), stream](state.numpy() if _SIMULATED else state, *g)


@intrinsic
def _pointer(_: Any, array: Any) -> Any:
    """Indexing this skips the test for a negative index, which is a third of the instructions."""
    return types.CPointer(array.dtype)(array), lambda c, b, _, args: c.make_array(array)(c, b, args[0]).data


_unchecked = np.asarray if _SIMULATED else _pointer
_device = cuda.jit(device=True, **{} if _SIMULATED else {"forceinline": True})


@cuda.jit(**{} if _SIMULATED else {"fastmath": True, "max_registers": 65536 // _THREADS})
def kernel(state: np.ndarray, height: int, width: int, pitch: int, size: int) -> None:
    s, g = _unchecked(state[cuda.blockIdx.x]), Layout(height, width, pitch, size)
    changes = cuda.shared.array(_THREADS, float32)
    for _ in range(pixel.WARPS):
        for y in range(cuda.threadIdx.y, height, cuda.blockDim.y):
            for x in range(cuda.threadIdx.x, width, cuda.blockDim.x):
                pixel.warp(s, g, y, x)
        cuda.syncthreads()

        done, depth, before = 0, 1, 0.0
        while done < pixel.MAX_ITERATIONS:
            if done % pixel.MEDIAN_EVERY == 0:
                for plane in range(pixel.U, pixel.V + 1):
                    _median(s, g, plane)
            change = _sum(changes, _sweep(s, g, depth))
            if not change > pixel.tolerance(g):
                break
            # The change mostly falls ever more slowly, so its last rate seldom leads past convergence.
            done, excess = done + depth, math.log(change / pixel.tolerance(g))
            left = excess * depth / (before - excess) if before > excess else 0.0
            depth = min(int(min(left + 1, _DEEPEST)), pixel.MEDIAN_EVERY - done % pixel.MEDIAN_EVERY)
            before = excess


@_device
def _sweep(s: Any, g: Layout, depth: int) -> pixel.Value:
    """`depth` iterations, each a row behind the last, on one band of rows while it is in the cache.

    Returns this thread's part of the last iteration's change.
    """
    band, total = cuda.blockDim.y, pixel.ZERO
    for first in range(0, g.height + depth, band):
        change = pixel.ZERO
        for behind in range(depth):
            y, change = first + cuda.threadIdx.y - behind, pixel.ZERO
            if 0 <= y < g.height:
                for x in range(cuda.threadIdx.x, g.width, cuda.blockDim.x):
                    change += pixel.primal(s, g, y, x)
            cuda.syncthreads()
            if 0 < y <= g.height:
                for x in range(cuda.threadIdx.x, g.width, cuda.blockDim.x):
                    pixel.dual(s, g, y - 1, x)
            cuda.syncthreads()
        total += change
    return total


@_device
def _median(s: Any, g: Layout, plane: int) -> None:
    left, top, columns, rows = cuda.threadIdx.x, cuda.threadIdx.y, cuda.blockDim.x, cuda.blockDim.y
    for y in range(top, g.height, rows):
        for x in range(left, g.width, columns):
            pixel.copy(s, g, y, x, plane)
    cuda.syncthreads()
    for y in range(top * columns + left, g.height, rows * columns):
        pixel.repeat_edges(s, g, y)
    cuda.syncthreads()
    for y in range(top * _MEDIAN_ROWS, g.height, rows * _MEDIAN_ROWS):
        for x in range(left, g.width, columns):
            pixel.median(s, g, y, min(y + _MEDIAN_ROWS, g.height), x, plane)
    cuda.syncthreads()


@_device
def _sum(values: np.ndarray, value: float) -> float:
    """Add up the block's values in a fixed order, so that the result is repeatable."""
    thread, half = cuda.threadIdx.y * cuda.blockDim.x + cuda.threadIdx.x, _THREADS // 2
    values[thread] = value
    cuda.syncthreads()
    while half:
        if thread < half:
            values[thread] += values[thread + half]
        cuda.syncthreads()
        half //= 2
    result = values[0]
    cuda.syncthreads()
    return result

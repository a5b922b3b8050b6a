"""TV-L1's passes on a CPU: 8 or 16 pixels an instruction, one frame pair a core."""

import math
from functools import partial

import cv2
import numpy as np

from weakant.kernels.lanes import WIDTH, kernel, total, widen
from weakant.kernels.tvl1 import pixel
from weakant.kernels.tvl1.pixel import Layout

_BAND = 32  # rows that the median walks down before it moves right, so as to stay in the cache
_kernel = partial(kernel, inlining=pixel)


def zeros(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that no vector of a row straddles two."""
    size = math.prod(shape)
    buffer = np.zeros(size + 16, np.float32)
    return buffer[-buffer.ctypes.data % 64 // 4 :][:size].reshape(shape)


def resize(images: np.ndarray, height: int, width: int, scale: float = 0) -> np.ndarray:
    """Bilinear resize of float32[B, C, H, W]; a `scale` sets the sampling step exactly."""
    size = None if scale else (width, height)
    return np.array([[cv2.resize(c, size, fx=scale, fy=scale) for c in image] for image in images])


@_kernel
def refine(state: np.ndarray, g: Layout) -> None:
    """For each pair of state float32[B, PLANES * plane] and each warp, iterate until it converges."""
    for pair, _ in np.ndindex(len(state), pixel.WARPS):
        flat, s = state[pair], widen(state[pair])
        for y in range(g.height):
            for x in range(0, g.width, WIDTH):
                pixel.warp(s, g, y, x)
        for iteration in range(pixel.MAX_ITERATIONS):
            if iteration % pixel.MEDIAN_EVERY == 0:
                for plane in range(pixel.U, pixel.V + 1):
                    _median(flat, g, plane)
            if _sweep(flat, g) <= pixel.tolerance(g):
                break


@_kernel
def _median(flat: np.ndarray, g: Layout, plane: int) -> None:
    s = widen(flat)
    for y in range(g.height):
        for x in range(0, g.width, WIDTH):
            pixel.copy(s, g, y, x, plane)
        pixel.repeat_edges(flat, g, y)
    for top in range(0, g.height, _BAND):
        for x in range(0, g.width, WIDTH):
            pixel.median(s, g, top, min(top + _BAND, g.height), x, plane)


@_kernel
def _sweep(flat: np.ndarray, g: Layout) -> float:
    """One iteration. The dual step trails the primal by a row, so each row is loaded once."""
    s = widen(flat)
    change = s[0] * pixel.ZERO
    for y in range(g.height + 1):
        if y < g.height:
            for x in range(0, g.width, WIDTH):
                change = change + pixel.primal(s, g, y, x)
        if y > 0:
            for x in range(0, g.width, WIDTH):
                pixel.dual(s, g, y - 1, x)
    return total(change)

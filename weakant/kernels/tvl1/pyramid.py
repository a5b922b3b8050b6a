"""TV-L1 from coarse to fine, on whichever device supplies the passes."""

from types import ModuleType
from typing import Any

from weakant.kernels.lanes import WIDTH
from weakant.kernels.tvl1 import pixel
from weakant.kernels.tvl1.pixel import MARGIN, Layout

Array = Any  # NumPy on the CPU, torch on a GPU
_SMALLEST_SCALE_PX = 16


def solve(pairs: Array, device: ModuleType) -> Array:
    """Flow float32[B, 2, H, W] (x, y in pixels) for frame pairs float32[B, 2, H, W] in 0..255."""
    scales = [pairs]
    while len(scales) < pixel.SCALES:
        height, width = (round(side * pixel.SCALE_STEP) for side in scales[-1].shape[2:])
        if min(height, width) < _SMALLEST_SCALE_PX:
            break
        scales.append(device.resize(scales[-1], height, width, pixel.SCALE_STEP))

    flow = None
    for frames in reversed(scales):
        state, image, grid = _lay_out(frames, device)
        if flow is not None:
            image[:, : pixel.V + 1] = device.resize(flow / pixel.SCALE_STEP, grid.height, grid.width)
        device.refine(state, grid)
        flow = image[:, : pixel.V + 1]
    return flow


def _lay_out(frames: Array, device: ModuleType) -> tuple[Array, Array, Layout]:
    """One scale's state: flat for the passes, and as a view [B, PLANES, H, W] without margins."""
    count, _, height, width = frames.shape
    pitch = (width + 2 * WIDTH - 1) // WIDTH * WIDTH  # the warp reads up to WIDTH - 1 past a row
    rows = height + 2 * MARGIN
    state = device.zeros(count, pixel.PLANES, rows, pitch)
    state[:, pixel.INSIDE, 0, :width] = 1
    image = state[:, :, MARGIN:-MARGIN, :width]
    image[:, pixel.FIRST : pixel.SECOND + 1] = frames
    half = frames[:, 1] * 0.5
    _difference(half.swapaxes(1, 2), image[:, pixel.SECOND_X].swapaxes(1, 2))
    _difference(half, image[:, pixel.SECOND_Y])
    return state.reshape(count, -1), image, Layout(height, width, pitch, rows * pitch)


def _difference(images: Array, out: Array) -> None:
    """Next row minus previous row, with the edge rows repeated."""
    out[:, 1:-1] = images[:, 2:] - images[:, :-2]
    out[:, 0], out[:, -1] = images[:, 1] - images[:, 0], images[:, -1] - images[:, -2]

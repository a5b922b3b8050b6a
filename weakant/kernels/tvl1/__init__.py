"""TV-L1 optical flow with OpenCV's default settings, many times faster."""

import re
import sys
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from weakant.kernels.tvl1 import cpu, pyramid
from weakant.machine import cores, split_on_oom
from weakant.threads import in_order

if TYPE_CHECKING:
    import torch


def tvl1(frames: np.ndarray, *, device: str = "cpu") -> np.ndarray:
    """Flow from each frame to the next.

    Args:
        frames: grey frames, uint8[T, H, W].
        device: "cpu", which uses every core, or "cuda".

    Returns:
        float32[T-1, H, W, 2]: x and y in pixels.
    """
    frames = np.asarray(frames)
    if frames.dtype != np.uint8 or frames.ndim != 3 or min(frames.shape[1:]) < 2 or not len(frames):
        raise ValueError(
            "tvl1 takes grey frames as uint8[T, H, W], with T >= 1 and H, W >= 2; "
            f"got {frames.dtype}{list(frames.shape)}"
        )
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N'; got {device!r}")
    flow = np.empty((len(frames) - 1, *frames.shape[1:], 2), np.float32)
    batch_size, threads = batching(device, frames[0].size)

    def fill(rows: range) -> None:
        pairs, out = frames[np.add.outer(rows, (0, 1))], flow[rows.start : rows.stop]
        if device == "cpu":
            out[0] = on_cpu(pairs[0])
        else:
            import torch

            torch.from_numpy(out).copy_(on_gpu(pairs, device))

    parts = (range(len(flow))[first : first + batch_size] for first in range(0, len(flow), batch_size))
    list(in_order(fill if device == "cpu" else partial(split_on_oom, fill), parts, threads, ahead=len(flow)))
    return flow


def batching(device: str, pixels: int) -> tuple[int, int]:
    """Pairs in a batch, and batches at a time, for frames of that many pixels."""
    if device == "cpu":
        return 1, cores()
    from weakant.kernels.tvl1 import gpu

    on_gpu(np.zeros((1, 2, 2, 2), np.uint8), device)  # Numba must not be started by several threads at once
    return gpu.batching(device, pixels)


def on_cpu(pair: np.ndarray) -> np.ndarray:
    """Flow float32[H, W, 2] of one pair uint8[2, H, W], on the calling thread."""
    return np.dstack(pyramid.solve(pair[None].astype(np.float32), cpu)[0])


def on_gpu(pairs: np.ndarray, device: str) -> "torch.Tensor":
    """Flow float32[B, H, W, 2] of pairs uint8[B, 2, H, W], left on the GPU."""
    from weakant.kernels.tvl1 import gpu

    with gpu.using(device):
        return pyramid.solve(gpu.upload(pairs), gpu).permute(0, 2, 3, 1).contiguous()


@cache
def gpu_works(device: str) -> bool:
    """Whether the CUDA kernel compiles here and gives the CPU's answer on a small moving pattern."""
    y, x = np.mgrid[:48, :64]
    pair = np.array([[128 + 100 * np.sin((x - dx) / 5) * np.cos(y / 4) for dx in (0, 1)]], np.uint8)
    try:
        difference_px = np.abs(on_gpu(pair, device).cpu().numpy() - on_cpu(pair[0])).mean()
        reason = "" if difference_px < 0.05 else f"it is {difference_px:.2f} px from the CPU's answer"
    except Exception as error:  # a missing or mismatched CUDA toolkit fails in many ways
        reason = f"{type(error).__name__}: {str(error).strip()[:200]}"
    if reason:
        print(f"TV-L1 runs on the CPU, as the GPU kernel cannot be used ({reason})", file=sys.stderr)
    return not reason

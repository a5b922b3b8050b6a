"""TV-L1 optical flow with OpenCV's default settings, many times faster."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np

from weakant.extraction.tvl1 import cpu, pyramid
from weakant.machine import cores, halving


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
    if device not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'cpu' or 'cuda'; got {device!r}")
    pairs = np.stack([frames[:-1], frames[1:]], axis=1)
    return on_cpu(pairs) if device == "cpu" else on_gpu(pairs)


def on_cpu(pairs: np.ndarray) -> np.ndarray:
    """Flow float32[B, H, W, 2] of pairs uint8[B, 2, H, W]."""
    flow = np.empty((len(pairs), *pairs.shape[2:], 2), np.float32)

    def solve(i: int) -> None:
        flow[i, ..., 0], flow[i, ..., 1] = pyramid.solve(pairs[i : i + 1].astype(np.float32), cpu)[
            0
        ]

    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(solve, range(len(pairs))))
    return flow


def on_gpu(pairs: np.ndarray) -> np.ndarray:
    """The same on the current CUDA device, in smaller batches if memory runs out."""
    import torch

    from weakant.extraction.tvl1 import gpu

    def solve(batch: np.ndarray) -> np.ndarray:
        flow = pyramid.solve(torch.from_numpy(batch).to(gpu.DEVICE).float(), gpu)
        return flow.permute(0, 2, 3, 1).contiguous().cpu().numpy()

    return np.concatenate(halving(solve, pairs)) if len(pairs) else on_cpu(pairs)


@cache
def gpu_works() -> bool:
    """Whether the CUDA kernel compiles here and gives the CPU's answer on a small moving pattern."""
    y, x = np.mgrid[:48, :64]
    pair = np.array([[128 + 100 * np.sin((x - dx) / 5) * np.cos(y / 4) for dx in (0, 1)]], np.uint8)
    try:
        difference_px = np.abs(on_gpu(pair) - on_cpu(pair)).mean()
        reason = (
            "" if difference_px < 0.05 else f"it is {difference_px:.2f} px from the CPU's answer"
        )
    except Exception as error:  # a missing or mismatched CUDA toolkit fails in many ways
        reason = f"{type(error).__name__}: {str(error).strip()[:200]}"
    if reason:
        print(
            f"TV-L1 runs on the CPU, as the GPU kernel cannot be used ({reason})", file=sys.stderr
        )
    return not reason

"""What this machine offers: cores, GPUs and a cache folder. Nothing here affects a result."""

import ctypes.util
import gc
import os
import platform
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from weakant.errors import WeakantError

Result = TypeVar("Result")
_LIBRARIES = (
    *("weakant", "av", "numpy", "numba", "opencv-contrib-python-headless", "torch", "torchvision", "timm"),
    *("transformers", "ai-edge-litert", "ultralytics-opencv-headless", "mmpose"),
)


def cores() -> int:
    """The cores that this process may use: its affinity, or OMP_NUM_THREADS if that is fewer."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(allowed or 1, int(asked))) if asked.isdigit() else allowed or 1


@cache
def gpus() -> int:
    """The number of usable CUDA devices. Without a driver, torch is not even imported."""
    if not (ctypes.util.find_library("cuda") or ctypes.util.find_library("nvcuda")):
        return 0
    import torch

    return torch.cuda.device_count()


def choose_device(device: str) -> str:
    return device if device != "auto" else "cuda" if gpus() else "cpu"


def check_device(device: str) -> None:
    if device.startswith("cuda") and int(device[5:] or 0) >= gpus():
        raise WeakantError(f"runtime.device is {device}, but this machine has {gpus()} CUDA GPUs")
    if device == "mps" and sys.platform != "darwin":
        raise WeakantError("runtime.device is mps, which only a Mac has")


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default it returns each tensor's pages and faults them in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        for option, value in (trim_threshold, 1 << 29), (mmap_threshold, 1 << 27), (arena_max, 1):
            ctypes.CDLL(None).mallopt(option, value)


def return_freed_memory() -> None:
    """Give glibc's unused pages back. Small results that lie between freed blocks make them pile up."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def loading_libraries() -> Iterator[None]:
    """Around large imports. They make no garbage, and looking for it takes a fifth of their time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@cache
def library_versions() -> dict[str, str]:
    """Of weakant, and of the installed libraries that can shape a feature."""
    versions = {}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions


def cache_folder() -> Path:
    """Where weights and file digests are kept for all projects: WEAKANT_CACHE, if it is set."""
    return Path(os.environ.get("WEAKANT_CACHE") or platformdirs.user_cache_dir("weakant"))


@contextmanager
def gpu_memory() -> Iterator[None]:
    """Around work on a single input, which cannot be made smaller."""
    import torch

    try:
        yield
    except torch.OutOfMemoryError:
        raise WeakantError(
            "the GPU has too little free memory for even one input; set runtime.device to cpu"
        ) from None


def split_on_oom(run: Callable[[Any], Result], batch: Any) -> list[Result]:
    """`[run(batch)]`, or the results for its parts if the GPU runs out of memory."""
    import torch

    with gpu_memory() if len(batch) == 1 else suppress(torch.OutOfMemoryError):
        return [run(batch)]
    torch.cuda.empty_cache()
    middle = len(batch) // 2
    return split_on_oom(run, batch[:middle]) + split_on_oom(run, batch[middle:])

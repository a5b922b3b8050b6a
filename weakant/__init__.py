"""Predict a person's next action from video, learned from action labels alone."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from weakant.errors import WeakantError

if TYPE_CHECKING:
    from weakant.kernels.tvl1 import tvl1
    from weakant.prediction.anticipator import Anticipator
    from weakant.video.source import read_frames

__all__ = ["Anticipator", "WeakantError", "read_frames", "tvl1"]

# Imported on first use, so that the command line starts without torch or Numba.
_HOMES = {
    "Anticipator": "weakant.prediction.anticipator",
    "read_frames": "weakant.video.source",
    "tvl1": "weakant.kernels.tvl1",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'weakant' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)

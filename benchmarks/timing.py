"""Time our way and the baseline's, side by side."""

import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch

from weakant.machine import cores


class Row(NamedTuple):
    work: str
    unit: str
    baseline: float  # units a second
    ours: float
    check: str

    def __str__(self) -> str:
        rates = " | ".join(f"{rate:,.{2 if rate < 10 else 0}f}" for rate in (self.baseline, self.ours))
        return f"| {self.work} | {self.unit}/s | {rates} | {self.ours / self.baseline:.1f}x | {self.check} |"


HEADER = "| work | unit | baseline | weakant | ratio | check |\n" + "| --- " * 6 + "|"


def timed(work: Callable[[], Any], *, repeats: int = 2) -> tuple[float, Any]:
    """The quickest of a few runs, in seconds, and the result. The first run is the warm-up."""
    seconds = []
    for _ in range(repeats):
        torch.set_num_threads(cores())  # each side starts with every core
        start = time.perf_counter()
        with torch.no_grad():
            result = work()
        seconds.append(time.perf_counter() - start)
    return min(seconds), result


def in_turn(theirs: Callable[[], Any], ours: Callable[[], Any], *, repeats: int = 4) -> tuple[Any, ...]:
    """Their seconds and result, and ours. They take turns, so that both meet the same noise."""
    runs = [[timed(work, repeats=1) for work in (theirs, ours)] for _ in range(repeats)]
    return tuple(min(side, key=lambda run: run[0]) for side in zip(*runs, strict=True))


def cosine(ours: Any, theirs: Any) -> str:
    a, b = (torch.tensor(np.array(x, np.float32)) for x in (ours, theirs))
    return f"least cosine {torch.cosine_similarity(a, b, dim=-1).min():.5f}"

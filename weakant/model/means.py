"""Running means that give the same answers step by step as all at once. Axes: S steps, D features."""

from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor


class Means(NamedTuple):
    """The state of `running_means`."""

    sums: np.ndarray  # [spans, D]
    weights: np.ndarray  # [spans]


def running_means(x: Tensor, spans: tuple[float, ...], state: Means | None) -> tuple[Tensor, Means]:
    """For x [S, D], its means [S, spans, D] over about the last `span` steps, or as many as there were."""
    state = state or Means(np.zeros((len(spans), x.shape[1])), np.zeros(len(spans)))
    state = Means(state.sums.copy(), state.weights.copy())
    means = _running_means(x.contiguous().numpy(), 1 - 1 / np.array(spans, float), *state)
    return torch.from_numpy(means), state


@njit(cache=True)
def _running_means(x: np.ndarray, kept: np.ndarray, sums: np.ndarray, weights: np.ndarray) -> np.ndarray:
    means = np.empty((len(x), len(kept), x.shape[1]), np.float32)
    for s in range(len(x)):
        for k in range(len(kept)):
            weights[k] = kept[k] * weights[k] + 1
            scale = 1 / weights[k]
            for d in range(x.shape[1]):
                sums[k, d] = kept[k] * sums[k, d] + x[s, d]
                means[s, k, d] = sums[k, d] * scale
    return means

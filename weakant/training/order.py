"""Count the order and the lengths of the actions, from labels alone."""

from collections.abc import Sequence

import numpy as np
import torch

from weakant.datasets.grid import Labels
from weakant.model.past import Order

_BACK_OFFS = 0.3, 1, 2, 4, 8, 16, 64, 1024  # imagined successors of each action, drawn by frequency
_SHORTEST = 1.5  # steps


def latest_action(labels: Labels, classes: int) -> np.ndarray:
    """At each step, the action under way, or else the one before the pause, or -1."""
    acting = labels.current < classes
    place = np.maximum.accumulate(np.where(acting, np.arange(len(labels)), -1))
    return np.where(place >= 0, labels.current[place], -1)


def count_order(order: Order, sequences: Sequence[Labels]) -> None:
    classes = len(order.frequency)
    follows = np.zeros((classes, classes))
    steps, runs = np.zeros(2 * classes + 1), np.zeros(2 * classes + 1)  # in each of the filter's states
    for labels in sequences:
        latest = latest_action(labels, classes)
        states = np.where(labels.current < classes, latest, classes + np.where(latest >= 0, latest, classes))
        firsts = np.flatnonzero(np.diff(labels.current_segment, prepend=-2))
        np.add.at(steps, states, 1)
        np.add.at(runs, states[firsts], 1)
        actions = states[firsts][states[firsts] < classes]
        np.add.at(follows, (actions[:-1], actions[1:]), 1)

    doing, pausing = slice(classes), slice(classes, None)
    frequency = (runs[doing] + 0.5) / (runs[doing] + 0.5).sum()
    pause_share = (runs[classes:-1].sum() + 0.1) / (runs[doing].sum() + 0.2)
    found = {
        "follows": follows / (follows.sum(1, keepdims=True) + _back_off(follows, frequency)),
        "frequency": frequency,
        "length": _mean_lengths(steps[doing], runs[doing]),
        "pauses": (runs[classes:-1] + 2 * pause_share) / (runs[doing] + 2),
        "pause_length": _mean_lengths(steps[pausing], runs[pausing]),
        "start": (steps + 0.5) / (steps + 0.5).sum(),
    }
    order.load_state_dict({name: torch.from_numpy(values) for name, values in found.items()})


def _mean_lengths(steps: np.ndarray, runs: np.ndarray) -> np.ndarray:
    """Two imagined runs of the overall mean length steady the rare states."""
    overall = (steps.sum() + 1) / (runs.sum() + 1)
    return ((steps + 2 * overall) / (runs + 2)).clip(_SHORTEST)


def _back_off(follows: np.ndarray, frequency: np.ndarray) -> float:
    """The strength that predicts each pair best from all the others."""
    before, after = follows.nonzero()
    counts, totals = follows[before, after], follows.sum(1)[before]

    def likelihood(strength: float) -> float:
        return counts @ np.log((counts - 1 + strength * frequency[after]) / (totals - 1 + strength))

    return max(reversed(_BACK_OFFS), key=likelihood)

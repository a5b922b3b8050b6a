"""Learn the order and the lengths of the actions, from labels alone."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy import optimize, special

from weakant.datasets.grid import Labels
from weakant.model.past import Order, history_size
from weakant.training.stretches import Stretch

_BACK_OFFS = 1024, 64, 16, 8, 4, 2, 1, 0.3  # imagined successors of each action, drawn by frequency
_PENALTIES = 100.0, 10.0, 3.0, 1.0, 0.3
_UNFORESEEN = 0.02  # the chance of a next action that is drawn by frequency
_HISTORY_SCALE, _SHARED_SCALE, _OWN_SCALE = 0.5, 5, 2  # a larger scale is penalised less
_SHAPES = 1.2, 6.0


class Runs(NamedTuple):
    """The actions and pauses of some stretches, in order."""

    state: np.ndarray  # of the filter
    steps: np.ndarray
    latest: np.ndarray  # the action itself, or the one before the pause, or -1
    history: np.ndarray  # bool[N, 2C] or [N, 0]: the action before the latest, and all those before it
    next: np.ndarray  # for an action, the one after it; else -1
    next_different: np.ndarray
    begun: np.ndarray  # how many actions of its stretch have begun
    is_first: np.ndarray  # of its stretch
    fold: np.ndarray

    @classmethod
    def of(cls, stretches: Sequence[Stretch], classes: int) -> "Runs":
        parts = [_runs(stretch.labels, stretch.fold, classes) for stretch in stretches]
        return cls(*(np.concatenate(column) for column in zip(*parts, strict=True)))

    def take(self, which: np.ndarray) -> "Runs":
        return Runs(*(column[which] for column in self))


def _runs(labels: Labels, fold: int, classes: int) -> Runs:
    firsts = np.flatnonzero(np.diff(labels.current_segment, prepend=-2))
    acting = labels.current[firsts] < classes
    actions, begun = labels.current[firsts][acting], np.cumsum(acting)
    latest = np.append(-1, actions)[begun]
    history = np.zeros((len(firsts), 0), bool)
    if history_size(classes):
        before = np.append([-1, -1], actions)[:-1, None] == np.arange(classes)
        history = np.hstack([before, np.logical_or.accumulate(before)])[begun]
    state = np.where(acting, latest, classes + np.where(latest >= 0, latest, classes))
    changes = np.append(1 + np.flatnonzero(np.diff(actions)), len(actions))
    places = begun, changes[np.searchsorted(changes, begun)]
    following, different = (np.where(acting, np.append(actions, -1)[place], -1) for place in places)
    steps = np.diff(firsts, append=len(labels))
    return Runs(
        state, steps, latest, history, following, different, begun, firsts == 0, np.full(len(firsts), fold)
    )


def fit_orders(orders: Sequence[Order], runs: Runs) -> None:
    """Each of `orders` is fitted without the inner fold of its number, and the last with all."""
    classes = len(orders[0].frequency)
    pairs = runs.take(runs.next >= 0)
    penalty = _choose_penalty(pairs, classes) if history_size(classes) else None
    for fold, order in enumerate(orders):
        found, own = _lengths(runs.take(runs.fold != fold), classes), pairs.take(pairs.fold != fold)
        found["opening"] = _opening(runs.take(runs.fold != fold), found["frequency"])
        if penalty is None:
            found |= {"follows": _counted(own, found["frequency"]), "history": np.zeros((0, classes))}
        else:
            logits, found["history"] = _regress(own, classes, penalty)
            found["follows"] = (1 - _UNFORESEEN) * special.softmax(logits, axis=1)
        order.load_state_dict({name: torch.from_numpy(values) for name, values in found.items()})


def _lengths(runs: Runs, classes: int) -> dict[str, np.ndarray]:
    """A few imagined runs that are like the average steady the rare states."""

    def total(values: np.ndarray | None) -> np.ndarray:
        return np.bincount(runs.state, values, minlength=2 * classes + 1)

    def mean(values: np.ndarray, usual: float, imagined: int) -> np.ndarray:
        overall = [(values[m].sum() + usual) / (m.sum() + 1) for m in (acting, ~acting)]
        return (total(values) + imagined * np.repeat(overall, [classes, classes + 1])) / (counts + imagined)

    counts, acting, logs = total(None), runs.state < classes, np.log(runs.steps)
    log_length = mean(logs, 1, 2)
    variance = mean((logs - log_length[runs.state]) ** 2, 0.5, 5)
    pause_share = (counts[classes:-1].sum() + 0.1) / (acting.sum() + 0.2)
    # A video may be watched from its beginning, or from anywhere.
    anywhere = (total(runs.steps) + 0.5) / (total(runs.steps) + 0.5).sum()
    beginnings = total(runs.is_first) + anywhere
    return {
        "frequency": (counts[:classes] + 0.5) / (counts[:classes] + 0.5).sum(),
        "pauses": (counts[classes:-1] + 2 * pause_share) / (counts[:classes] + 2),
        "length": np.exp(log_length),
        "shape": (np.pi / np.sqrt(3 * variance)).clip(*_SHAPES),
        "start": (anywhere + beginnings / beginnings.sum()) / 2,
    }


def _counted(pairs: Runs, frequency: np.ndarray) -> np.ndarray:
    """The pairs' shares. What is left of each row is spread by frequency."""
    follows = np.zeros((len(frequency), len(frequency)))
    np.add.at(follows, (pairs.latest, pairs.next), 1)
    totals = follows.sum(1)
    back_off = _back_off(follows[pairs.latest, pairs.next], totals[pairs.latest], frequency[pairs.next])
    return follows / (totals[:, None] + back_off)


def _opening(runs: Runs, frequency: np.ndarray) -> np.ndarray:
    """The chance of each action being the first."""
    firsts = runs.state[(runs.begun == 1) & (runs.state < len(frequency))]
    if len(firsts) < 2:
        return frequency
    counts = np.bincount(firsts, minlength=len(frequency))
    back_off = _back_off(counts[firsts], len(firsts), frequency[firsts])
    return (counts + back_off * frequency) / (len(firsts) + back_off)


def _back_off(counts: np.ndarray, totals: np.ndarray | int, frequency: np.ndarray) -> float:
    """The one that predicts each observation best from all the others."""
    return max(_BACK_OFFS, key=lambda n: np.log((counts - 1 + n * frequency) / (totals - 1 + n)).sum())


def _choose_penalty(pairs: Runs, classes: int) -> float:
    """It is lowered for as long as that predicts the inner folds better."""
    least, chosen = np.inf, _PENALTIES[0]
    for penalty in _PENALTIES:
        loss = 0.0
        for fold in np.unique(pairs.fold):
            table = np.vstack(_regress(pairs.take(pairs.fold != fold), classes, penalty))
            x, truth, ruled_out = _questions(pairs.take(pairs.fold == fold), classes)
            loss -= (special.log_softmax(x @ table + ruled_out, axis=1) * truth).sum()
        if loss >= least:
            break
        least, chosen = loss, penalty
    return chosen


def _questions(pairs: Runs, classes: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Inputs, one-hot answers, and offsets of the logits.

    An action that is repeated is asked about twice: what comes next, and what comes after the repeats.
    """
    identity = np.eye(classes)
    repeated = pairs.take((pairs.next == pairs.latest) & (pairs.next_different >= 0))
    x = np.vstack([np.hstack([identity[runs.latest], runs.history]) for runs in (pairs, repeated)])
    ruled_out = np.vstack([np.zeros((len(pairs.next), classes)), -100 * identity[repeated.latest]])
    return x, identity[np.append(pairs.next, repeated.next_different)], ruled_out


def _regress(pairs: Runs, classes: int, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    """A logistic regression of the next action: logits [C, C] by the latest, and `Order.history`.

    Whether an action follows itself, or comes again, has one more weight that all actions share.
    """
    identity = np.eye(classes)
    x, truth, ruled_out = _questions(pairs, classes)
    scales = np.array([1, _HISTORY_SCALE, _HISTORY_SCALE])[:, None, None] * (1 + (_OWN_SCALE - 1) * identity)
    bias_scale = np.sqrt(penalty)  # how common each action is must be learned under any penalty

    def table(values: np.ndarray) -> np.ndarray:
        shared, bias, weights = np.split(values, [3, 3 + classes])
        found = weights.reshape(scales.shape) * scales + _SHARED_SCALE * shared[:, None, None] * identity
        found[0] += bias_scale * bias
        return found.reshape(-1, classes)

    def loss_and_gradient(values: np.ndarray) -> tuple[float, np.ndarray]:
        logs = special.log_softmax(x @ table(values) + ruled_out, axis=1)
        slope = (x.T @ (np.exp(logs) - truth)).reshape(scales.shape)
        parts = _SHARED_SCALE * slope.trace(axis1=1, axis2=2), bias_scale * slope[0].sum(0), slope * scales
        loss = penalty / 2 * values @ values - (logs * truth).sum()
        return loss, penalty * values + np.concatenate(parts, axis=None)

    start, options = np.zeros(3 + classes + scales.size), {"maxiter": 60, "ftol": 1e-4}
    found = table(optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B", options=options).x)
    return found[:classes], found[classes:]

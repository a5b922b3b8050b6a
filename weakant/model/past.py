"""What the forecaster remembers: running means, and a Bayesian filter over the order of the actions.

Axes: S steps, C actions. The filter's states are "doing c", "pausing after c", and "pausing, with
no action seen yet". The loops over steps are compiled, and work in float64.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn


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


class Belief(NamedTuple):
    """The filter's estimates after each step."""

    doing: Tensor  # [S, C]
    pausing: Tensor  # [S, C + 1]: after each action, and last after none
    age: Tensor  # [S, 2]: the expected steps spent in the action under way, and in the pause
    next: Tensor  # [S, C]: from the order of the actions alone

    @property
    def current(self) -> Tensor:
        return torch.cat([self.doing, self.pausing.sum(1, keepdim=True)], 1)

    @property
    def latest(self) -> Tensor:
        """[S, C]: the action under way, or else the one before the pause."""
        return self.doing + self.pausing[:, :-1]


class Order(nn.Module):
    """How often each action follows another, and how long actions and pauses last."""

    follows: Tensor  # [C, C]: the part of P(next | latest) that was seen in training
    frequency: Tensor  # [C]: what the rest is spread by
    length: Tensor  # [C]: an action's mean, in steps
    pauses: Tensor  # [C]: the chance that a pause follows it
    pause_length: Tensor  # [C + 1]
    start: Tensor  # [2 * C + 1]: the belief before anything is seen

    def __init__(self, classes: int, different: bool) -> None:
        super().__init__()
        self.different = different
        self.register_buffer("follows", torch.zeros(classes, classes))
        self.register_buffer("frequency", torch.full((classes,), 1 / classes))
        self.register_buffer("length", torch.full((classes,), 2.0))
        self.register_buffer("pauses", torch.full((classes,), 0.5))
        self.register_buffer("pause_length", torch.full((classes + 1,), 2.0))
        self.register_buffer("start", torch.full((2 * classes + 1,), 1 / (2 * classes + 1)))
        self.register_load_state_dict_post_hook(lambda order, _: vars(order).pop("_tables", None) and None)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, ...]:
        follows = self.follows.double().numpy()
        frequency = self.frequency.double().numpy()
        before, after = (np.ascontiguousarray(places) for places in follows.nonzero())
        rest = 1 - follows.sum(1)
        repeat = follows.diagonal() + rest * frequency if self.different else np.zeros(len(rest))
        columns = self.length, self.pauses, self.pause_length
        timing = [column.double().numpy() for column in columns]
        return before, after, follows[before, after], rest, frequency, repeat.clip(max=1 - 1e-6), *timing

    def following(self, latest: Tensor, under_way: Tensor) -> Tensor:
        """P(next) [S, C] where the latest action is known (-1: none), and whether it is still under way."""
        seen = self.follows[latest] * (latest >= 0)[:, None]
        chances = seen + (1 - seen.sum(1, keepdim=True)) * self.frequency
        if self.different:
            chances[under_way, latest[under_way]] = 0
        return chances / chances.sum(1, keepdim=True).clamp(min=1e-9)

    def forward(self, likelihood: Tensor, state: np.ndarray | None) -> tuple[Belief, np.ndarray]:
        """`likelihood` [S, C + 1] is positive. The state [2, 2 * C + 1] is belief, and belief times age."""
        if state is None:
            state = np.stack([self.start.double().numpy(), np.zeros(len(self.start))])
        state = state.copy()
        belief, age, following = map(torch.from_numpy, _filter(likelihood.numpy(), state, *self._tables))
        classes = len(self.frequency)
        return Belief(belief[:, :classes], belief[:, classes:], age, following), state


@njit(cache=True)
def _spread(
    leaving: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    seen: np.ndarray,
    rest: np.ndarray,
    frequency: np.ndarray,
    out: np.ndarray,
) -> None:
    """Where the mass `leaving` [C + 1] each latest action goes, by the sparse table of what follows."""
    unseen = leaving[-1]
    for c in range(len(out)):
        unseen += leaving[c] * rest[c]
    for c in range(len(out)):
        out[c] = unseen * frequency[c]
    for k in range(len(seen)):
        out[after[k]] += leaving[before[k]] * seen[k]


@njit(cache=True)
def _filter(
    likelihood: np.ndarray,
    state: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    seen: np.ndarray,
    rest: np.ndarray,
    frequency: np.ndarray,
    repeat: np.ndarray,
    length: np.ndarray,
    pauses: np.ndarray,
    pause_length: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    steps, n = len(likelihood), len(frequency)
    beliefs, ages = np.empty((steps, 2 * n + 1), np.float32), np.empty((steps, 2), np.float32)
    following = np.empty((steps, n), np.float32)
    belief, aged = state[0], state[1]
    leaving, entering = np.empty(n + 1), np.empty(n)
    for s in range(steps):
        for c in range(n + 1):
            leaving[c] = belief[n + c] / pause_length[c]
            belief[n + c] -= leaving[c]
            aged[n + c] *= 1 - 1 / pause_length[c]
        for c in range(n):
            ending = belief[c] / length[c]
            belief[c] -= ending
            aged[c] *= 1 - 1 / length[c]
            belief[n + c] += ending * pauses[c]
            leaving[c] += ending * (1 - pauses[c])
        _spread(leaving, before, after, seen, rest, frequency, entering)
        total = 0.0
        for c in range(2 * n + 1):
            if c < n:
                belief[c] += entering[c]
            aged[c] = (aged[c] + belief[c]) * likelihood[s, min(c, n)]
            belief[c] *= likelihood[s, min(c, n)]
            total += belief[c]
        doing_age = pausing_age = 0.0
        for c in range(2 * n + 1):
            belief[c] /= total
            aged[c] /= total
            beliefs[s, c] = belief[c]
            if c < n:
                doing_age += aged[c]
            else:
                pausing_age += aged[c]
        ages[s, 0], ages[s, 1] = doing_age, pausing_age

        leaving[n] = belief[2 * n]
        for c in range(n):  # an action under way cannot be next; `repeat` is 0 where it can
            leaving[c] = belief[c] / (1 - repeat[c]) + belief[n + c]
        _spread(leaving, before, after, seen, rest, frequency, entering)
        for c in range(n):
            following[s, c] = max(entering[c] - belief[c] * repeat[c] / (1 - repeat[c]), 0)
    return beliefs, ages, following

"""A Bayesian filter over the order and the lengths of the actions.

Axes: S steps, C actions. The filter's 2C + 1 states are "doing c", "pausing after c", and "pausing,
with no action seen yet". Each state also holds the past that is to be expected if it is the true one:
its age, the action before, and the actions done. So a wrong guess leaves no trace once it is dropped.
"""

from typing import NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

MOST_REMEMBERED = 80  # with more actions than this, the order depends on the latest action alone
_LEAST_HAZARD = 0.1  # divided by the median length: any action may end early
_compiled = njit(cache=True, fastmath=True, error_model="numpy")


def history_size(classes: int) -> int:
    return 2 * classes if classes <= MOST_REMEMBERED else 0


class Belief(NamedTuple):
    """The filter's estimates after each step."""

    doing: Tensor  # [S, C]
    pausing: Tensor  # [S, C + 1]: after each action, and last after none
    next: Tensor  # [S, C]: from the order of the actions alone
    next_if_ending: Tensor  # [S, C]: the same, if an action is about to end
    next_if_starting: Tensor  # [S, C]: the same, if the next is about to start
    times: Tensor  # [S, 3], as log steps: spent in the action, spent in the pause, and left until the next

    @property
    def current(self) -> Tensor:
        return torch.cat([self.doing, self.pausing.sum(1, keepdim=True)], 1)

    @property
    def latest(self) -> Tensor:
        """[S, C]: the action under way, or else the one before the pause."""
        return self.doing + self.pausing[:, :-1]


class _Tables(NamedTuple):
    """`Order` as the compiled loop reads it. The pairs of `follows` that are not 0 are listed row by row."""

    firsts: np.ndarray  # [C + 1]: where each action's pairs begin
    after: np.ndarray
    seen: np.ndarray
    rest: np.ndarray  # [C]: the share that is spread by frequency
    frequency: np.ndarray
    opening: np.ndarray
    history: np.ndarray
    pauses: np.ndarray
    length: np.ndarray
    shape: np.ndarray
    different: bool


class Order(nn.Module):
    """Lengths are in steps, and have log-logistic distributions."""

    follows: Tensor  # [C, C]: P(next | latest) without a history; a row's rest is spread by frequency
    frequency: Tensor  # [C]
    opening: Tensor  # [C]: P(next) before any action
    history: Tensor  # [2C, C] or [0, C]: added to the logits by the action before, and by each one done
    pauses: Tensor  # [C]: the chance that a pause follows
    length: Tensor  # [2C + 1]: the median of each state
    shape: Tensor  # [2C + 1]: larger where lengths vary less
    start: Tensor  # [2C + 1]: the belief before anything is seen

    def __init__(self, classes: int, different: bool) -> None:
        super().__init__()
        self.different, states = different, 2 * classes + 1
        self.register_buffer("follows", torch.zeros(classes, classes))
        self.register_buffer("frequency", torch.full((classes,), 1 / classes))
        self.register_buffer("opening", torch.full((classes,), 1 / classes))
        self.register_buffer("history", torch.zeros(history_size(classes), classes))
        self.register_buffer("pauses", torch.full((classes,), 0.5))
        self.register_buffer("length", torch.full((states,), 2.0))
        self.register_buffer("shape", torch.full((states,), 2.0))
        self.register_buffer("start", torch.full((states,), 1 / states))
        self._tables: _Tables | None = None
        self.register_load_state_dict_post_hook(Order._forget_tables)

    def _forget_tables(self, _: object) -> None:
        self._tables = None

    @property
    def usual_length(self) -> float:
        return float(self.length[: len(self.frequency)] @ self.frequency)

    def following(self, latest: Tensor, under_way: Tensor, history: Tensor) -> Tensor:
        """P(next) [S, C] where the past is known. `latest` is -1 before the first action."""
        seen = self.follows[latest] * (latest >= 0)[:, None]
        rest = 1 - seen.sum(1, keepdim=True)
        if len(self.history):
            seen = nn.functional.normalize(seen * (history @ self.history).exp(), p=1) * (1 - rest)
        chances = torch.where(latest[:, None] >= 0, seen + rest * self.frequency, self.opening)
        if self.different:
            chances[under_way, latest[under_way]] = 0
        return nn.functional.normalize(chances, p=1)

    def forward(self, likelihood: Tensor, state: np.ndarray | None) -> tuple[Belief, np.ndarray]:
        """`likelihood` [S, C + 1] is positive. The state has a row for each of the filter's states.

        A row is the state's probability, and then its age and its history, each times that probability.
        """
        if state is None:
            state = np.zeros((len(self.start), 2 + len(self.history)))
            state[:, 0], state[:, 1] = self.start, self.start * self.length / 2
        if self._tables is None:
            self._tables = self._make_tables()
        state, classes = state.copy(), len(self.frequency)
        belief, *others = map(torch.from_numpy, _filter(likelihood.numpy(), state, self._tables))
        return Belief(belief[:, :classes], belief[:, classes:], *others), state

    def _make_tables(self) -> _Tables:
        follows = self.follows.double().numpy()
        before, after = follows.nonzero()
        firsts = np.searchsorted(before, np.arange(len(follows) + 1))
        others = self.frequency, self.opening, self.history, self.pauses, self.length, self.shape
        pairs = firsts, after.copy(), follows[before, after], 1 - follows.sum(1)
        return _Tables._make([*pairs, *(x.double().numpy() for x in others), self.different])


@_compiled
def _filter(likelihood: np.ndarray, state: np.ndarray, tables: _Tables) -> tuple[np.ndarray, ...]:
    steps, n = len(likelihood), len(tables.frequency)
    beliefs, times = np.empty((steps, 2 * n + 1), np.float32), np.empty((steps, 3), np.float32)
    following = np.empty((3, steps, n), np.float32)
    ending = _ending(state, tables)
    chances = _pair_chances(state, tables)
    for s in range(steps):
        _advance(state, chances, ending, tables)
        total = 0.0
        for i in range(2 * n + 1):
            total += state[i, 0] * likelihood[s, min(i, n)]
        for i in range(2 * n + 1):
            factor = likelihood[s, min(i, n)] / total
            for k in range(state.shape[1]):
                state[i, k] *= factor
            beliefs[s, i] = state[i, 0]
        chances, ending = _pair_chances(state, tables), _ending(state, tables)
        shares = state[:, 0].copy()
        following[0, s] = _following(shares, chances, tables)
        shares *= ending
        pausing = shares[n:].copy()
        shares[n:] = 0
        following[1, s] = _following(shares, chances, tables)
        shares[:n] *= 1 - tables.pauses
        shares[n:] = pausing
        following[2, s] = _following(shares, chances, tables)
        times[s] = _times(state, tables)
    return beliefs, following[0], following[1], following[2], times


@_compiled
def _ending(state: np.ndarray, tables: _Tables) -> np.ndarray:
    """The chance that each state ends within a step, at its age."""
    found = np.empty(len(state))
    for i in range(len(state)):
        age = state[i, 1] / (state[i, 0] + 1e-300) + 0.5
        odds = (age / tables.length[i]) ** tables.shape[i]
        rate = tables.shape[i] / age * odds / (1 + odds) + _LEAST_HAZARD / tables.length[i]
        found[i] = rate / (1 + rate / 2) if rate < 1.5 else 6 / 7
    return found


@_compiled
def _pair_chances(state: np.ndarray, tables: _Tables) -> np.ndarray:
    """`tables.seen`, changed by the history of each latest action. Every pair is listed in that case."""
    if not len(tables.history):
        return tables.seen
    n = len(tables.frequency)
    chances, logits = np.empty(len(tables.seen)), np.empty(n)
    for c in range(n):
        logits[:] = 0
        scale = 1 / (state[c, 0] + state[n + c, 0] + 1e-300)
        for k in range(len(tables.history)):
            share = (state[c, 2 + k] + state[n + c, 2 + k]) * scale
            for following in range(n):
                logits[following] += share * tables.history[k, following]
        total = 1e-300
        for pair in range(tables.firsts[c], tables.firsts[c + 1]):
            chances[pair] = tables.seen[pair] * np.exp(logits[tables.after[pair]])
            total += chances[pair]
        for pair in range(tables.firsts[c], tables.firsts[c + 1]):
            chances[pair] *= (1 - tables.rest[c]) / total
    return chances


@_compiled
def _advance(state: np.ndarray, chances: np.ndarray, ending: np.ndarray, tables: _Tables) -> None:
    """One step passes: some of each state's probability moves into a pause or into the next action."""
    n, width = len(tables.frequency), state.shape[1]
    leaving = np.zeros((n + 1, width))  # for the next action, by the latest one
    for i in range(2 * n, -1, -1):  # pauses first, so that a new one does not end at once
        into_pause = tables.pauses[i] if i < n else 0.0
        for k in range(width):
            moved = state[i, k] * ending[i]
            state[i, k] -= moved
            if k != 1:  # the age starts anew
                leaving[i if i < n else i - n, k] += moved * (1 - into_pause)
                if i < n:
                    state[n + i, k] += moved * into_pause
    spread = np.zeros(width)
    for c in range(n):
        if width > 2:  # c becomes the action before, and one of those done
            leaving[c, 2 : 2 + n] = 0
            leaving[c, 2 + c] = leaving[c, 2 + n + c] = leaving[c, 0]
        for k in range(width):
            spread[k] += leaving[c, k] * tables.rest[c]
        for pair in range(tables.firsts[c], tables.firsts[c + 1]):
            following, chance = tables.after[pair], chances[pair]
            for k in range(width):
                state[following, k] += leaving[c, k] * chance
    for i in range(2 * n + 1):
        if i < n:
            for k in range(width):
                state[i, k] += spread[k] * tables.frequency[i] + leaving[n, k] * tables.opening[i]
        state[i, 1] += state[i, 0]


@_compiled
def _following(shares: np.ndarray, chances: np.ndarray, tables: _Tables) -> np.ndarray:
    """The chance [C] of each next action, if the filter's states are as likely as `shares`."""
    n = len(tables.frequency)
    found, rest = shares[2 * n] * tables.opening, 0.0
    for c in range(n):
        repeat = 0.0  # the chance that c follows itself, where that does not count while it is under way
        if tables.different:
            repeat = tables.rest[c] * tables.frequency[c]
            for pair in range(tables.firsts[c], tables.firsts[c + 1]):
                if tables.after[pair] == c:
                    repeat += chances[pair]
        doing = shares[c] / max(1 - repeat, 1e-9)
        found[c] -= doing * repeat
        rest += (doing + shares[n + c]) * tables.rest[c]
        for pair in range(tables.firsts[c], tables.firsts[c + 1]):
            found[tables.after[pair]] += (doing + shares[n + c]) * chances[pair]
    found = np.maximum(found + rest * tables.frequency, 0)
    return found / (found.sum() + 1e-300)


@_compiled
def _times(state: np.ndarray, tables: _Tables) -> np.ndarray:
    n, found = len(tables.frequency), np.zeros(3)
    for i in range(2 * n + 1):
        if state[i, 0] > 1e-8:
            age, length, shape = state[i, 1] / state[i, 0], tables.length[i], tables.shape[i]
            left = length * (1 + 2 * (age / length) ** shape) ** (1 / shape) - age  # the median, at this age
            if i < n:
                left += tables.pauses[i] * tables.length[n + i]
            found[0 if i < n else 1] += state[i, 0] * np.log1p(age)
            found[2] += state[i, 0] * np.log1p(left)
    return found

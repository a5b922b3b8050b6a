"""How predictable the order of the actions is: a predictor that is told every earlier label.

Training samples with the same current action vote for what followed them. A vote counts for more the
further back the two pasts agree, and the more alike their sets of actions done so far. How much more is
chosen on the training split.
"""

from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np

from weakant.datasets import task
from weakant.evaluation.metrics import Truth, mean_of_means

_DEPTH = 4  # actions before the current one that are compared in order
# A vote's logarithm gains the first for each action that agrees, and loses the second for each that only
# one of the two pasts has done. The first pair is the Markov baseline.
_SHARPNESS = list(product((0.0, 1.0, 3.0), (0.0, 0.5, 1.5)))
_MOST_VOTERS, _MOST_TRIED = 1500, 200  # of one current action, which bounds the time


@dataclass(frozen=True)
class _Pasts:
    """For each observation."""

    current: np.ndarray  # int64[N]
    before: np.ndarray  # int64[N, _DEPTH]: the latest first, and -1 before the video's start
    done: np.ndarray  # bool[N, classes]
    target: np.ndarray
    video: np.ndarray

    @classmethod
    def of(cls, truth: Truth) -> Self:
        segments, classes = truth.dataset.segments, truth.classes["action"]
        # As in `classes`, a last row stands for "no segment".
        before = np.full((len(classes), _DEPTH), -1)
        done = np.zeros((len(classes), len(truth.labels)), bool)
        for track in task.tracks(segments):
            past, so_far = [-1] * _DEPTH, np.zeros(len(truth.labels), bool)
            for index in track:
                before[index] = past
                if classes[index] >= 0:
                    past, so_far[classes[index]] = [classes[index], *past[:-1]], True
                done[index] = so_far
        current, target = np.array([(seen.current, seen.target) for seen in truth.seen]).T
        video = np.unique([segment.video for segment in segments], return_inverse=True)[1]
        return cls(classes[current], before[current], done[current], classes[target], video)

    def guesses(
        self, asked: np.ndarray, voters: np.ndarray, counts: np.ndarray, sharpness: list[tuple[float, float]]
    ) -> np.ndarray:
        """int64[len(sharpness), len(asked)]. The classes' `counts` break ties."""
        agreeing = (self.before[asked, None] == self.before[voters]).cumprod(-1, dtype=np.int8).sum(-1)
        ours, theirs = self.done[asked].astype(np.float32), self.done[voters].astype(np.float32)
        differing = ours.sum(1)[:, None] + theirs.sum(1) - 2 * ours @ theirs.T
        # When training samples are asked, their own video has no vote, unless it is the only one.
        source = self.video if len(set(self.video[voters])) > 1 else np.arange(len(self.video))
        is_own = (source[asked, None] == source[voters]) & np.isin(asked, voters)[:, None]
        candidates = np.unique(self.target[voters])
        ballots = (self.target[voters, None] == candidates).astype(np.float32)
        found = []
        for gain, loss in sharpness:
            logits = np.where(is_own, -1e4, gain * agreeing - loss * differing)
            votes = np.exp((logits - logits.max(1, keepdims=True)).clip(-50), dtype=np.float32) @ ballots
            found.append(candidates[(votes + 1e-3 * counts[candidates] / counts.max()).argmax(1)])
        return np.array(found)


def top1(truth: Truth) -> float:
    """In percent, on the samples and folds that the model is scored on."""
    pasts = _Pasts.of(truth)
    guesses = np.concatenate([_predict(pasts, fold.train, fold.test) for fold in truth.folds])
    return round(float(mean_of_means(guesses == truth.answers(), truth.pool)), 2)


def _predict(pasts: _Pasts, train: np.ndarray, test: np.ndarray) -> np.ndarray:
    train = np.random.default_rng(0).permutation(train[pasts.target[train] >= 0])
    if not len(train):
        return np.full(len(test), -1)
    counts, currents = np.bincount(pasts.target[train]), pasts.current[train]
    voters = {now: train[currents == now][:_MOST_VOTERS] for now in np.unique(currents).tolist()}
    right = np.zeros(len(_SHARPNESS))
    for group in voters.values():
        if len(group) > 2:
            tried = group[:_MOST_TRIED]
            right += (pasts.guesses(tried, group, counts, _SHARPNESS) == pasts.target[tried]).mean(1) * len(
                group
            )
    best = [_SHARPNESS[right.argmax()]]
    found = np.full(len(test), counts.argmax())
    for now in voters.keys() & set(pasts.current[test].tolist()):
        asked = pasts.current[test] == now
        found[asked] = pasts.guesses(test[asked], voters[now], counts, best)[0]
    return found

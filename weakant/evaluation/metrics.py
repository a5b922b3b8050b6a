"""Scores in percent, as means over rounds.

The test samples of all folds are pooled, unless the dataset's own protocol averages its folds.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from weakant.datasets import folds, task
from weakant.datasets.records import Dataset, actions_of, classes_of
from weakant.evaluation import baselines
from weakant.evaluation.intervals import Units
from weakant.params import Task

SAMPLE_COLUMNS = "video", "start", "stop", "label", "next_label"
_CALIBRATION_BINS = 10


@dataclass(frozen=True)
class Truth:
    """The test samples of one fold after another, in the order that predictions come in."""

    dataset: Dataset
    seen: list[task.Observation]
    folds: list[folds.Fold]
    samples: np.ndarray  # int64[N]: indices into `seen`
    fold: np.ndarray  # int64[N]
    classes: dict[str, np.ndarray]  # by head, of every segment

    @classmethod
    def of(cls, dataset: Dataset, settings: Task, left_out: Collection[int] = ()) -> "Truth":
        seen = task.observe(dataset.segments, settings, left_out=left_out)
        found = folds.make_folds(dataset, seen)
        samples = np.array([i for fold in found for i in fold.test], int)
        fold = np.repeat(np.arange(len(found)), [len(fold.test) for fold in found])
        return cls(dataset, seen, found, samples, fold, classes_of(dataset.segments))

    @cached_property
    def pool(self) -> np.ndarray:
        """int64[N]: the samples of a pool are scored together, and a score is the mean over pools."""
        return self.fold if self.dataset.splits else np.zeros_like(self.fold)

    @cached_property
    def units(self) -> Units:
        return Units.of(*self.origins(self.samples), self.pool)

    def origins(self, segments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The video and the subject of each of these segments."""
        names = np.array([(segment.video, segment.subject) for segment in self.dataset.segments])
        return names[segments, 0], names[segments, 1]

    @cached_property
    def labels(self) -> list[str]:
        return [action.label for action in actions_of(self.dataset.segments)]

    def describe(self, seen: task.Observation) -> list[Any]:
        """A sample in words and seconds, in the order of SAMPLE_COLUMNS."""
        segments = self.dataset.segments
        times = [round(time, 6) for time in seen.window] if seen.window else ["", ""]
        current = segments[seen.current].label if seen.current >= 0 else ""
        return [segments[seen.segment].video, *times, current, segments[seen.target].label]

    def answers(self, head: str = "action") -> np.ndarray:
        return self.classes[head][[self.seen[i].target for i in self.samples]]

    def baseline_guesses(self, head: str = "action") -> dict[str, np.ndarray]:
        return self._baseline_guesses[head]

    @cached_property
    def _baseline_guesses(self) -> dict[str, dict[str, np.ndarray]]:
        return {head: baselines.predict(each, self.seen, self.folds) for head, each in self.classes.items()}


def hits(top: np.ndarray, answers: np.ndarray, k: int) -> np.ndarray:
    """Whether the answer [N] is among the first k of `top` [..., N, 5]."""
    return (top[..., :k] == answers[:, None]).any(-1)


def mean_of_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The mean over groups of each group's mean, along the last axis, in percent."""
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return 100 * values @ (1 / (sizes[group] * len(sizes)))


def mean_recall(right: np.ndarray, answers: np.ndarray, pool: np.ndarray) -> float:
    """Every class that a pool tests counts the same."""
    return float(np.mean([mean_of_means(right[:, pool == p], answers[pool == p]) for p in np.unique(pool)]))


def calibration_error(right: np.ndarray, confidence: np.ndarray) -> float:
    """The gap between confidence and accuracy, over ten bins of confidence, weighted by their size."""
    bins = np.minimum(confidence * _CALIBRATION_BINS, _CALIBRATION_BINS - 1).astype(int)
    return 100 * float(np.abs(np.bincount(bins, confidence - right)).sum()) / len(right)


def score(truth: Truth, head: str, top: np.ndarray, probability: np.ndarray) -> dict[str, Any]:
    """For one head's predictions [rounds, N, 5]."""
    answers = truth.answers(head)
    right = {k: hits(top, answers, k) for k in (1, 5)}
    rounds = {k: mean_of_means(right[k], truth.pool) for k in right}
    scores: dict[str, Any] = {f"top{k}": rounds[k].mean() for k in right}
    scores |= {f"top{k}_std": rounds[k].std(ddof=1) if len(top) > 1 else 0 for k in right}
    scores["mean_top5_recall"] = mean_recall(right[5], answers, truth.pool)
    scores["calibration_error"] = np.mean(list(map(calibration_error, right[1], probability[..., 0])))
    for name, chosen in _subsets(truth, head).items():
        if chosen.any():
            recall = mean_recall(right[5][:, chosen], answers[chosen], truth.pool[chosen])
            scores[f"mean_top5_recall_{name}"] = recall
    rounded: dict[str, Any] = {name: round(float(value), 2) for name, value in scores.items()}
    for k in right:
        rounded |= truth.units.score(right[k].mean(0)).bounds(f"top{k}")
    return rounded | {"folds_averaged": len(np.unique(truth.pool))}


def score_baselines(truth: Truth, head: str = "action") -> dict[str, dict[str, float]]:
    answers = truth.answers(head)
    return {
        name: {f"top{k}": round(float(mean_of_means(hits(top, answers, k), truth.pool)), 2) for k in (1, 5)}
        for name, top in truth.baseline_guesses(head).items()
    }


def _subsets(truth: Truth, head: str) -> dict[str, np.ndarray]:
    """EPIC-100's unseen participants, and its tail: an action is in it if its verb or noun is."""
    subsets = truth.dataset.subsets
    if not subsets:
        return {}
    tail = {part: np.isin(truth.answers(part), subsets[f"tail_{part}s"]) for part in ("verb", "noun")}
    subjects = [truth.dataset.segments[i].subject for i in truth.samples]
    return {
        "unseen": np.isin(subjects, subsets["unseen"]),
        "tail": tail.get(head, tail["verb"] | tail["noun"]),
    }


def paired_interval(
    difference: np.ndarray, videos: Sequence[str] | np.ndarray, pool: np.ndarray, *, draws: int = 2000
) -> tuple[float, float]:
    """A 95% interval for the mean of each sample's `difference` between two models, in points.

    Whole videos are drawn with replacement, since samples of one video are not independent. Each
    sample keeps the weight that its pool gives it in the reported mean.
    """
    _, video = np.unique(videos, return_inverse=True)
    weight = 1 / np.bincount(pool)[pool]
    sums, weights = np.bincount(video, difference * weight), np.bincount(video, weight)
    drawn = np.random.default_rng(0).integers(len(sums), size=(draws, len(sums)))
    low, high = np.percentile(100 * sums[drawn].sum(1) / weights[drawn].sum(1), [2.5, 97.5])
    return float(low), float(high)

"""Scores of the forecaster over every step of the held-out videos, in percent and seconds.

Each is taken over the steps of all folds together, and then averaged over rounds.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from weakant.datasets import task
from weakant.datasets.folds import Fold
from weakant.datasets.grid import Grid, Labels, Pauses
from weakant.evaluation.metrics import Truth, calibration_error, mean_of_means


@dataclass(frozen=True)
class ScoredSteps:
    """The scored steps of one fold after another. A step that shows two subjects counts for each."""

    place: np.ndarray  # int64[N]: in the `timeline_*` arrays of the predictions
    labels: Labels
    video: np.ndarray  # str[N]
    majority_now: np.ndarray  # int64[N]: the commonest answer at the fold's training steps
    majority_next: np.ndarray
    markov_next: np.ndarray  # the commonest at the training steps with the same true current action
    median_wait_s: np.ndarray  # at the fold's training steps

    @classmethod
    def of(
        cls,
        truth: Truth,
        predictions: Mapping[str, np.ndarray],
        grid: Grid,
        steps: Mapping[str, range],
        damaged: np.ndarray,
    ) -> Self:
        segments, parts, labels = truth.dataset.segments, [], []
        for number, fold in enumerate(truth.folds):
            rows, found, learned = _steps_of(fold, grid, steps, damaged)
            places = np.flatnonzero(predictions["timeline_fold"] == number)
            place = np.zeros(len(damaged), int)
            place[predictions["timeline_row"][places]] = places
            timed = learned[learned.next >= 0]
            majority = np.bincount(timed.next).argmax()
            markov = np.full(grid.no_action + 1, majority)
            pairs, counts = np.unique([timed.current, timed.next], axis=1, return_counts=True)
            for current, following in pairs.T[counts.argsort(kind="stable")]:
                markov[current] = following
            guesses = np.bincount(learned.current).argmax(), majority, markov[found.current]
            videos = [segments[i].video for i in found.owner]
            parts.append(np.broadcast_arrays(place[rows], videos, *guesses, np.median(timed.wait_s)))
            labels.append(found)
        place, *columns = (np.concatenate(column) for column in zip(*parts, strict=True))
        return cls(place, Labels.join(labels), *columns)


def _steps_of(
    fold: Fold, grid: Grid, steps: Mapping[str, range], damaged: np.ndarray
) -> tuple[np.ndarray, Labels, Labels]:
    """The rows and labels of a fold's test steps, and the labels of its training steps."""
    segments = grid.segments
    in_train, in_test = (np.isin(np.arange(len(segments)), split) for split in (fold.train, fold.test))
    pauses = Pauses.usual_in([segments[i] for i in fold.train])
    rows, tested, learned = [], [], []
    for track in task.tracks(segments):
        if not (in_train[track].any() or in_test[track].any()):
            continue
        own = np.array(steps[segments[track[0]].video], int)
        labels = grid.labels(track, len(own), pauses)
        known = (labels.current >= 0) & ~damaged[own]
        # Where a whole track is held out, so are its segments without a next action, which are no samples.
        scored = known & in_test[labels.owner] if in_train[track].any() else known
        rows.append(own[scored])
        tested.append(labels[scored])
        learned.append(labels[known & in_train[labels.owner]])
    return np.concatenate(rows), Labels.join(tested), Labels.join(learned)


def score(timeline: ScoredSteps, predictions: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """The `timeline` of metrics/eval.json. `no action` counts as a class of `now`."""
    current, following, confidence, wait_s, familiar = (
        predictions[f"timeline_{name}"][:, timeline.place]
        for name in ("current", "next", "next_probability", "wait_s", "familiar")
    )
    labels, timed = timeline.labels, timeline.labels.next >= 0
    scores: dict[str, dict[str, Any]] = {}
    if len(labels):
        scores["now"] = {
            "top1": 100 * np.mean(current == labels.current),
            "mean_recall": mean_of_means(current == labels.current, labels.current).mean(),
            "majority_top1": 100 * np.mean(timeline.majority_now == labels.current),
            "familiar": 100 * familiar.mean(),
        }
    if timed.any():
        right = (following == labels.next)[:, timed]
        scores["next"] = {
            "top1": 100 * right.mean(),
            "calibration_error": np.mean(list(map(calibration_error, right, confidence[:, timed]))),
            "majority_top1": 100 * np.mean((timeline.majority_next == labels.next)[timed]),
            "markov_top1": 100 * np.mean((timeline.markov_next == labels.next)[timed]),
        }
        scores["wait"] = {
            "error_s": np.abs(wait_s - labels.wait_s)[:, timed].mean(),
            "baseline_error_s": np.abs(timeline.median_wait_s - labels.wait_s)[timed].mean(),
        }
    return {
        group: {name: round(float(value), 3 if group == "wait" else 2) for name, value in values.items()}
        for group, values in scores.items()
    }

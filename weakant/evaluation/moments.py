"""Every answer that was scored, with its time: the forecaster's steps, or else the samples' windows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from weakant.evaluation.intervals import Units
from weakant.evaluation.metrics import Truth
from weakant.evaluation.timeline import ScoredSteps


@dataclass(frozen=True)
class Moments:
    """Classes are as in `grid.Labels`: `no action` is the one after the last, and -1 is unknown."""

    segment: np.ndarray  # int64[N]: the one that it belongs to
    video: np.ndarray  # str[N]
    subject: np.ndarray
    span_s: np.ndarray  # float64[N, 2]
    current: np.ndarray  # int64[N]
    next: np.ndarray
    wait_s: np.ndarray  # float64[N]: from the span's end until `next` starts
    majority: np.ndarray  # int64[N]: its guess at `next`
    predicted_next: np.ndarray  # int64[rounds, N]
    predicted_current: np.ndarray | None = None  # the forecaster's alone
    predicted_wait_s: np.ndarray | None = None

    @classmethod
    def of_samples(cls, truth: Truth, top: np.ndarray) -> Self:
        segments, seen = truth.dataset.segments, [truth.seen[i] for i in truth.samples]
        span_s = np.array([each.window or (0, 0) for each in seen], float)
        return cls(
            truth.samples,
            *truth.origins(truth.samples),
            span_s,
            truth.classes["action"][[each.current for each in seen]],
            truth.answers(),
            (np.array([segments[each.target].start for each in seen]) - span_s[:, 1]).clip(0),
            truth.baseline_guesses()["majority"][:, 0],
            top[..., 0],
        )

    @classmethod
    def of_steps(
        cls, truth: Truth, timeline: ScoredSteps, predictions: Mapping[str, np.ndarray], step_s: float
    ) -> Self:
        labels, rows = timeline.labels, predictions["timeline_row"][timeline.place]
        firsts = np.append(0, predictions["steps"].cumsum())  # of each video's rows
        step = rows - firsts[np.searchsorted(firsts, rows, side="right") - 1]
        return cls(
            labels.owner,
            *truth.origins(labels.owner),
            np.stack([step, step + 1], 1) * step_s,
            labels.current,
            labels.next,
            labels.wait_s,
            timeline.majority_next,
            *(predictions[f"timeline_{name}"][:, timeline.place] for name in ("next", "current", "wait_s")),
        )

    def bounds(self) -> dict[str, dict[str, Any]]:
        """The intervals of the forecaster's headline scores, by their group under `timeline`."""
        found: dict[str, dict[str, Any]] = {}
        if self.predicted_current is None or self.predicted_wait_s is None or not len(self.current):
            return found
        right = (self.predicted_current == self.current).mean(0)
        units = Units.of(self.video, self.subject)
        found["now"] = units.score(right, trials=len(np.unique(self.segment))).bounds("top1")
        if (timed := self.next >= 0).any():
            right = (self.predicted_next == self.next).mean(0)[timed]
            error_s = np.abs(self.predicted_wait_s - self.wait_s).mean(0)[timed]
            units = Units.of(self.video[timed], self.subject[timed])
            found["next"] = units.score(right, trials=len(np.unique(self.segment[timed]))).bounds("top1")
            found["wait"] = units.amount(error_s).bounds("error_s", 3)
        return found

"""The paired difference between the results of two runs."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from weakant.errors import WeakantError
from weakant.evaluation.intervals import FEWEST_UNITS, Estimate, Units
from weakant.evaluation.tables import Result

_SAMPLE = "video", "start", "stop", "next_label"
_HEADS = "action", "verb", "noun"


@dataclass(frozen=True)
class Measure:
    """In percent, on the shared samples."""

    old: float
    new: float
    difference: Estimate


@dataclass(frozen=True)
class Comparison:
    names: tuple[str, str]
    totals: tuple[int, int]  # of samples
    units: Units  # of the shared samples
    measures: dict[str, Measure]  # by key of metrics/eval.json
    changed: int  # shared samples whose action top-1 differs

    @classmethod
    def of(cls, old: Result, new: Result, names: tuple[str, str]) -> Self:
        old_rows, new_rows = _rows(old), _rows(new)
        shared = [sample for sample in new_rows if sample in old_rows]
        if not shared or 2 * len(shared) < min(len(old_rows), len(new_rows)):
            raise WeakantError(
                f"{names[0]} and {names[1]} cannot be paired: of their {len(old_rows):,} and "
                f"{len(new_rows):,} samples, {len(shared):,} have the same video, window and next label. "
                "Run both with the same labels and the same `task` settings"
            )
        before, after = ([rows[sample] for sample in shared] for rows in (old_rows, new_rows))
        subjects = [new.predictions[n].get("subject", "") for n in after]
        units = Units.of([sample[0] for sample in shared], subjects, new.pool()[after])

        def right(column: str) -> tuple[np.ndarray, np.ndarray]:
            return np.array(old.column(column), float)[before], np.array(new.column(column), float)[after]

        measures = {}
        for head in (head for head in _HEADS if head in old.metrics and head in new.metrics):
            for k in "top1", "top5":
                was, now = right(f"{head}_{k}")
                measures[f"{head}.{k}"] = Measure(
                    round(units.score(was).mean, 2),
                    round(units.score(now).mean, 2),
                    units.difference(now, was),
                )
        changed = int(np.sum(np.not_equal(*right("action_top1"))))
        return cls(names, (len(old_rows), len(new_rows)), units, measures, changed)

    @property
    def samples(self) -> int:
        return len(self.units.unit)

    @property
    def verdict(self) -> str:
        """Of the second run against the first."""
        return self.measures["action.top1"].difference.verdict

    @property
    def sentence(self) -> str:
        old, new = self.names
        if not self.changed:
            return f"No difference in top-1: {old} and {new} are right on the same samples."
        if not self.units.enough:
            return (
                f"It is unclear whether this is more than noise. An interval takes at least {FEWEST_UNITS} "
                f"held-out videos, and here it would have {self.units}."
            )
        if self.verdict == "unclear":
            return "The difference in top-1 could be noise: its interval includes 0."
        return f"The top-1 of {new} is {self.verdict} than that of {old}, by more than noise."


def _rows(result: Result) -> dict[tuple, int]:
    """The row of each sample. Samples that look the same are told apart by their order."""
    seen: Counter[tuple] = Counter()
    rows = {}
    for n, sample in enumerate(zip(*map(result.column, _SAMPLE), strict=True)):
        seen[sample] += 1
        rows[*sample, seen[sample]] = n
    return rows

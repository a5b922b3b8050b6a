"""95% intervals for a mean over samples, from leaving out one whole subject or video at a time.

Samples of one video are not independent, so the spread is the jackknife's over those units, with
Student's t. A percentile bootstrap is too narrow with the five or ten units that most projects have.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.special import stdtrit

FEWEST_UNITS = 4
_FEWEST_SUBJECTS = 5
# A few units can agree by luck. So no interval is narrower than that of independent samples at 90%.
_Z_FLOOR = 1.645


class Estimate(NamedTuple):
    mean: float
    low: float | None  # None: there are too few units
    high: float | None

    def bounds(self, name: str, digits: int = 2) -> dict[str, float | None]:
        """As keys of metrics/eval.json."""
        ends = {f"{name}_low": self.low, f"{name}_high": self.high}
        return {key: None if end is None else round(end, digits) for key, end in ends.items()}

    @property
    def verdict(self) -> str:
        """Of a difference."""
        if self.low is not None and self.low > 0:
            return "better"
        if self.high is not None and self.high < 0:
            return "worse"
        return "unclear"


@dataclass(frozen=True)
class Units:
    """The subjects or videos that N values come from."""

    kind: str  # subjects | videos
    unit: np.ndarray  # int64[N]
    weight: np.ndarray  # float64[N]: each value's share of the mean

    @classmethod
    def of(
        cls,
        videos: Sequence[str] | np.ndarray,
        subjects: Sequence[str] | np.ndarray,
        pool: np.ndarray | None = None,
    ) -> Self:
        """Subjects, if there are enough and no video has two; else videos. `pool` is as `Truth.pool`."""
        if len(set(subjects)) >= _FEWEST_SUBJECTS and len(set(zip(videos, subjects, strict=True))) == len(
            set(videos)
        ):
            kind, names = "subjects", subjects
        else:
            kind, names = "videos", videos
        weight = np.ones(len(videos)) if pool is None else 1 / np.bincount(pool)[pool]
        return cls(kind, np.unique(names, return_inverse=True)[1], weight / weight.sum())

    @property
    def count(self) -> int:
        return len(np.bincount(self.unit))

    @property
    def enough(self) -> bool:
        return self.count >= FEWEST_UNITS

    def __str__(self) -> str:
        return f"{self.count} {self.kind.removesuffix('s') if self.count == 1 else self.kind}"

    def score(self, right: np.ndarray, *, trials: int | None = None) -> Estimate:
        """In percent, of values in [0, 1]. It is Wilson's interval, for as many trials as the spread implies.

        `trials` is the most that could be independent, where that is fewer than N.
        """
        mean = float(np.clip(self.weight @ right, 0, 1))
        if not self.enough:
            return Estimate(100 * mean, None, None)
        most = trials or self._independent
        if 1e-9 < mean < 1 - 1e-9:
            slack = max(self._margin(right) ** 2 / (mean * (1 - mean)), _Z_FLOOR**2 / most)
        else:  # all right or all wrong: there is no spread to measure
            slack = self._t**2 / most
        centre = (mean + slack / 2) / (1 + slack)
        half = float(np.sqrt(slack * mean * (1 - mean) + slack**2 / 4)) / (1 + slack)
        return Estimate(100 * mean, 100 * max(centre - half, 0), 100 * min(centre + half, 1))

    def difference(self, ours: np.ndarray, theirs: np.ndarray) -> Estimate:
        """In points, between two predictors' values in [0, 1] on the same samples."""
        gain = ours.astype(float) - theirs
        mean = float(self.weight @ gain)
        if not self.enough:
            return Estimate(100 * mean, None, None)
        # One more disagreement than was seen is allowed for, so that a few lucky samples prove nothing.
        variance = self.weight @ (gain - mean) ** 2 + 1 / self._independent
        half = max(self._margin(gain), _Z_FLOOR * float(np.sqrt(variance / self._independent)))
        return Estimate(100 * mean, 100 * max(mean - half, -1), 100 * min(mean + half, 1))

    def amount(self, values: np.ndarray) -> Estimate:
        """Of values that cannot be negative, in their own unit."""
        mean = float(self.weight @ values)
        if not self.enough:
            return Estimate(mean, None, None)
        half = self._margin(values)
        return Estimate(mean, max(mean - half, 0), mean + half)

    @property
    def _independent(self) -> float:
        """How many samples of equal weight these would be worth, if they were independent."""
        return float(1 / (self.weight @ self.weight))

    @property
    def _t(self) -> float:
        return float(stdtrit(self.count - 1, 0.975))

    def _margin(self, values: np.ndarray) -> float:
        sums, weights = np.bincount(self.unit, self.weight * values), np.bincount(self.unit, self.weight)
        without_each = (sums.sum() - sums) / (1 - weights)
        return self._t * float(np.sqrt((self.count - 1) * without_each.var()))

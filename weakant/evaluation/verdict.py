"""Whether the model beats the majority baseline, and how to say it."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from weakant.evaluation.intervals import FEWEST_UNITS, Estimate, Units
from weakant.evaluation.metrics import Truth, hits

_TOP5_FROM_CLASSES = 11  # with fewer, five guesses cover half of the classes or more


@dataclass(frozen=True)
class Verdict:
    gain: Estimate  # of top-1 over the majority's, in points
    over_chance: Estimate  # and over the model's own guesses, dealt to the samples at random
    units: Units

    @classmethod
    def of(cls, truth: Truth, top: np.ndarray) -> Self:
        """For the predicted actions [rounds, N, 5]."""
        answers, units = truth.answers(), truth.units
        right = hits(top, answers, 1).mean(0)
        majority = hits(truth.baseline_guesses()["majority"], answers, 1)
        shares = np.bincount(answers, units.weight, minlength=len(truth.labels) + 1)
        by_chance = shares[top[..., 0]].mean(0)
        return cls(units.difference(right, majority), units.difference(right, by_chance), units)

    @property
    def word(self) -> str:
        """Among evenly common classes, the commonest in training tends to be the rarest in the test split.

        Guessing then beats the majority, so `better` also has to beat chance.
        """
        if self.gain.verdict == "better" and self.over_chance.verdict != "better":
            return "unclear"
        return self.gain.verdict

    @property
    def sentence(self) -> str:
        gain, baseline = self.gain, "always guessing the commonest action"
        if not self.units.enough:
            return (
                f"It is unclear whether the model beats {baseline}: {gain.mean:+.1f} points, but on "
                f"{self.units}, too few for an interval. It takes at least {FEWEST_UNITS} held-out videos."
            )
        figures = f"{gain.mean:+.1f} points (95% interval {gain.low:+.1f} to {gain.high:+.1f}, {self.units})"
        if self.word != "unclear":
            return f"The model is {self.word} than {baseline}: {figures}."
        if gain.verdict == "better":
            return (
                f"It is unclear whether the model has learned anything. It beats {baseline} by {figures}, "
                "but so could guessing at random."
            )
        return f"It is unclear whether the model beats {baseline}: {figures}."


def shows_top5(truth: Truth) -> bool:
    """Whether top-5 says enough to be in a headline."""
    return len(truth.labels) >= _TOP5_FROM_CLASSES


def with_interval(scores: dict, name: str, digits: int = 1) -> str:
    """A score of metrics/eval.json, as `41.2 (35.0 to 47.9)`."""
    mean, low, high = scores[name], scores[f"{name}_low"], scores[f"{name}_high"]
    if low is None:
        return f"{mean:.{digits}f}"
    return f"{mean:.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"

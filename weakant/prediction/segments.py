"""Merge a timeline of predictions into segments, without flicker."""

from collections.abc import Iterable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from weakant.datasets import exports
from weakant.prediction.records import Guess, Prediction

_SWITCH = 0.5  # what a change of label costs, in steps of full confidence; so one step alone never pays


class Step(NamedTuple):
    """All that a segment needs of a prediction, which is little enough to keep for hours."""

    start: float
    stop: float
    current: Guess
    next: Guess
    familiar: bool

    @classmethod
    def of(cls, p: Prediction) -> "Step":
        return cls(p.start, p.stop, p.current, p.next[0], p.familiar is not False)


def merge(video: str, steps: Iterable[Step]) -> list[exports.PredictedSegment]:
    """A row for each action, and for each stretch of `no action`. A gap in the steps ends a row."""
    rows: list[exports.PredictedSegment] = []
    stretch: list[Step] = []
    for step in steps:
        if stretch and step.start > stretch[-1].stop + 1e-3:
            rows += _rows(video, stretch)
            stretch = []
        stretch.append(step)
    return rows + _rows(video, stretch) if stretch else rows


def _rows(video: str, steps: list[Step]) -> list[exports.PredictedSegment]:
    rows = []
    for label, run in groupby(zip(_smoothed(steps), steps, strict=True), lambda pair: pair[0]):
        own = [step for _, step in run]
        agreeing = [step for step in own if step.current.label == label]
        probability = round(sum(step.current.probability for step in agreeing) / len(own), 4)
        familiar = bool(np.mean([step.familiar for step in own]) >= 0.5)
        rows.append(
            exports.PredictedSegment(
                video, own[0].start, own[-1].stop, label, probability, *(agreeing or own)[-1].next, familiar
            )
        )
    return rows


def _smoothed(steps: list[Step]) -> list[str]:
    """The labels that agree best with the steps' confidences, less a cost for each change (Viterbi)."""
    scores = {steps[0].current.label: 0.0}
    came_from: list[str] = []  # for each step: the label before it, on the best path that has its own label
    for step in steps:
        best, (label, probability) = max(scores, key=scores.__getitem__), step.current
        switches = scores[best] - _SWITCH > scores.get(label, -np.inf)
        came_from.append(best if switches else label)
        scores[label] = (scores[best] - _SWITCH if switches else scores[label]) + probability
    labels, label = [], max(scores, key=scores.__getitem__)
    for step, before in zip(reversed(steps), reversed(came_from), strict=True):
        labels.append(label)
        label = before if label == step.current.label else label
    if len(labels) > 2:  # at either end, a lone step would pay for only one change
        labels[0], labels[-1] = labels[1], labels[-2]
    return labels[::-1]

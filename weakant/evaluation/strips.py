"""For each held-out video, rows of colour along its time: the true actions, and the predicted ones."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from weakant.datasets.records import NO_ACTION
from weakant.evaluation.moments import Moments

MOST = 300  # strips
_COLUMNS, _COLUMNS_IN_ALL = 800, 60_000  # the second bounds the report's size
_PALETTE = (
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22", "#17becf"),
    *("#393b79", "#ffbb78", "#98df8a", "#ff9896", "#c5b0d5", "#7b4173", "#006d5b", "#ffe119", "#aec7e8"),
)
_OTHER, _PAUSE = ("any other action", "#666666"), (NO_ACTION, "#88888840")
_RIGHT, _WRONG = ("right", "#88888840"), ("wrong", "currentColor")

Key = tuple[str, str]  # a label and its colour


class Strip(NamedTuple):
    name: str
    start_s: float
    stop_s: float
    columns: int
    rows: dict[str, dict[Key, str]]  # by title, an SVG path for each colour
    legend: list[Key]  # empty where all strips share one


def shared_legend(labels: Sequence[str]) -> list[Key]:
    """Empty if there are too many classes. Each strip then colours its own commonest."""
    return [*zip(labels, _PALETTE, strict=False), _PAUSE] if len(labels) <= len(_PALETTE) else []


def of(moments: Moments, labels: Sequence[str]) -> list[Strip]:
    """The first round's, for each subject in each video."""
    tracks = defaultdict(list)
    for n in np.argsort(moments.span_s[:, 0], kind="stable").tolist():
        tracks[str(moments.video[n]), str(moments.subject[n])].append(n)
    shown = sorted(tracks)[:MOST]
    return [
        _strip(
            ", ".join(filter(None, key)),
            moments,
            np.array(tracks[key]),
            labels,
            min(_COLUMNS, _COLUMNS_IN_ALL // len(shown)),
        )
        for key in shown
    ]


def _strip(name: str, moments: Moments, own: np.ndarray, labels: Sequence[str], columns: int) -> Strip:
    starts, stops = moments.span_s[own].T
    times = starts[0] + (np.arange(columns) + 0.5) / columns * (stops.max() - starts[0])
    latest = np.searchsorted(starts, times, side="right") - 1
    at, is_scored = own[latest], times < stops[latest]
    has_next = is_scored & (moments.next[at] >= 0)

    keys, legend = dict(enumerate(shared_legend(labels))), []
    if not keys:
        counts = np.bincount(moments.current[at][is_scored] + 1, minlength=len(labels) + 2)[1:-1]
        commonest = [c for c in np.argsort(-counts, kind="stable")[: len(_PALETTE)].tolist() if counts[c]]
        keys = {c: (labels[c], colour) for c, colour in zip(commonest, _PALETTE, strict=False)}
        keys[len(labels)] = _PAUSE
        legend = [*keys.values(), _OTHER]

    def row(classes: np.ndarray, known: np.ndarray) -> dict[Key, str]:
        return _paths(np.where(known, classes[at], -1), keys)

    rows = {"True now": row(moments.current, is_scored)}
    if moments.predicted_current is not None:
        rows["Predicted now"] = row(moments.predicted_current[0], is_scored)
    rows["True next"] = row(moments.next, has_next)
    rows["Predicted next"] = row(moments.predicted_next[0], has_next)
    is_wrong = moments.predicted_next[0, at] != moments.next[at]
    rows["Next is wrong"] = _paths(np.where(has_next, is_wrong, -1), {0: _RIGHT, 1: _WRONG})
    return Strip(name, starts[0], stops.max(), columns, rows, legend)


def _paths(values: np.ndarray, keys: dict[int, Key]) -> dict[Key, str]:
    """A horizontal line for each run of equal values. Runs of -1 stay blank."""
    edges = np.flatnonzero(np.diff(values, prepend=-2, append=-2)).tolist()
    paths: dict[Key, str] = defaultdict(str)
    for start, stop in pairwise(edges):
        if values[start] >= 0:
            paths[keys.get(int(values[start]), _OTHER)] += f"M{start} 0H{stop}"
    return dict(paths)

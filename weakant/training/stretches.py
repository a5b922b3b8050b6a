"""The steps that a forecaster may learn from, and those that it is scored on."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from weakant.datasets import task
from weakant.datasets.grid import Grid, Labels, Pauses
from weakant.model.reasoner import MEMBERS


@dataclass(frozen=True)
class Stretch:
    """Consecutive steps of one track. The forecaster starts each with an empty past."""

    video: str
    subject: str
    rows: range  # of the features
    labels: Labels
    fold: int = 0  # the inner fold, which one member of the forecaster does not learn from

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, part: slice) -> Self:
        return replace(self, rows=self.rows[part], labels=self.labels[part])


def training_stretches(
    grid: Grid, steps: Mapping[str, range], damaged: np.ndarray, train: np.ndarray
) -> list[Stretch]:
    """The steps of the segments `train`, without those that show any other segment of the same video.

    A step belongs to the segment begun last. One more step is left out on each side of the others.
    """
    segments = grid.segments
    is_train = np.isin(np.arange(len(segments) + 1), train)  # the last stands for "no segment"
    pauses = Pauses.usual_in([segments[i] for i in train])
    tracks = defaultdict(list)
    for track in task.tracks(segments):
        tracks[segments[track[0]].video].append(track)
    stretches = []
    for video in sorted({segments[i].video for i in train}):
        rows = steps[video]
        ends = np.arange(1, len(rows) + 1) * grid.step_s
        free = np.ones(len(rows), bool)
        for other in (segments[i] for track in tracks[video] for i in track if not is_train[i]):
            free[slice(*np.searchsorted(ends, [other.start - grid.step_s, other.stop + 2 * grid.step_s]))] = (
                False
            )
        for track in tracks[video]:
            labels, broken = grid.labels(track, len(rows), pauses), damaged[rows.start : rows.stop]
            labels = labels.forget(current=broken, next=broken | ~is_train[labels.next_segment])
            whole = Stretch(video, segments[track[0]].subject, rows, labels)
            stretches += [whole[run] for run in _runs(free & is_train[labels.owner] & (labels.current >= 0))]
    return _with_inner_folds(stretches)


def _runs(marked: np.ndarray) -> list[slice]:
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False))
    return [slice(start, stop) for start, stop in edges.reshape(-1, 2).tolist()]


def _with_inner_folds(stretches: Sequence[Stretch]) -> list[Stretch]:
    """By subject, or else by video, or else by parts of each stretch."""
    for groups in [s.subject for s in stretches], [s.video for s in stretches]:
        number = {name: n for n, name in enumerate(sorted(set(groups)))}
        if len(number) >= MEMBERS:
            return [
                replace(s, fold=number[name] % MEMBERS) for s, name in zip(stretches, groups, strict=True)
            ]
    parts = [
        replace(
            stretch[len(stretch) * k // MEMBERS : len(stretch) * (k + 1) // MEMBERS], fold=(n + k) % MEMBERS
        )
        for n, stretch in enumerate(stretches)
        for k in range(MEMBERS)
    ]
    return [part for part in parts if len(part)]

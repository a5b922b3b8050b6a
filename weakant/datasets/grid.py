"""The regular grid that the forecaster steps along, and what is true at each step.

Step k of a video covers [k * step_s, (k + 1) * step_s). Its answers are about the last instant of
that stretch, and use nothing later.

Time outside every labelled segment is `no action`, unless the stretch is so long that it was
probably never annotated; see `Pauses`. Such a stretch is unknown, and so is what follows the action
before it. A segment with an empty label is always `no action`, since somebody marked it.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import NamedTuple, Self

import numpy as np

from weakant.datasets import task
from weakant.datasets.records import Segment, classes_of

UNKNOWN = -1
_ROUND_STEPS_S = 0.1, 0.2, 0.25, 0.5, 1.0
_INSTANT_S = 1e-6
_TIMES_THE_USUAL = 3
_ALWAYS_A_PAUSE_S = 30.0  # between two segments


def choose_step(segments: Sequence[Segment]) -> float:
    """The longest round step that fits twice into three quarters of the actions."""
    lengths = [segment.stop - segment.start for segment in segments if segment.label]
    half_s = np.percentile(lengths, 25) / 2 if lengths else np.inf
    return max((s for s in _ROUND_STEPS_S if s <= half_s + _INSTANT_S), default=_ROUND_STEPS_S[0])


def steps_until(time_s: float, step_s: float) -> int:
    """How many steps have ended at this time."""
    return int((time_s + _INSTANT_S) / step_s)


class Pauses(NamedTuple):
    """The longest stretches without a segment that are still `no action`."""

    at_an_end_s: float  # before a video's first segment, or after its last
    between_s: float

    @classmethod
    def usual_in(cls, segments: Sequence[Segment]) -> Self:
        """Three times the gap that nine in ten gaps stay under, or the median segment if that is longer."""
        gaps = [0.0]
        for track in task.tracks(segments):
            starts, stops = np.array([(segments[i].start, segments[i].stop) for i in track]).T
            gaps += (starts[1:] - np.maximum.accumulate(stops)[:-1]).tolist()
        length_s = np.median([segment.stop - segment.start for segment in segments])
        longest_s = _TIMES_THE_USUAL * float(max(np.percentile(gaps, 90, method="lower"), length_s))
        return cls(longest_s, max(longest_s, _ALWAYS_A_PAUSE_S))


@dataclass(frozen=True)
class Labels:
    """What is true at consecutive steps of one track: one subject in one video.

    Classes are places in `actions_of(segments)`, and `no action` is the one after the last.
    """

    current: np.ndarray  # int64[S]: of overlapping actions, the one begun last; or UNKNOWN
    next: np.ndarray  # int64[S]: the first to start from the step's end on; or UNKNOWN
    wait_s: np.ndarray  # float64[S]: from the step's end until `next` starts; or NaN
    current_segment: np.ndarray  # int64[S]: indices into the segments, or -1
    next_segment: np.ndarray
    owner: np.ndarray  # int64[S]: the segment begun last, or else the first; it decides the step's fold

    def __len__(self) -> int:
        return len(self.current)

    def __getitem__(self, which: np.ndarray | slice) -> Self:
        return type(self)(*(getattr(self, column.name)[which] for column in fields(self)))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(p, column.name) for p in parts]) for column in fields(cls)))

    def forget(self, *, current: np.ndarray, next: np.ndarray) -> Self:
        """The same, but with the current or the next action unknown at the marked steps."""
        return type(self)(
            np.where(current, UNKNOWN, self.current),
            np.where(next, UNKNOWN, self.next),
            np.where(next, np.nan, self.wait_s),
            np.where(current, -1, self.current_segment),
            np.where(next, -1, self.next_segment),
            self.owner,
        )


class Grid:
    """The steps of a dataset's videos."""

    def __init__(self, segments: Sequence[Segment], step_s: float, target: str) -> None:
        self.segments, self.step_s, self.different = segments, step_s, target == "next_different"
        self.classes = classes_of(segments)["action"]
        self.no_action = int(self.classes.max()) + 1

    def labels(self, track: Sequence[int], count: int, pauses: Pauses) -> Labels:
        """For the first `count` steps of the video of a track, which is one of `task.tracks`."""
        indices = np.asarray(track)
        starts, stops = np.array([(self.segments[i].start, self.segments[i].stop) for i in track]).T
        ends = np.arange(1, count + 1) * self.step_s
        instants = ends - _INSTANT_S
        labelled = self.classes[indices] >= 0

        under_way = np.full(count, -1)
        for i, start, stop in zip(indices[labelled], starts[labelled], stops[labelled], strict=True):
            under_way[slice(*np.searchsorted(instants, [start, stop]))] = i
        current = np.where(under_way >= 0, self.classes[under_way], self.no_action)

        actions = np.append(indices[labelled], -1)  # -1 stands for "none is left"
        place = np.searchsorted(starts[labelled], instants)
        if self.different:
            repeats = self.classes[actions[place]] == current
            changes = 1 + np.flatnonzero(np.diff(self.classes[actions]))
            place[repeats] = changes[np.searchsorted(changes, place[repeats], side="right")]
        next_start = np.append(starts[labelled], np.nan)[place]
        owner = indices[(np.searchsorted(starts, instants) - 1).clip(0)]
        following = actions[place]
        found = Labels(
            current, self.classes[following], (next_start - ends).clip(0), under_way, following, owner
        )

        unknown, cut_off = np.full(count, not labelled.any()), np.zeros(count, bool)
        for start, stop in _not_annotated(starts, stops, count * self.step_s, pauses):
            unknown |= (start <= instants) & (instants < stop)
            cut_off |= (instants < stop) & (next_start >= stop)
        return found.forget(current=unknown, next=unknown | cut_off)


def _not_annotated(starts: np.ndarray, stops: np.ndarray, end_s: float, pauses: Pauses) -> np.ndarray:
    """The start and stop [N, 2] of each stretch without a segment that is too long for a pause."""
    gaps = np.stack([np.append(0, np.maximum.accumulate(stops)), np.append(starts, end_s)], axis=1)
    limits = np.full(len(gaps), pauses.between_s)
    limits[[0, -1]] = pauses.at_an_end_s
    return gaps[gaps[:, 1] - gaps[:, 0] > limits]

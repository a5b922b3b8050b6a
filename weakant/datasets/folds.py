"""Which samples a model may learn from, and which it is scored on."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from weakant.datasets.records import Dataset, Segment
from weakant.datasets.task import Observation, tracks
from weakant.errors import WeakantError

_LEAVE_ONE_OUT_UP_TO, _FOLDS = 7, 5


@dataclass(frozen=True)
class Fold:
    """Indices of segments, and so of their observations. Only those with a target are samples."""

    name: str
    train: np.ndarray
    test: np.ndarray


def make_folds(dataset: Dataset, seen: Sequence[Observation]) -> list[Fold]:
    """By the dataset's own folds, else by `split`, `subject`, whole videos, or stretches of time."""
    segments = dataset.segments
    is_sample = np.array([observation.target >= 0 for observation in seen])
    videos, splits = np.array([s.video for s in segments]), np.array([s.split for s in segments])
    if dataset.splits:
        masks = [(s.name, np.isin(videos, s.train), np.isin(videos, s.test)) for s in dataset.splits]
    elif any(splits):
        scored = "test" if "test" in splits else "val"
        masks = [(scored, np.isin(splits, ["train", "val"]) & (splits != scored), splits == scored)]
    else:
        groups = _groups(segments, is_sample)
        names = sorted(set(groups[is_sample].tolist()))
        count = len(names) if len(names) <= _LEAVE_ONE_OUT_UP_TO else _FOLDS
        tests = [np.isin(groups, names[k::count]) for k in range(count)]
        masks = [
            (names[k] if count == len(names) else f"fold {k + 1}", ~test, test)
            for k, test in enumerate(tests)
        ]
    folds = []
    for name, train, test in masks:
        if (scored_samples := np.flatnonzero(test & is_sample)).size:
            usable = train & apart(segments, seen, [seen[i] for i in np.flatnonzero(test).tolist()])
            if any(splits) and (train & is_sample).any() and not (usable & is_sample).any():
                raise WeakantError(
                    f"nothing is left to train on: every training sample shares frames with the {name} "
                    f"split, as in {videos[train & is_sample][0]}. Give people who are filmed together "
                    "the same split, or remove the split column"
                )
            folds.append(Fold(name, np.flatnonzero(usable), scored_samples))
    return folds


def apart(
    segments: Sequence[Segment], seen: Sequence[Observation], others: Sequence[Observation]
) -> np.ndarray:
    """Which of `seen` share neither a frame nor a labelled segment with `others`: bool[len(seen)]."""
    taken: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for other in others:
        if other.window:
            taken[segments[other.segment].video].append(other.window)
    starts, latest_ends = {}, {}
    for video, windows in taken.items():
        windows.sort()
        starts[video] = [start for start, _ in windows]
        latest_ends[video] = list(accumulate((end for _, end in windows), max))
    theirs = {other.segment for other in others}

    def is_apart(observation: Observation) -> bool:
        if observation.target in theirs or observation.current in theirs:
            return False
        video = segments[observation.segment].video
        if not observation.window or video not in taken:
            return True
        start, end = observation.window
        begun = bisect_left(starts[video], end)
        return begun == 0 or latest_ends[video][begun - 1] <= start

    return np.array([is_apart(observation) for observation in seen], bool)


def hold_out(segments: Sequence[Segment], samples: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Which of the training `samples` only decide when to stop: whole videos, where there are several."""
    given = np.array([segments[i].split == "val" for i in samples])
    if given.any() and not given.all():
        return given
    groups = np.array([segments[i].video for i in samples])
    if len(set(groups)) == 1:
        groups = _stretches(len(samples))
    names, sizes = np.unique(groups, return_counts=True)
    order = np.random.default_rng(seed).permutation(len(names))
    count = 1 + np.abs(np.cumsum(sizes[order])[:-1] - share * len(samples)).argmin()
    return np.isin(groups, names[order[:count]])


def _groups(segments: Sequence[Segment], is_sample: np.ndarray) -> np.ndarray:
    for groups in _parties(segments), np.array([s.video for s in segments]):
        if len(set(groups[is_sample])) > 1:
            return groups
    return _stretches(len(segments))


def _parties(segments: Sequence[Segment]) -> np.ndarray:
    """Each segment's subject. People who are filmed at the same time are tested together, as `ann+bo`."""
    party = {segment.subject: {segment.subject} for segment in segments}
    spans = [
        (segments[t[0]].video, segments[t[0]].start, max(segments[i].stop for i in t), segments[t[0]].subject)
        for t in tracks(segments)
    ]
    last_video, last_stop, last_subject = None, 0.0, ""
    for video, start, stop, subject in sorted(spans):
        if video == last_video and start < last_stop:
            joined = party[subject] | party[last_subject]
            party |= dict.fromkeys(joined, joined)
            stop = max(stop, last_stop)
        last_video, last_stop, last_subject = video, stop, subject
    names = {subject: "+".join(sorted(members)) for subject, members in party.items()}
    return np.array([names[segment.subject] for segment in segments])


def _stretches(count: int) -> np.ndarray:
    return np.array([f"stretch {1 + i * _FOLDS // count}" for i in range(count)])

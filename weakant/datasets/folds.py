"""Which samples a model may learn from, and which it is scored on."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from weakant.datasets.records import Dataset, Segment
from weakant.datasets.task import Observation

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
        sides = [(s.name, np.isin(videos, s.train), np.isin(videos, s.test)) for s in dataset.splits]
    elif any(splits):
        scored = "test" if "test" in splits else "val"
        sides = [(scored, np.isin(splits, ["train", "val"]) & (splits != scored), splits == scored)]
    else:
        groups = _groups(segments, is_sample)
        names = sorted(set(groups[is_sample].tolist()))
        count = len(names) if len(names) <= _LEAVE_ONE_OUT_UP_TO else _FOLDS
        tests = [np.isin(groups, names[k::count]) for k in range(count)]
        sides = [
            (names[k] if count == len(names) else f"fold {k + 1}", ~test, test)
            for k, test in enumerate(tests)
        ]
    folds = []
    for name, train, test in sides:
        if (scored_samples := np.flatnonzero(test & is_sample)).size:
            train = train & apart(segments, seen, [seen[i] for i in np.flatnonzero(test).tolist()])
            folds.append(Fold(name, np.flatnonzero(train), scored_samples))
    return folds


def apart(
    segments: Sequence[Segment], seen: Sequence[Observation], others: Sequence[Observation]
) -> np.ndarray:
    """Which of `seen` share neither a frame nor a labelled segment with `others`: bool[len(seen)]."""
    taken: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for other in others:
        taken[segments[other.segment].video] += [other.window] if other.window else []
    spans = {video: np.array(windows).reshape(-1, 2).T for video, windows in taken.items()}
    theirs = {other.segment for other in others}

    def is_apart(observation: Observation) -> bool:
        if (video := segments[observation.segment].video) not in spans:
            return True
        (starts, ends), (start, end) = spans[video], observation.window or (0, 0)
        return (
            theirs.isdisjoint((observation.target, observation.current))
            and not ((starts < end) & (start < ends)).any()
        )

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
    for groups in np.array([s.subject for s in segments]), np.array([s.video for s in segments]):
        if len(set(groups[is_sample])) > 1:
            return groups
    return _stretches(len(segments))


def _stretches(count: int) -> np.ndarray:
    return np.array([f"stretch {1 + i * _FOLDS // count}" for i in range(count)])

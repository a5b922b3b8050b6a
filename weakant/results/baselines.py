"""Two predictors that see labels and no video. Every result stands beside them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from weakant.annotations.folds import Fold
from weakant.annotations.records import Segment
from weakant.annotations.task import Observation

TOP = 5


def classes_of(segments: Sequence[Segment]) -> dict[str, np.ndarray]:
    """For each head, the class of each segment. One more entry makes the index -1 give -1."""
    number = {label: n for n, label in enumerate(sorted({s.label for s in segments if s.label}))}
    classes = {"action": [number.get(segment.label, -1) for segment in segments]}
    if any(segment.verb >= 0 for segment in segments):
        classes |= {"verb": [s.verb for s in segments], "noun": [s.noun for s in segments]}
    return {head: np.array([*values, -1]) for head, values in classes.items()}


def predict(classes: np.ndarray, seen: Sequence[Observation], folds: Sequence[Fold]) -> dict[str, np.ndarray]:
    """Each baseline's best classes int64[N, TOP], for the test samples of one fold after another.

    `majority` ranks the training targets by count. `markov` is told the true current class, and
    ranks what followed it in training; the majority's order breaks ties and fills up.
    """
    current, target = classes[[o.current for o in seen]], classes[[o.target for o in seen]]
    majority, markov = [], []
    for fold in folds:
        train = fold.train[target[fold.train] >= 0]
        overall = Counter(target[train].tolist())
        order = sorted(overall, key=lambda c: (-overall[c], c))
        following: dict[int, Counter] = defaultdict(Counter)
        for now, then in zip(current[train].tolist(), target[train].tolist(), strict=True):
            following[now][then] += 1
        best = {}
        for now in set(current[fold.test].tolist()):
            counts = following[now]
            ranked = sorted(counts, key=lambda c: (-counts[c], -overall[c], c))
            best[now] = [*dict.fromkeys(ranked[:TOP] + order[: 2 * TOP]), *[-1] * TOP][:TOP]
        majority += [[*order, *[-1] * TOP][:TOP]] * len(fold.test)
        markov += [best[now] for now in current[fold.test].tolist()]
    return {"majority": np.array(majority), "markov": np.array(markov)}

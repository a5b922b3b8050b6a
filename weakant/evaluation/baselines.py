"""Two predictors that see labels and no video. Every result stands beside them."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from weakant.datasets.folds import Fold
from weakant.datasets.task import TOP, Observation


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

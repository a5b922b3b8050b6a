"""The report's tables of where the model is right and wrong. Scores are percentages, over all rounds."""

from collections import Counter
from itertools import pairwise
from typing import Any

import numpy as np

from weakant.evaluation.metrics import Truth, hits
from weakant.evaluation.moments import Moments

Row = dict[str, Any]
_CONFUSIONS = 10
_WAITS_S = 0, 0.5, 1, 2, 5, 10, 30, 60


def by_class(truth: Truth, top: np.ndarray) -> list[Row]:
    """The commonest first."""
    answers = truth.answers()
    rows = _means(answers, {f"top{k}": hits(top, answers, k).mean(0) for k in (1, 5)})
    return sorted(({"label": truth.labels[c], **row} for c, row in rows.items()), key=lambda r: -r["count"])


def by_video(truth: Truth, top: np.ndarray) -> list[Row]:
    """The worst first."""
    answers = truth.answers()
    right = {name: hits(guesses, answers, 1) for name, guesses in truth.baseline_guesses().items()}
    rows = _means(truth.origins(truth.samples)[0], {"top1": hits(top, answers, 1).mean(0), **right})
    return sorted(({"video": video, **row} for video, row in rows.items()), key=lambda row: row["top1"])


def by_wait(moments: Moments) -> list[Row]:
    """By the time until the next action starts."""
    timed = moments.next >= 0
    right = {
        "top1": (moments.predicted_next == moments.next).mean(0)[timed],
        "majority": (moments.majority == moments.next)[timed],
    }
    names = [f"{a:g} to {b:g} s" for a, b in pairwise(_WAITS_S)] + [f"{_WAITS_S[-1]} s or more"]
    rows = _means(np.digitize(moments.wait_s[timed].round(6), _WAITS_S) - 1, right)
    return [{"wait": names[n], **row} for n, row in rows.items()]


def confusions(truth: Truth, top: np.ndarray) -> list[Row]:
    answers, labels, guesses = truth.answers(), truth.labels, top[..., 0]
    counts, is_wrong = np.bincount(answers), guesses != answers
    pairs = Counter(zip(np.broadcast_to(answers, guesses.shape)[is_wrong], guesses[is_wrong], strict=True))
    return [
        {
            "truth": labels[a],
            "guess": labels[b],
            "count": n / len(top),
            "share": 100 * n / len(top) / counts[a],
        }
        for (a, b), n in pairs.most_common(_CONFUSIONS)
    ]


def _means(groups: np.ndarray, columns: dict[str, np.ndarray]) -> dict[Any, Row]:
    """For each group, its `count` and each column's mean in percent."""
    names, group, counts = np.unique(groups, return_inverse=True, return_counts=True)
    means = {column: 100 * np.bincount(group, values) / counts for column, values in columns.items()}
    return {
        name: {"count": int(counts[n]), **{column: float(values[n]) for column, values in means.items()}}
        for n, name in enumerate(names.tolist())
    }

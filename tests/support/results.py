"""Made-up labels and predictions, in the layout of predictions.h5."""

import numpy as np

from weakant import params
from weakant.datasets.records import Dataset, Segment
from weakant.evaluation.metrics import Truth

TASK = params.check({"task": {"target": "next"}}).task


def truth_of(videos, length_s=2):
    """`videos` has each video's labels, which follow one another without a gap."""
    segments = [
        Segment(f"v{v:03}", n * length_s, (n + 1) * length_s, str(label))
        for v, labels in enumerate(videos)
        for n, label in enumerate(labels)
    ]
    return Truth.of(Dataset(segments), TASK)


def ranked(guesses, classes):
    """One round [1, N, 5], with these first guesses."""
    top = (np.asarray(guesses)[:, None] + np.arange(5)) % classes
    top[:, classes:] = -1
    return top[None]


def right_where(truth, is_right):
    classes = len(truth.labels)
    return ranked(np.where(is_right, truth.answers(), truth.answers() + 1), classes)

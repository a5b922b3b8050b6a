"""Made-up features for a made-up dataset, to test learning without any video."""

import numpy as np
import torch

from weakant.datasets import task
from weakant.datasets.records import Dataset, Segment
from weakant.evaluation import metrics
from weakant.training.cross_validation import CrossValidation
from weakant.training.rounds import run_all
from weakant.training.runs import joined


def dataset_of(labels, tested=2):
    """`labels` holds a sequence for each video. The last few videos are the test split."""
    return Dataset(
        [
            Segment(f"v{v:03}", n, n + 1, str(label), split="test" if v >= len(labels) - tested else "train")
            for v, sequence in enumerate(labels)
            for n, label in enumerate(sequence)
        ]
    )


def study_of(params, dataset, **features):
    """Each of `features` has a row for each segment, which all windows that end in it share."""
    first = {}
    for row, segment in enumerate(dataset.segments):
        first.setdefault(segment.video, row)
    row_of = {
        (video, window): first[video] + int(np.ceil(window[1])) - 1
        for video, windows in task.windows(dataset.segments, params.task).items()
        for window in windows
    }
    tensors = {name: torch.as_tensor(array) for name, array in features.items()}
    torch.set_num_threads(1)
    return CrossValidation(params, dataset, tensors, row_of, torch.device("cpu"))


def top1(params, dataset, **features):
    study = study_of(params, dataset, **features)
    found = joined(run_all(study))
    truth = metrics.Truth.of(dataset, params.task)
    return metrics.score(truth, "action", found["action"], found["action_probability"])["top1"]


def showing(labels, size=16, noise=0.1):
    """Features in which each segment's own label is plain to see."""
    flat = np.ravel(labels)
    return (np.eye(size)[flat] + np.random.default_rng(1).normal(0, noise, (len(flat), size))).astype(
        np.float16
    )


def nearest_object_task(videos=40, length=30, kinds=4):
    """Every frame holds one object of each kind, and the next label is the kind nearest the person."""
    random = np.random.default_rng(0)
    labels = random.integers(kinds, size=(videos, length))
    nearest = np.roll(labels, -1, axis=1).ravel()
    order = np.array([[0, 1 + k, *(1 + random.permutation(np.delete(np.arange(kinds), k)))] for k in nearest])
    looks = random.normal(size=(1 + kinds, 64))
    nodes = looks[order] + random.normal(0, 0.3, (*order.shape, 64))
    reach = np.sort(random.uniform(30, 200, order.shape)) * (order > 0)
    angle = random.uniform(0, 2 * np.pi, order.shape)
    centres = 300 + reach[..., None] * np.stack([np.cos(angle), np.sin(angle)], -1)
    features = {
        "nodes": nodes.astype(np.float16)[:, None],
        "boxes": np.concatenate([centres - 20, centres + 20], -1).astype(np.float32)[:, None],
        "mask": np.ones(order.shape, bool)[:, None],
    }
    return dataset_of(labels, tested=10), features

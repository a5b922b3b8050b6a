"""The cost of what follows extraction, which cannot be measured until the features are there.

The rates were fitted on one machine, and are scaled by how long a small probe takes on this one.
"""

import math
import time
from functools import cache

import numpy as np

from weakant.datasets import folds, task
from weakant.datasets.records import actions_of
from weakant.machine import cores
from weakant.pipeline import dag
from weakant.pipeline.project import Project
from weakant.training.capacity import runs_at_a_time

_PROBE_S = 0.008
_START_S, _TORCH_S = 0.4, 3.0  # of a stage, with DVC's own work; and of importing torch and PyG
# One fit of the forecaster. A cell is one step of one class.
_FIT_S, _BRANCH_S, _BRANCH_STEP_S, _CELL_S = 1.1, 0.45, 1.95e-4, 7e-7
# One epoch of the other models, which take about two patiences to stop.
_BATCH_S, _SAMPLE_S, _PATIENCES = 4e-3, 7e-5, 2
_BRANCH_BYTES, _CLASS_BYTES, _REPORT_BYTES = 2.1e6, 7e3, 1.2e6


def after_s(project: Project, stage: str) -> float:
    """From the end of a stage to the end of the run, if no more frames are to be read."""
    names = list(dag.stages())
    return starting_s(len(names) - 1 - names.index(stage)) + training_s(project)


def starting_s(stages: int) -> float:
    return _pace() * _START_S * stages


def training_s(project: Project) -> float:
    params, dataset = project.params, project.dataset()
    splits = folds.make_folds(dataset, task.observe(dataset.segments, params.task))
    steps, classes = 0.0, len(actions_of(dataset.segments))
    samples = max((len(fold.train) for fold in splits), default=0)
    if params.model.on_grid:
        steps = sum(project.ingested("durations").values()) / params.timeline.step_s
        learned = steps * samples / len(dataset.segments)
        fit_s = _FIT_S + len(params.model.branches) * (_BRANCH_S + _BRANCH_STEP_S * learned)
        fit_s += _CELL_S * learned * classes
    else:
        epochs = min(params.train.max_epochs, _PATIENCES * params.train.patience)
        fit_s = epochs * (_BATCH_S * math.ceil(samples / params.train.batch_size) + _SAMPLE_S * samples)
    at_a_time = min(runs_at_a_time(params.runtime, steps, classes), cores())
    if not params.model.on_grid and params.runtime.device not in ("auto", "cpu"):
        at_a_time = 1
    in_turn = math.ceil(len(splits) * params.train.rounds / at_a_time)
    if len(splits) > 1:  # the model to keep is fitted on everything
        in_turn += 1
    return _pace() * (_TORCH_S + in_turn * fit_s)


def results_bytes(project: Project) -> float:
    """Of the model, the predictions and the report."""
    classes = len(actions_of(project.dataset().segments))
    return len(project.params.model.branches) * (_BRANCH_BYTES + _CLASS_BYTES * classes) + _REPORT_BYTES


def in_words(seconds: float) -> str:
    if seconds < 90:
        return f"{math.ceil(seconds)} s"
    if seconds < 600:
        return f"{seconds / 60:.1f} min"
    hours, minutes = divmod(round(seconds / 60), 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


@cache
def _pace() -> float:
    """Above 1 on a slower machine. Like training, the probe is small products with Python between them."""
    x, times = np.full((32, 64), 1 / 64, np.float32), []
    for _ in range(5):
        start = time.perf_counter()
        for _ in range(2000):
            np.maximum(x @ x.T, 0).sum()
        times.append(time.perf_counter() - start)
    return min(times) / _PROBE_S

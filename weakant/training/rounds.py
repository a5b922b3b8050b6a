"""Run every round of every fold, each on a core of its own."""

from collections.abc import Iterator
from typing import Any

import torch
from tqdm import tqdm

from weakant import processes
from weakant.machine import keep_freed_memory
from weakant.training.capacity import runs_at_a_time

_forked: Any = None  # what the worker processes inherit, mapped features and all


def run_all(training: Any) -> list[Any]:
    """For a `CrossValidation` or a `Forecasting`. Each run has its own seed, so order changes nothing."""
    jobs = [
        (fold, round) for round in range(training.params.train.rounds) for fold in range(len(training.folds))
    ]
    return list(tqdm(_spread(training, jobs), "train", len(jobs), unit="run", disable=None))


def _spread(training: Any, jobs: list[tuple[int, int]]) -> Iterator[Any]:
    """These small models keep one core busy far better than several."""
    steps = sum(map(len, getattr(training, "steps", {}).values()))
    workers = min(runs_at_a_time(training.params.runtime, steps, len(training.actions)), len(jobs))
    if training.device.type != "cpu" or workers == 1:
        yield from (training.run(*job) for job in jobs)
        return
    global _forked
    _forked = training
    with processes.pool(workers, "fork", _prepare) as pool:
        yield from pool.map(_run_forked, jobs)


def _prepare(_: int) -> None:
    torch.set_num_threads(1)
    keep_freed_memory()


def _run_forked(job: tuple[int, int]) -> Any:
    return _forked.run(*job)

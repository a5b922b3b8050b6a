"""Run every round of every fold, each on a core of its own."""

import sys
from collections.abc import Iterator
from typing import Any

import torch
from tqdm import tqdm

from weakant import processes
from weakant.machine import cores, keep_freed_memory

_forked: Any = None  # what the worker processes inherit, mapped features and all


def run_all(training: Any) -> list[Any]:
    """For a `CrossValidation` or a `Forecasting`. Each run has its own seed, so order changes nothing."""
    jobs = [
        (fold, round) for round in range(training.params.train.rounds) for fold in range(len(training.folds))
    ]
    return list(tqdm(_spread(training, jobs), "train", len(jobs), unit="run", disable=None))


def _spread(training: Any, jobs: list[tuple[int, int]]) -> Iterator[Any]:
    """These small models keep one core busy far better than several."""
    workers = training.params.runtime.workers
    workers = min(workers if isinstance(workers, int) else cores(), len(jobs))
    if training.device.type != "cpu" or sys.platform != "linux" or workers == 1:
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

"""A training split, as the pieces that each part of the forecaster learns from."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from weakant.datasets.grid import Labels
from weakant.model.layers import Features
from weakant.training.order import Runs
from weakant.training.stretches import Stretch

CHUNK = 1024  # steps at a time, which bounds the memory that many classes take
_FEWEST_CHOSEN = 16
_MOST_EMPHASIS = 20


class Answers(NamedTuple):
    """What is to be learned at some steps. Classes are the model's own; -1 and NaN are unknown."""

    current: Tensor
    latest: Tensor
    history: Tensor
    next: Tensor
    wait_s: Tensor
    weight: Tensor  # less for each step of a long action or pause, with a mean of 1
    emphasis: Tensor  # 0 except where a sample of the task is read, with a mean of at most 1
    class_weight: Tensor  # less for each step of a common current action, with a mean of 1
    fold: Tensor

    @property
    def next_weight(self) -> Tensor:
        return (self.weight + self.emphasis) / 2

    def take(self, which: Tensor | slice) -> "Answers":
        return Answers(*(column[which] for column in self))


@dataclass
class Lessons:
    """All training steps, one stretch after another. A piece is a slice of them within one stretch."""

    features: Features
    rows: Tensor  # of the features
    answers: Answers
    stretches: list[slice]
    random: np.random.Generator

    @classmethod
    def of(
        cls, features: Features, stretches: Sequence[Stretch], runs: Runs, read: np.ndarray, seed: int
    ) -> "Lessons":
        labels = Labels.join([stretch.labels for stretch in stretches])
        lengths = [len(stretch) for stretch in stretches]
        run = runs.take(np.repeat(np.arange(len(runs.steps)), runs.steps))  # of each step
        rows = np.concatenate([stretch.rows for stretch in stretches])
        is_read = np.isin(rows, read)
        columns = (
            labels.current,
            run.latest,
            run.history,
            labels.next,
            labels.wait_s.astype(np.float32),
            _less_if_many(run.steps),
            (is_read / max(is_read.mean(), 1 / _MOST_EMPHASIS)).astype(np.float32),
            _less_if_many(np.bincount(labels.current)[labels.current]),
            run.fold,
        )
        stops = np.cumsum(lengths).tolist()
        slices = [slice(stop - length, stop) for stop, length in zip(stops, lengths, strict=True)]
        answers = Answers(*map(torch.from_numpy, columns))
        return cls(features, torch.from_numpy(rows), answers, slices, np.random.default_rng(seed))

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: Tensor | slice) -> Features:
        rows = self.rows[which]
        return {name: x[rows.to(x.device)].cpu() for name, x in self.features.items()}

    def fold_of(self, piece: slice) -> int:
        return int(self.answers.fold[piece.start])

    def excerpt(self, stretch: slice) -> slice:
        """A piece that starts anywhere, as `predict --start` does. Short ones are commoner."""
        length = round((stretch.stop - stretch.start) ** self.random.uniform(0.2, 0.9))
        start = int(self.random.integers(stretch.start, stretch.stop - length + 1))
        return slice(start, start + length)

    def some_stretches(self, steps: int) -> list[slice]:
        """All of them, or else the beginnings of a random choice, with about this many steps."""
        if len(self) <= steps:
            return self.stretches
        longest = steps // min(len(self.stretches), _FEWEST_CHOSEN)
        chosen = [self.stretches[n] for n in self.random.permutation(len(self.stretches))]
        chosen = [slice(piece.start, min(piece.stop, piece.start + longest)) for piece in chosen]
        starts = np.cumsum([0, *(piece.stop - piece.start for piece in chosen[:-1])])
        return [piece for piece, start in zip(chosen, starts, strict=True) if start < steps]


def _less_if_many(counts: np.ndarray) -> np.ndarray:
    return (counts**-0.5 / np.mean(counts**-0.5)).astype(np.float32)


def chunks(piece: slice) -> Iterator[slice]:
    for start in range(piece.start, piece.stop, CHUNK):
        yield slice(start, min(start + CHUNK, piece.stop))

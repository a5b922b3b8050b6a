"""Train over folds and rounds, score each fold's test side, and choose the model to keep."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.functional import pad
from tqdm import tqdm

from weakant import processes
from weakant.datasets import folds, task
from weakant.datasets.records import Dataset, actions_of
from weakant.datasets.task import TOP
from weakant.machine import cores, keep_freed_memory
from weakant.model.layers import Features
from weakant.model.predictor import Predictor
from weakant.params import Params
from weakant.training.examples import Examples
from weakant.training.fitting import Epoch, best_epoch, fit
from weakant.video.timeline import Window


@dataclass
class Run:
    """One round on one fold."""

    fold: int
    round: int
    curves: list[list[Epoch]]
    temperature: np.ndarray
    top: dict[str, tuple[np.ndarray, np.ndarray]]  # by head: classes and probabilities, [N, TOP]
    explanation: tuple[np.ndarray, np.ndarray] | None  # in the first round
    state: dict[str, np.ndarray] | None  # of the model that is to be kept
    classes: list[int]


class CrossValidation:
    def __init__(
        self,
        params: Params,
        dataset: Dataset,
        features: Features,
        row_of: Mapping[tuple[str, Window], int],
        device: torch.device,
    ) -> None:
        self.params, self.segments, self.features, self.device = (params, dataset.segments, features, device)
        length = params.model.length
        self.actions = actions_of(self.segments)
        self.seen = task.observe(self.segments, params.task, history=length - 1)
        self.examples = Examples.of(self.seen, self.segments, row_of, length)
        self.slid = task.slide(self.segments, params.task, params.timeline)
        self.sliding = Examples.of(self.slid, self.segments, row_of)
        self.folds = folds.make_folds(dataset, self.seen)

    def run_all(self) -> list[Run]:
        """Every round of every fold. Each is seeded by itself, so their order changes nothing."""
        jobs = [(f, r) for r in range(self.params.train.rounds) for f in range(len(self.folds))]
        return list(tqdm(_spread(self, jobs), "train", len(jobs), unit="run", disable=None))

    def run(self, fold: int, round: int) -> Run:
        samples, train = self._side(self.folds[fold].train)
        seed = int(np.random.SeedSequence([self.params.train.seed, fold, round]).generate_state(1)[0])
        held_out = folds.hold_out(self.segments, samples, self.params.train.holdout, seed)
        predictor, curves = fit(
            self.params, self.features, self.actions, train, held_out, seed=seed, device=self.device
        )
        rows = self.examples.rows[self.folds[fold].test]
        classes = np.flatnonzero(predictor.numbers_of(self.actions) >= 0).tolist()
        top = {h: _top(p) for h, p in predictor.probabilities(self.features, rows).items()}
        top["action"] = np.array([*classes, -1])[top["action"][0]], top["action"][1]
        explanation = predictor.explain(self.features, rows[:, -1].clip(0)) if round == 0 else None
        kept = round == 0 and len(self.folds) == 1
        state = {name: x.cpu().numpy() for name, x in predictor.state_dict().items()} if kept else None
        return Run(fold, round, curves, predictor.temperature.cpu().numpy(), top, explanation, state, classes)

    def final(self, runs: list[Run]) -> Predictor:
        """With one split, its first round. Under cross-validation, a model fitted on all samples.

        That one has nothing to stop on, so it takes the folds' median epochs and temperature.
        """
        if runs[0].state is not None:
            side = self.folds[0].train
            sizes = {name: x.shape[-1] for name, x in self.features.items()}
            predictor = Predictor(self.params, [self.actions[n] for n in runs[0].classes], sizes)
            predictor.load_state_dict({name: torch.tensor(x) for name, x in runs[0].state.items()})
            predictor.to(self.device).eval()
        else:
            side = np.arange(len(self.seen))
            samples, train = self._side(side)
            epochs = np.median([[best_epoch(curve) for curve in run.curves] for run in runs], axis=0)
            predictor, _ = fit(
                self.params,
                self.features,
                self.actions,
                train,
                np.zeros(len(samples), bool),
                seed=self.params.train.seed,
                device=self.device,
                epochs=np.ceil(epochs).astype(int).tolist(),
            )
            predictor.temperature.copy_(torch.tensor(np.median([run.temperature for run in runs], 0)))
        untouched = [self.seen[i] for i in np.setdiff1d(np.arange(len(self.seen)), side)]
        usable = np.isin([o.segment for o in self.slid], side) & folds.apart(
            self.segments, self.slid, untouched
        )
        torch.manual_seed(self.params.train.seed)
        self._fit_readout(predictor, self.examples[side], self.sliding[usable])
        return predictor

    def _fit_readout(self, predictor: Predictor, whole: Examples, sliding: Examples) -> None:
        """Learn from windows that end with their action (`whole`) and from those that end anywhere.

        The former always end just as the wait runs out, so they teach it only if nothing else can.
        """
        whole = whole[whole.rows[:, -1] >= 0]
        timed = np.isfinite(sliding.wait_s).any()
        wait_s = np.concatenate([whole.wait_s * (np.nan if timed else 1), sliding.wait_s])
        inputs = predictor.describe(self.features, np.concatenate([whole.rows[:, -1], sliding.rows[:, -1]]))
        current = predictor.numbers_of(self.actions)[[*whole.current, *sliding.current]]
        predictor.readout.fit(inputs, *(torch.as_tensor(x, device=self.device) for x in (current, wait_s)))

    def _side(self, side: np.ndarray) -> tuple[np.ndarray, Examples]:
        """A training side's samples, whose history does not reach outside it either."""
        samples = side[self.examples.action[side] >= 0]
        train = self.examples[samples]
        inside = np.isin(train.rows, self.examples.rows[side, -1])
        return samples, replace(train, rows=np.where(inside, train.rows, -1))


def _top(probabilities: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The best classes and their probabilities; -1 and 0 where there are fewer than TOP."""
    best, classes = probabilities.topk(min(TOP, probabilities.shape[1]))
    missing = 0, TOP - best.shape[1]
    return pad(classes, missing, value=-1).cpu().numpy(), pad(best, missing).cpu().numpy()


_forked: CrossValidation  # what the worker processes inherit, mapped features and all


def _prepare(_: int) -> None:
    torch.set_num_threads(1)
    keep_freed_memory()


def _run_forked(job: tuple[int, int]) -> Run:
    return _forked.run(*job)


def _spread(study: CrossValidation, jobs: list[tuple[int, int]]) -> Iterator[Run]:
    """These small models keep one core busy far better than several, so each run gets its own."""
    workers = study.params.runtime.workers
    workers = min(workers if isinstance(workers, int) else cores(), len(jobs))
    if study.device.type != "cpu" or sys.platform != "linux" or workers == 1:
        yield from (study.run(*job) for job in jobs)
        return
    global _forked
    _forked = study
    with processes.pool(workers, "fork", _prepare) as pool:
        yield from pool.map(_run_forked, jobs)

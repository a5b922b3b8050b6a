"""Train over folds and rounds, score each fold's test split, and choose the model to keep."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch.nn.functional import pad

from weakant.datasets import folds, task
from weakant.datasets.records import Dataset, actions_of
from weakant.datasets.task import TOP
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
        *,
        left_out: Collection[int] = (),
    ) -> None:
        self.params, self.segments, self.features, self.device = (params, dataset.segments, features, device)
        length = params.model.length
        self.actions = actions_of(self.segments)
        self.seen = task.observe(self.segments, params.task, history=length - 1, left_out=left_out)
        self.examples = Examples.of(self.seen, self.segments, row_of, length)
        self.folds = folds.make_folds(dataset, self.seen)

    def run(self, fold: int, round: int) -> Run:
        samples, train = self._samples_of(self.folds[fold].train)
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
            split = self.folds[0].train
            sizes = {name: x.shape[-1] for name, x in self.features.items()}
            predictor = Predictor(self.params, [self.actions[n] for n in runs[0].classes], sizes)
            predictor.load_state_dict({name: torch.tensor(x) for name, x in runs[0].state.items()})
            predictor.to(self.device).eval()
        else:
            split = np.arange(len(self.seen))
            samples, train = self._samples_of(split)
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
        torch.manual_seed(self.params.train.seed)
        self._fit_readout(predictor, self.examples[split])
        return predictor

    def predictions(self, runs: list[Run]) -> dict[str, np.ndarray]:
        """Arrays over the test samples of one fold after another; those by head are [rounds, N, 5]."""
        rounds = [[run for run in runs if run.round == r] for r in range(self.params.train.rounds)]
        arrays = {}
        for head in runs[0].top:
            for place, name in enumerate([head, f"{head}_probability"]):
                arrays[name] = np.array([np.concatenate([run.top[head][place] for run in r]) for r in rounds])
        explanations = [run.explanation for run in rounds[0] if run.explanation]
        attention, likeness = (np.concatenate(column) for column in zip(*explanations, strict=True))
        return arrays | {"attention": attention, "likeness": likeness[np.isfinite(likeness)]}

    def _fit_readout(self, predictor: Predictor, examples: Examples) -> None:
        examples = examples[examples.rows[:, -1] >= 0]
        inputs = predictor.describe(self.features, examples.rows[:, -1])
        current = predictor.numbers_of(self.actions)[examples.current]
        predictor.readout.fit(
            inputs, *(torch.as_tensor(x, device=self.device) for x in (current, examples.wait_s))
        )

    def _samples_of(self, split: np.ndarray) -> tuple[np.ndarray, Examples]:
        """A training split's samples, whose history does not reach outside it either."""
        samples = split[self.examples.action[split] >= 0]
        train = self.examples[samples]
        inside = np.isin(train.rows, self.examples.rows[split, -1])
        return samples, replace(train, rows=np.where(inside, train.rows, -1))


def _top(probabilities: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    """The best classes and their probabilities; -1 and 0 where there are fewer than TOP."""
    best, classes = probabilities.topk(min(TOP, probabilities.shape[1]))
    missing = 0, TOP - best.shape[1]
    return pad(classes, missing, value=-1).cpu().numpy(), pad(best, missing).cpu().numpy()

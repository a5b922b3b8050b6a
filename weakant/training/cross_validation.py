"""Train over folds and rounds, score each fold's test split, and choose the model to keep."""

from collections.abc import Collection, Mapping
from dataclasses import replace

import numpy as np
import torch

from weakant.datasets import folds, task
from weakant.datasets.records import Dataset, actions_of
from weakant.model.layers import Features
from weakant.model.predictor import Predictor
from weakant.params import Params
from weakant.training.examples import Examples
from weakant.training.fitting import best_epoch, fit
from weakant.training.runs import Run, top_classes
from weakant.video.timeline import Window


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
        top = top_classes(predictor.probabilities(self.features, rows), predictor.actions, self.actions)
        explanation = predictor.explain(self.features, rows[:, -1].clip(0)) if round == 0 else None
        kept = round == 0 and len(self.folds) == 1
        state = {name: x.cpu().numpy() for name, x in predictor.state_dict().items()} if kept else None
        temperature = predictor.temperature.cpu().numpy()
        return Run(fold, round, predictor.actions, curves, top, explanation, state, temperature)

    def final(self, runs: list[Run]) -> Predictor:
        """With one split, its first round. Under cross-validation, a model fitted on all samples.

        That one has nothing to stop on, so it takes the folds' median epochs and temperature.
        """
        if runs[0].state is not None:
            split = self.folds[0].train
            sizes = {name: x.shape[-1] for name, x in self.features.items()}
            predictor = Predictor(self.params, runs[0].actions, sizes)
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
            predictor.temperature.copy_(
                torch.tensor(np.median(np.array([run.temperature for run in runs]), 0))
            )
        torch.manual_seed(self.params.train.seed)
        self._fit_readout(predictor, self.examples[split])
        return predictor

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

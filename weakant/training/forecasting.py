"""Train the forecaster over folds and rounds, and run it along each fold's test videos."""

import copy
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np
import torch

from weakant.datasets import folds, task
from weakant.datasets.grid import Grid, steps_until
from weakant.datasets.records import Action, Dataset, actions_of
from weakant.errors import WeakantError
from weakant.model.forecaster import Forecaster
from weakant.model.layers import Features
from weakant.model.predictor import summed_by_part
from weakant.model.reasoner import MEMBERS
from weakant.params import Params
from weakant.training import reasoning, recognising
from weakant.training.fitting import Epoch
from weakant.training.lessons import Lessons, chunks
from weakant.training.order import Runs, fit_orders
from weakant.training.runs import Run, Top, top_classes
from weakant.training.stretches import Stretch, training_stretches


@torch.no_grad()
def fit(
    params: Params,
    features: Features,
    actions: Sequence[Action],
    stretches: Sequence[Stretch],
    read: np.ndarray,
    step_s: float,
    seed: int,
) -> tuple[Forecaster, list[Epoch]]:
    """A forecaster of the actions that occur in `stretches`, and the learning curve of its reasoner.

    `read` holds the rows at which the task's training samples are read.
    """
    if not any((stretch.labels.next >= 0).any() for stretch in stretches):
        raise WeakantError(
            "no step of the training split has a next action; "
            f"lower timeline.step_s, which is {step_s:g}, or add segments"
        )
    torch.manual_seed(seed)
    occurring = np.concatenate([(s.labels.current, s.labels.next) for s in stretches], axis=None)
    known = np.setdiff1d(occurring, [-1, len(actions)])
    own = np.full(len(actions) + 2, -1)
    own[[*known, len(actions)]] = np.arange(len(known) + 1)
    stretches = [
        replace(s, labels=replace(s.labels, current=own[s.labels.current], next=own[s.labels.next]))
        for s in stretches
    ]
    runs = Runs.of(stretches, len(known))
    lessons = Lessons.of(features, stretches, runs, read, seed)
    sizes = {name: x.shape[-1] for name, x in features.items()}
    model = Forecaster(params, [actions[n] for n in known], sizes, step_s)
    _count(model, lessons)
    recognising.adapt(model, lessons)

    models = [*(copy.deepcopy(model) for _ in range(MEMBERS)), model]
    fit_orders([member.order for member in models], runs)
    embeddings = recognising.fit_branches(models, lessons)
    rehearsal = reasoning.rehearse(models, lessons, embeddings)
    curve = reasoning.fit_reasoner(model, rehearsal)
    reasoning.calibrate(model, rehearsal)
    model.branch_weights += reasoning.cue_weights(model, rehearsal)
    return model, curve


def _count(model: Forecaster, lessons: Lessons) -> None:
    answers, classes = lessons.answers, len(model.actions)
    counts = torch.bincount(answers.current, minlength=classes + 1)
    model.time_share.copy_((counts + 1) / (counts + 1).sum())
    timed = answers.take(answers.next >= 0)
    counts = torch.bincount(timed.next, timed.weight.square(), minlength=classes)
    model.prior.copy_(counts / counts.sum())
    median_s = timed.wait_s.median()
    model.reasoner.median_wait_s.copy_(median_s)
    model.longest_wait_s.copy_(timed.wait_s.max())
    model.reasoner.wait_scale_s.copy_((timed.wait_s - median_s).abs().mean() + model.step_s / 10)


class Forecasting:
    """`steps` gives each video's rows of `features`. `damaged` marks the rows not to learn from.

    `left_out` is as in `task.observe`. The forecaster is small, and is trained on the CPU.
    """

    def __init__(
        self,
        params: Params,
        dataset: Dataset,
        features: Features,
        steps: Mapping[str, range],
        step_s: float,
        damaged: np.ndarray | None = None,
        *,
        left_out: Collection[int] = (),
    ) -> None:
        self.params, self.dataset, self.segments = params, dataset, dataset.segments
        self.features, self.steps, self.step_s = features, steps, step_s
        count = len(next(iter(features.values())))
        self.damaged = np.zeros(count, bool) if damaged is None else np.asarray(damaged)
        self.device, self.left_out = torch.device("cpu"), left_out
        self.actions = actions_of(self.segments)
        self.seen = task.observe(self.segments, params.task, left_out=left_out)
        self.folds = folds.make_folds(dataset, self.seen)
        self.grid = Grid(self.segments, step_s, params.task.target)

    def run(self, fold: int, round: int) -> Run:
        seed = int(np.random.SeedSequence([self.params.train.seed, fold, round]).generate_state(1)[0])
        model, curve = self.fit(self.folds[fold].train, seed)
        samples = [self.seen[i] for i in self.folds[fold].test]
        top, timeline = self.answer(model, samples)
        rows = np.array([self.row_of(sample) for sample in samples])
        explanation = model.explain(self.features, rows.clip(0)) if round == 0 else None
        kept = round == 0 and len(self.folds) == 1
        state = {name: x.numpy() for name, x in model.state_dict().items()} if kept else None
        timeline["fold"] = np.full(len(timeline["row"]), fold)
        return Run(fold, round, model.actions, [curve], top, explanation, state, timeline=timeline)

    def final(self, runs: Sequence[Run]) -> Forecaster:
        """With one split, its first round. Under cross-validation, a model fitted on everything."""
        if runs[0].state is None:
            return self.fit(np.arange(len(self.segments)), self.params.train.seed)[0]
        sizes = {name: x.shape[-1] for name, x in self.features.items()}
        model = Forecaster(self.params, runs[0].actions, sizes, self.step_s)
        model.load_state_dict({name: torch.from_numpy(x) for name, x in runs[0].state.items()})
        return model

    def fit(self, train: np.ndarray, seed: int) -> tuple[Forecaster, list[Epoch]]:
        stretches = training_stretches(self.grid, self.steps, self.damaged, train)
        read = np.array([self.row_of(self.seen[i]) for i in train])
        return fit(self.params, self.features, self.actions, stretches, read, self.step_s, seed)

    def row_of(self, sample: task.Observation) -> int:
        """The last step that ends at or before the end of a sample's window, or -1."""
        rows = self.steps[self.segments[sample.segment].video]
        count = min(steps_until(sample.window[1], self.step_s), len(rows)) if sample.window else 0
        return rows[count - 1] if count else -1

    def answer(
        self, model: Forecaster, samples: Sequence[task.Observation]
    ) -> tuple[Top, dict[str, np.ndarray]]:
        """Run along each of the samples' videos. Returns `Run.top` and `Run.timeline`."""
        number = {action: n for n, action in enumerate(self.actions)}
        classes = np.array([*(number[action] for action in model.actions), len(self.actions)])
        rows = torch.tensor([self.row_of(sample) for sample in samples])
        chances = model.prior.repeat(len(samples), 1)
        parts = []
        for video in sorted({self.segments[sample.segment].video for sample in samples}):
            state = None
            for chunk in chunks(slice(self.steps[video].start, self.steps[video].stop)):
                forecast, state = model({name: x[chunk].cpu() for name, x in self.features.items()}, state)
                within = (chunk.start <= rows) & (rows < chunk.stop)
                chances[within] = forecast.next[rows[within] - chunk.start]
                part = {"row": np.arange(chunk.start, chunk.stop)}
                for name in "current", "next":
                    chance, best = getattr(forecast, name).max(1)
                    part |= {name: classes[best.numpy()], f"{name}_probability": chance.numpy()}
                parts.append(
                    part | {"wait_s": forecast.wait_s.numpy(), "familiar": forecast.familiar.numpy()}
                )
        by_head = {"action": chances} | summed_by_part(model.actions, chances)
        top = top_classes(by_head, model.actions, self.actions)
        return top, {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

"""Fit one model. It is given the training split alone, so nothing else can shape it."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from weakant.backbones.backend import Backend
from weakant.datasets.records import Action
from weakant.errors import WeakantError
from weakant.model.layers import Features
from weakant.model.network import Network
from weakant.model.predictor import Predictor, fuse_rows, take
from weakant.params import Params
from weakant.training.examples import Examples

_ADAPT_WINDOWS = 1024  # enough for a mean and a spread
_TEMPERATURES = 0.2, 10.0
_WAIT_WEIGHT = 0.1
_DIVERGED = 20  # times the loss of guessing


class Epoch(NamedTuple):
    train_loss: float
    held_out_loss: float  # the heads' cross-entropy; NaN if nothing is held out
    held_out_top1: float


def fit(
    params: Params,
    features: Features,
    actions: Sequence[Action],
    train: Examples,
    held_out: np.ndarray,
    *,
    seed: int,
    device: torch.device,
    epochs: Sequence[int] = (),
) -> tuple[Predictor, list[list[Epoch]]]:
    """A model, and the learning curve of each of its networks.

    The examples that `held_out` marks decide when to stop and calibrate the probabilities. If there
    are none, each network is trained for its number of `epochs`.
    """
    torch.manual_seed(seed)
    known = np.setdiff1d([*train.action, *train.current], [-1])
    sizes = {name: x.shape[-1] for name, x in features.items()}
    predictor = Predictor(params, [actions[n] for n in known], sizes).to(device)
    local = predictor.numbers_of(actions)
    train = replace(train, action=local[train.action], current=local[train.current])
    counts = np.bincount(train.action, minlength=len(known))
    predictor.prior.copy_(torch.from_numpy(counts / counts.sum()))

    watched = train.rows[:, -1] >= 0
    learn, check = train[watched & ~held_out], train[watched & held_out]
    if not len(learn):
        raise WeakantError("no training sample has a window; lower task.gap_s, or add segments")
    curves, outputs = [], []
    for n, network in enumerate(predictor.networks):
        sample = learn.rows[torch.randperm(len(learn))[:_ADAPT_WINDOWS].numpy(), -1]
        network.adapt(take(features, sample, device))
        learner = _Learner(predictor, network, features, learn)
        curves.append(learner.run(check, epochs[n] if epochs else params.train.max_epochs))
        outputs.append(learner.held_out)
    predictor.eval()
    if len(check):
        scores = predictor.scores(outputs)
        for n, (head, truth) in enumerate(_truths(predictor, check).items()):
            predictor.temperature[n] = calibrate(scores[head], truth)
    return predictor, curves


def best_epoch(curve: Sequence[Epoch]) -> int:
    """Counting from 1."""
    losses = [epoch.held_out_loss for epoch in curve]
    return len(curve) if math.isnan(losses[0]) else 1 + int(np.argmin(losses))


def calibrate(scores: Tensor, truth: Tensor) -> float:
    """The temperature with the least cross-entropy.

    Targets are softened as Platt does, so that a few right answers do not prove certainty.
    """
    doubt = 1 / (len(truth) + 2)
    aimed = ((1 - doubt) * scores.gather(1, truth[:, None])[:, 0] + doubt * scores.mean(1)).mean()
    low, high = _TEMPERATURES
    for _ in range(8):  # the loss is least where the expected score is the one aimed at
        middle = math.sqrt(low * high)
        expected = ((scores / middle).softmax(1) * scores).sum(1).mean()
        low, high = (middle, high) if expected > aimed else (low, middle)
    return math.sqrt(low * high)


def _wait_loss(log_wait: Tensor, wait: Tensor) -> Tensor:
    """Poisson's loss, whose best answer is the mean. Unknown waits, which are NaN, are left out."""
    known = ~wait.isnan()
    losses = functional.poisson_nll_loss(log_wait[known].clamp(max=10), wait[known], reduction="sum")
    return losses / known.sum().clamp(min=1)


def _truths(predictor: Predictor, examples: Examples) -> dict[str, Tensor]:
    truths = {"action": examples.action}
    if "verb" in predictor.heads:
        truths["verb"] = np.array([action.verb for action in predictor.actions])[examples.action]
    return {head: torch.as_tensor(truth, device=predictor.device) for head, truth in truths.items()}


class _Learner:
    """Gradient descent on one network (section 3.3), keeping its best epoch."""

    def __init__(self, predictor: Predictor, network: Network, features: Features, learn: Examples) -> None:
        self.network, self.predictor, self.learn = network, predictor, learn
        self.features = network.with_words(features)
        self.settings = train = predictor.params.train
        self.weights = {"action": train.action_weight, "verb": train.verb_weight}
        self.truths = _truths(predictor, learn)
        self.current = torch.as_tensor(learn.current, device=predictor.device)
        waits = learn.wait_s / max(np.nan_to_num(learn.wait_s).mean(), 1)
        self.waits = torch.as_tensor(waits, device=predictor.device)
        backend = Backend.choose(str(predictor.device), predictor.params.runtime.precision)
        self.half = backend.dtype == torch.bfloat16  # while learning; predictions are float32
        self.held_out: dict[str, Tensor] = {}  # the best epoch's outputs
        self.optimizer: torch.optim.Optimizer
        if train.optimizer == "sgd":
            self.optimizer = torch.optim.SGD(network.parameters(), train.lr, train.momentum, fused=True)
        else:
            self.optimizer = torch.optim.Adam(network.parameters(), train.lr, fused=True)

    def run(self, check: Examples, epochs: int) -> list[Epoch]:
        guessing = sum(self.weights[h] * math.log(n + 1) for h, n in self.predictor.heads.items())
        curve: list[Epoch] = []
        best = None
        while len(curve) < epochs and not (
            curve and len(curve) - best_epoch(curve) >= self.settings.patience
        ):
            loss = self._epoch()
            if not loss < _DIVERGED * (guessing + 1):
                raise WeakantError(
                    f"training diverged: the loss is {loss:.3g} in epoch {len(curve) + 1}; "
                    f"lower train.lr, which is {self.settings.lr:g}"
                )
            out, *measures = self._check(check)
            curve.append(Epoch(loss, *measures))
            if best_epoch(curve) == len(curve):
                best, self.held_out = copy.deepcopy(self.network.state_dict()), out
        assert best is not None
        self.network.load_state_dict(best)
        return curve

    def _epoch(self) -> float:
        self.network.train()
        total = torch.zeros((), device=self.predictor.device)
        for batch in torch.randperm(len(self.learn)).split(self.settings.batch_size):
            out = self._outputs(self.learn.rows[batch.numpy()])
            loss = self._heads_loss(out, {head: truth[batch] for head, truth in self.truths.items()})
            total += loss.detach() * len(batch)
            if "current" in out:
                current = self.current[batch]
                summed = functional.cross_entropy(out["current"], current, ignore_index=-1, reduction="sum")
                loss = loss + summed / len(batch)
            if "wait" in out:
                loss = loss + _WAIT_WEIGHT * _wait_loss(out["wait"], self.waits[batch])
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
        return float(total) / len(self.learn)

    @torch.no_grad()
    def _check(self, check: Examples) -> tuple[dict[str, Tensor], float, float]:
        if not len(check):
            return {}, math.nan, math.nan
        self.network.eval()
        out = self._outputs(check.rows)
        truths = _truths(self.predictor, check)
        right = out["action"].argmax(-1) == truths["action"]
        return out, float(self._heads_loss(out, truths)), 100 * float(right.float().mean())

    def _outputs(self, rows: np.ndarray) -> dict[str, Tensor]:
        with torch.autocast("cpu", torch.bfloat16, self.half):
            out = self.network(fuse_rows(self.network, self.features, rows))
        return {name: x.float() for name, x in out.items()}

    def _heads_loss(self, out: dict[str, Tensor], truths: dict[str, Tensor]) -> Tensor:
        losses = [self.weights[h] * functional.cross_entropy(out[h], truth) for h, truth in truths.items()]
        return torch.stack(losses).sum()

"""Fit the reasoner on estimates as unsure as those of unseen video: out of fold, and also with noise."""

import copy
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from weakant.errors import WeakantError
from weakant.model.forecaster import Forecaster, State, calibrated
from weakant.model.layers import Features
from weakant.model.reasoner import MEMBERS, Answer, Situation
from weakant.training.fitting import Epoch
from weakant.training.lessons import Answers, Lessons, chunks
from weakant.training.solvers import minimise

WHOLE, EXCERPT, CONFUSED = range(3)
_MOST_STEPS, _MOST_CELLS = 40_000, 6_000_000  # that are kept; a cell is one step of one class
_CONFUSION, _MOST_CONFUSED = (0.7, 1.5), 0.8
_BATCH, _UPDATES_AN_EPOCH, _CHECKED = 256, 4, 2048
_CHECKED_CELLS = 2_000_000
_LR_FACTOR, _DECAY, _WORTHWHILE = 20, 0.1, 0.01
_LR_HALVED_AFTER = 10  # epochs
_DIVERGED = 20  # times the loss before training
_CALIBRATION_PENALTY = 5


class Rehearsal(NamedTuple):
    """Training steps as the reasoner will meet them."""

    situation: Situation
    answers: Answers
    kind: Tensor  # of the piece that each is from

    def take(self, which: Tensor) -> "Rehearsal":
        return Rehearsal(
            Situation(*(x[which] for x in self.situation)), self.answers.take(which), self.kind[which]
        )


def _confused(model: Forecaster, lessons: Lessons, embeddings: Features, piece: slice) -> Features:
    """A piece in which each short run of steps looks partly like some other place of the same inner fold.

    A network that made the features may have been trained on the training videos. Held-out folds then
    look far cleaner than new video will.
    """
    random, count = lessons.random, piece.stop - piece.start
    usual = model.order.usual_length
    run = np.cumsum(random.random(count) < 2 / max(usual, 3))
    places = (lessons.answers.fold == lessons.fold_of(piece)).nonzero()[:, 0]
    others = places[(random.integers(len(places), size=run[-1] + 1)[run] + np.arange(count)) % len(places)]
    strength = random.uniform(*_CONFUSION)
    shares = (
        torch.from_numpy(strength * random.random(run[-1] + 1)[run, None]).float().clamp(max=_MOST_CONFUSED)
    )
    return {name: x[piece].lerp(x[others], shares) for name, x in embeddings.items()}


def rehearse(models: Sequence[Forecaster], lessons: Lessons, embeddings: Features) -> Rehearsal:
    """Follow whole stretches, excerpts and confused copies, each with the model that did not learn it."""
    most = min(_MOST_STEPS, _MOST_CELLS // len(models[0].bias))
    stretches = lessons.some_stretches(3 * most)
    pieces = [(stretch, WHOLE) for stretch in stretches]
    pieces += [(lessons.excerpt(stretch), EXCERPT) for stretch in stretches * 2]
    pieces += [(stretch, CONFUSED) for stretch in stretches]
    share = most / sum(piece.stop - piece.start for piece, _ in pieces)
    parts = []
    for piece, kind in pieces:
        model, state = models[lessons.fold_of(piece)], State()
        seen: Features = {name: x[piece] for name, x in embeddings.items()}
        if kind == CONFUSED:
            seen = _confused(model, lessons, embeddings, piece)
        for chunk in chunks(slice(0, piece.stop - piece.start)):
            situation = model.follow({name: x[chunk] for name, x in seen.items()}, state)
            kept = torch.rand(len(situation.facts)) < share
            steps = piece.start + torch.arange(chunk.start, chunk.stop)
            parts.append([x[kept] for x in (*situation, steps, torch.full_like(steps, kind))])
    *columns, steps, kinds = (torch.cat(column) for column in zip(*parts, strict=True))
    return Rehearsal(Situation(*columns), lessons.answers.take(steps), kinds)


def held_out(model: Forecaster, steps: Rehearsal) -> Answer:
    """Each step's answer from the member that does not learn from it."""
    own = steps.answers.fold, torch.arange(len(steps.kind))
    return Answer(*(x[own] for x in model.reasoner(steps.situation)))


def _losses(model: Forecaster, found: Answer, truth: Answers) -> Tensor:
    """The sum of the three answers' losses at each step: [M, S], or [S] for one member's."""

    def surprise(logits: Tensor, classes: Tensor) -> Tensor:
        return -logits.log_softmax(-1)[..., torch.arange(len(classes)), classes]

    ahead = surprise(found.next, truth.next) * truth.next_weight
    ahead = ahead + (found.wait_s - truth.wait_s.nan_to_num()).abs() / model.reasoner.wait_scale_s
    return surprise(found.current, truth.current) * truth.class_weight + ahead * (truth.next >= 0)


def fit_reasoner(model: Forecaster, rehearsal: Rehearsal) -> list[Epoch]:
    """Train all members at once, and keep the epoch in which they did best on their held-out folds."""
    train, reasoner, count = model.params.train, model.reasoner, len(rehearsal.kind)
    check = rehearsal.take(torch.randperm(count)[: min(_CHECKED, _CHECKED_CELLS // len(model.bias))])
    optimizer = torch.optim.AdamW(
        reasoner.parameters(), _LR_FACTOR * train.lr, weight_decay=_DECAY, fused=True
    )
    least = float(_losses(model, held_out(model, check), check.answers).mean())
    untrained, best, best_epoch = least, copy.deepcopy(reasoner.state_dict()), 0
    curve: list[Epoch] = []
    while len(curve) < train.max_epochs and len(curve) - best_epoch < train.patience:
        total = 0.0
        optimizer.param_groups[0]["lr"] = _LR_FACTOR * train.lr / (1 + len(curve) / _LR_HALVED_AFTER)
        for _ in range(_UPDATES_AN_EPOCH):
            batch = rehearsal.take(torch.randint(count, (_BATCH,)))
            learns = batch.answers.fold != torch.arange(MEMBERS)[:, None]
            with torch.enable_grad():
                loss = _losses(model, reasoner(batch.situation), batch.answers)[learns].mean()
                optimizer.zero_grad()
                loss.backward()
            optimizer.step()
            total += float(loss) / _UPDATES_AN_EPOCH
        if not total < _DIVERGED * (untrained + 1):
            raise WeakantError(f"training diverged; lower train.lr, which is {train.lr:g}")
        found, truth = held_out(model, check), check.answers
        top1 = 100 * (found.next.argmax(1) == truth.next).sum() / (truth.next >= 0).sum().clamp(min=1)
        curve.append(Epoch(total, float(_losses(model, found, truth).mean()), float(top1)))
        if curve[-1].held_out_loss < least - _WORTHWHILE:
            least, best, best_epoch = (
                curve[-1].held_out_loss,
                copy.deepcopy(reasoner.state_dict()),
                len(curve),
            )
    reasoner.load_state_dict(best)
    return curve


def calibrate(model: Forecaster, rehearsal: Rehearsal) -> None:
    """Make the first guess of the next action right as often as it claims, over held-out steps."""
    usable = ((rehearsal.answers.next >= 0) & (rehearsal.kind != EXCERPT)).nonzero()[:, 0]
    steps = rehearsal.take(usable[torch.randperm(len(usable))[: 4 * _CHECKED]])
    found = held_out(model, steps)
    _, logits = model.reconcile(found.current.softmax(1), found.next)
    logits, best = logits.sort(descending=True)
    right = (best[:, 0] == steps.answers.next).float()

    def loss(calibration: Tensor) -> Tensor:
        claimed = calibrated(logits, steps.situation.sureness, calibration)[:, 0]
        surprise = functional.binary_cross_entropy(0.005 + 0.99 * claimed, right, reduction="sum")
        return (surprise + _CALIBRATION_PENALTY * calibration.square().sum()) / (len(right) + 1)

    model.calibration.copy_(minimise(loss, len(model.calibration)))


def cue_weights(model: Forecaster, rehearsal: Rehearsal) -> Tensor:
    """How far each branch's cues move the logits of the next action, on held-out steps."""
    steps = rehearsal.take((rehearsal.kind == WHOLE).nonzero()[:_CHECKED, 0])
    whole, moved = held_out(model, steps).next, []
    for branch in range(-len(model.branches), 0):  # the cues are the last traits
        traits = steps.situation.next_traits.clone()
        traits[:, branch] = 0
        without = steps._replace(situation=steps.situation._replace(next_traits=traits))
        moved.append((whole - held_out(model, without).next).std(1, correction=0).mean())
    return torch.stack(moved).nan_to_num()

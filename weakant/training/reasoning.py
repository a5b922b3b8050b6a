"""Fit the reasoner on estimates as unsure as those of unseen video: out of fold, and also with noise."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from weakant.errors import WeakantError
from weakant.model.forecaster import Forecaster, State
from weakant.model.layers import Features
from weakant.model.reasoner import MEMBERS, Situation
from weakant.training.fitting import Epoch
from weakant.training.lessons import Answers, Lessons, chunks

_MOST_STEPS, _MOST_CELLS = 40_000, 20_000_000  # that are kept; a cell is one step of one class
_CONFUSED_COPIES = 2
_TRUSTS = 1.0, 0.5, 0.25
_BATCH, _UPDATES_AN_EPOCH, _CHECKED = 256, 8, 2048
_LR_FACTOR, _DECAY = 5, 0.1
_CONFUSION = 1.0


class Rehearsal(NamedTuple):
    """Training steps as the reasoner will meet them."""

    situation: Situation
    current: Tensor  # the estimate
    answers: Answers
    clean: Tensor  # bool: of a whole stretch without noise

    def take(self, which: Tensor) -> "Rehearsal":
        situation = Situation(*(x[which] for x in self.situation))
        return Rehearsal(situation, self.current[which], self.answers.take(which), self.clean[which])


def confused(model: Forecaster, lessons: Lessons, embeddings: Features, piece: slice) -> Features:
    """A piece in which each short run of steps looks partly like some other place of the same inner fold.

    A network that made the features may have been trained on the training videos. Held-out folds then
    look far cleaner than new video will.
    """
    random, count = lessons.random, piece.stop - piece.start
    usual = model.order.usual_length
    run = np.cumsum(random.random(count) < 2 / max(usual, 3))
    places = (lessons.answers.fold == lessons.fold_of(piece)).nonzero()[:, 0]
    others = places[(random.integers(len(places), size=run[-1] + 1)[run] + np.arange(count)) % len(places)]
    strength = random.uniform(0.5, 1) * _CONFUSION
    shares = torch.from_numpy(strength * random.random(run[-1] + 1)[run, None]).float()
    return {name: x[piece].lerp(x[others], shares) for name, x in embeddings.items()}


def _in_chunks(embeddings: Features, piece: slice) -> Iterator[tuple[slice, Features]]:
    """`embeddings` are those of the piece alone."""
    for chunk in chunks(piece):
        within = slice(chunk.start - piece.start, chunk.stop - piece.start)
        yield chunk, {name: x[within] for name, x in embeddings.items()}


def choose_trust(models: Sequence[Forecaster], lessons: Lessons, embeddings: Features) -> None:
    """The power of the evidence with which the filter names the current action best."""
    losses = torch.zeros(len(_TRUSTS))
    for piece in lessons.some_stretches(min(_MOST_STEPS // 4, _MOST_CELLS // len(models[0].bias))):
        model, truth = models[lessons.fold_of(piece)], lessons.answers.current[piece, None]
        for seen in {n: x[piece] for n, x in embeddings.items()}, confused(model, lessons, embeddings, piece):
            evidence = model.evidence(model.scores(model.views(seen, State())))
            for n, trust in enumerate(_TRUSTS):
                belief, _ = model.order(evidence**trust, None)
                losses[n] -= (belief.current.gather(1, truth) + 1e-4).log().sum()
    for model in models:
        model.trust.fill_(_TRUSTS[int(losses.argmin())])


def rehearse(models: Sequence[Forecaster], lessons: Lessons, embeddings: Features) -> Rehearsal:
    most = min(_MOST_STEPS, _MOST_CELLS // len(models[0].bias))
    stretches = lessons.some_stretches(4 * most)
    pieces = [(stretch, False) for stretch in stretches]
    pieces += [(lessons.excerpt(stretch), False) for stretch in stretches * 2]
    pieces += [(stretch, True) for stretch in stretches * _CONFUSED_COPIES]
    share = most / sum(piece.stop - piece.start for piece, _ in pieces)
    parts = []
    for n, (piece, noisy) in enumerate(pieces):
        model, state = models[lessons.fold_of(piece)], State()
        seen = (
            confused(model, lessons, embeddings, piece)
            if noisy
            else {k: x[piece] for k, x in embeddings.items()}
        )
        for chunk, part in _in_chunks(seen, piece):
            current, situation = model.follow(part, state)
            answers = lessons.answers.take(chunk)
            kept = (answers.next >= 0) & (torch.rand(len(current)) < share)
            clean = torch.full((len(current),), n < len(stretches))
            parts.append([x[kept] for x in (*situation, current, clean, *answers)])
    traits, summary, current, clean, *columns = (torch.cat(column) for column in zip(*parts, strict=True))
    return Rehearsal(Situation(traits, summary), current, Answers(*columns), clean)


def _own(outputs: Tensor, answers: Answers) -> Tensor:
    """Of every member's outputs [M, S, ...], those of the member that does not learn from each step."""
    return outputs[answers.fold, torch.arange(len(answers.fold))]


def _losses(model: Forecaster, head: nn.Module, steps: Rehearsal) -> tuple[Tensor, Tensor]:
    """Each member's outputs, and its weighted loss at each step [M, S]."""
    answers = steps.answers
    if head is model.wait_head:
        wait_s = head(steps.situation)
        return wait_s, (wait_s - answers.wait_s).abs() / model.wait_head.scale_s
    logits = head(steps.situation, model.common)
    losses = functional.cross_entropy(logits.flatten(0, 1), answers.next.repeat(MEMBERS), reduction="none")
    return logits, losses.view(MEMBERS, -1) * answers.weight


def fit_head(model: Forecaster, head: nn.Module, rehearsal: Rehearsal) -> list[Epoch]:
    """Train all members at once, and keep the epoch in which they did best on their held-out folds."""
    train, count = model.params.train, len(rehearsal.current)
    check = rehearsal.take(torch.randperm(count)[:_CHECKED])
    optimizer = torch.optim.AdamW(head.parameters(), _LR_FACTOR * train.lr, weight_decay=_DECAY, fused=True)
    least = float(_own(_losses(model, head, check)[1], check.answers).mean())
    best, best_epoch = copy.deepcopy(head.state_dict()), 0
    curve: list[Epoch] = []
    while len(curve) < train.max_epochs and len(curve) - best_epoch < train.patience:
        head.train()
        total = 0.0
        for _ in range(_UPDATES_AN_EPOCH):
            batch = rehearsal.take(torch.randint(count, (_BATCH,)))
            learns = batch.answers.fold != torch.arange(MEMBERS)[:, None]
            with torch.enable_grad():
                loss = (_losses(model, head, batch)[1] * learns).sum() / learns.sum()
                optimizer.zero_grad()
                loss.backward()
            optimizer.step()
            total += float(loss) / _UPDATES_AN_EPOCH
        head.eval()
        outputs, losses = (_own(x, check.answers) for x in _losses(model, head, check))
        if not math.isfinite(total) or total > 100:
            raise WeakantError(f"training diverged; lower train.lr, which is {train.lr:g}")
        right = outputs.argmax(1) == check.answers.next if outputs.ndim == 2 else torch.zeros(1)
        curve.append(Epoch(total, float(losses.mean()), 100 * float(right.float().mean())))
        if curve[-1].held_out_loss < least:
            least, best, best_epoch = curve[-1].held_out_loss, copy.deepcopy(head.state_dict()), len(curve)
    head.load_state_dict(best)
    return curve


def held_out_logits(model: Forecaster, steps: Rehearsal) -> Tensor:
    logits = _own(model.next_head(steps.situation, model.common), steps.answers)
    return model.reconcile(steps.current, logits)[1]


def calibrate(model: Forecaster, rehearsal: Rehearsal) -> None:
    """The temperature at which the first guess is right as often as it claims, over held-out steps."""
    steps = rehearsal.take(rehearsal.clean)
    logits = held_out_logits(model, steps)
    right = ((logits.argmax(1) == steps.answers.next).sum() + 1) / (len(logits) + 2)
    low, high = 0.25, 8.0
    for _ in range(10):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if (logits / middle).softmax(1).amax(1).mean() > right else (low, middle)
    model.temperature.fill_(math.sqrt(low * high))

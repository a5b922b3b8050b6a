"""Fit the forecaster's branches, and weigh them by how they do on steps that they did not learn from.

`models` is one forecaster for each inner fold, which learns without that fold, and last the one to keep.
"""

import copy
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from weakant.errors import WeakantError
from weakant.model.forecaster import Forecaster, State
from weakant.model.layers import Features, dropout
from weakant.model.reasoner import MEMBERS
from weakant.model.recogniser import AppearanceBranch, GraphNetwork, VectorBranch
from weakant.training.lessons import Answers, Lessons, chunks
from weakant.training.solvers import Ridge, minimise

_SAMPLE = 4096  # steps: enough for principal components, and for a held-out loss
_GRAPH_EPOCHS, _GRAPH_PATIENCE, _GRAPH_EPOCH_STEPS = 3, 2, 32_768
_WEIGHING_CELLS = 10_000_000  # steps times classes
_NETWORK_EPOCHS, _NETWORK_BATCH, _NETWORK_UPDATES, _LR_FACTOR = 6, 64, (250, 3000), 3
_WORTH_A_NETWORK = 1 / 3  # of the best branch's gain
_CUE_GAIN = 4.0


def adapt(model: Forecaster, lessons: Lessons) -> None:
    """Fit what needs no label."""
    sample = torch.randperm(len(lessons))[:_SAMPLE]
    features = lessons.take(sample)
    model.familiarity.adapt(features, lessons.answers.fold[sample])
    for branch in model.branches.values():
        if isinstance(branch, VectorBranch):
            branch.components.adapt(branch.vector(features))
        else:
            branch.components.adapt(features["nodes"][features["mask"]][:_SAMPLE])
            reduced = branch.reduced(features)
            for network in branch.networks:
                network.appearance.adapt(reduced)


class _Targets:
    """What the branches add to: how common each action is, the order, and the usual wait in each state."""

    def __init__(self, model: Forecaster, answers: Answers) -> None:
        self.model, self.classes = model, len(model.actions)
        counts = torch.bincount(answers.current, minlength=self.classes + 1) + 1.0
        self.weighted_share = counts.sqrt() / counts.sqrt().sum()
        timed = answers.take(answers.next >= 0)
        waits, states = self._log_wait(timed), self._state(timed)
        sums = torch.full((2 * self.classes + 2,), float(waits.mean())).index_add(0, states, waits)
        self.usual_wait = sums / (1 + torch.bincount(states, minlength=len(sums)))

    def code(self, answers: Answers) -> Tensor:
        return self.model.codes[answers.latest] * (answers.latest >= 0)[:, None]

    def by_order(self, answers: Answers) -> Tensor:
        return self.model.order.following(
            answers.latest, answers.current < self.classes, answers.history.float()
        )

    def unusual_wait(self, answers: Answers) -> Tensor:
        return (self._log_wait(answers) - self.usual_wait[self._state(answers)]).nan_to_num()

    def _log_wait(self, answers: Answers) -> Tensor:
        return (answers.wait_s + 2 * self.model.step_s).log()

    def _state(self, answers: Answers) -> Tensor:
        return 2 * (answers.latest + 1) + (answers.current == self.classes)


def fit_branches(models: Sequence[Forecaster], lessons: Lessons) -> dict[str, Tensor]:
    """Returns each branch's embedding of every step, by the model that does not learn from that step."""
    targets = _Targets(models[-1], lessons.answers)
    if "appearance" in models[-1].branches:
        _fit_appearance(models, lessons, targets)
    parts = [
        models[lessons.fold_of(stretch)].embed(lessons.take(chunk))
        for stretch in lessons.stretches
        for chunk in chunks(stretch)
    ]
    embeddings = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    pieces = lessons.stretches + [lessons.excerpt(stretch) for stretch in lessons.stretches]
    vectors = [branch for branch in models[-1].branches.values() if isinstance(branch, VectorBranch)]

    def views_of(branch: VectorBranch) -> Iterator[tuple[slice, Tensor]]:
        for chunk, views in _views(models[-1], {branch.name: embeddings[branch.name]}, pieces):
            yield chunk, views[branch.name]

    gains = [_fit_linear(models, branch, views_of(branch), lessons, targets) for branch in vectors]
    for branch, gain in zip(vectors, gains, strict=True):
        if gain > _WORTH_A_NETWORK * max(gains):
            _fit_network(models, branch, views_of(branch), lessons, targets)
    _weigh(models, lessons, embeddings, targets)
    return embeddings


def _views(
    model: Forecaster, embeddings: Features, pieces: Sequence[slice]
) -> Iterator[tuple[slice, dict[str, Tensor]]]:
    for piece in pieces:
        state = State()
        for chunk in chunks(piece):
            yield chunk, model.views({name: x[chunk] for name, x in embeddings.items()}, state)


def _fit_linear(
    models: Sequence[Forecaster],
    branch: VectorBranch,
    seen: Iterable[tuple[slice, Tensor]],
    lessons: Lessons,
    targets: _Targets,
) -> float:
    """Returns how much the branch tells about the current action of held-out steps."""
    current, cues = Ridge(*branch.current_head.shape), Ridge(*branch.cue_head.shape)
    for chunk, views in seen:
        answers, fold = lessons.answers.take(chunk), lessons.fold_of(chunk)
        steps = torch.arange(len(views))
        surprise = -targets.weighted_share.repeat(len(views), 1)
        surprise[steps, answers.current] += 1
        current.add(fold, branch.current_inputs(views), surprise, answers.class_weight)
        surprise = torch.cat([-targets.by_order(answers), targets.unusual_wait(answers)[:, None]], 1)
        surprise[steps, answers.next.clamp(min=0)] += 1
        inputs = branch.cue_inputs(views, targets.code(answers))
        cues.add(fold, inputs, surprise, answers.next_weight * (answers.next >= 0))
    # A change in a rare action's probability is a larger change in its logit.
    current_heads = current.solve(slice(None))[0] / targets.weighted_share.sqrt()
    next_heads, wait_heads = cues.solve(slice(-1), slice(-1, None))
    cue_heads = _CUE_GAIN * torch.cat([next_heads / models[-1].order.frequency.sqrt(), wait_heads], 2)
    for model, current_head, cue_head in zip(models, current_heads, cue_heads, strict=True):
        heads = {"current_head": current_head, "cue_head": cue_head}
        model.branches[branch.name].load_state_dict(heads, strict=False)
    return current.gain


def _fit_network(
    models: Sequence[Forecaster],
    branch: VectorBranch,
    seen: Iterable[tuple[slice, Tensor]],
    lessons: Lessons,
    targets: _Targets,
) -> None:
    """A fixed number of passes, with enough dropout to need no early stop. Without this it scores zeros."""
    parts = [(branch.network_inputs(views), torch.arange(chunk.start, chunk.stop)) for chunk, views in seen]
    inputs, steps = (torch.cat(column) for column in zip(*parts, strict=True))
    answers = lessons.answers.take(steps)
    train = targets.model.params.train
    updates = int(np.clip(_NETWORK_EPOCHS * len(inputs) // _NETWORK_BATCH, *_NETWORK_UPDATES))
    chances = answers.class_weight * (answers.fold != torch.arange(MEMBERS)[:, None]) + 1e-9
    optimizer = torch.optim.AdamW(branch.parameters(), _LR_FACTOR * train.lr, weight_decay=0.1, fused=True)
    branch.train()
    for batch in chances.multinomial(updates * _NETWORK_BATCH, replacement=True).split(_NETWORK_BATCH, 1):
        with torch.enable_grad():
            logits = branch.logits(inputs[batch]) + targets.weighted_share.log()
            optimizer.zero_grad()
            functional.cross_entropy(logits.flatten(0, 1), answers.current[batch].flatten()).backward()
        optimizer.step()
    branch.eval()
    weights = dict(branch.named_parameters())
    for model, members in zip(models[:-1], torch.eye(MEMBERS, dtype=torch.bool), strict=True):
        model.branches[branch.name].load_state_dict(weights | {"members": members}, strict=False)


def _fit_appearance(models: Sequence[Forecaster], lessons: Lessons, targets: _Targets) -> None:
    branch = models[-1].branches["appearance"]
    assert isinstance(branch, AppearanceBranch)
    parts = [branch.reduced(lessons.take(chunk)) for chunk in chunks(slice(0, len(lessons)))]
    features = {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
    for half, network in enumerate(branch.networks):
        _fit_graph(network, features, lessons.answers, lessons.answers.fold % 2 == half, targets)
    for fold, model in enumerate(models[:-1]):
        shares = torch.eye(2)[fold % 2]
        model.branches["appearance"].load_state_dict(branch.state_dict() | {"shares": shares})


def _fit_graph(
    network: GraphNetwork, features: Features, answers: Answers, held_out: Tensor, targets: _Targets
) -> None:
    params = targets.model.params
    learn, check = (~held_out).nonzero()[:, 0], held_out.nonzero()[:, 0]
    if not len(learn) or not len(check):
        return
    check = check[torch.randperm(len(check))[: _SAMPLE // 4]]

    def loss_of(steps: Tensor) -> Tensor:
        truth = answers.take(steps)
        embedding = network.appearance({name: x[steps] for name, x in features.items()})
        embedding = dropout(embedding, params.model.dropout if network.training else 0)
        logits = network.current(embedding) + targets.weighted_share.log()
        loss = functional.cross_entropy(logits, truth.current, reduction="none") * truth.class_weight
        cues = network.cues(embedding, targets.code(truth))
        logits = cues[:, :-1] + (targets.by_order(truth) + 1e-6).log()
        ahead = functional.cross_entropy(logits, truth.next, ignore_index=-1, reduction="none")
        ahead = ahead + (cues[:, -1] - targets.unusual_wait(truth)).square() * (truth.next >= 0)
        return (loss + ahead * truth.next_weight).mean()

    optimizer = torch.optim.Adam(network.parameters(), _LR_FACTOR * params.train.lr, fused=True)
    losses, best = [float(loss_of(check))], copy.deepcopy(network.state_dict())
    for epoch in range(1, 1 + min(params.train.max_epochs, _GRAPH_EPOCHS)):
        network.train()
        order = learn[torch.randperm(len(learn))[:_GRAPH_EPOCH_STEPS]]
        for batch in order.split(params.train.batch_size):
            with torch.enable_grad():
                optimizer.zero_grad()
                loss_of(batch).backward()
            optimizer.step()
        network.eval()
        losses.append(float(loss_of(check)))
        if not math.isfinite(losses[-1]):
            raise WeakantError(f"training diverged; lower train.lr, which is {params.train.lr:g}")
        if losses[-1] == min(losses):
            best = copy.deepcopy(network.state_dict())
        elif epoch - np.argmin(losses) >= _GRAPH_PATIENCE:
            break
    network.load_state_dict(best)


def _weigh(models: Sequence[Forecaster], lessons: Lessons, embeddings: Features, targets: _Targets) -> None:
    """A logistic regression on the branches' held-out scores. A useless branch gets the weight 0."""
    pieces = lessons.some_stretches(_WEIGHING_CELLS // (targets.classes + 1))
    parts = [
        (models[lessons.fold_of(chunk)].scores(views), torch.arange(chunk.start, chunk.stop))
        for chunk, views in _views(models[-1], embeddings, pieces)
    ]
    scores, steps = (torch.cat(column) for column in zip(*parts, strict=True))
    count, truth = scores.shape[-1], lessons.answers.take(steps)

    def loss(x: Tensor) -> Tensor:
        weights, bias = x[:count], x[count:]
        logits = scores @ weights + bias + targets.weighted_share.log()
        surprise = functional.cross_entropy(logits, truth.current, reduction="none") @ truth.class_weight
        return (surprise + weights.square().sum() / 2 + 10 * bias.square().sum()) / len(steps)

    found = minimise(loss, count + targets.classes + 1, not_negative=count)
    for model in models:
        model.score_weights.copy_(found[:count])
        model.bias.copy_(found[count:])
    sizes = [branch.SCORES for branch in models[-1].branches.values()]
    pairs = zip(scores.split(sizes, 2), models[-1].score_weights.split(sizes), strict=True)
    models[-1].branch_weights.copy_(torch.stack([(own @ weights).std(1).mean() for own, weights in pairs]))

"""The model for unsegmented video. At each step it recognises, remembers, and then reasons.

Axes: S steps, C actions. Training, scoring and `predict` all run this one computation, on the CPU.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from weakant.datasets.records import Action
from weakant.model.familiarity import Familiarity
from weakant.model.layers import Features
from weakant.model.means import Means, running_means
from weakant.model.past import Belief, Order
from weakant.model.reasoner import NextHead, Situation, WaitHead
from weakant.model.recogniser import APPEARANCE, CODE, AppearanceBranch, Branch, VectorBranch
from weakant.params import Params

_VIEW_SPANS = 1.0, 2.5, 8.0  # steps
_RECENT_SPANS = 1.0, 4.0  # mean lengths of an action
_COMMON = 48  # actions that have weights of their own in the reasoner
_TRAITS, _PASTS, _SCALARS = 10, 7, 10  # as `_situation` lists them, without those of the branches
_FLOOR = 0.02
_BALANCE = 0.5


class Forecast(NamedTuple):
    current: Tensor  # [S, C + 1]: probabilities, with `no action` last
    next: Tensor  # [S, C]: probabilities
    wait_s: Tensor  # [S]: the median time from the step's end until the next action
    familiar: Tensor  # bool[S]


@dataclass
class State:
    """The whole past. Its size does not grow."""

    means: dict[str, Means] = field(default_factory=dict)
    belief: np.ndarray | None = None
    seen: Tensor | float = 0.0  # [C]: the steps spent in each action
    steps: int = 0

    def running_means(self, name: str, x: Tensor, spans: tuple[float, ...]) -> Tensor:
        means, self.means[name] = running_means(x, spans, self.means.get(name))
        return means


class Forecaster(nn.Module):
    branch_weights: Tensor  # of each branch's scores of the current action
    bias: Tensor
    trust: Tensor  # the power of each step's evidence; below 1, since errors last for several steps
    time_share: Tensor  # [C + 1]: of each current action in training
    prior: Tensor  # [C]: of the next action, for when nothing has been seen
    common: Tensor
    codes: Tensor
    temperature: Tensor

    def __init__(
        self, params: Params, actions: Sequence[Action], sizes: Mapping[str, int], step_s: float
    ) -> None:
        """`sizes` gives D for each of the features."""
        super().__init__()
        self.params, self.actions, self.sizes, self.step_s = params, list(actions), dict(sizes), step_s
        classes, common = len(actions), min(len(actions), _COMMON)
        self.branches: dict[str, Branch] = {
            name: VectorBranch(name, sizes[name], classes) for name in sorted(sizes) if name not in APPEARANCE
        }
        if "nodes" in sizes:
            self.branches["appearance"] = AppearanceBranch(sizes["nodes"], classes, params.graph)
        self.recognisers = nn.ModuleDict(self.branches)
        self.order = Order(classes, params.task.target == "next_different")
        self.familiarity = Familiarity(sizes)
        count, model = len(self.branches), params.model
        summary = _PASTS * common + _SCALARS + count
        self.next_head = NextHead(_TRAITS + count, summary, common, model.width, model.dropout)
        self.wait_head = WaitHead(summary, model.width, model.dropout)
        codes = nn.init.orthogonal_(torch.empty(classes, CODE))
        buffers = {
            "branch_weights": torch.ones(count),
            "bias": torch.zeros(classes + 1),
            "trust": torch.ones(()),
            "time_share": torch.full((classes + 1,), 1 / (classes + 1)),
            "prior": torch.full((classes,), 1 / classes),
            "common": torch.arange(common),
            "codes": nn.functional.normalize(codes, dim=1).contiguous(),
            "temperature": torch.ones(()),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)
        self.eval()

    @torch.no_grad()
    def forward(self, features: Features, state: State | None = None) -> tuple[Forecast, State]:
        """Answer one or more consecutive steps. `state` is from the steps before, and is not changed."""
        state = State(dict(state.means), state.belief, state.seen, state.steps) if state else State()
        current, situation = self.follow(self.embed(features), state)
        current, logits = self.reconcile(current, self.next_head(situation, self.common).mean(0))
        wait_s = self.wait_head(situation).mean(0).clamp(0, float(self.wait_head.longest_s))
        following = (logits / self.temperature).softmax(1)
        return Forecast(current, following, wait_s, self.familiarity(features)), state

    def embed(self, features: Features) -> dict[str, Tensor]:
        return {name: branch.embed(features) for name, branch in self.branches.items()}

    def views(self, embeddings: Features, state: State) -> dict[str, Tensor]:
        """Each branch's embedding and its running means, [S, 3, D]."""
        return {name: state.running_means(f"view {name}", x, _VIEW_SPANS) for name, x in embeddings.items()}

    def scores(self, views: Features) -> Tensor:
        """What each branch makes of the current action: [S, C + 1, branches]."""
        return torch.stack([branch.recognise(views[name]) for name, branch in self.branches.items()], -1)

    def evidence(self, scores: Tensor) -> Tensor:
        """P(current) [S, C + 1] if all were equally common. No single step rules an action out."""
        chances = (scores @ self.branch_weights + self.bias).softmax(1)
        return (1 - _FLOOR) * chances + _FLOOR / chances.shape[1]

    def follow(self, embeddings: Features, state: State) -> tuple[Tensor, Situation]:
        """P(current) [S, C + 1], and what the reasoner needs. This moves `state` on."""
        views = self.views(embeddings, state)
        evidence = self.evidence(self.scores(views))
        belief, state.belief = self.order(evidence**self.trust, state.belief)
        code = belief.latest @ self.codes
        cues = torch.stack([branch.cues(views[name], code) for name, branch in self.branches.items()], 1)
        current = belief.current / self.time_share**_BALANCE  # or short actions would hardly ever be named
        return current / current.sum(1, keepdim=True), self._situation(evidence, belief, cues, state)

    def _situation(self, evidence: Tensor, belief: Belief, cues: Tensor, state: State) -> Situation:
        order, count = self.order, len(evidence)
        usual = order.usual_length
        spans = tuple(1 + usual * span for span in _RECENT_SPANS)
        seen = state.seen + belief.doing.double().cumsum(0)
        steps = state.steps + torch.arange(1, count + 1)
        state.seen, state.steps = seen[-1].clone(), state.steps + count

        done = 1 - (-2 * seen.float() / order.length[: len(self.actions)]).exp()
        recent, earlier = state.running_means("doing", belief.doing, spans).add(1e-3).sqrt().unbind(1)
        pasts = [belief.doing, belief.pausing[:, :-1], recent, earlier, done]
        pasts += belief.history.chunk(2, 1) if len(order.history) else [0 * done, 0 * done]
        by_order = (belief.next + 1e-3 * order.frequency).log()
        glimpse = (evidence[:, :-1] * evidence.shape[1]).log() / 2
        traits = [by_order, order.frequency.log().expand(count, -1) / 2, glimpse, *(2 * x for x in pasts)]

        agreement = (evidence * belief.current).sum(1)
        sureness = torch.stack([evidence.amax(1), agreement], 1)
        scalars = [
            belief.times - np.log1p(usual),
            (steps[:, None] / (4 * usual)).log1p().clamp(max=4),
            belief.pausing.sum(1, keepdim=True),
            belief.current.amax(1, keepdim=True),
            4 * state.running_means("sureness", sureness, spans).flatten(1) - 2,
            cues[..., -1],
        ]
        return Situation(
            torch.cat([torch.stack(traits, 1), cues[..., :-1]], 1),
            torch.cat([*(2 * x[:, self.common] for x in pasts), *scalars], 1),
        )

    def reconcile(self, current: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Under `next_different`, take the action that is named as current out of the next one's logits.

        Where the same action leads both, and is less likely than not to be under way, it stays the
        next one, and the two likeliest current actions change places.
        """
        if not self.order.different or len(self.actions) == 1:
            return current, logits
        chances, best = current.topk(2)
        doubtful = (best[:, :1] == logits.argmax(1, keepdim=True)) & (chances[:, :1] < 0.5)
        current = torch.where(doubtful, current.scatter(1, best, chances.flip(1)), current)
        named = current.argmax(1, keepdim=True) == torch.arange(len(self.actions))
        return current, logits.masked_fill(named, -torch.inf)

    @torch.no_grad()
    def explain(self, features: Features, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Attention [N, P, K] and likeness [N, P] for rows int64[N]; see `Appearance.explain`."""
        branch = self.branches.get("appearance")
        if not isinstance(branch, AppearanceBranch):
            return np.zeros((len(rows), 0, 0), np.float32), np.zeros((len(rows), 0), np.float32)
        parts = []
        for part in torch.as_tensor(rows).split(256):
            nodes = branch.reduced({name: features[name][part] for name in APPEARANCE})
            both = zip(*(network.appearance.explain(nodes) for network in branch.networks), strict=True)
            parts.append([torch.stack(column).mean(0) for column in both])
        attention, likeness = (torch.cat(column).numpy() for column in zip(*parts, strict=True))
        return attention, likeness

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
from weakant.model.reasoner import Reasoner, Situation
from weakant.model.recogniser import (
    APPEARANCE,
    OBJECTS,
    VIEW_SPANS,
    AppearanceBranch,
    Branch,
    VectorBranch,
    code_size,
)
from weakant.params import Params

_RECENT_SPANS = 1.0, 4.0  # mean lengths of an action
# Errors last for several steps, so a step's evidence is raised to a power below 1. One filter follows a
# good recogniser quickly, and the other withstands a poor one.
_TRUSTS = {"quick": (6.0, 1.0), "steady": (3.0, 0.5)}  # the powers' sum over an action, and the largest
_CURRENT_TRAITS, _NEXT_TRAITS, _FACTS, _SURENESS = 4, 12, 17, 4  # in `_situation`, without the branches'
_FLOOR = 0.02
_RULED_OUT, _CLEARLY = -1e4, 0.75


class Forecast(NamedTuple):
    current: Tensor  # [S, C + 1]: probabilities, with `no action` last
    next: Tensor  # [S, C]: probabilities
    wait_s: Tensor  # [S]: the median time from the step's end until the next action
    familiar: Tensor  # bool[S]


@dataclass
class State:
    """The whole past. Its size does not grow."""

    means: dict[str, Means] = field(default_factory=dict)
    filters: dict[str, np.ndarray] = field(default_factory=dict)
    steps: int = 0

    def running_means(self, name: str, x: Tensor, spans: tuple[float, ...]) -> Tensor:
        means, self.means[name] = running_means(x, spans, self.means.get(name))
        return means


class Forecaster(nn.Module):
    score_weights: Tensor  # of the branches' scores of the current action
    branch_weights: Tensor  # for reports: how far each branch moves the logits of held-out steps
    bias: Tensor
    time_share: Tensor  # [C + 1]: of each current action in training
    prior: Tensor  # [C]: of the next action, for when nothing has been seen
    codes: Tensor
    longest_wait_s: Tensor
    calibration: Tensor

    def __init__(
        self, params: Params, actions: Sequence[Action], sizes: Mapping[str, int], step_s: float
    ) -> None:
        """`sizes` gives D for each of the features."""
        super().__init__()
        self.params, self.actions, self.sizes, self.step_s = params, list(actions), dict(sizes), step_s
        classes = len(actions)
        vectors = {name: size for name, size in sizes.items() if name not in APPEARANCE}
        if "nodes" in sizes and params.graph.K > 1:
            vectors[OBJECTS] = sizes["nodes"]
        self.branches: dict[str, Branch] = {
            name: VectorBranch(name, vectors[name], classes) for name in sorted(vectors)
        }
        if "nodes" in sizes:
            self.branches["appearance"] = AppearanceBranch(sizes["nodes"], classes, params.graph)
        self.recognisers = nn.ModuleDict(self.branches)
        self.order = Order(classes, params.task.target == "next_different")
        self.familiarity = Familiarity(sizes)
        count = len(self.branches)
        self.reasoner = Reasoner(_CURRENT_TRAITS, _NEXT_TRAITS + count, _FACTS + count)
        codes = nn.init.orthogonal_(torch.empty(classes, code_size(classes)))
        buffers = {
            "branch_weights": torch.ones(count),
            "score_weights": torch.ones(sum(branch.SCORES for branch in self.branches.values())),
            "bias": torch.zeros(classes + 1),
            "time_share": torch.full((classes + 1,), 1 / (classes + 1)),
            "prior": torch.full((classes,), 1 / classes),
            "codes": nn.functional.normalize(codes, dim=1).contiguous(),
            "longest_wait_s": torch.ones(()),
            "calibration": torch.zeros(_SURENESS + 1),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer)
        self.eval()

    @torch.no_grad()
    def forward(self, features: Features, state: State | None = None) -> tuple[Forecast, State]:
        """Answer one or more consecutive steps. `state` is from the steps before, and is not changed."""
        state = State(dict(state.means), dict(state.filters), state.steps) if state else State()
        situation = self.follow(self.embed(features), state)
        current, logits, wait_s = (x.mean(0) for x in self.reasoner(situation))
        current, logits = self.reconcile(current.softmax(1), logits)
        following = calibrated(logits, situation.sureness, self.calibration)
        wait_s = wait_s.clamp(0, float(self.longest_wait_s))
        return Forecast(current, following, wait_s, self.familiarity(features)), state

    def weights_by_branch(self) -> dict[str, float]:
        """`branch_weights` under the names of `model.branches`."""
        found = dict.fromkeys(self.params.model.branches, 0.0)
        for name, weight in zip(self.branches, self.branch_weights.tolist(), strict=True):
            name = "appearance" if name == OBJECTS else name
            found[name if name in found else "motion"] += weight
        return found

    def embed(self, features: Features) -> dict[str, Tensor]:
        return {name: branch.embed(features) for name, branch in self.branches.items()}

    def views(self, embeddings: Features, state: State) -> dict[str, Tensor]:
        """Each branch's embedding and its running means, [S, 3, D]."""
        return {name: state.running_means(f"view {name}", x, VIEW_SPANS) for name, x in embeddings.items()}

    def scores(self, views: Features) -> Tensor:
        """What each branch makes of the current action: [S, C + 1, scores of all branches]."""
        return torch.cat([branch.recognise(views[name]) for name, branch in self.branches.items()], -1)

    def evidence(self, scores: Tensor) -> Tensor:
        """P(current) [S, C + 1] if all were equally common. No single step rules an action out."""
        chances = (scores @ self.score_weights + self.bias).softmax(1)
        return (1 - _FLOOR) * chances + _FLOOR / chances.shape[1]

    def follow(self, embeddings: Features, state: State) -> Situation:
        """Recognise and remember. This moves `state` on."""
        views = self.views(embeddings, state)
        evidence = self.evidence(self.scores(views))
        beliefs = []
        for name, (per_action, most) in _TRUSTS.items():
            trust = min(per_action / self.order.usual_length, most)
            belief, state.filters[name] = self.order(evidence**trust, state.filters.get(name))
            beliefs.append(belief)
        code = beliefs[0].latest @ self.codes
        cues = torch.stack([branch.cues(views[name], code) for name, branch in self.branches.items()], 1)
        return self._situation(evidence, beliefs, cues, state)

    def _situation(self, evidence: Tensor, beliefs: list[Belief], cues: Tensor, state: State) -> Situation:
        order, count, quick = self.order, len(evidence), beliefs[0]
        spans = tuple(1 + order.usual_length * span for span in _RECENT_SPANS)
        currents = [belief.current for belief in beliefs]
        glimpse = (evidence * evidence.shape[1]).log() / 2
        # Rare actions are raised, or short ones would hardly ever be named.
        current_traits = [(x + 1e-2 * self.time_share).log() - self.time_share.log() / 2 for x in currents]
        current_traits += [glimpse, self.time_share.log().expand(count, -1) / 2]

        recent = state.running_means("doing", quick.doing, spans).add(1e-3).sqrt()
        chances = [belief.next for belief in beliefs]
        chances += [x for belief in beliefs for x in (belief.next_if_ending, belief.next_if_starting)]
        next_traits = [(x + 1e-2 * order.frequency).log() for x in chances]
        next_traits += [order.frequency.log().expand(count, -1) / 2, glimpse[:, :-1]]
        next_traits += [2 * quick.doing, 2 * quick.pausing[:, :-1], *(2 * recent).unbind(1)]

        signs = torch.stack([evidence.amax(1), (evidence * currents[1]).sum(1)], 1)
        sureness = 4 * state.running_means("sureness", signs, spans).flatten(1) - 2
        steps = state.steps + torch.arange(1, count + 1)
        state.steps += count
        facts = [sureness, (steps[:, None] / order.usual_length).log1p().clamp(max=3) - 2, cues[..., -1]]
        for belief, current in zip(beliefs, currents, strict=True):
            facts += [belief.times - np.log1p(order.usual_length), 2 * current[:, -1:]]
            facts += [4 * x.amax(1, keepdim=True) - 2 for x in (current, belief.next)]
        return Situation(
            torch.stack(current_traits, 1),
            torch.cat([torch.stack(next_traits, 1), cues[..., :-1]], 1),
            torch.cat(facts, 1),
            sureness,
        )

    def reconcile(self, current: Tensor, logits: Tensor) -> tuple[Tensor, Tensor]:
        """Under `next_different`, take the action that is named as current out of the next one's logits.

        Where the same action leads both, and is not clearly under way, it stays the next one. The two
        likeliest current actions then share their probability, and the second is named.
        """
        if not self.order.different or len(self.actions) == 1:
            return current, logits
        chances, best = current.topk(2)
        shared = chances.sum(1, keepdim=True) * torch.tensor([0.499, 0.501])
        doubtful = (best[:, :1] == logits.argmax(1, keepdim=True)) & (chances[:, :1] < _CLEARLY)
        current = torch.where(doubtful, current.scatter(1, best, shared), current)
        named = current.argmax(1, keepdim=True) == torch.arange(len(self.actions))
        return current, logits.masked_fill(named, _RULED_OUT)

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


def calibrated(logits: Tensor, sureness: Tensor, calibration: Tensor) -> Tensor:
    """Probabilities, at a temperature that depends on how sure the recogniser has lately been."""
    sharpness = (sureness @ calibration[:-1] + calibration[-1]).clamp(-2, 2).exp()
    return (logits * sharpness[:, None]).softmax(1)

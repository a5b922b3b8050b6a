"""From the estimated past to the three answers.

Axes: M members, S steps, C actions, T traits, F facts. Each candidate action has traits, such as its
chance by the order of the actions or a branch's cue, and its logit is their weighted sum. A small network
sets the weights from facts about the step, such as how sure the recogniser has been. No weight belongs to
one action, so a few videos are enough, and thousands of actions cost little.

Each member is trained without one inner fold, and the served answer is their mean. Untrained, they
answer by the filters and the median wait.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

MEMBERS = 4
_WIDTH = 32
_GATE_SCALE, _WAIT_SCALE = 0.1, 0.3


class Situation(NamedTuple):
    """All that the reasoner is told. The first two traits of each kind are the filters' log chances."""

    current_traits: Tensor  # [S, T, C + 1]
    next_traits: Tensor  # [S, T, C]
    facts: Tensor  # [S, F]
    sureness: Tensor  # [S, SURENESS]: the facts that calibration reads


class Answer(NamedTuple):
    """Each has a first axis M, until the members are averaged."""

    current: Tensor  # logits
    next: Tensor  # logits
    wait_s: Tensor


class Layer(nn.Module):
    """A linear layer for each member: [S, F] or [M, S, F] to [M, S, outputs]."""

    def __init__(self, inputs: int, outputs: int, spread: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(MEMBERS, inputs, outputs) * spread)
        self.bias = nn.Parameter(torch.zeros(MEMBERS, 1, outputs))

    def forward(self, x: Tensor, members: Tensor | slice = slice(None)) -> Tensor:
        weight = self.weight[members]
        return torch.baddbmm(self.bias[members], x.expand(len(weight), -1, -1), weight)


class Reasoner(nn.Module):
    median_wait_s: Tensor
    wait_scale_s: Tensor

    def __init__(self, current_traits: int, next_traits: int, facts: int) -> None:
        super().__init__()
        self.sizes = [current_traits, next_traits]
        self.hidden, self.gates = Layer(facts, _WIDTH, facts**-0.5), Layer(_WIDTH, sum(self.sizes))
        self.wait = nn.Sequential(Layer(facts, _WIDTH, facts**-0.5), nn.ReLU(), Layer(_WIDTH, 1))
        self.usual = nn.Parameter(torch.zeros(MEMBERS, 1, sum(self.sizes)))
        self.register_buffer("median_wait_s", torch.zeros(()))
        self.register_buffer("wait_scale_s", torch.ones(()))

    def forward(self, situation: Situation) -> Answer:
        outputs = self.usual + _GATE_SCALE * self.gates(self.hidden(situation.facts).relu())
        current, following = outputs.split(self.sizes, 2)
        wait = _WAIT_SCALE * self.wait(situation.facts)[..., 0]
        return Answer(
            _weighted(situation.current_traits, current),
            _weighted(situation.next_traits, following),
            self.median_wait_s + wait * self.wait_scale_s,
        )


def _weighted(traits: Tensor, weights: Tensor) -> Tensor:
    return traits[:, :2].mean(1) + (weights.transpose(0, 1) @ traits).transpose(0, 1)

"""From the estimated past to the next action and the wait.

Axes: M members, S steps, C actions, T traits. Each member is trained without one inner fold, and the
served answer is their mean. Untrained, they answer by the order of the actions and the median wait.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from weakant.model.layers import dropout

MEMBERS = 4


class Situation(NamedTuple):
    """All that the reasoner is told about each step."""

    traits: Tensor  # [S, T, C] of each candidate, weighed alike for all; first its log chance by the order
    summary: Tensor  # [S, F]: the past of the commonest actions, the time spent, and how sure all this is


class Layer(nn.Module):
    """A linear layer for each member: [S, F] or [M, S, F] to [M, S, outputs]."""

    def __init__(self, inputs: int, outputs: int, spread: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(MEMBERS, inputs, outputs) * spread)
        self.bias = nn.Parameter(torch.zeros(MEMBERS, 1, outputs))

    def forward(self, x: Tensor) -> Tensor:
        return torch.baddbmm(self.bias, x.expand(MEMBERS, -1, -1), self.weight)


class NextHead(nn.Module):
    """The summary sets the weight of each trait, and adds a score of its own for the commonest actions."""

    def __init__(self, traits: int, summary: int, common: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.hidden = Layer(summary, width, summary**-0.5)
        self.gates, self.scores = Layer(width, traits), Layer(width, common)
        self.weights = nn.Parameter(torch.eye(traits)[0].repeat(MEMBERS, 1, 1))

    def forward(self, situation: Situation, common: Tensor) -> Tensor:
        """Logits [M, S, C]. `common` holds the classes of the commonest actions."""
        hidden = dropout(self.hidden(situation.summary).relu(), self.dropout if self.training else 0)
        weights = self.weights + self.gates(hidden) * 0.1
        logits = (weights.transpose(0, 1) @ situation.traits).transpose(0, 1)
        return logits.index_add(2, common, self.scores(hidden))


class WaitHead(nn.Module):
    median_s: Tensor
    longest_s: Tensor

    def __init__(self, summary: int, width: int, dropout: float) -> None:
        super().__init__()
        self.dropout = dropout
        self.hidden, self.out = Layer(summary, width, summary**-0.5), Layer(width, 1)
        self.register_buffer("median_s", torch.zeros(()))
        self.register_buffer("longest_s", torch.ones(()))
        self.register_buffer("scale_s", torch.ones(()))

    def forward(self, situation: Situation) -> Tensor:
        """Seconds [M, S], not yet held between 0 and `longest_s`."""
        hidden = dropout(self.hidden(situation.summary).relu(), self.dropout if self.training else 0)
        return self.median_s + self.out(hidden)[..., 0] * self.scale_s

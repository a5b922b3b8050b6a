"""The forecaster's branches. Each scores the current action, and gives cues to the next and the wait.

Axes: S steps, C actions, D features. A branch first embeds each step by itself. Its heads then read
the embedding beside two running means of it, so they see what has changed.
"""

import math

import torch
from torch import Tensor, nn

from weakant.model.graph_attention import Appearance
from weakant.model.inputs import Standardise
from weakant.model.layers import WIDTH, Features
from weakant.params import Graph

APPEARANCE = "nodes", "boxes", "mask"  # the features of that branch; every other is a branch of its own
_CODE = 8
_COMPONENTS, _NODE_COMPONENTS, _CROSSED = 128, 32, 64
_RANDOM_FEATURES = 512
_FREQUENCIES = 0.35, 0.6, 1.2  # their spread for the embedding, its quick change and its slow change
_WHITENING = 0.25


class Components(nn.Module):
    """The principal components of standardised features, partly whitened, with a mean square norm of 1."""

    axes: Tensor

    def __init__(self, size: int, most: int) -> None:
        super().__init__()
        self.standardise, self.size = Standardise(size), min(size, most)
        self.register_buffer("axes", torch.zeros(size, self.size))

    def adapt(self, x: Tensor) -> None:
        self.standardise.adapt(x)
        x = self.standardise(x)
        _, spread, axes = torch.svd_lowrank(x, min(self.size + 16, *x.shape), niter=2)
        variance, axes = spread[: self.size].square() / len(x), axes[:, : self.size]
        axes = axes / (variance + variance.mean() / 10 + 1e-8) ** _WHITENING
        self.axes[:, : axes.shape[1]] = axes / (x @ axes).square().sum(1).mean().sqrt().clamp(min=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        return self.standardise(x) @ self.axes


def code_size(classes: int) -> int:
    """How many numbers stand for the latest action, where it meets the features."""
    return min(classes, _CODE)


def crossed(x: Tensor, code: Tensor) -> Tensor:
    """Every product of a feature and the code, so that a cue can mean something else after each action."""
    return (x[:, :, None] * code[:, None, :]).flatten(1)


class VectorBranch(nn.Module):
    """Linear heads, fitted by ridge regression. Random Fourier features let the first one bend."""

    frequencies: Tensor
    phases: Tensor
    current_head: Tensor
    cue_head: Tensor

    def __init__(self, name: str, size: int, classes: int) -> None:
        super().__init__()
        self.name, self.components = name, Components(size, _COMPONENTS)
        self.size = size = self.components.size
        scales = torch.tensor(_FREQUENCIES).repeat_interleave(size)[:, None]
        self.register_buffer("frequencies", torch.randn(3 * size, _RANDOM_FEATURES) * scales)
        self.register_buffer("phases", torch.rand(_RANDOM_FEATURES) * 2 * math.pi)
        self.register_buffer("current_head", torch.zeros(3 * size + _RANDOM_FEATURES + 1, classes + 1))
        self.register_buffer(
            "cue_head", torch.zeros(2 * size + min(size, _CROSSED) * code_size(classes), classes + 1)
        )

    def embed(self, features: Features) -> Tensor:
        return self.components(features[self.name])

    def current_inputs(self, views: Tensor) -> Tensor:
        """`views` [S, 3, D] holds the embedding, and its quick and slow running means."""
        now, quick, slow = views.unbind(1)
        linear = torch.cat([now, 2 * (now - quick), quick - slow], 1)
        bent = (linear @ self.frequencies + self.phases).cos() * (2 / math.sqrt(_RANDOM_FEATURES))
        return torch.cat([linear, bent, torch.ones(len(views), 1)], 1)

    def cue_inputs(self, views: Tensor, code: Tensor) -> Tensor:
        now, _, slow = views.unbind(1)
        return torch.cat([now, slow, crossed(now[:, :_CROSSED], code)], 1)

    def recognise(self, views: Tensor) -> Tensor:
        """Scores [S, C + 1] of the current action."""
        return self.current_inputs(views) @ self.current_head

    def cues(self, views: Tensor, code: Tensor) -> Tensor:
        """[S, C + 1]: what the features add to the order, for each next action and for the wait."""
        return self.cue_inputs(views, code) @ self.cue_head


class GraphNetwork(nn.Module):
    """The paper's appearance branch, with the two heads of a branch."""

    def __init__(self, size: int, classes: int, graph: Graph) -> None:
        super().__init__()
        self.appearance = Appearance(size, graph)
        self.current = nn.Linear(WIDTH, classes + 1)
        self.gate, self.cue = nn.Linear(code_size(classes), WIDTH), nn.Linear(WIDTH, classes + 1)
        for head in self.current, self.cue:
            nn.init.zeros_(head.weight), nn.init.zeros_(head.bias)
        nn.init.normal_(self.gate.weight)

    def cues(self, embedding: Tensor, code: Tensor) -> Tensor:
        return self.cue(embedding * self.gate(code))


class AppearanceBranch(nn.Module):
    """Two graph networks, each trained on half of the training split and tested on the other half."""

    shares: Tensor

    def __init__(self, size: int, classes: int, graph: Graph) -> None:
        super().__init__()
        self.components, self.size = Components(size, _NODE_COMPONENTS), 2 * WIDTH
        self.networks = [GraphNetwork(self.components.size, classes, graph) for _ in range(2)]
        self.members = nn.ModuleList(self.networks)
        self.register_buffer("shares", torch.full((2,), 0.5))

    def reduced(self, features: Features) -> Features:
        nodes = self.components(features["nodes"])
        return {"nodes": nodes, "boxes": features["boxes"].float(), "mask": features["mask"]}

    def embed(self, features: Features) -> Tensor:
        features = self.reduced(features)
        unused = torch.zeros(len(features["mask"]), WIDTH)
        pairs = zip(self.networks, self.shares, strict=True)
        return torch.cat([net.appearance(features) if share else unused for net, share in pairs], 1)

    def recognise(self, views: Tensor) -> Tensor:
        pairs = zip(self.networks, views[:, 0].chunk(2, 1), strict=True)
        return torch.stack([net.current(x) for net, x in pairs], -1) @ self.shares

    def cues(self, views: Tensor, code: Tensor) -> Tensor:
        pairs = zip(self.networks, views[:, 0].chunk(2, 1), strict=True)
        return torch.stack([net.cues(x, code) for net, x in pairs], -1) @ self.shares


Branch = VectorBranch | AppearanceBranch

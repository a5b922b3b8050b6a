"""The forecaster's branches. Each scores the current action, and gives cues to the next and the wait.

Axes: S steps, C actions, D features. A branch first embeds each step by itself. Its heads then read
the embedding beside two running means of it, so they see what has changed.
"""

import math

import torch
from torch import Tensor, nn

from weakant.model.graph_attention import Appearance
from weakant.model.inputs import Standardise
from weakant.model.layers import WIDTH, Features, dropout
from weakant.model.reasoner import MEMBERS, Layer
from weakant.params import Graph

APPEARANCE = "nodes", "boxes", "mask"  # the features of that branch; every other is a branch of its own
_CODE = 8
_COMPONENTS, _NODE_COMPONENTS, _CROSSED = 128, 32, 64
VIEW_SPANS = 1.0, 2.5, 8.0  # steps
_DROPOUT = 0.5
OBJECTS = "objects"  # a vector branch that is derived from the nodes


class Components(nn.Module):
    """Principal components, with a mean square norm of 1.

    They are of the standardised features, with outliers drawn in, and of their absolute values. The
    latter tell how far something is from usual, whichever way a person faces or moves.
    """

    centre: Tensor
    axes: Tensor

    def __init__(self, size: int, most: int) -> None:
        super().__init__()
        self.standardise, self.size = Standardise(size), min(2 * size, most)
        self.register_buffer("centre", torch.zeros(2 * size))
        self.register_buffer("axes", torch.zeros(2 * size, self.size))

    def adapt(self, x: Tensor) -> None:
        self.standardise.adapt(x)
        x = self._expanded(x)
        self.centre = x.mean(0)
        x = x - self.centre
        axes = torch.svd_lowrank(x, min(self.size + 16, *x.shape), niter=1)[2][:, : self.size]
        self.axes[:, : axes.shape[1]] = axes / (x @ axes).square().sum(1).mean().sqrt().clamp(min=1e-3)

    def forward(self, x: Tensor) -> Tensor:
        return (self._expanded(x) - self.centre) @ self.axes

    def _expanded(self, x: Tensor) -> Tensor:
        x = self.standardise(x) / 2
        size = (x.abs() + (x * x + 1).sqrt()).log()  # asinh, which torch does not vectorise
        return torch.cat([size.copysign(x), 0.6 * size], -1)


def code_size(classes: int) -> int:
    """How many numbers stand for the latest action, where it meets the features."""
    return min(classes, _CODE)


def crossed(x: Tensor, code: Tensor) -> Tensor:
    """Every product of a feature and the code, so that a cue can mean something else after each action."""
    return (x[:, :, None] * code[:, None, :]).flatten(1)


class VectorBranch(nn.Module):
    """Linear heads, fitted by ridge regression, and for the current action also a small network.

    The network has a member for each inner fold, which is trained without that fold.
    """

    SCORES = 2
    current_head: Tensor
    cue_head: Tensor
    members: Tensor  # bool: those that answer

    def __init__(self, name: str, size: int, classes: int) -> None:
        super().__init__()
        self.name, self.components = name, Components(size, _COMPONENTS)
        self.size = size = self.components.size
        self.hidden, self.out = Layer(4 * size, WIDTH, (9 * size) ** -0.5), Layer(WIDTH, classes + 1)
        self.register_buffer("members", torch.ones(MEMBERS, dtype=torch.bool))
        self.register_buffer("current_head", torch.zeros(3 * size + 1, classes + 1))
        cue_inputs = 2 * size + min(size, _CROSSED) * code_size(classes)
        self.register_buffer("cue_head", torch.zeros(cue_inputs, classes + 1))

    def vector(self, features: Features) -> Tensor:
        """The branch's own feature. That of `objects` is the sum of the objects in the latest frame."""
        if self.name != OBJECTS:
            return features[self.name]
        return (features["nodes"][:, -1, 1:].float() * features["mask"][:, -1, 1:, None]).sum(1)

    def embed(self, features: Features) -> Tensor:
        return self.components(self.vector(features))

    def current_inputs(self, views: Tensor) -> Tensor:
        """`views` [S, 3, D] holds the embedding, and its quick and slow running means."""
        now, quick, slow = views.unbind(1)
        # Changes are scaled up, and so penalised less: they differ less from one person to another.
        return torch.cat([0.7 * now, 2.5 * (now - quick), 2 * (quick - slow), torch.ones(len(views), 1)], 1)

    def network_inputs(self, views: Tensor) -> Tensor:
        now, quick, _ = views.unbind(1)
        just_before = (quick - now / VIEW_SPANS[1]) / (1 - 1 / VIEW_SPANS[1])
        return torch.cat([self.current_inputs(views)[:, :-1], 0.7 * just_before], 1)

    def cue_inputs(self, views: Tensor, code: Tensor) -> Tensor:
        now, _, slow = views.unbind(1)
        return torch.cat([now / 2, slow / 4, crossed(now[:, :_CROSSED], code)], 1)

    def logits(self, inputs: Tensor, members: Tensor | slice = slice(None)) -> Tensor:
        """[M, S, C + 1], for `network_inputs` that the members share, or one set for each."""
        hidden = self.hidden(self._dropout(inputs, math.sqrt(self.size)), members).relu()
        return self.out(self._dropout(hidden, 1.0), members)

    def _dropout(self, x: Tensor, scale: float) -> Tensor:
        """The members share their masks, which are slow to draw."""
        return x * (dropout(torch.full(x.shape[-2:], scale), _DROPOUT) if self.training else scale)

    def recognise(self, views: Tensor) -> Tensor:
        """Scores [S, C + 1, SCORES] of the current action."""
        logits = self.logits(self.network_inputs(views), self.members).mean(0)
        return torch.stack([self.current_inputs(views) @ self.current_head, logits], -1)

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

    SCORES = 1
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
        return torch.stack([net.current(x) for net, x in pairs], -1) @ self.shares[:, None]

    def cues(self, views: Tensor, code: Tensor) -> Tensor:
        pairs = zip(self.networks, views[:, 0].chunk(2, 1), strict=True)
        return torch.stack([net.cues(x, code) for net, x in pairs], -1) @ self.shares


Branch = VectorBranch | AppearanceBranch

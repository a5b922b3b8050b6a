"""The paper's model (section 3), in the paper's order.

Axes: B windows, L windows of history, P frames, K nodes, D features. Open in the paper, and chosen
here: inputs are standardised on the training side, and a ReLU follows every FC layer.
"""

import warnings
from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from weakant.model.inputs import BagOfWords, Standardise
from weakant.model.sequence import Contexts, History
from weakant.params import Graph, Params

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyG's use of torch.jit
    from torch_geometric.nn import DenseGATConv

WIDTH = 128  # of every branch (section 4.2)
GRAPH_LAYERS = 2
Features = Mapping[str, Tensor]  # by name, each with a row for each window


def fc(inputs: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, outputs), nn.ReLU())


def elu(x: Tensor) -> Tensor:
    """ELU from `exp`, which on a CPU is several times faster than torch's own."""
    positive = x.float().relu()
    return positive + (x - positive).exp() - 1


def dropout(x: Tensor, share: float) -> Tensor:
    """Also faster than torch's own."""
    return x * torch.rand_like(x, dtype=torch.float32).ge_(share).div_(1 - share) if share else x


class Vector(nn.Module):
    """Global motion (section 3.1) or the skeletons (section 3.2.2): a vector through one FC layer."""

    def __init__(self, name: str, size: int) -> None:
        super().__init__()
        self.name, self.standardise, self.fc = name, Standardise(size), fc(size, WIDTH)

    def adapt(self, features: Features) -> None:
        self.standardise.adapt(features[self.name])

    def forward(self, features: Features) -> Tensor:
        return self.fc(self.standardise(features[self.name]))


class Appearance(nn.Module):
    """The relations between the person, who is node 0, and nearby objects (section 3.2.1)."""

    def __init__(self, size: int, graph: Graph) -> None:
        super().__init__()
        self.graph, self.standardise = graph, Standardise(size)
        self.layers, self.skips = nn.ModuleList(), nn.ModuleList()
        self.place = nn.Sequential(fc(GEOMETRY, WIDTH), nn.Linear(WIDTH, WIDTH)) if graph.geometry else None
        size += WIDTH if graph.geometry else 0
        for _ in range(GRAPH_LAYERS if graph.relation == "attention" else 0):
            self.layers.append(
                DenseGATConv(size, WIDTH, negative_slope=0.2, dropout=graph.dropout, bias=False)
            )
            if graph.residual:
                self.skips.append(nn.Identity() if size == WIDTH else nn.Linear(size, WIDTH, bias=False))
            size = WIDTH
        self.over_nodes = fc(graph.K * size, WIDTH) if graph.node_fusion == "fc" else None
        self.over_frames = fc(graph.P * WIDTH, WIDTH) if graph.frame_fusion == "fc" else None

    def adapt(self, features: Features) -> None:
        self.standardise.adapt(features["nodes"][features["mask"]])

    def states(self, features: Features) -> list[Tensor]:
        """The nodes [B * P, K, D] before and after each layer. In the last, masked ones are zero."""
        mask = features["mask"].flatten(0, 1)
        h = self.standardise(features["nodes"].flatten(0, 1))
        if self.place is not None:
            h = torch.cat([h, self.place(geometry(features["boxes"].flatten(0, 1)))], -1)
        states = [h if self.layers else h * mask[..., None]]
        edges = mask[:, None, :].expand(-1, self.graph.K, -1)  # complete, with self-loops
        for depth, layer in enumerate(self.layers):
            h = dropout(states[-1], self.graph.dropout if self.training and depth else 0)
            update = layer(h, edges, add_loop=False)
            states.append(elu(update + self.skips[depth](h) if self.skips else update) * mask[..., None])
        return states

    def forward(self, features: Features) -> Tensor:
        h = self.states(features)[-1]
        frames = h[:, 0] if self.over_nodes is None else self.over_nodes(h.flatten(1))
        frames = frames.unflatten(0, (-1, self.graph.P))  # [B, P, WIDTH]
        if self.over_frames is not None:
            return self.over_frames(frames.flatten(1))
        return frames.mean(1) if self.graph.frame_fusion == "mean" else frames.amax(1)

    def explain(self, features: Features) -> tuple[Tensor, Tensor]:
        """The person's attention [B, P, K], as a mean over the layers, and the likeness of nodes.

        Likeness [B, P] is the mean cosine between the person's last state and the objects'; NaN
        where there is no object. Near 1, the graph no longer tells its nodes apart.
        """
        mask, states = features["mask"].flatten(0, 1), self.states(features)
        weights = [torch.zeros(mask.shape, device=mask.device)] if not self.layers else []
        for layer, h in zip(self.layers, states, strict=False):
            assert isinstance(layer, DenseGATConv)
            wh = layer.lin(h)  # DenseGATConv does not return its coefficients
            scores = wh[:, :1] @ layer.att_dst.flatten() + wh @ layer.att_src.flatten()
            weights.append(functional.leaky_relu(scores, 0.2).masked_fill(~mask, -torch.inf).softmax(-1))
        cosines = functional.cosine_similarity(states[-1][:, :1], states[-1][:, 1:], dim=-1)
        likeness = (cosines * mask[:, 1:]).sum(1) / mask[:, 1:].sum(1)
        shape = -1, self.graph.P
        return torch.stack(weights).mean(0).unflatten(0, shape), likeness.unflatten(0, shape)


GEOMETRY = 5


def geometry(xyxy: Tensor) -> Tensor:
    """Not in the paper: each box [..., K, 4] as offset, distance and log size beside the person's."""
    centre, size = (xyxy[..., :2] + xyxy[..., 2:]) / 2, (xyxy[..., 2:] - xyxy[..., :2]).clamp(min=1)
    offset = (centre - centre[..., :1, :]) / size[..., :1, :].prod(-1, keepdim=True).sqrt()
    relative = (offset.asinh(), offset.norm(dim=-1, keepdim=True).asinh(), (size / size[..., :1, :]).log())
    return torch.cat(relative, -1)


class Network(nn.Module):
    """The branches, fused by one FC layer, and a softmax for each head (section 3.3)."""

    def __init__(
        self, params: Params, stream: str, sizes: Mapping[str, int], heads: Mapping[str, int]
    ) -> None:
        """`sizes` gives D for each of the features, and `heads` the number of classes."""
        super().__init__()
        model = params.model
        branches: list[Vector | Appearance] = []
        self.words = None
        if model.uses("motion"):
            self.words = BagOfWords(params.motion.words, sizes[stream]) if stream == "mbh" else None
            branches.append(Vector(stream, params.motion.words if self.words else sizes[stream]))
        if model.uses("appearance"):
            branches.append(Appearance(sizes["nodes"], params.graph))
        if model.uses("pose"):
            branches.append(Vector("pose", sizes["pose"]))
        self.branches = nn.ModuleList(branches)
        self.appearance = [branch for branch in branches if isinstance(branch, Appearance)]
        self.fuse = fc(WIDTH * len(branches), model.width)
        self.dropout = model.dropout
        self.heads = nn.ModuleDict({name: nn.Linear(model.width, n) for name, n in heads.items()})
        kinds = {"history": History, "contexts": Contexts}
        self.sequence = (
            kinds[model.sequence](model.width, heads["action"]) if model.sequence in kinds else None
        )

    def adapt(self, features: Features) -> None:
        """Fit the codebook and the standardisation to training windows."""
        if self.words is not None:
            self.words.adapt(features["mbh"])
        features = self.with_words(features)
        for branch in self.branches:
            branch.adapt(features)  # type: ignore[operator]

    def with_words(self, features: Features) -> Features:
        """The same features, with motion boundary descriptors counted into a bag of words."""
        return features if self.words is None else {**features, "mbh": self.words(features["mbh"])}

    def encode(self, features: Features) -> tuple[Tensor, Tensor]:
        """For each window, its branches side by side [B, n * WIDTH], and their fusion [B, width]."""
        branches = torch.cat([branch(features) for branch in self.branches], dim=-1)
        return branches, self.fuse(branches)

    def forward(self, fused: Tensor) -> dict[str, Tensor]:
        """Logits for each head, from [B, L, width]: the current window last, zeros for no window."""
        fused = dropout(fused, self.dropout if self.training else 0)
        state, side = (fused[:, -1], {}) if self.sequence is None else self.sequence(fused)
        return {name: head(state) for name, head in self.heads.items()} | side

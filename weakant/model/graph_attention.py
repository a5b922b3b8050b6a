"""The appearance branch: graph attention over the person and nearby objects (section 3.2.1).

Axes: B windows, P frames, K nodes, D features.
"""

import warnings

import torch
from torch import Tensor, nn
from torch.nn import functional

from weakant.model.inputs import Standardise
from weakant.model.layers import WIDTH, Features, dropout, elu, fc
from weakant.params import Graph

with warnings.catch_warnings(action="ignore", category=FutureWarning):  # PyG's use of torch.jit
    from torch_geometric.nn import DenseGATConv

GRAPH_LAYERS = 2
GEOMETRY = 5  # numbers that describe where a box is


class Appearance(nn.Module):
    """The person is node 0."""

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


def geometry(xyxy: Tensor) -> Tensor:
    """Not in the paper: each box [..., K, 4] as offset, distance and log size beside the person's."""
    centre, size = (xyxy[..., :2] + xyxy[..., 2:]) / 2, (xyxy[..., 2:] - xyxy[..., :2]).clamp(min=1)
    offset = (centre - centre[..., :1, :]) / size[..., :1, :].prod(-1, keepdim=True).sqrt()
    relative = (offset.asinh(), offset.norm(dim=-1, keepdim=True).asinh(), (size / size[..., :1, :]).log())
    return torch.cat(relative, -1)

"""A trained model: a network for each motion modality, its classes, and calibrated probabilities."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from weakant.datasets.records import Action
from weakant.model.layers import WIDTH, Features
from weakant.model.network import Network
from weakant.model.readout import Readout
from weakant.params import Params

_BATCH = 128


def take(features: Features, rows: Tensor | np.ndarray, device: torch.device) -> Features:
    index = torch.as_tensor(rows)
    return {name: x.index_select(0, index.to(x.device)).to(device) for name, x in features.items()}


def fuse_rows(network: Network, features: Features, rows: np.ndarray) -> Tensor:
    """[N, L, width] for rows int64[N, L], with zeros where a row is -1. Each is encoded once."""
    device = next(network.parameters()).device
    if rows.shape[1] == 1 and len(rows) <= _BATCH and rows.min() >= 0:  # the usual training step
        return network.encode(take(features, rows[:, 0], device))[1][:, None]
    distinct, places = np.unique(rows, return_inverse=True)
    parts = np.array_split(distinct.clip(0), -(-len(distinct) // _BATCH))
    fused = torch.cat([network.encode(take(features, part, device))[1] for part in parts])
    present = torch.as_tensor(rows >= 0, device=device)
    return fused[torch.as_tensor(places.reshape(rows.shape), device=device)] * present[..., None]


def summed_by_part(actions: Sequence[Action], chances: Tensor) -> dict[str, Tensor]:
    """Where labels have verbs and nouns: the probability of each, from those of the actions [N, actions]."""
    found = {}
    for part in ("verb", "noun") if actions[0].verb >= 0 else ():
        numbers = torch.tensor([getattr(action, part) for action in actions], device=chances.device)
        found[part] = chances.new_zeros(len(chances), 1 + int(numbers.max())).index_add_(1, numbers, chances)
    return found


class Predictor(nn.Module):
    """With several modalities it averages their full models, our reading of R+F (section 4.5.3)."""

    prior: Tensor  # of the next action, on the training split
    temperature: Tensor  # for each head

    def __init__(self, params: Params, actions: Sequence[Action], sizes: Mapping[str, int]) -> None:
        super().__init__()
        self.params, self.actions, self.sizes = params, list(actions), dict(sizes)
        self.heads = {"action": len(actions)}
        if params.train.verb_weight and actions[0].verb >= 0:
            self.heads["verb"] = 1 + max(action.verb for action in actions)
        modalities = params.motion.modalities if params.model.uses("motion") else [""]
        self.networks = [Network(params, modality, sizes, self.heads) for modality in modalities]
        self.members = nn.ModuleList(self.networks)
        size = len(self.networks[0].branches) * WIDTH + params.model.width
        self.readout = Readout(size * len(modalities), len(actions))
        self.register_buffer("prior", torch.full((len(actions),), 1 / len(actions)))
        self.register_buffer("temperature", torch.ones(len(self.heads)))

    @property
    def device(self) -> torch.device:
        return self.prior.device

    def numbers_of(self, actions: Sequence[Action]) -> np.ndarray:
        """This model's class for each of a dataset's, or -1. One more at the end maps -1 to itself."""
        number = {action: n for n, action in enumerate(self.actions)}
        return np.array([number.get(action, -1) for action in actions] + [-1])

    def scores(self, outputs: Sequence[Mapping[str, Tensor]]) -> dict[str, Tensor]:
        """From each network's logits, scores [N, classes] whose softmax is their mean probability."""
        if len(outputs) == 1:
            return {head: outputs[0][head] for head in self.heads}
        return {h: torch.stack([out[h].log_softmax(-1) for out in outputs]).logsumexp(0) for h in self.heads}

    @torch.no_grad()
    def probabilities(self, features: Features, rows: np.ndarray) -> dict[str, Tensor]:
        """For `action`, and for `verb` and `noun` where labels have them. No window: the prior.

        A part of the action that has no head of its own is summed from the actions.
        """
        outputs = [net(fuse_rows(net, net.with_words(features), rows)) for net in self.networks]
        scores = self.scores(outputs).items()
        found = {h: s.div_(t).softmax(-1) for (h, s), t in zip(scores, self.temperature, strict=True)}
        actions, blind = found["action"], torch.as_tensor(rows[:, -1:] < 0, device=self.device)
        actions[blind[:, 0]] = self.prior
        for part, summed in summed_by_part(self.actions, actions).items():
            found[part] = torch.where(blind, summed, found.get(part, summed))
        return found

    @torch.no_grad()
    def describe(self, features: Features, rows: np.ndarray) -> Tensor:
        """What the readout reads, for rows int64[N]: the output of every branch and every fusion."""
        described = []
        for part in np.array_split(rows, -(-len(rows) // _BATCH)):
            batch = take(features, part, self.device)
            states = [state for net in self.networks for state in net.encode(net.with_words(batch))]
            described.append(torch.cat(states, dim=-1))
        return torch.cat(described)

    @torch.no_grad()
    def explain(self, features: Features, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Attention [N, P, K] and likeness [N, P] for rows int64[N]; see `Appearance.explain`."""
        if not self.networks[0].appearance:
            return np.zeros((len(rows), 0, 0), np.float32), np.zeros((len(rows), 0), np.float32)
        parts = np.array_split(rows, -(-len(rows) // _BATCH))
        each = [self.networks[0].appearance[0].explain(take(features, p, self.device)) for p in parts]
        attention, likeness = (torch.cat(column).cpu().numpy() for column in zip(*each, strict=True))
        return attention, likeness

"""Whether a step looks like the training video: is it near any of a sample of the training steps?"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from weakant.model.layers import Features
from weakant.model.recogniser import APPEARANCE

_EXAMPLES = 512
_SHARE_WITHIN, _MARGIN = 0.95, 1.25


class Familiarity(nn.Module):
    """It reads `scene` where there is one, or else every vector, or else the person's crop."""

    examples: Tensor
    limit: Tensor

    def __init__(self, sizes: Mapping[str, int]) -> None:
        super().__init__()
        vectors = sorted(name for name in sizes if name not in APPEARANCE)
        self.names = ["scene"] if "scene" in sizes else vectors or ["nodes"]
        self.register_buffer("examples", torch.zeros(_EXAMPLES, sum(sizes[name] for name in self.names)))
        self.register_buffer("limit", torch.tensor(torch.inf))

    def adapt(self, features: Features, folds: Tensor) -> None:
        """The limit is a little above the distance within which most steps have one of another fold."""
        x = self._directions(features)
        chosen = torch.randperm(len(x)).repeat(-(-_EXAMPLES // len(x)))[:_EXAMPLES]
        self.examples = x[chosen]
        distances = torch.cdist(x, self.examples).masked_fill(folds[:, None] == folds[chosen], torch.inf)
        self.limit = _MARGIN * distances.amin(1).quantile(_SHARE_WITHIN, interpolation="higher") + 1e-2

    def forward(self, features: Features) -> Tensor:
        return torch.cdist(self._directions(features), self.examples).amin(1) <= self.limit

    def _directions(self, features: Features) -> Tensor:
        parts = [features[name][:, -1, 0] if name == "nodes" else features[name] for name in self.names]
        return torch.cat([nn.functional.normalize(part.float(), dim=1) for part in parts], 1)

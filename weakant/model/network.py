"""The paper's model (section 3): motion, appearance and pose, and their fusion.

Axes: B windows, L windows of history, D features. Open in the paper, and chosen
here: inputs are standardised on the training split, and a ReLU follows every FC layer.
"""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from weakant.model.graph_attention import Appearance
from weakant.model.inputs import BagOfWords, Standardise
from weakant.model.layers import WIDTH, Features, dropout, fc
from weakant.model.sequence import Contexts, History
from weakant.params import Params


class Vector(nn.Module):
    """Motion (section 3.1), the skeletons (section 3.2.2) or any other vector, through one FC layer."""

    def __init__(self, name: str, size: int) -> None:
        super().__init__()
        self.name, self.standardise, self.fc = name, Standardise(size), fc(size, WIDTH)

    def adapt(self, features: Features) -> None:
        self.standardise.adapt(features[self.name])

    def forward(self, features: Features) -> Tensor:
        return self.fc(self.standardise(features[self.name]))


class Network(nn.Module):
    """The branches, fused by one FC layer, and a softmax for each head (section 3.3)."""

    def __init__(
        self, params: Params, modality: str, sizes: Mapping[str, int], heads: Mapping[str, int]
    ) -> None:
        """`sizes` gives D for each of the features, and `heads` the number of classes."""
        super().__init__()
        model = params.model
        branches: list[Vector | Appearance] = []
        self.words = None
        if model.uses("motion"):
            self.words = BagOfWords(params.motion.words, sizes[modality]) if modality == "mbh" else None
            branches.append(Vector(modality, params.motion.words if self.words else sizes[modality]))
        if model.uses("appearance"):
            branches.append(Appearance(sizes["nodes"], params.graph))
        branches += [Vector(name, sizes[name]) for name in params.branch_sections if model.uses(name)]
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
        state, auxiliary = (fused[:, -1], {}) if self.sequence is None else self.sequence(fused)
        return {name: head(state) for name, head in self.heads.items()} | auxiliary

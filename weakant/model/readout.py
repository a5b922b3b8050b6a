"""The current action, and the seconds until the next, after a segment's window.

These heads are fitted after the networks and read them without changing them, so their results stand.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from weakant.model.inputs import Standardise
from weakant.model.layers import WIDTH, fc

_BATCH, _EPOCHS, _FEWEST_STEPS = 128, 10, 150
_PENALTIES = 1e1, 1e2, 1e3, 1e4, 1e5, 1e9  # the last leaves each action's usual wait as it is
_BLOCKS = 5


class Readout(nn.Module):
    """The wait is that of the likely current actions, plus a linear correction from the window."""

    usual_s: Tensor  # the mean wait during each action
    correction: Tensor
    longest_s: Tensor

    def __init__(self, size: int, classes: int) -> None:
        super().__init__()
        self.standardise = Standardise(size)
        self.current = nn.Sequential(nn.Dropout(0.2), fc(size, WIDTH), nn.Linear(WIDTH, classes))
        for name, shape in ("usual_s", [classes]), ("correction", [size]), ("longest_s", []):
            self.register_buffer(name, torch.zeros(shape))

    def forward(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Probabilities of the current action [N, classes], and the expected wait in seconds [N]."""
        x = self.standardise(x)
        current = self.current(x).softmax(-1)
        return current, (current @ self.usual_s + x @ self.correction).clamp(0, float(self.longest_s))

    def fit(self, x: Tensor, current: Tensor, wait_s: Tensor) -> None:
        """A class of -1 and a wait of NaN are unknown. Rows of one video are next to each other."""
        self.standardise.adapt(x)
        x = self.standardise(x)
        optimizer = torch.optim.AdamW(self.train().parameters(), 1e-3, weight_decay=0.1)
        for _ in range(max(_FEWEST_STEPS, _EPOCHS * len(x) // _BATCH)):
            batch = torch.randint(len(x), (_BATCH,))
            logits = self.current(x[batch])
            optimizer.zero_grad()
            functional.cross_entropy(logits, current[batch], ignore_index=-1, reduction="sum").backward()
            optimizer.step()
        self.eval()

        x, current, wait_s = (column[~wait_s.isnan()] for column in (x, current, wait_s))
        # One imagined window with the overall mean steadies the rare actions. Unknown ones go last.
        sums = wait_s.new_full((len(self.usual_s) + 1,), float(wait_s.mean()))
        counts = torch.ones_like(sums).index_put_((current,), torch.ones_like(wait_s), accumulate=True)
        usual_s = sums.index_put_((current,), wait_s, accumulate=True) / counts
        self.usual_s, self.longest_s = usual_s[:-1].clone(), wait_s.max()
        self.correction = _ridge(x, wait_s - usual_s[current])


def _ridge(x: Tensor, y: Tensor) -> Tensor:
    """Ridge regression, with the penalty that predicts each block of rows best from the others."""
    blocks = list(zip(x.chunk(_BLOCKS), y.chunk(_BLOCKS), strict=True))
    parts = [(a.T @ a, a.T @ b) for a, b in blocks]
    gram, moment = (torch.stack(column).sum(0) for column in zip(*parts, strict=True))
    identity = torch.eye(x.shape[1], device=x.device)

    def error(penalty: float) -> float:
        fitted = (torch.linalg.solve(gram - g + penalty * identity, moment - m) for g, m in parts)
        return sum(float((a @ w - b).square().sum()) for (a, b), w in zip(blocks, fitted, strict=True))

    return torch.linalg.solve(gram + min(reversed(_PENALTIES), key=error) * identity, moment)

"""Models of the last few windows. Each takes [B, L, width], oldest first, and sees no label.

They return the state that the heads read, and auxiliary outputs that only add to the training loss:
`current` (logits of the action under way) and `wait` (the log of the time until the next).
"""

import torch
from torch import Tensor, nn


class Contexts(nn.Module):
    """The compared method (section 4.3.1): an LSTM, and the time to the next action as an output."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.lstm, self.wait = nn.LSTM(width, width, batch_first=True), nn.Linear(width, 1)

    def forward(self, fused: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        with torch.autocast("cpu", enabled=False):
            state = self.lstm(fused.float())[0][:, -1]
        return state, {"wait": self.wait(state)[:, 0]}


class History(nn.Module):
    """Past the paper: a GRU over the fused windows, added to the current one."""

    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.gru = nn.GRU(width, width, batch_first=True)
        self.current, self.wait = nn.Linear(width, classes), nn.Linear(width, 1)

    def forward(self, fused: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
        state = fused[:, -1] + self.gru(fused)[0][:, -1]
        return state, {"current": self.current(fused[:, -1]), "wait": self.wait(state)[:, 0]}

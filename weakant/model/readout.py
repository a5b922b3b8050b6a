"""Teach a finished model the current action and the time until the next, for unsegmented video."""

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional

from weakant.annotations.records import Action
from weakant.model.examples import Examples
from weakant.model.network import Features
from weakant.model.predictor import Predictor
from weakant.model.training import wait_loss

_BATCH, _EPOCHS, _FEWEST_STEPS = 128, 10, 150


def fit_readout(
    predictor: Predictor, features: Features, actions: Sequence[Action], whole: Examples, sliding: Examples
) -> None:
    """Learn from windows that end with their action (`whole`) and from those that end anywhere.

    The former always end just as the wait runs out, so they teach it only if there is nothing else.
    """
    number = {action: n for n, action in enumerate(predictor.actions)}
    local = np.array([number.get(action, -1) for action in actions] + [-1])
    whole = whole[whole.rows[:, -1] >= 0]
    timed = np.isfinite(sliding.wait_s).any()
    waits = np.concatenate([whole.wait_s * (np.nan if timed else 1), sliding.wait_s])
    inputs = predictor.describe(features, np.concatenate([whole.rows[:, -1], sliding.rows[:, -1]]))
    current = torch.as_tensor(local[[*whole.current, *sliding.current]], device=predictor.device)

    readout = predictor.readout.train()
    readout.standardise.adapt(inputs)
    readout.unit_s.fill_(max(float(np.nanmean(waits)), 0.01))
    readout.longest_s.fill_(float(np.nanmax(waits)))
    wait = torch.as_tensor(waits, device=predictor.device) / readout.unit_s
    optimizer = torch.optim.AdamW(readout.parameters(), 1e-3, weight_decay=0.1)
    for _ in range(max(_FEWEST_STEPS, _EPOCHS * len(inputs) // _BATCH)):
        batch = torch.randint(len(inputs), (_BATCH,))
        logits, log_wait = readout(inputs[batch])
        summed = functional.cross_entropy(logits, current[batch], ignore_index=-1, reduction="sum")
        optimizer.zero_grad()
        (summed / _BATCH + wait_loss(log_wait, wait[batch])).backward()
        optimizer.step()
    readout.eval()

"""One round on one fold, and all of them as the arrays of predictions.h5."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor
from torch.nn.functional import pad

from weakant.datasets.records import Action
from weakant.datasets.task import TOP
from weakant.training.fitting import Epoch

Top = dict[str, tuple[np.ndarray, np.ndarray]]  # by head: the dataset's classes and probabilities, [N, TOP]


@dataclass
class Run:
    fold: int
    round: int
    actions: list[Action]  # that the model knows
    curves: list[list[Epoch]]  # for each network
    top: Top
    explanation: tuple[np.ndarray, np.ndarray] | None  # in the first round
    state: dict[str, np.ndarray] | None  # of the model that is to be kept
    temperature: np.ndarray | None = None  # of the paper's model
    timeline: dict[str, np.ndarray] = field(default_factory=dict)  # of the forecaster, at every tested step


def top_classes(by_head: dict[str, Tensor], known: Sequence[Action], actions: Sequence[Action]) -> Top:
    """From a model's probabilities of the `known` actions. With fewer than TOP, the rest are -1 and 0."""
    top = {}
    for head, probabilities in by_head.items():
        best, classes = probabilities.topk(min(TOP, probabilities.shape[1]))
        missing = 0, TOP - best.shape[1]
        top[head] = pad(classes, missing, value=-1).cpu().numpy(), pad(best, missing).cpu().numpy()
    number = {action: n for n, action in enumerate(actions)}
    numbers = np.array([*(number[action] for action in known), -1])
    return top | {"action": (numbers[top["action"][0]], top["action"][1])}


def joined(runs: Sequence[Run]) -> dict[str, np.ndarray]:
    """One fold after another. The arrays by head are [rounds, N, 5], over the samples.

    `timeline_row` and `timeline_fold` are [T], over the tested steps; the other `timeline_*` are [rounds, T].
    """
    rounds = [[run for run in runs if run.round == r] for r in sorted({run.round for run in runs})]
    arrays = {}
    for head in runs[0].top:
        for place, name in enumerate([head, f"{head}_probability"]):
            arrays[name] = np.array([np.concatenate([run.top[head][place] for run in r]) for r in rounds])
    for name in runs[0].timeline:
        each = np.array([np.concatenate([run.timeline[name] for run in r]) for r in rounds])
        arrays[f"timeline_{name}"] = each[0] if name in ("row", "fold") else each
    explanations = [run.explanation for run in rounds[0] if run.explanation]
    attention, likeness = (np.concatenate(column) for column in zip(*explanations, strict=True))
    return arrays | {"attention": attention, "likeness": likeness[np.isfinite(likeness)]}

"""What to try next. Each step is offered only where this run's own figures show its cause."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weakant.evaluation.metrics import Truth, hits

_MOST = 3
_FEW_SAMPLES = 10
_NAMED = 5  # classes
_WORTH_POINTS = 5.0  # of top-1
_FAR_POINTS = 10.0
_WELL_PERCENT = 80.0  # of frames with a person, and of steps recognised
_POSES_PERCENT = 50.0
_SELDOM_SHARE = 0.05  # of frames, and of the branches' total weight


@dataclass(frozen=True)
class Evidence:
    truth: Truth
    top: np.ndarray  # int64[rounds, N, 5]: the predicted actions
    scores: Mapping[str, Any]  # metrics/eval.json
    K: int = 1
    objects: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # found in each graph's frame
    branch_weights: Mapping[str, float] = field(default_factory=dict)  # the forecaster's, by branch


def next_steps(evidence: Evidence) -> list[str]:
    """Up to three, with what limits the score before what only costs time."""
    checks = _order, _recognition, _person, _rare_classes, _objects, _branches
    return [step for check in checks if (step := check(evidence))][:_MOST]


def is_hardly_predictable(majority: float, told: float) -> bool:
    """Whether being `told` the earlier labels adds little to the majority's top-1."""
    return told - majority < _WORTH_POINTS and told < _WELL_PERCENT


def _told(scores: Mapping[str, Any]) -> float:
    return max(scores["order"]["top1"], scores["baseline"]["markov"]["top1"])


def _order(evidence: Evidence) -> str | None:
    scores = evidence.scores
    majority, told = scores["baseline"]["majority"]["top1"], _told(scores)
    if scores["verdict"] == "better" or not is_hardly_predictable(majority, told):
        return None
    return (
        f"The order of the actions is hardly predictable: told the true earlier labels, a predictor scores "
        f"{told:.1f}, against the majority's {majority:.1f}. Unless the video shows what is coming, "
        "no setting will help. Label the steps that lead up to each action, or merge classes that can take "
        "each other's place, and check with `weakant samples`."
    )


def _recognition(evidence: Evidence) -> str | None:
    scores = evidence.scores
    now = scores.get("timeline", {}).get("now")
    # Only the forecaster is sure to have the whole past, and only it is scored on the current action.
    told = _told(scores) if now else scores["baseline"]["markov"]["top1"]
    if told - max(scores["action"]["top1"], scores["baseline"]["majority"]["top1"]) < _FAR_POINTS:
        return None
    if now and now["mean_recall"] >= _WELL_PERCENT:
        return None
    if now:
        found = (
            f"Recognition, not order, is the limit: the model names the current action "
            f"{now['mean_recall']:.0f}% of the time (a mean over classes), and the true earlier labels would "
            f"give a top-1 of {told:.1f}."
        )
    else:
        found = (
            f"Recognition, not order, is probably the limit: the true current label would give {told:.1f}."
        )
    return f"{found} Label more videos, or try stronger features."


def _person(evidence: Evidence) -> str | None:
    health = evidence.scores["extraction"]
    if (found := health.get("frames_with_person", 100)) < _WELL_PERCENT:
        return (
            f"The person was found in only {found:.0f}% of frames. If they are in view in the others, raise "
            "detect.size, lower detect.threshold, or crop the videos closer."
        )
    if (kept := health.get("pose_frames_kept", 100)) < _POSES_PERCENT:
        return (
            f"A pose was kept in only {kept:.0f}% of frames. Lower pose.threshold, or if the body is out of "
            "view, take pose out of model.branches."
        )
    return None


def _rare_classes(evidence: Evidence) -> str | None:
    truth = evidence.truth
    answers, targets = truth.answers(), truth.classes["action"][[seen.target for seen in truth.seen]]
    counts = np.bincount(targets[targets >= 0])
    missed = 1 - hits(evidence.top, answers, 1).mean(0)
    lost = 100 * np.bincount(answers, missed * truth.units.weight, minlength=len(counts))
    rare = [c for c in np.argsort(-lost, kind="stable") if counts[c] < _FEW_SAMPLES and lost[c] > 0]
    if lost[rare].sum() < _WORTH_POINTS:
        return None
    names = ", ".join(f"{truth.labels[c]} ({counts[c]})" for c in rare[:_NAMED])
    if len(rare) > _NAMED:
        names += f" and {len(rare) - _NAMED:,} more"
    return (
        f"There are too few samples of {names}. Mistakes on them cost {lost[rare].sum():.1f} points. Label "
        f"at least {_FEW_SAMPLES} of each, or merge them with similar classes."
    )


def _objects(evidence: Evidence) -> str | None:
    objects, K = evidence.objects, evidence.K
    if not len(objects) or np.mean(objects >= K - 1) >= _SELDOM_SHARE:
        return None
    enough = max(k for k in range(1, K) if np.mean(objects >= k - 1) >= _SELDOM_SHARE)
    return (
        f"graph.K is {K}, the person and {K - 1} more, but only {np.sum(objects >= K - 1):,} of "
        f"{len(objects):,} frames have that many objects. A gain over graph.K={enough} is likely to be "
        "noise. If objects are being missed, lower detect.threshold or raise detect.size."
    )


def _branches(evidence: Evidence) -> str | None:
    weights = evidence.branch_weights
    total = sum(weights.values())
    idle = [name for name, weight in weights.items() if weight < _SELDOM_SHARE * total]
    if not idle:
        return None
    kept = ",".join(name for name in weights if name not in idle)
    return (
        f"The model gains next to nothing from {' or '.join(idle)} "
        f"({sum(weights[name] for name in idle) / total:.0%} of the branches' weight). To save time, try "
        f"`dvc exp run -S 'model.branches=[{kept}]'`, and check with `weakant compare`."
    )

"""How often the forecaster answers and looks, chosen once from the lengths of the labelled actions."""

from collections.abc import Sequence

from weakant.datasets.grid import choose_step
from weakant.datasets.records import Segment
from weakant.scaffold.presets import Values

_SLOW_MOST, _POSE_MOST = 2.0, 8.0  # frames a second
_POSES_A_STEP = 5


def for_labels(segments: Sequence[Segment]) -> Values:
    step_s = choose_step(segments)
    slow = min(1 / step_s, _SLOW_MOST)
    return {
        ("timeline", "step_s"): step_s,
        ("detect", "rate"): slow,
        ("scene", "rate"): slow,
        ("pose", "rate"): min(_POSES_A_STEP / step_s, _POSE_MOST),
    }

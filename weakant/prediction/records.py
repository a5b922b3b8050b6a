"""What a prediction holds."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from weakant.features.extractor import Arrays
from weakant.features.proposals import Nodes


class Guess(NamedTuple):
    label: str
    probability: float


@dataclass
class Evidence:
    """What was extracted for a prediction. Times are those of the frames, in seconds."""

    features: Arrays = field(default_factory=dict)  # one row of the model's input
    nodes: dict[float, Nodes] = field(default_factory=dict)  # boxes as fractions of the frame
    skeletons: dict[float, np.ndarray | None] = field(default_factory=dict)  # None: it was not kept
    attention: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))  # the person's: float32[P, K]


@dataclass(frozen=True)
class Prediction:
    """What the model makes of the video up to `stop`. It is the answer for the stretch from `start`."""

    start: float
    stop: float
    next: list[Guess]  # the top five, best first
    current: Guess  # the action under way at `stop`, or `no action`
    seconds_to_next: float  # from `stop`
    familiar: bool | None  # False on video unlike the training videos; None if the model cannot tell
    evidence: Evidence = field(repr=False, compare=False)

    def to_json(self) -> dict[str, Any]:
        return {
            "start": self.start,
            "stop": self.stop,
            "next": [guess._asdict() for guess in self.next],
            "current": self.current._asdict(),
            "seconds_to_next": self.seconds_to_next,
            "familiar": self.familiar,
        }

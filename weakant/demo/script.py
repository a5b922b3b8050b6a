"""What the demo's cooks do. The pipeline never sees these cues, only pixels and action labels.

A cook moves along one of three axes, in one of two directions. The next move is always on another
axis: the following one if a bottle is on the counter, and the one before if a plant is. With the
`plain` rule, raised arms mean its first direction and lowered arms its second. With `history`, it
goes opposite to the move before the current one, which no single window shows.
"""

from dataclasses import dataclass

import numpy as np

from weakant.params import Demo

MOVES = (("step left", "step right"), ("rise", "crouch"), ("lean in", "lean back"))
COOKS = 4
RATE, FRAMES = 12.5, 5  # so each action lasts 0.4 s
_BOTTLE_SHARE = 0.7  # above a half, so that the current move alone says something about the next


@dataclass(frozen=True)
class Shot:
    axis: int
    direction: int
    bottle: bool
    arms_up: bool

    @property
    def label(self) -> str:
        return MOVES[self.axis][self.direction]


@dataclass(frozen=True)
class Scene:
    """One video."""

    name: str
    cook: int
    shots: list[Shot]
    seed: tuple[int, int]  # for all that the rule leaves free: colours and places


def scenes(demo: Demo) -> list[Scene]:
    return [_scene(demo, number) for number in range(demo.videos)]


def _scene(demo: Demo, number: int) -> Scene:
    random = np.random.default_rng([demo.seed, number, 0])
    axis, direction, before = number % 3, int(random.integers(2)), int(random.integers(2))
    shots = []
    for _ in range(demo.segments):
        shot = Shot(axis, direction, random.random() < _BOTTLE_SHARE, random.random() < 0.5)
        shots.append(shot)
        axis = (axis + (1 if shot.bottle else -1)) % 3
        following = 1 - before if demo.rule == "history" else int(not shot.arms_up)
        before, direction = direction, following
    cook, take = number % COOKS, number // COOKS
    return Scene(f"cook{cook + 1}_{take + 1}", cook, shots, (demo.seed, number))

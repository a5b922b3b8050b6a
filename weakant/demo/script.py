"""What the demo's cooks do. The pipeline never sees these cues, only pixels and action labels.

A cook moves along one of three axes, in one of two directions. The next move is always on another
axis: the following one if a bottle is on the counter, and the one before if a plant is. With the
`plain` rule, raised arms mean its first direction and lowered arms its second. With `history`, it
goes opposite to the move before the current one, which no single window shows.

With `uneven` timing, moves differ in length and some are followed by a pause, so a clock cannot
tell when the next one starts. The cook slows down towards the end of a move, which can.
"""

from dataclasses import dataclass, replace

import numpy as np

from weakant.params import Demo

MOVES = (("step left", "step right"), ("rise", "crouch"), ("lean in", "lean back"))
COOKS = 4
RATE, FRAMES = 12.5, 5  # with even timing each move lasts 0.4 s, and with uneven timing up to twice that
_PAUSE_SHARE, _PAUSE_FRAMES = 0.3, (2, 5)
_BOTTLE_SHARE = 0.7  # above a half, so that the current move alone says something about the next


@dataclass(frozen=True)
class Shot:
    axis: int
    direction: int
    bottle: bool
    arms_up: bool
    frames: int = FRAMES
    pause: int = 0  # frames of standing still after it

    @property
    def label(self) -> str:
        return MOVES[self.axis][self.direction]


@dataclass(frozen=True)
class Take:
    """One video."""

    name: str
    cook: int
    shots: list[Shot]
    seed: tuple[int, int]  # for all that the rule leaves free: colours and places
    even: bool


def takes(demo: Demo) -> list[Take]:
    return [_take(demo, number) for number in range(demo.videos)]


def _take(demo: Demo, number: int) -> Take:
    random = np.random.default_rng([demo.seed, number, 0])
    axis, direction, before = number % 3, int(random.integers(2)), int(random.integers(2))
    timing, shots = np.random.default_rng([demo.seed, number, 2]), []
    for _ in range(demo.segments):
        shot = Shot(axis, direction, random.random() < _BOTTLE_SHARE, random.random() < 0.5)
        if demo.timing == "uneven":
            pause = (
                int(timing.integers(*_PAUSE_FRAMES, endpoint=True)) if timing.random() < _PAUSE_SHARE else 0
            )
            shot = replace(shot, frames=int(timing.integers(FRAMES, 2 * FRAMES, endpoint=True)), pause=pause)
        shots.append(shot)
        axis = (axis + (1 if shot.bottle else -1)) % 3
        following = 1 - before if demo.rule == "history" else int(not shot.arms_up)
        before, direction = direction, following
    cook, turn = number % COOKS, number // COOKS
    return Take(f"cook{cook + 1}_{turn + 1}", cook, shots, (demo.seed, number), demo.timing == "even")

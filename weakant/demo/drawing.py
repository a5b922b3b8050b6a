"""Draw a take: large, shaded shapes, because networks trained on photographs miss flat ones."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import cv2
import numpy as np

from weakant.demo.script import FRAMES, Shot, Take

WIDTH, HEIGHT, COUNTER_Y = 320, 240, 196
_FINE = 2  # shapes are drawn this much larger, then reduced
_SKIN = (236, 190, 160), (198, 140, 100), (150, 100, 70), (224, 172, 130)
_HAIR = (120, 75, 35), (35, 28, 25), (25, 20, 20), (170, 120, 55)
_BUILD = 1.0, 1.05, 0.95, 0.98
_ROOM = 50, 30, 0.25  # how far x, y and zoom may stray from the middle
Colour = Sequence[float] | np.ndarray
Point = Sequence[float] | np.ndarray


class Sprite:
    """A transparent sheet of the frame's size. Coordinates are in the frame's pixels."""

    def __init__(self) -> None:
        self.pixels = np.zeros((HEIGHT * _FINE, WIDTH * _FINE, 4), np.uint8)

    def polygon(self, points: Sequence[Point] | np.ndarray, colour: Colour) -> None:
        corners = np.rint(np.array(points) * _FINE).astype(np.int32)
        cv2.fillPoly(self.pixels, [corners], (*np.clip(colour, 0, 255).tolist(), 255))

    def oval(self, centre: Point, radii: Point, colour: Colour, turn: float = 0) -> None:
        angle = np.linspace(0, 2 * np.pi, 32)
        ring = (radii[0] * np.cos(angle) + 1j * radii[1] * np.sin(angle)) * np.exp(1j * turn)
        self.polygon(np.column_stack([ring.real, ring.imag]) + centre, colour)

    def ball(self, centre: Point, radii: Point, colour: Colour) -> None:
        for size, light in _shades():
            self.oval(
                np.subtract(centre, (1 - size) * 2), np.multiply(radii, size), np.multiply(colour, light)
            )

    def limb(self, joints: Sequence[Point], radius: float, colour: Colour) -> None:
        for size, light in _shades():
            ink = (*np.clip(np.multiply(colour, light), 0, 255).tolist(), 255)
            for ends in pairwise(np.rint(np.array(joints) * _FINE).astype(int).tolist()):
                cv2.line(self.pixels, *ends, ink, max(1, round(2 * radius * size * _FINE)))

    def turned(self, x: float, outline: Sequence[tuple[float, float]], colour: Colour) -> None:
        """A solid that is round about the vertical at `x`; `outline` is (radius, y) from the top."""
        for size, light in _shades():
            sides = [[(x + side * r * size, y) for r, y in outline[::side]] for side in (1, -1)]
            self.polygon(sides[0] + sides[1], np.multiply(colour, light))

    def onto(self, image: np.ndarray, shift: Point = (0, 0), zoom: float = 1) -> None:
        """Paint over `image`, zoomed about the middle of the frame and then shifted."""
        offset = (np.array([WIDTH, HEIGHT]) / 2 * (1 - zoom) + shift) * _FINE
        moved = cv2.warpAffine(
            self.pixels, np.column_stack([np.eye(2) * zoom, offset]), self.pixels.shape[1::-1]
        )
        small = cv2.resize(moved, (WIDTH, HEIGHT), interpolation=cv2.INTER_AREA).astype(np.float32)
        image *= 1 - small[..., 3:] / 255
        image += small[..., :3]


def _shades() -> Iterator[tuple[float, float]]:
    """Ever smaller and lighter copies of a shape make it look round."""
    return zip(np.linspace(1, 0.25, 7).tolist(), np.linspace(0.72, 1.08, 7).tolist(), strict=True)


def frames(take: Take) -> Iterator[np.ndarray]:
    """Every frame of the take, as RGB uint8[H, W, 3]."""
    random = np.random.default_rng([*take.seed, 1])
    wall = _wall(random)
    for cook, counter, path in (_cuts if take.even else _one_shot)(take, random):
        for x, y, zoom in path:
            image = wall.copy()
            cook.onto(image, (x, y), zoom * _BUILD[take.cook])
            counter.onto(image)
            yield np.clip(image, 0, 255).astype(np.uint8)


def _cuts(take: Take, random: np.random.Generator) -> Iterator[tuple[Sprite, Sprite, np.ndarray]]:
    """For each move the cook, the counter, and x, y and zoom in each frame. All are drawn anew each time."""
    for shot in take.shots:
        side = random.choice([-1, 1])  # the object stands on this side, and the cook on the other
        cook = _cook(take.cook, shot, random.uniform(50, 200, 3), random)
        counter = _counter(WIDTH / 2 + side * random.uniform(100, 120), shot.bottle, random)
        place = np.array([-side * random.uniform(10, 45), random.uniform(-6, 12), random.uniform(0.93, 1.07)])
        yield cook, counter, place + _step(shot) * (np.arange(FRAMES)[:, None] - FRAMES // 2)


def _one_shot(take: Take, random: np.random.Generator) -> Iterator[tuple[Sprite, Sprite, np.ndarray]]:
    """The same, but each move starts where the last one ended, unless it would leave the picture."""
    side, shirt = random.choice([-1, 1]), random.uniform(50, 200, 3)
    counters = [_counter(WIDTH / 2 + side * 120, bottle, random) for bottle in (False, True)]
    place = middle = np.array([-side * 25, 8, 1])
    for shot in take.shots:
        speeds = np.append(0.45 + 0.14 * np.arange(shot.frames)[::-1], np.zeros(shot.pause))
        travel = _step(shot) * speeds.cumsum()[:, None]
        if (np.abs(place + travel[-1] - middle) > _ROOM).any():
            place = middle - travel[-1] / 2
        yield _cook(take.cook, shot, shirt, random), counters[shot.bottle], place + travel
        place = place + travel[-1]


def _step(shot: Shot) -> np.ndarray:
    """The change of x, y and zoom in one frame."""
    return np.diag([-3, -2.5, 0.025])[shot.axis] * (-1) ** shot.direction


def _wall(random: np.random.Generator) -> np.ndarray:
    light = np.linspace(1, 0.85, HEIGHT)[:, None, None]
    plaster = cv2.GaussianBlur(random.normal(0, 9, (HEIGHT, WIDTH)), (0, 0), 1.2)[..., None]
    return (random.uniform(205, 235, 3) * light + plaster).astype(np.float32)


def _cook(cook: int, shot: Shot, shirt: np.ndarray, random: np.random.Generator) -> Sprite:
    sprite, x = Sprite(), WIDTH / 2
    skin, hair = np.array(_SKIN[cook]), _HAIR[cook]
    for side in -1, 1:
        sprite.limb([(x + side * 13, 175), (x + side * 15, 260)], 13, (50, 60, 95))
    sprite.limb([(x, 66), (x, 84)], 7, skin * 0.92)
    sprite.turned(x, [(9, 78), (29, 86), (29, 108), (24, 145), (27, 178)], shirt)
    for y in range(92, 176, 9):  # stripes give the flow something to follow
        for column in -14, 0, 14:
            sprite.oval((x + column, y), (2.5, 1.5), shirt * 0.55)
    for side in -1, 1:
        shoulder = np.array([x + side * 28, 92])
        bend = ((24, 8), (6, -36)) if shot.arms_up else ((12, 36), (2, 32))
        elbow, wrist = shoulder + np.cumsum((bend + random.uniform(-4, 4, (2, 2))) * (side, 1), axis=0)
        sprite.limb([shoulder, elbow, wrist], 6, skin)
        sprite.limb([shoulder, (shoulder + 2 * elbow) / 3], 8.5, shirt)
        palm = wrist + (wrist - elbow) * 0.17
        sprite.ball(palm, (6, 7), skin)
        for finger in -4.5, -1.5, 1.5, 4.5:
            sprite.limb([palm + (finger, 0), palm + (wrist - elbow) * 0.3 + (finger * 1.4, 0)], 1.3, skin)
    _head(sprite, x, skin, hair)
    return sprite


def _head(sprite: Sprite, x: float, skin: np.ndarray, hair: Colour) -> None:
    sprite.ball((x, 46), (18, 19), hair)
    for side in -1, 1:
        sprite.oval((x + side * 15.5, 55), (2.5, 4.5), skin * 0.8)
    sprite.ball((x, 55), (15, 19), skin)
    sprite.oval((x - 2, 38), (14, 6), hair, turn=-0.15)
    for side in -1, 1:
        sprite.oval((x + side * 6, 52), (3.2, 1.8), (245, 245, 245))
        sprite.oval((x + side * 6, 52), (1.6, 1.7), (40, 30, 25))
        sprite.oval((x + side * 6, 48), (4, 0.9), hair)
    sprite.polygon([(x, 53), (x + 2.5, 60), (x - 2.5, 60)], skin * 0.8)
    sprite.oval((x, 65), (4.5, 1.5), (160, 70, 70))


def _counter(x: float, bottle: bool, random: np.random.Generator) -> Sprite:
    sprite, foot = Sprite(), COUNTER_Y + 22
    for y in range(COUNTER_Y, HEIGHT, 4):
        wood = np.multiply((165, 120, 80), 1 - (y - COUNTER_Y) / 160 + 0.03 * np.sin(y))
        sprite.polygon([(0, y), (WIDTH, y), (WIDTH, y + 4), (0, y + 4)], wood)
    sprite.oval((x + 4, foot), (22, 5), (95, 65, 45))
    if bottle:
        glass = random.uniform((20, 70, 30), (90, 130, 90))
        sprite.turned(x, [(5, foot - 98), (6, foot - 74), (15, foot - 58), (15, foot)], glass)
        sprite.turned(x, [(6, foot - 102), (6, foot - 91)], (180, 40, 40))
        sprite.turned(x, [(15, foot - 44), (15, foot - 16)], (240, 232, 205))
        sprite.oval((x, foot - 30), (7, 7), (170, 50, 45))
    else:
        for _ in range(45):
            angle, reach = random.uniform(-2.6, -0.55), random.uniform(12, 52)
            tip = (x + 0.6 * reach * np.cos(angle), foot - 34 + reach * np.sin(angle))
            sprite.limb([(x, foot - 30), tip], 0.6, (50, 90, 40))
            sprite.oval(tip, (9, 4), np.multiply((55, 135, 55), random.uniform(0.55, 1.3)), turn=angle)
        sprite.turned(x, [(18, foot - 30), (13, foot)], (195, 100, 60))
        sprite.turned(x, [(20, foot - 35), (20, foot - 28)], (210, 112, 70))
    return sprite

"""Draw what the model looked at, after the paper's Figures 4 and 5."""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

PERSON, OBJECT, EDGE, BONE = "#e4572e", "#17bebb", "#ffc914", "#ffffff"
_BONES = ((0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10), (5, 11), (6, 12), (11, 12))
_SURE = 0.3  # a joint's confidence, below which it is not drawn


@dataclass(frozen=True)
class Overlay:
    """One frame's graph and skeleton, in fractions of the frame."""

    xyxy: np.ndarray  # float32[n, 4]: the person, or the whole frame, and then the objects
    attention: np.ndarray  # float32[n]: the person's, to each node
    has_person: bool
    joints: np.ndarray | None = None  # float32[17, 3]


def draw(image: Image.Image, overlay: Overlay) -> None:
    """Boxes, a line to each object that is as thick as the attention to it, and the skeleton."""
    pen, unit = ImageDraw.Draw(image), max(1, round(max(image.size) / 230))
    boxes = overlay.xyxy * (image.size * 2)
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    if overlay.joints is not None:
        points = overlay.joints[:, :2] * image.size
        for ends in map(list, _BONES):
            if overlay.joints[ends, 2].min() > _SURE:
                pen.line(points[ends].ravel().tolist(), "black", 2 * unit)
                pen.line(points[ends].ravel().tolist(), BONE, unit)
    for box, centre, weight in list(zip(boxes, centres, overlay.attention, strict=True))[1:]:
        pen.rectangle(box.tolist(), outline=OBJECT, width=unit)
        if weight > 0:
            pen.line([*centres[0], *centre], EDGE, max(1, round(weight * 5 * unit)))
            pen.circle(centre.tolist(), 2 * unit, EDGE)
    if overlay.has_person:
        pen.rectangle(boxes[0].tolist(), outline=PERSON, width=unit)

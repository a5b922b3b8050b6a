"""Draw what the model looked at, after the paper's Figures 4 and 5."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw

PERSON, OBJECT, EDGE, BONE = "#e4572e", "#17bebb", "#ffc914", "#ffffff"
_BONES = ((0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10), (5, 11), (6, 12), (11, 12))
_LEGS = ((11, 13), (13, 15), (12, 14), (14, 16))
SURE = 0.3  # a joint's confidence, below which it is not drawn


@dataclass(frozen=True)
class Overlay:
    """One frame's graph and skeleton, in fractions of the frame."""

    xyxy: np.ndarray  # float32[n, 4]: the person, or the whole frame, and then the objects
    attention: np.ndarray  # float32[n]: the person's, to each node
    has_person: bool
    joints: np.ndarray | None = None  # float32[17, 3]


def overlay_of(
    graph: tuple[Mapping[str, np.ndarray], int, np.ndarray] | None, joints: np.ndarray | None
) -> Overlay:
    """`graph` has the proposals' arrays, a frame's row in them, and the attention [K] to its nodes."""
    if graph is None:
        return Overlay(np.zeros((1, 4)), np.zeros(1), False, joints)
    nodes, row, attention = graph
    count = nodes["mask"][row, : len(attention)].sum()
    xyxy = nodes["xyxy"][row, :count] / np.tile(nodes["size"], 2)
    return Overlay(xyxy, attention[:count], bool(nodes["has_person"][row]), joints)


def draw(image: Image.Image, overlay: Overlay) -> None:
    """Boxes, a line to each object that is as thick as the attention to it, and the skeleton."""
    pen, boxes = ImageDraw.Draw(image), overlay.xyxy * (image.size * 2)
    size = (boxes[0, 2:] - boxes[0, :2]).max() if overlay.has_person else max(image.size)
    unit = max(
        1, round(min(max(image.size) / 300, size / 130))
    )  # thin enough to leave a small figure visible
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    if overlay.joints is not None:
        points = overlay.joints[:, :2] * image.size
        for ends in map(list, _BONES + _LEGS):
            if overlay.joints[ends, 2].min() > SURE:
                pen.line(points[ends].ravel().tolist(), "black", 2 * unit)
                pen.line(points[ends].ravel().tolist(), BONE, unit)
    for box, centre, weight in list(zip(boxes, centres, overlay.attention, strict=True))[1:]:
        pen.rectangle(box.tolist(), outline=OBJECT, width=unit)
        if weight > 0:
            pen.line([*centres[0], *centre], EDGE, max(1, round(weight * 5 * unit)))
            pen.circle(centre.tolist(), 2 * unit, EDGE)
    if overlay.has_person:
        pen.rectangle(boxes[0].tolist(), outline=PERSON, width=unit)

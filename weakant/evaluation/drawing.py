"""Draw what the model looked at, after the paper's Figures 4 and 5."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageDraw, ImageOps

PERSON, OBJECT, EDGE, BONE = "#e4572e", "#17bebb", "#ffc914", "#ffffff"
_BONES = ((0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 7), (7, 9), (6, 8), (8, 10), (5, 11), (6, 12), (11, 12))
_LEGS = ((11, 13), (13, 15), (12, 14), (14, 16))
SURE = 0.3  # a joint's confidence, below which it is not drawn
_SHOWN_PX = 576, 448  # the largest width and height of a picture
_MARGIN = 1.5  # a close-up's side, in lengths of the person
_SMALL = 0.65  # of the frame's short side: a person below it gets close-ups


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


def views(pictures: Sequence[tuple[np.ndarray, Overlay]]) -> list[Image.Image]:
    """The frames with their overlays. A small person is shown close up, and then the last frame whole."""
    squares = [_close_up(frame.shape[1::-1], overlay) for frame, overlay in pictures]
    shown = [_view(*picture, square) for picture, square in zip(pictures, squares, strict=True)]
    if shown and squares[-1] is not None:
        shown.append(_view(*pictures[-1], None))
    return shown


def _close_up(size: tuple[int, ...], overlay: Overlay) -> np.ndarray | None:
    """A square around a small person, as xyxy in fractions of the frame."""
    found = list(overlay.xyxy[0].reshape(2, 2)) if overlay.has_person else []
    if overlay.joints is not None:  # a box often misses a head or an arm
        found += list(overlay.joints[overlay.joints[:, 2] > SURE, :2])
    if not found:
        return None
    points = np.array(found) * size
    length = np.ptp(points, axis=0).max()
    if not 0 < length < _SMALL * min(size):
        return None
    side = _MARGIN * length
    corner = ((points.min(0) + points.max(0) - side) / 2).clip(0, np.array(size) - side)
    return np.append(corner, corner + side) / np.tile(size, 2)


def _view(frame: np.ndarray, overlay: Overlay, square: np.ndarray | None) -> Image.Image:
    image = Image.fromarray(frame)
    if square is None:
        image = ImageOps.contain(image, _SHOWN_PX)
    else:
        box = (square.clip(0, 1) * np.tile(image.size, 2)).tolist()
        image = image.resize((min(_SHOWN_PX), min(_SHOWN_PX)), box=tuple(box))
        corner, extent, joints = square[:2], square[2:] - square[:2], overlay.joints
        if joints is not None:
            joints = np.column_stack([(joints[:, :2] - corner) / extent, joints[:, 2]])
        overlay = replace(
            overlay, xyxy=(overlay.xyxy - np.tile(corner, 2)) / np.tile(extent, 2), joints=joints
        )
    draw(image, overlay)
    return image


def draw(image: Image.Image, overlay: Overlay) -> None:
    """Boxes, a line to each object that is as thick as the attention to it, and the skeleton."""
    pen, boxes = ImageDraw.Draw(image), overlay.xyxy * (image.size * 2)
    size = (boxes[0, 2:] - boxes[0, :2]).max() if overlay.has_person else max(image.size)
    # Thin enough to leave a small figure visible.
    unit = max(1, round(min(max(image.size) / 300, size / 130)))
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

"""Follow one person from frame to frame, instead of picking the most confident one anew in each."""

import numpy as np

from weakant.backbones.roles import Detections

FAINTEST = 0.1  # the least confidence of a box that may continue the track
_STILL_S, _FORGET_S = 3.0, 8.0  # without a sign of life, after which a track is lost, and then given up
_SPEED = 1.0  # how far a person usually gets in a second, in their own sizes
_AS_AN_OBJECT = 0.5  # the weight of a box that the detector gave another class
_LEAST_FIT = 0.02
_PART_IOU, _SAME_IOU, _STILL_IOU = 0.25, 0.5, 0.7
_OFF_CENTRE = 0.3  # of the frame; someone that far from its middle is 0.6 times as prominent,
_CUT_OFF = 0.6  # and so is someone whom its lower edge cuts off
_RIVAL_TIMES, _RIVAL_S = 1.5, 2.0  # someone that much more prominent for that long takes the track over


class Follower:
    """A track starts with the most prominent person, and goes on with the box that best fits where they were.

    A small or oddly posed figure is often found faintly, or as something else. Such a box continues the
    track for as long as it moves, so the track cannot settle on furniture.
    """

    def __init__(self, threshold: float, frame_size: tuple[int, int]) -> None:
        self._threshold, self._frame_size = threshold, frame_size
        self._box: np.ndarray | None = None
        self._before = np.zeros((0, 4))  # the boxes of the last frame
        self._seen_s = self._alive_s = -np.inf
        self._rivalled = 0.0  # seconds, less those without a rival

    def follow(self, time_s: float, found: Detections) -> Detections:
        """The person, if they are there, and then the confident objects that are not that person."""
        objects = (found.confidence > self._threshold) & ~found.is_person
        still = np.array([iou(self._before, box).max(initial=0) > _STILL_IOU for box in found.xyxy], bool)
        person, self._before = self._choose(time_s, found, still), found.xyxy
        if person is None:
            return Detections(found.xyxy[objects], found.confidence[objects], found.is_person[objects])
        self._box, self._seen_s = found.xyxy[person], time_s
        sure = found.is_person[person] and found.confidence[person] > self._threshold
        if sure or not still[person]:
            self._alive_s = time_s
        kept = [person, *np.flatnonzero(objects & ~_is_part(found.xyxy, self._box))]
        return Detections(found.xyxy[kept], found.confidence[kept], np.arange(len(kept)) == 0)

    def _choose(self, time_s: float, found: Detections, still: np.ndarray) -> int | None:
        prominence = self._prominence(found)
        people = np.flatnonzero(found.is_person & (found.confidence > self._threshold))
        foremost = int(people[prominence[people].argmax()]) if len(people) else None
        followed = self._continue(time_s, found, still)
        if followed is None:
            self._rivalled = 0
            return foremost
        if foremost is not None:
            rival = prominence[foremost] > _RIVAL_TIMES * prominence[followed]
            self._rivalled = max(self._rivalled + (time_s - self._seen_s) * (1 if rival else -1), 0)
        if self._rivalled >= _RIVAL_S:
            self._rivalled = 0
            return foremost
        return followed

    def _continue(self, time_s: float, found: Detections, still: np.ndarray) -> int | None:
        if self._box is None or time_s - self._alive_s > _FORGET_S or not len(found.xyxy):
            return None
        # A box of another class must be confident. It must also move, unless it was the person just now.
        own = (iou(found.xyxy, self._box) >= _SAME_IOU) & (time_s - self._alive_s <= _STILL_S)
        usable = found.is_person | own | (~still & (found.confidence > self._threshold))
        weight = usable * np.where(found.is_person, 1, _AS_AN_OBJECT)
        fit = weight * found.confidence * _likeness(found.xyxy, self._box, time_s - self._seen_s)
        return int(fit.argmax()) if fit.max() >= _LEAST_FIT else None

    def _prominence(self, found: Detections) -> np.ndarray:
        """Whoever a video is of tends to be large, near its middle, and not cut off as an audience is."""
        off_centre = np.hypot(*(_centre(found.xyxy) / self._frame_size - 0.5).T) / _OFF_CENTRE
        weight = np.where(found.is_person, 1, _AS_AN_OBJECT)
        weight = weight * np.where(found.xyxy[:, 3] > 0.98 * self._frame_size[1], _CUT_OFF, 1)
        return weight * found.confidence * np.sqrt(_size(found.xyxy)) * np.exp(-0.5 * off_centre**2)


def iou(xyxy: np.ndarray, box: np.ndarray) -> np.ndarray:
    shared = _shared(xyxy, box)
    return shared / (_size(xyxy) ** 2 + _size(box) ** 2 - shared)


def _is_part(xyxy: np.ndarray, person: np.ndarray) -> np.ndarray:
    """Whether each box is the person, or so much of them that it cannot be a thing that they hold."""
    overlap, inside = iou(xyxy, person), _shared(xyxy, person) > 0.9 * _size(xyxy) ** 2
    return (overlap >= _SAME_IOU) | (inside & (overlap > _PART_IOU))


def _shared(xyxy: np.ndarray, box: np.ndarray) -> np.ndarray:
    return (np.minimum(xyxy[:, 2:], box[2:]) - np.maximum(xyxy[:, :2], box[:2])).clip(0).prod(-1)


def _centre(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def _size(xyxy: np.ndarray) -> np.ndarray:
    return np.sqrt((xyxy[..., 2:] - xyxy[..., :2]).prod(-1))


def _likeness(xyxy: np.ndarray, box: np.ndarray, seconds: float) -> np.ndarray:
    """From 1 for the same place and size, down to 0 for a box that the person could not have become."""
    moved = np.hypot(*(_centre(xyxy) - _centre(box)).T) / _size(box)
    grown = np.log(_size(xyxy) / _size(box))
    return np.exp(-0.5 * (moved / (0.5 + _SPEED * seconds)) ** 2 - 0.5 * (grown / 0.4) ** 2)

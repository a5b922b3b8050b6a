"""Follow one person from frame to frame, instead of picking the most confident one anew in each."""

import numpy as np

from weakant.backbones.roles import Detections

FAINTEST = 0.1  # the least confidence of a box that may continue the track
_FORGET_S = 2.0  # without the person, after which the track ends
_SPEED = 1.0  # how far a person usually gets in a second, in their own sizes
_AS_AN_OBJECT = 0.5  # the weight of a box that the detector gave another class
_LEAST_FIT = 0.05
_SAME_IOU = 0.5


class Follower:
    """A track starts with a confident person, and goes on with the box that best fits where they were.

    A small or oddly posed figure is often found faintly, or as something else. Such a box can continue
    a track for a while, but only a confident person keeps it alive, so it cannot settle on furniture.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = threshold
        self._box: np.ndarray | None = None
        self._seen_s = self._confirmed_s = -np.inf

    def follow(self, time_s: float, found: Detections) -> Detections:
        """The person, if they are there, and then the confident objects that are not that person."""
        confident = found.confidence > self._threshold
        objects = confident & ~found.is_person
        person = self._choose(time_s, found, confident, objects)
        if person is None:
            return Detections(found.xyxy[objects], found.confidence[objects], found.is_person[objects])
        self._box, self._seen_s = found.xyxy[person], time_s
        if found.is_person[person]:
            self._confirmed_s = time_s
        kept = [person, *np.flatnonzero(objects & (iou(found.xyxy, self._box) < _SAME_IOU))]
        return Detections(found.xyxy[kept], found.confidence[kept], np.arange(len(kept)) == 0)

    def _choose(
        self, time_s: float, found: Detections, confident: np.ndarray, objects: np.ndarray
    ) -> int | None:
        if self._box is not None and time_s - self._confirmed_s <= _FORGET_S and len(found.xyxy):
            fit = found.confidence * _likeness(found.xyxy, self._box, time_s - self._seen_s)
            fit[~found.is_person] *= _AS_AN_OBJECT
            if fit.max() >= _LEAST_FIT:
                return int(fit.argmax())
        people = np.flatnonzero(confident & found.is_person)
        if not len(people):
            return None
        return int(people[(found.confidence[people] * _size(found.xyxy[people])).argmax()])


def iou(xyxy: np.ndarray, box: np.ndarray) -> np.ndarray:
    shared = (np.minimum(xyxy[:, 2:], box[2:]) - np.maximum(xyxy[:, :2], box[:2])).clip(0).prod(-1)
    return shared / (_size(xyxy) ** 2 + _size(box) ** 2 - shared)


def _size(xyxy: np.ndarray) -> np.ndarray:
    return np.sqrt((xyxy[..., 2:] - xyxy[..., :2]).prod(-1))


def _likeness(xyxy: np.ndarray, box: np.ndarray, seconds: float) -> np.ndarray:
    """From 1 for the same place and size, down to 0 for a box that the person could not have become."""
    moved = np.hypot(*((xyxy[:, :2] + xyxy[:, 2:] - box[:2] - box[2:]) / 2).T) / _size(box)
    grown = np.log(_size(xyxy) / _size(box))
    return np.exp(-0.5 * (moved / (0.5 + _SPEED * seconds)) ** 2 - 0.5 * (grown / 0.4) ** 2)

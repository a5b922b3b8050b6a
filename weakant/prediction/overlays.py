"""What to draw on any frame, from the few frames that the model looked at. Nothing is drawn on a guess."""

from bisect import bisect_left

import numpy as np

from weakant.evaluation.drawing import SURE, Overlay
from weakant.features.following import iou
from weakant.features.proposals import Nodes
from weakant.prediction.records import Evidence

_NEAR_S = 0.05  # for this long, what was found in a frame is still where it was
_LONGEST_GAP_S = 0.26  # between two skeletons that are joined up
_FURTHEST = 0.5  # of the body's size, that its joints may have moved between them
_KEPT_S = 5.0
_STILL_IOU = 0.6


class Overlays:
    def __init__(self) -> None:
        self._nodes: dict[float, tuple[Nodes, np.ndarray]] = {}  # with the attention to each
        self._skeletons: dict[float, np.ndarray | None] = {}

    def add(self, evidence: Evidence) -> None:
        times = sorted(evidence.nodes)
        for time, row in zip(times, np.arange(-len(times), 0).clip(-len(evidence.attention)), strict=True):
            self._nodes[time] = evidence.nodes[time], evidence.attention[row]
        self._skeletons |= dict(sorted(evidence.skeletons.items()))

    def at(self, time_s: float) -> tuple[Overlay, bool]:
        """The overlay, and whether the last look for a person found none. Times increase."""
        joints = self._skeleton(time_s)
        before, after = _around(self._nodes, time_s)
        if before is None and after is None:
            return Overlay(np.zeros((1, 4)), np.zeros(1), False, joints), False
        nearest, *others = sorted(
            (t for t in (before, after) if t is not None), key=lambda t: abs(t - time_s)
        )
        nodes, attention = self._nodes[nearest]
        count = nodes.mask[: len(attention)].sum()
        xyxy, attention = nodes.xyxy[:count].copy(), attention[:count]
        shown = np.full(count, abs(nearest - time_s) <= _NEAR_S)
        for other in others:  # what is in the same place before and after has probably stayed there
            there = self._nodes[other][0]
            shown |= [iou(there.xyxy[there.mask], box).max() > _STILL_IOU for box in xyxy]
        has_person = bool(shown[0] and nodes.has_person)
        if joints is not None and (sure := joints[:, 2] > SURE).sum() > 1:
            xyxy[0], has_person = _around_joints(joints[sure, :2]), True
        shown[0] = True
        nobody = not self._nodes[nearest if before is None else before][0].has_person and not has_person
        return Overlay(
            xyxy[shown], attention[shown] if has_person else 0 * attention[shown], has_person, joints
        ), nobody

    def _skeleton(self, time_s: float) -> np.ndarray | None:
        before, after = _around(self._skeletons, time_s)
        if before is not None and after is not None and 0 < after - before <= _LONGEST_GAP_S:
            first, second = self._skeletons[before], self._skeletons[after]
            if first is not None and second is not None:
                moved = np.abs(second - first)[:, :2].max(1).mean()
                if moved < _FURTHEST * np.ptp(first[:, :2], axis=0).max():
                    return first + (second - first) * (time_s - before) / (after - before)
        near = [time for time in (before, after) if time is not None and abs(time - time_s) <= _NEAR_S]
        return self._skeletons[near[0]] if near else None


def _around(by_time: dict, time_s: float) -> tuple[float | None, float | None]:
    """The last time at or before `time_s`, and the first after it. Much older entries are dropped."""
    times = list(by_time)
    place = bisect_left(times, time_s + 1e-6)
    for old in times[: max(min(bisect_left(times, time_s - _KEPT_S), place - 1), 0)]:
        del by_time[old]
    return times[place - 1] if place else None, times[place] if place < len(times) else None


def _around_joints(points: np.ndarray) -> np.ndarray:
    low, high = points.min(0), points.max(0)
    margin = 0.15 * (high - low).max() * np.array([0.6, 1])  # the head and hands reach past the joints
    return np.concatenate([low - margin, high + margin]).clip(0, 1)

"""The portable pose estimator: BlazePose's landmark network, under LiteRT."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from weakant.backbones.backend import Backend, loading
from weakant.backbones.roles import PoseEstimator

_SIDE_PX = 256
_MARGIN = 1.25  # the network expects a square this many body heights wide
_COCO = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]  # among its 39 landmarks
_HIPS, _CROWN = 33, 34  # the centre of a circle around the body, and a point on it


class BlazePose:
    def __init__(self, path: Path) -> None:
        self._network = Interpreter(str(path), num_threads=1)
        self._network.allocate_tensors()
        self._image = self._network.get_input_details()[0]["index"]
        outputs = {tuple(out["shape"]): out["index"] for out in self._network.get_output_details()}
        self._landmarks, self._presence = outputs[1, 39 * 5], outputs[1, 1]

    def estimate(self, frame: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
        """The network wants the hips centred, so guess where they are and let it correct that."""
        width, height = xyxy[2:] - xyxy[:2]
        # A standing body is about three times as tall as wide. A squatter box has lost the legs.
        down = np.interp(height / max(width, 1), [1.5, 2.8], [0.85, 0.55])
        hips = np.array([xyxy[0] + width / 2, xyxy[1] + height * down])
        first = self._look(frame, hips, max(height * down, width / 2))
        hips, crown = first[_HIPS, :2], first[_CROWN, :2]
        return self._look(frame, hips, float(np.hypot(*(crown - hips))))[_COCO]

    def _look(self, frame: np.ndarray, hips: np.ndarray, radius: float) -> np.ndarray:
        scale = 2 * _MARGIN * max(radius, 1) / _SIDE_PX
        corner = hips - scale * _SIDE_PX / 2
        to_frame = np.column_stack([np.eye(2) * scale, corner])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        square = cv2.warpAffine(frame, to_frame, (_SIDE_PX, _SIDE_PX), flags=flags)
        self._network.set_tensor(self._image, square[None].astype(np.float32) / 255)
        self._network.invoke()
        joints = self._network.get_tensor(self._landmarks).reshape(39, 5)
        visible = (1 + np.tanh(joints[:, 3] / 2)) / 2  # the sigmoid, without overflow
        confidence = visible * self._network.get_tensor(self._presence).item()
        return np.column_stack([joints[:, :2] * scale + corner, confidence])


def load(files: dict[str, Path], backend: Backend) -> PoseEstimator:
    with loading(files["weights"], "BlazePose"), _quiet():
        idle = deque([BlazePose(files["weights"])])

    def estimate(people: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        try:  # an interpreter serves one thread at a time
            network = idle.pop()
        except IndexError:
            network = BlazePose(files["weights"])
        joints = np.array([network.estimate(*person) for person in people], np.float32)
        idle.append(network)
        return joints

    return estimate


@contextmanager
def _quiet() -> Iterator[None]:
    """LiteRT announces itself once on the standard error, below Python and across the progress bar."""
    with open(os.devnull, "w") as nowhere, os.fdopen(os.dup(2), "w") as original:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            os.dup2(original.fileno(), 2)

"""The portable pose estimator: BlazePose's landmark network, under LiteRT."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from weakant.machine import cores
from weakant.networks.roles import PoseEstimator
from weakant.networks.runtime import Runtime, loading

_SIDE_PX = 256
_MARGIN = 1.25  # the network expects a square this many body heights wide
_COCO = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]  # among its 39 landmarks
_HIPS, _CROWN = 33, 34  # the centre of a circle around the body, and a point on it


def load(files: dict[str, Path], runtime: Runtime) -> PoseEstimator:
    with loading(files["weights"], "BlazePose"):
        network = Interpreter(str(files["weights"]), num_threads=min(cores(), 4))
        network.allocate_tensors()
        image = network.get_input_details()[0]["index"]
        outputs = {
            tuple(output["shape"]): output["index"] for output in network.get_output_details()
        }
        landmarks, presence = outputs[1, 39 * 5], outputs[1, 1]

    def look(frame: np.ndarray, hips: np.ndarray, radius: float) -> np.ndarray:
        scale = 2 * _MARGIN * max(radius, 1) / _SIDE_PX
        corner = hips - scale * _SIDE_PX / 2
        to_frame = np.column_stack([np.eye(2) * scale, corner])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        square = cv2.warpAffine(frame, to_frame, (_SIDE_PX, _SIDE_PX), flags=flags)
        network.set_tensor(image, square[None].astype(np.float32) / 255)
        network.invoke()
        joints = network.get_tensor(landmarks).reshape(39, 5)
        visible = (1 + np.tanh(joints[:, 3] / 2)) / 2  # the sigmoid, without overflow
        confidence = visible * network.get_tensor(presence).item()
        return np.column_stack([joints[:, :2] * scale + corner, confidence])

    def estimate(frame: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
        """The network wants the hips centred, so guess where they are and let it correct that."""
        width, height = xyxy[2:] - xyxy[:2]
        # A standing body is about three times as tall as wide. A squatter box has lost the legs.
        down = np.interp(height / max(width, 1), [1.5, 2.8], [0.85, 0.55])
        hips = np.array([xyxy[0] + width / 2, xyxy[1] + height * down])
        first = look(frame, hips, max(height * down, width / 2))
        hips, crown = first[_HIPS, :2], first[_CROWN, :2]
        return look(frame, hips, float(np.hypot(*(crown - hips))))[_COCO]

    def estimate_all(people: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        return np.array([estimate(*person) for person in people], np.float32)

    return estimate_all

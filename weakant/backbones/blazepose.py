"""The portable pose estimator: BlazePose's landmark network, under LiteRT."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import cv2
import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

from weakant.backbones.backend import Backend, loading
from weakant.backbones.roles import PoseEstimator

_SIDE_PX = 256
_MARGIN = 1.25  # the network expects a square this many body heights wide
_COCO = [0, 2, 5, 7, 8, 11, 12, 13, 14, 15, 16, 23, 24, 25, 26, 27, 28]  # among its 39 landmarks
_HIPS, _CROWN = 33, 34  # the centre of a circle around the body, and a point on it
_OUTPUTS = (1, 39 * 5), (1, 1)  # the shapes of the landmarks and of the person's presence
_BEYOND_JOINTS = 1.15  # hands, feet and the crown reach past COCO's joints
_NEAR = 0.25  # of the radius


class BlazePose:
    def __init__(self, model: bytes) -> None:
        self._network = Interpreter(model_content=model, num_threads=1)
        self._network.allocate_tensors()
        self._image = self._network.get_input_details()[0]["index"]
        outputs = {tuple(out["shape"]): out["index"] for out in self._network.get_output_details()}
        self._landmarks, self._presence = (outputs[shape] for shape in _OUTPUTS)

    def estimate(self, frame: np.ndarray, xyxy: np.ndarray, previous: np.ndarray | None) -> np.ndarray:
        """The network wants the hips centred, so guess where they are and let it correct that.

        The `previous` frame's skeleton is usually so good a guess that it needs no correction.
        """
        hips, radius = _guess_from_box(xyxy) if previous is None else _guess_from_skeleton(previous)
        first = self._look(frame, hips, radius)
        found, reach = first[_HIPS, :2], float(np.hypot(*(first[_CROWN, :2] - first[_HIPS, :2])))
        if previous is not None and max(np.hypot(*(found - hips)), abs(reach - radius)) < _NEAR * radius:
            return first[_COCO]
        return self._look(frame, found, reach)[_COCO]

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


def _guess_from_box(xyxy: np.ndarray) -> tuple[np.ndarray, float]:
    """The hips, and the radius of a circle about them that holds the body."""
    width, height = xyxy[2:] - xyxy[:2]
    # A standing body is about three times as tall as wide. A squatter box has lost the legs.
    down = np.interp(height / max(width, 1), [1.5, 2.8], [0.85, 0.55])
    return np.array([xyxy[0] + width / 2, xyxy[1] + height * down]), max(height * down, width / 2)


def _guess_from_skeleton(joints: np.ndarray) -> tuple[np.ndarray, float]:
    hips = joints[11:13, :2].mean(0)
    return hips, _BEYOND_JOINTS * float(np.hypot(*(joints[:, :2] - hips).T).max())


def _landmarks_only(model: bytes) -> bytes:
    """Without the mask and the heatmaps, which are a third of the work and are never read."""
    parsed = schema.ModelT.InitFromPackedBuf(model, 0)
    (graph,) = parsed.subgraphs
    graph.outputs = [out for out in graph.outputs if tuple(graph.tensors[out].shape) in _OUTPUTS]
    needed, kept = set(graph.outputs), []
    for operator in reversed(graph.operators):
        if needed.intersection(operator.outputs):
            kept.append(operator)
            needed.update(operator.inputs)
    graph.operators, parsed.signatureDefs = kept[::-1], []
    builder = flatbuffers.Builder(len(model))
    builder.Finish(parsed.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def load(files: dict[str, Path], backend: Backend) -> PoseEstimator:
    with loading(files["weights"], "BlazePose"), _quiet():
        model = _landmarks_only(files["weights"].read_bytes())
        idle = deque([BlazePose(model)])

    def estimate(
        people: Sequence[tuple[np.ndarray, np.ndarray]], previous: np.ndarray | None = None
    ) -> np.ndarray:
        try:  # an interpreter serves one thread at a time
            network = idle.pop()
        except IndexError:
            network = BlazePose(model)
        joints = np.array([network.estimate(*person, previous) for person in people], np.float32)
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

"""The paper's detector (section 4.2): YOLOv3, or any other weights that ultralytics loads."""

import copy
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch

from weakant.errors import WeakantError
from weakant.machine import cache_folder
from weakant.networks.roles import Detections, Detector
from weakant.networks.runtime import Runtime, loading


def library() -> Any:
    """Import ultralytics offline, and undo what it changes in torch and OpenCV."""
    settings = cache_folder() / "ultralytics"
    settings.mkdir(parents=True, exist_ok=True)
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ["YOLO_CONFIG_DIR"] = str(settings)
    save, threads, omp = torch.save, cv2.getNumThreads(), os.environ.get("OMP_NUM_THREADS")
    import ultralytics

    torch.save = save
    cv2.setNumThreads(threads)
    if omp is None:
        os.environ.pop("OMP_NUM_THREADS", None)
    return ultralytics


def load(files: dict[str, Path], runtime: Runtime, *, size: int, threshold: float) -> Detector:
    options = {"imgsz": size, "conf": threshold, "device": runtime.device, "verbose": False}
    with loading(files["weights"], "ultralytics weights"):
        model = library().YOLO(files["weights"].absolute())
        model.predict(np.zeros((32, size, 3), np.uint8), **options)  # builds and fuses the predictor
    people = [number for number, name in model.names.items() if name.lower() == "person"]
    if not people:
        raise WeakantError(f"{files['weights']} has no class named person")
    _speed_up(model.predictor.model.model, runtime)

    def detect(frames: Sequence[np.ndarray]) -> list[Detections]:
        predictor = copy.copy(model.predictor)  # shares the network, and lets threads run at once
        predictor._lock = threading.Lock()
        results = predictor([np.ascontiguousarray(frame[..., ::-1]) for frame in frames])
        found = [result.boxes.cpu().numpy() for result in results]
        return [Detections(boxes.xyxy, boxes.conf, np.isin(boxes.cls, people)) for boxes in found]

    return detect


def _speed_up(network: Any, runtime: Runtime) -> None:
    """Run the convolutions in the runtime's precision, and decode boxes in float32."""
    *body, head = network.model
    branches = [
        branch
        for name, module in head.named_children()
        if "cv" in name and isinstance(module, torch.nn.ModuleList)
        for branch in module
    ]
    if type(head).__name__ != "Detect":
        return  # other heads read the feature maps in their own ways
    for module in body:
        runtime.prepare(module)
    body[0].register_forward_pre_hook(lambda _, inputs: runtime.cast(inputs[0]))
    for branch in branches:
        runtime.prepare_part(branch)

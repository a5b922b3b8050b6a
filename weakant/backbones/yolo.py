"""The paper's detector (section 4.2): YOLOv3, or any other YOLO that ultralytics loads."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torchvision.ops import box_convert

from weakant.backbones import boxes
from weakant.backbones.backend import Backend, loading
from weakant.backbones.convolution import Fused
from weakant.backbones.roles import Detections, Detector
from weakant.errors import WeakantError
from weakant.machine import cache_folder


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


def load(files: dict[str, Path], backend: Backend, *, size: int, threshold: float) -> Detector:
    ultralytics = library()
    with loading(files["weights"], "ultralytics weights"):
        model = ultralytics.YOLO(files["weights"].absolute())
        network = model.model.float().fuse(verbose=False)
    head, stride = network.model[-1], int(network.stride.max())
    people = [number for number, name in model.names.items() if name.lower() == "person"]
    if not people or model.task == "obb" or not isinstance(head, ultralytics.nn.modules.Detect):
        raise WeakantError(
            f"{files['weights']} is not a YOLO that finds upright boxes of a class named person"
        )
    letterbox = ultralytics.data.augment.LetterBox(-(-size // stride) * stride, auto=True, stride=stride)
    backend = _speed_up(network, backend, ultralytics.nn.modules.Conv)

    def detect(frames: Sequence[np.ndarray]) -> list[Detections]:
        images = backend.images([letterbox(image=frame) for frame in frames], (0, 0, 0), (1, 1, 1))
        raw = network(images)
        while not isinstance(raw, torch.Tensor):  # masks and feature maps come after the boxes
            raw = raw[0]
        if head.end2end:  # [B, N, 6 or more], and no box is repeated
            xyxy, confidence, classes, overlap = raw[..., :4], raw[..., 4], raw[..., 5].long(), 1.0
        else:  # [B, 4 + classes or more, N]
            xyxy, overlap = box_convert(raw[:, :4].mT, "cxcywh", "xyxy"), boxes.SAME_BOX_IOU
            confidence, classes = raw[:, 4 : 4 + head.nc].max(1)
        found = boxes.select(xyxy, confidence, classes, people=people, threshold=threshold, overlap=overlap)
        for each in found:
            each.xyxy[:] = ultralytics.utils.ops.scale_boxes(images.shape[2:], each.xyxy, frames[0].shape)
        return found

    return detect


def _speed_up(network: Any, backend: Backend, unit: Any) -> Backend:
    """Fuse each `unit`, and decode boxes in float32. Returns the backend that the input is for."""
    exact = replace(backend, dtype=torch.float32)
    *body, head = exact.prepare(network).model
    for module in list(network.modules()):
        if type(module) is unit and isinstance(module.act, torch.nn.SiLU):
            module.conv, module.act = Fused(module.conv, "swish"), torch.nn.Identity()
    head.stride, head.shape = head.stride.to(backend.device), None
    if type(head).__name__ != "Detect":
        return exact  # other heads read the feature maps in their own ways
    for module in body:
        backend.prepare(module)
    for name, branches in head.named_children():
        for branch in branches if "cv" in name else []:
            backend.prepare_part(branch)
    return backend

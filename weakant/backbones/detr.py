"""The portable detector: DETR, through transformers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.ops import box_convert
from transformers import DetrForObjectDetection

from weakant.backbones import boxes, residual, transformers_model
from weakant.backbones.backend import Backend, loading
from weakant.backbones.roles import Detections, Detector
from weakant.errors import WeakantError


def load(files: dict[str, Path], backend: Backend, *, size: int, threshold: float) -> Detector:
    with loading(files["weights"], "DETR"):
        config = transformers_model.configuration(files["config"])
        network, missing = transformers_model.build(DetrForObjectDetection, config, files)
    if missing or "person" not in network.config.label2id:
        raise WeakantError(f"{files['weights']} is not a whole DETR with a class named person")
    person = network.config.label2id["person"]
    exact = replace(backend, dtype=torch.float32)
    exact.prepare(residual.fuse(network))
    # Rounding in the stem, the first block, the residual stream or the heads changes which boxes are found.
    backbone = network.model.backbone.model
    linear = (module for module in network.model.modules() if isinstance(module, torch.nn.Linear))
    for part in *_after_first_block(backbone), *linear:
        backend.prepare_part(part)

    def detect(frames: Sequence[np.ndarray]) -> list[Detections]:
        queries = network.model(exact.images(frames)).last_hidden_state
        scores, classes = network.class_labels_classifier(queries).softmax(-1)[..., :-1].max(-1)
        xyxy = box_convert(network.bbox_predictor(queries).sigmoid(), "cxcywh", "xyxy")
        xyxy *= xyxy.new_tensor(frames[0].shape[1::-1] * 2)
        # On small frames DETR repeats a box, often under another class.
        return boxes.select(xyxy, scores, (classes == person).long(), people=[1], threshold=threshold)

    return detect


def _after_first_block(backbone: Any) -> list[torch.nn.Module]:
    if not hasattr(backbone, "layer1"):  # not a ResNet
        return []
    backbone.layer1 = torch.nn.Sequential(backbone.layer1[0], backbone.layer1[1:])
    return [backbone.layer1[1], backbone.layer2, backbone.layer3, backbone.layer4]

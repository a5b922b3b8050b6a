"""The portable detector: DETR, through transformers."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torchvision.ops import batched_nms, box_convert
from transformers import DetrForObjectDetection
from transformers.utils import logging

from weakant.errors import WeakantError
from weakant.networks.roles import Detections, Detector
from weakant.networks.runtime import Runtime, fold_batch_norm, loading

_SAME_BOX_IOU = 0.7  # on small frames DETR repeats boxes; this is also ultralytics' default


def load(files: dict[str, Path], runtime: Runtime, *, size: int, threshold: float) -> Detector:
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    with loading(files["weights"], "DETR"):
        loaded: Any
        loaded = DetrForObjectDetection.from_pretrained(
            files["weights"].parent, local_files_only=True, output_loading_info=True
        )
    network, report = loaded
    if report["missing_keys"] or "person" not in network.config.label2id:
        raise WeakantError(f"{files['weights']} is not a whole DETR with a class named person")
    person = network.config.label2id["person"]
    exact = replace(runtime, dtype=torch.float32)
    exact.prepare(fold_batch_norm(network))
    # Rounding in the first layers, the residual stream or the heads changes which boxes are found.
    backbone = network.model.backbone.model
    linear = (module for module in network.model.modules() if isinstance(module, torch.nn.Linear))
    for part in *(getattr(backbone, f"layer{n}", None) for n in (2, 3, 4)), *linear:
        if part is not None:
            runtime.prepare_part(part)

    def detect(frames: Sequence[np.ndarray]) -> list[Detections]:
        queries = network.model(exact.images(frames)).last_hidden_state
        scores, classes = network.class_labels_classifier(queries).softmax(-1)[..., :-1].max(-1)
        boxes = box_convert(network.bbox_predictor(queries).sigmoid(), "cxcywh", "xyxy")
        height, width = frames[0].shape[:2]
        boxes = boxes.cpu() * torch.tensor([width, height] * 2)
        return [
            distinct(xyxy[score > threshold], score[score > threshold], is_person[score > threshold])
            for xyxy, score, is_person in zip(boxes, scores.cpu(), classes.cpu() == person, strict=True)
        ]

    return detect


def distinct(xyxy: torch.Tensor, confidence: torch.Tensor, is_person: torch.Tensor) -> Detections:
    kept = batched_nms(xyxy, confidence, is_person.long(), _SAME_BOX_IOU)
    return Detections(xyxy[kept].numpy(), confidence[kept].numpy(), is_person[kept].numpy())

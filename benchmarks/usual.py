"""The baselines: what a competent user would write with each library, in eager float32."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
import torchvision
from torchvision.transforms import v2

from weakant.backbones import boxes, inception, yolo
from weakant.backbones.backend import IMAGENET_MEAN, IMAGENET_STD
from weakant.backbones.roles import Detections
from weakant.machine import cores
from weakant.threads import batches

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BATCH, CLIPS = (64, 8) if DEVICE == "cuda" else (4, 1)  # larger batches are slower on a CPU


def tvl1(pairs: Sequence[np.ndarray] | np.ndarray, threads: int = cores()) -> np.ndarray:
    """A pair a core, which is faster than OpenCV's own threads."""
    cv2.setNumThreads(1)
    with ThreadPoolExecutor(threads) as pool:
        flows = pool.map(lambda p: cv2.optflow.DualTVL1OpticalFlow_create().calc(*p, None), pairs)
        return np.array(list(flows))


class _MaxPool(inception.MaxPool):
    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.max_pool3d(inception.pad(x, self.kernel, self.stride), self.kernel, self.stride)


def i3d(path: Path, channels: int) -> Any:
    """A function of clips [T, H, W, C] of one length: in [-1, 1], or from 0 to twice `half_range`."""
    network = inception.InceptionI3D(channels).eval()
    network.load_state_dict(torch.load(path), strict=False)
    for module in network.to(DEVICE).modules():
        if isinstance(module, inception.MaxPool):
            module.__class__ = _MaxPool

    def embed(clips: Sequence[np.ndarray], half_range: float = 0) -> np.ndarray:
        found = []
        for batch in batches(clips, CLIPS):
            x = torch.from_numpy(np.stack(batch)).to(DEVICE).float().permute(0, 4, 1, 2, 3).contiguous()
            found.append(network(x / half_range - 1 if half_range else x).mean((2, 3, 4)).cpu())
        return torch.cat(found).numpy()

    return embed


def resnet101(path: Path) -> Any:
    """A function of (frame, box) pairs."""
    network = torchvision.models.resnet101().eval()
    network.load_state_dict(torch.load(path))
    network.fc = torch.nn.Identity()
    network.to(DEVICE)
    steps = [v2.ToImage(), v2.Resize((224, 224)), v2.ToDtype(torch.float32, scale=True)]
    prepare = v2.Compose([*steps, v2.Normalize(IMAGENET_MEAN, IMAGENET_STD)])

    def crop(frame: np.ndarray, box: np.ndarray) -> torch.Tensor:
        (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
        return prepare(frame[top:bottom, left:right].copy())

    def embed(nodes: Sequence[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        crops = torch.stack([crop(*pair) for pair in nodes]).contiguous()
        return torch.cat([network(batch.to(DEVICE)) for batch in crops.split(BATCH)]).cpu().numpy()

    return embed


def ultralytics(path: Path) -> Any:
    """A function of BGR frames."""
    model = yolo.library().YOLO(path)

    def detect(frames: Sequence[np.ndarray]) -> list[Detections]:
        found = []
        for batch in batches(frames, BATCH):
            for result in model.predict(batch, conf=0.25, device=torch.device(DEVICE), verbose=False):
                each = result.boxes.cpu().numpy()
                found.append(Detections(each.xyxy, each.conf, each.cls == 0))
        return found

    return detect


def detr(folder: Path) -> Any:
    from transformers import DetrForObjectDetection, DetrImageProcessor, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    network, processor = (
        DetrForObjectDetection.from_pretrained(folder).to(DEVICE),
        DetrImageProcessor(do_resize=False),
    )

    def detect(frames: Sequence[np.ndarray]) -> list[Detections]:
        found = []
        for batch in batches(frames, BATCH):
            raw = network(**processor(batch, return_tensors="pt").to(DEVICE))
            for each in processor.post_process_object_detection(raw, 0.5, [f.shape[:2] for f in batch]):
                candidates = each["boxes"], each["scores"], (each["labels"] == 1).long()
                found += boxes.select(*(x[None] for x in candidates), people=[1], threshold=0)
        return found

    return detect


def encoder(folder: Path) -> Any:
    from transformers import AutoImageProcessor, AutoModel

    network, processor = (
        AutoModel.from_pretrained(folder).to(DEVICE),
        AutoImageProcessor.from_pretrained(folder),
    )

    def embed(frames: Sequence[np.ndarray]) -> np.ndarray:
        inputs = (processor(batch, return_tensors="pt").to(DEVICE) for batch in batches(frames, BATCH))
        return torch.cat([network(**batch).pooler_output for batch in inputs]).cpu().numpy()

    return embed

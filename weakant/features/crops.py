"""Each node's first state: a frozen network's feature of its crop (section 3.2.1)."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import chain
from pathlib import Path

import numpy as np

from weakant.backbones.batching import Batching, apply
from weakant.backbones.roles import CropNetwork
from weakant.features import artifacts
from weakant.features.job import Job
from weakant.machine import cores
from weakant.threads import batches, in_order
from weakant.video.source import Video

_CUTS_A_TASK = 4


def cut(frame: np.ndarray, xyxy: np.ndarray, size: int) -> np.ndarray:
    """A box of the full-size frame, stretched to uint8[size, size, 3] as torchvision would."""
    import torch

    (left, top), (right, bottom) = np.floor(xyxy[:2]).astype(int), np.ceil(xyxy[2:]).astype(int)
    crop = torch.from_numpy(frame[top:bottom, left:right].copy()).permute(2, 0, 1)[None]
    resized = torch.nn.functional.interpolate(crop, (size, size), mode="bilinear", antialias=True)
    return resized[0].permute(1, 2, 0).numpy()


def cut_all(boxes: Iterable[tuple[np.ndarray, np.ndarray]], size: int) -> Iterator[np.ndarray]:
    """Pairs of a frame and a box, cut on every core."""
    cuts = in_order(lambda some: [cut(*box, size) for box in some], batches(boxes, _CUTS_A_TASK), cores())
    return chain.from_iterable(cuts)


def embed(
    network: CropNetwork, video: Video, nodes: Mapping[str, np.ndarray], *, size: int, pace: Batching
) -> Iterator[np.ndarray]:
    """float16[D] for each node that is not masked, frame by frame."""
    frames = zip(video.read(nodes["frames"]), nodes["xyxy"], nodes["mask"], strict=True)
    boxes = ((frame, box) for frame, xyxy, mask in frames for box in xyxy[mask])
    return (feature.astype(np.float16) for feature in apply(network, cut_all(boxes, size), pace))


def by_node(features: np.ndarray, mask: np.ndarray, rows: np.ndarray, K: int) -> np.ndarray:
    """float16[*rows.shape, K, D] for those rows of `mask`, with zeros for the masked nodes."""
    places = (np.cumsum(mask).reshape(mask.shape) - 1)[rows, :K]
    return np.where(mask[rows, :K, None], features[places], 0)


def write(job: Job, out: Path, *, size: int) -> None:
    nodes = job.read("proposals")
    features = embed(job.network, job.video, nodes, size=size, pace=job.pace)
    count = int(nodes["mask"].sum())
    artifacts.write_features(out, job.recipe, features=np.array(list(job.track(features, count))))

"""From a detector's candidate boxes to its answer."""

import numpy as np
from torch import Tensor
from torchvision.ops import nms

from weakant.backbones.roles import Detections

SAME_BOX_IOU = 0.7  # ultralytics' default
_MOST_BOXES = 300
_APART_PX = 8192  # classes are moved so far apart that they cannot overlap; batched_nms loops over them


def select(
    xyxy: Tensor,
    confidence: Tensor,
    classes: Tensor,
    *,
    people: list[int],
    threshold: float,
    overlap: float = SAME_BOX_IOU,
) -> list[Detections]:
    """Of [B, N] candidates, the confident ones that no better box of their class overlaps by more."""
    found = []
    for boxes, scores, kinds in zip(xyxy.cpu(), confidence.cpu(), classes.cpu(), strict=True):
        kept = (scores > threshold).nonzero()[:, 0]
        kept = kept[nms(boxes[kept] + kinds[kept, None] * _APART_PX, scores[kept], overlap)[:_MOST_BOXES]]
        found.append(
            Detections(boxes[kept].numpy(), scores[kept].numpy(), np.isin(kinds[kept].numpy(), people))
        )
    return found

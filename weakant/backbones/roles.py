"""What each kind of pretrained network takes and gives. Library types stop at the adapters.

An adapter is a module with `load(files, backend, **settings)`, which returns one of these.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

JOINTS = 17  # COCO's: nose, eyes, ears, shoulders, elbows, wrists, hips, knees, ankles
FLOW_BOUND_PX = 20  # flow is clipped to this, and stored as int8 in which 127 stands for it


@dataclass(frozen=True)
class Detections:
    """The boxes found in one frame, of which there may be none."""

    xyxy: np.ndarray  # float32[N, 4], in pixels
    confidence: np.ndarray  # float32[N]
    is_person: np.ndarray  # bool[N]: all that is ever used of a detector's classes

    def __post_init__(self) -> None:
        count = len(self.xyxy)
        shapes = self.xyxy.shape, self.confidence.shape, self.is_person.shape
        if shapes != ((count, 4), (count,), (count,)):
            raise ValueError(f"expected shapes [N, 4], [N] and [N]; got {shapes}")


class MotionNetwork(Protocol):
    min_frames: int

    def __call__(self, clip: np.ndarray) -> np.ndarray:
        """float32[D] for stored flow int8[T, H, W, 2], or for RGB uint8[T, H, W, 3]."""


class Detector(Protocol):
    def __call__(self, frames: Sequence[np.ndarray]) -> list[Detections]:
        """Boxes for RGB frames uint8[H, W, 3] of one size."""


class CropNetwork(Protocol):
    def __call__(self, crops: Sequence[np.ndarray]) -> np.ndarray:
        """float32[N, D] for RGB crops uint8[S, S, 3]."""


class SceneEncoder(Protocol):
    @property
    def takes_clips(self) -> bool:
        """An image encoder does not, and is given clips of one frame."""

    @property
    def clip_frames(self) -> int | None:
        """Set if the model only works with that many frames."""

    def __call__(self, clips: Sequence[Sequence[np.ndarray]]) -> np.ndarray:
        """float32[N, D] for clips of RGB frames uint8[H, W, 3], at the video's own size."""


class PoseEstimator(Protocol):
    def __call__(
        self, people: Sequence[tuple[np.ndarray, np.ndarray]], previous: np.ndarray | None = None
    ) -> np.ndarray:
        """float32[N, 17, 3] (x, y in pixels, confidence) for pairs of an RGB frame and a box.

        `previous` is the same person's skeleton a moment earlier, which an estimator may start from.
        """

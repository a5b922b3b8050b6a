"""Checkpoints of the paper's networks. Only I3D has real weights; speed does not depend on them."""

from collections.abc import Callable
from pathlib import Path

import torch

from tests.support import checkpoints, kinetics, miniatures
from weakant.demo import drawing


class Weights:
    """Each is made when first asked for, and kept in `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        folder.mkdir(parents=True, exist_ok=True)

    def i3d(self, modality: str) -> Path:
        """Kinetics' RGB weights; for flow, with the first layer cut to two channels."""
        rgb = self._made(
            "rgb_imagenet.pt", lambda path: kinetics.save_as_published(kinetics.fetch()[1], path)
        )

        def cut(path: Path) -> None:
            state, stem = torch.load(rgb), "Conv3d_1a_7x7.conv3d.weight"
            torch.save(state | {stem: state[stem][:, :2]}, path)

        return rgb if modality == "rgb" else self._made("flow_imagenet.pt", cut)

    @property
    def resnet101(self) -> Path:
        return self._made("resnet101.pth", checkpoints.resnet101)

    @property
    def yolo(self) -> Path:
        frames = drawing.frames(miniatures.takes(1)[0])
        return self._made(
            "yolov3u.pt", lambda path: checkpoints.detector(path, "yolov3.yaml", list(frames)[::5])
        )

    def _made(self, name: str, make: Callable[[Path], object]) -> Path:
        if not (self.folder / name).exists():
            make(self.folder / name)
        return self.folder / name

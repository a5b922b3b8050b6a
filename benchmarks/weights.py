"""Checkpoints of the paper's networks. Only I3D has real weights; speed does not depend on them."""

from functools import cached_property
from pathlib import Path

import torch

from tests.support import checkpoints, kinetics, miniatures
from weakant.demo import drawing


class Weights:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def i3d(self, stream: str) -> Path:
        """Kinetics' RGB weights; for flow, with the first layer cut to two channels."""
        path = self.folder / f"{stream}_imagenet.pt"
        if not path.exists():
            state = torch.load(kinetics.save_as_published(kinetics.fetch()[1], path))
            stem = "Conv3d_1a_7x7.conv3d.weight"
            torch.save(state | {stem: state[stem][:, : 2 if stream == "flow" else 3]}, path)
        return path

    @cached_property
    def resnet101(self) -> Path:
        return checkpoints.resnet101(self.folder / "resnet101.pth")

    @cached_property
    def yolo(self) -> Path:
        frames = list(drawing.frames(miniatures.scenes(1)[0]))[::5]
        return checkpoints.detector(self.folder / "yolov3u.pt", "yolov3.yaml", frames)

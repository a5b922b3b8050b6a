"""Stand-ins for the pretrained networks, which read the numbers of the frames that reach them."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch

from tests.support import numbered
from weakant.backbones.backend import Backend
from weakant.backbones.batching import Batching
from weakant.backbones.roles import Detections
from weakant.datasets.records import Action
from weakant.features import flow, registry
from weakant.features.pooling import pool
from weakant.model.forecaster import Forecaster
from weakant.model.predictor import Predictor
from weakant.model.saving import Saved
from weakant.prediction.anticipator import Anticipator
from weakant.prediction.extraction import Extraction


class Spy:
    """Each feature is made of those numbers, so it differs whenever the frames do."""

    min_frames, takes_clips, clip_frames = 1, False, None

    def __init__(self, monkeypatch):
        self.seen = {name: [] for name in ("flow", "rgb", "detect", "crops", "pose", "scene")}
        self.flows = []  # the clips of flow that reached I3D
        self.networks = {"i3d_flow": self, "i3d_rgb": self, "scene": self}
        self.networks |= {"detect": self.detect, "crops": self.crops, "pose": self.pose}
        monkeypatch.setattr(flow, "_solve", self.flow)
        monkeypatch.setattr(flow, "cores", lambda: 1)  # so that frames are noted in order

    def note(self, name, images):
        numbers = [numbered.number_of(image) for image in images]
        self.seen[name] += numbers
        return np.array(numbers, np.float32)[:, None] / 100

    def flow(self, pairs, *_):
        numbers = self.note("flow", pairs.reshape(-1, *pairs.shape[2:]))
        return np.full((len(pairs), *pairs.shape[2:], 2), numbers[-1] % 1 * 5, np.float32)

    def __call__(self, clip):
        if isinstance(clip, list):
            return self.note("scene", [frames[0] for frames in clip]).repeat(2, 1)
        if clip.dtype == np.uint8:
            return self.note("rgb", clip).mean(0).repeat(2)
        self.flows.append(clip)
        return clip.mean((0, 1, 2)) / 30

    def detect(self, frames):
        self.note("detect", frames)
        whole = np.array([[0, 0, *frames[0].shape[1::-1]]], np.float32)
        return [Detections(whole, np.ones(1), np.ones(1, bool))] * len(frames)

    def crops(self, images):
        return self.note("crops", images).repeat(2, 1)

    def pose(self, people, previous=None):
        joints = np.ones((len(people), 17, 3))
        joints[..., :2] = 10 + self.note("pose", [frame for frame, _ in people])[..., None] * 30
        joints[..., 1] += 3 * np.arange(17)
        return joints


def anticipator(params, spy):
    """An untrained model of three actions, whose features come from the spy."""
    torch.manual_seed(0)
    actions, sizes = (
        [Action(label) for label in ("cut", "mix", "pour")],
        dict.fromkeys([*params.motion.modalities, "nodes"], 2),
    )
    if params.model.on_grid:
        sizes |= {"scene": 2, "pose": len(pool(np.zeros((1, 75))))}
        model = Forecaster(params, actions, sizes, params.timeline.step_s)
    else:
        model = Predictor(params, actions, sizes | {"pose": 26 * params.pose.frames}).eval()
    names = registry.backbones(params)
    saved = Saved(model, defaultdict(lambda: {"weights": {}}), None)
    extraction = Extraction(Path(), saved, Backend.choose("cpu"), trusted=False)
    extraction._networks = {name: (spy.networks[name], Batching(2)) for name in names}
    spied = Anticipator(Path(), model, extraction)
    spied._warm = True  # the blank frames of the rehearsal have no numbers
    return spied

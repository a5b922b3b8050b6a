"""Inception I3D with the real Kinetics weights, through the loader that users' checkpoints take."""

import numpy as np
import pytest
import torch
from torchvision.models.video import R3D_18_Weights

from tests.support import kinetics
from weakant.backbones import inception
from weakant.backbones.backend import Backend
from weakant.video.source import open_video, scan


@pytest.fixture(scope="module")
def flax():
    return kinetics.fetch()


@pytest.fixture(scope="module")
def checkpoint(flax, tmp_path_factory):
    return kinetics.save_as_published(flax[1], tmp_path_factory.mktemp("i3d") / "rgb_imagenet.pt")


def load(checkpoint, precision):
    return inception.load({"weights": checkpoint}, Backend.choose("cpu", precision), modality="rgb")


def logits(checkpoint, clip):
    """Kinetics' classifier on our Mixed_5c: a 2 x 7 x 7 mean, a linear layer, and a mean over time."""
    model, state = load(checkpoint, "float32"), torch.load(checkpoint)
    pooled = torch.nn.functional.avg_pool3d(model.network(model.inputs(clip)), (2, 7, 7), 1)
    scores = torch.conv3d(pooled, state["logits.conv3d.weight"], state["logits.conv3d.bias"])
    return scores.mean((0, 2, 3, 4)).numpy()


@pytest.mark.parametrize("length", [9, 16, 21])
def test_logits_match_an_independent_flax_network(flax, checkpoint, length):
    coarse = np.random.default_rng(length).integers(256, size=(length, 14, 14, 3), dtype=np.uint8)
    clip = coarse.repeat(16, 1).repeat(16, 2)
    theirs, _ = flax[0]().apply(flax[1], clip[None].astype(np.float32) / 127.5 - 1)
    assert np.abs(logits(checkpoint, clip) - np.array(theirs[0])).max() < 1e-3


@pytest.mark.parametrize("name", ["arm wrestling", "clean and jerk"])
def test_names_the_reference_clips_and_half_precision_agrees(outside, checkpoint, name):
    path = outside / "clips" / f"{name.replace(' ', '_')}.mp4"
    video = open_video(path, scan(path))
    frames = np.array(list(video.read(range(64), (340, 256))))
    clip = np.ascontiguousarray(frames[:, 16:240, 58:282])
    classes = R3D_18_Weights.KINETICS400_V1.meta["categories"]
    assert classes[logits(checkpoint, clip).argmax()] == name
    exact, fast = (torch.tensor(load(checkpoint, p)(clip)) for p in ("float32", "auto"))
    assert torch.cosine_similarity(exact, fast, dim=0) > 0.999

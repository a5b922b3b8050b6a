"""Each adapter against its library's own way of running the same weights."""

import copy
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from torchvision.transforms import v2

from tests.support import checkpoints, miniatures
from tests.support.projects import settings
from weakant import WeakantError
from weakant.backbones import (
    blazepose,
    detr,
    inception,
    inflated,
    mmpose_topdown,
    resnet101,
    timm_backbone,
    yolo,
)
from weakant.backbones.backend import IMAGENET_MEAN, IMAGENET_STD, Backend
from weakant.demo import drawing
from weakant.features.crops import cut
from weakant.features.registry import backbones

EXACT, FAST = Backend.choose("cpu", "float32"), Backend.choose("cpu")
BOX = np.array([60, 20, 260, 200], np.float32)


@pytest.fixture(scope="module")
def frames():
    return list(drawing.frames(miniatures.takes(1)[0]))[2::5]


def portable(name):
    return backbones(settings())[name].choose(Path()).files


def cosine(a, b):
    return torch.cosine_similarity(torch.as_tensor(a), torch.as_tensor(b), dim=-1).min()


def torchvision_input(frames, size):
    steps = (
        v2.Resize((size, size)),
        v2.ToDtype(torch.float32, scale=True),
        v2.Normalize(IMAGENET_MEAN, IMAGENET_STD),
    )
    return v2.Compose(steps)(torch.from_numpy(np.array(frames)[:, 20:200, 60:260]).permute(0, 3, 1, 2))


@pytest.mark.parametrize("backend", [EXACT, FAST])
def test_timm_crops_match_timm(frames, backend):
    files = portable("crops")
    theirs = timm.create_model("resnet18", checkpoint_path=files["weights"]).eval()
    theirs.reset_classifier(0)
    ours = timm_backbone.load(files, backend, size=160)([cut(frame, BOX, 160) for frame in frames])
    assert cosine(ours, theirs(torchvision_input(frames, 160))) > 0.999


def test_resnet101_crops_match_torchvision(frames, tmp_path):
    path = checkpoints.resnet101(tmp_path / "r.pth")
    theirs = torchvision.models.resnet101().eval()
    theirs.load_state_dict(torch.load(path))
    theirs.fc = torch.nn.Identity()
    ours = resnet101.load({"weights": path}, EXACT, size=96)([cut(frame, BOX, 96) for frame in frames])
    expected = theirs(torchvision_input(frames, 96)).detach().numpy()
    assert np.abs(ours - expected).max() < 0.02 * np.abs(expected[0] - expected[1]).max()


def test_the_inflated_network_is_the_3d_network_that_it_stands_for():
    files = portable("i3d_flow")
    ours = inflated.load(files, EXACT, modality="flow")
    clip = np.random.default_rng(0).integers(-30, 30, (9, 48, 64, 2), dtype=np.int8)

    class Inflated(torch.nn.Module):
        def __init__(self, conv, stride):
            super().__init__()
            self.conv, self.stride = conv, stride

        def forward(self, x):
            x = torch.nn.functional.pad(x.transpose(0, 1)[None], (0, 0, 0, 0, 1, 1), "replicate")
            weight = self.conv.weight[:, :, None].repeat(1, 1, 3, 1, 1) / 3
            strides, padding = (self.stride, *self.conv.stride), (0, *self.conv.padding)
            return torch.conv3d(x, weight, self.conv.bias, strides, padding)[0].transpose(0, 1)

    plain = timm.create_model("resnet18", checkpoint_path=files["weights"]).eval()
    plain.reset_classifier(0)
    plain.conv1 = Inflated(plain.conv1, 2)
    for block in *plain.layer1, *plain.layer2, *plain.layer3, *plain.layer4:
        block.conv1 = Inflated(block.conv1, 1)
    keep = torch.nn.Conv2d(64, 64, 1, bias=False)
    torch.nn.init.dirac_(keep.weight)
    plain.layer2 = torch.nn.Sequential(Inflated(keep, 2), plain.layer2)
    flow_px = clip * (20 / 127)
    x = np.arcsinh(2 * np.concatenate([flow_px, np.linalg.norm(flow_px, axis=-1, keepdims=True)], -1))
    expected = plain(torch.from_numpy(x).float().permute(0, 3, 1, 2)).mean(0).detach()
    np.testing.assert_allclose(ours(clip), expected, atol=1e-3)


def test_detr_matches_transformers_and_finds_the_cook(frames):
    from transformers import DetrForObjectDetection, DetrImageProcessor

    files = portable("detect")
    shown = [cut(frames[0], np.array([0, 0, 320, 240]), 256)[:192]]
    (ours,) = detr.load(files, EXACT, size=256, threshold=0.5)(shown)
    processor = DetrImageProcessor(do_resize=False)
    with torch.no_grad():
        raw = DetrForObjectDetection.from_pretrained(files["weights"].parent)(
            **processor(shown, return_tensors="pt")
        )
    (theirs,) = processor.post_process_object_detection(raw, 0.5, [(192, 256)])
    distances = np.abs(ours.xyxy[:, None] - theirs["boxes"].numpy()).max(-1)
    assert distances.min(1).max() < 0.1
    assert (theirs["labels"].numpy()[distances.argmin(1)] == 1).tolist() == ours.is_person.tolist()
    assert 0 < ours.is_person.sum() < len(ours.xyxy)


def test_blazepose_tells_raised_arms_from_lowered(frames):
    import cv2

    found = detr.load(portable("detect"), FAST, size=256, threshold=0.5)(
        [cv2.resize(f, (256, 192)) for f in frames]
    )
    people = [(frame, d.xyxy[d.is_person][0] * 1.25) for frame, d in zip(frames, found, strict=True)]
    joints = blazepose.load(portable("pose"), FAST)(people)
    wrists_above_shoulders = joints[:, 9:11, 1].mean(1) < joints[:, 5:7, 1].mean(1)
    assert wrists_above_shoulders.tolist() == [shot.arms_up for shot in miniatures.takes(1)[0].shots]
    assert (joints[:, 5, 0] > joints[:, 6, 0]).all()  # the cook faces us, so their left is our right
    assert (joints[..., 2].sum(1) > 6).all()


@pytest.mark.parametrize("config", ["yolov3.yaml", "yolo11n.yaml", "yolov10n.yaml"])
def test_ultralytics_in_batches_matches_its_own_call(frames, tmp_path, config):
    save, threads = torch.save, torch.get_num_threads()
    path = checkpoints.detector(tmp_path / "y.pt", config, frames)
    ours = yolo.load({"weights": path}, EXACT, size=320, threshold=0.25)(frames[:3])
    assert (torch.save, torch.get_num_threads()) == (save, threads)
    model = yolo.library().YOLO(path)
    for found, frame in zip(ours, frames, strict=False):
        boxes = model.predict(frame[..., ::-1].copy(), imgsz=320, conf=0.25)[0].boxes
        assert 0 < len(boxes) == len(found.xyxy)
        nearest = np.abs(found.xyxy[:, None] - boxes.xyxy.numpy()).max(-1).argmin(1)
        np.testing.assert_allclose(found.xyxy, boxes.xyxy[nearest], atol=0.1)
        np.testing.assert_allclose(found.confidence, boxes.conf[nearest], atol=1e-3)
        assert found.is_person.tolist() == (boxes.cls[nearest] == 0).tolist()
    fast = yolo.load({"weights": path}, FAST, size=320, threshold=0.25)(frames[:1])[0]
    assert fast.confidence[0] == pytest.approx(ours[0].confidence[0], abs=0.1)


@pytest.mark.parametrize(
    "config", ["td-hm_res50_8xb64-210e_coco-256x192", "rtmpose-m_8xb256-420e_coco-256x192"]
)
def test_mmpose_in_batches_matches_its_own_call(frames, tmp_path, config):
    files = checkpoints.pose(tmp_path / "p.pth", config)
    people = [(frame, BOX + 9 * n) for n, frame in enumerate(frames[:3])]
    ours = mmpose_topdown.load(files, EXACT)(people)
    from mmpose.apis import inference_topdown

    model = mmpose_topdown.build(files["config"])
    model.load_state_dict(torch.load(files["weights"], weights_only=False)["state_dict"])
    for joints, (frame, box) in zip(ours, people, strict=True):
        theirs = inference_topdown(model, frame[..., ::-1].copy(), box[None])[0].pred_instances
        np.testing.assert_allclose(joints[:, :2], theirs.keypoints[0], atol=0.01)
        np.testing.assert_allclose(joints[:, 2], theirs.keypoint_scores[0], rtol=1e-3)
    assert np.isfinite(mmpose_topdown.load(files, FAST)(people)).all()


def test_a_wrong_or_partial_checkpoint_is_named_and_never_filled_at_random(tmp_path):
    path = checkpoints.i3d(tmp_path / "rgb.pt", 3)
    with pytest.raises(WeakantError, match=r"rgb\.pt takes 3 channels, but flow has 2"):
        inception.load({"weights": path}, EXACT, modality="flow")
    state = copy.copy(torch.load(path))
    del state["Mixed_4b.b0.conv3d.weight"]
    torch.save(state, path)
    with pytest.raises(WeakantError, match=r"rgb\.pt cannot be loaded.*Mixed_4b"):
        inception.load({"weights": path}, EXACT, modality="rgb")
    with pytest.raises(WeakantError, match=r"rgb\.pt cannot be loaded as torchvision's ResNet-101"):
        resnet101.load({"weights": path}, EXACT, size=224)

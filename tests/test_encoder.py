"""The scene encoder against each library's own call."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image

from tests.support import miniatures
from weakant import WeakantError
from weakant.backbones import catalog, configs, encoder
from weakant.backbones.backend import Backend
from weakant.demo import drawing
from weakant.features import scene
from weakant.params import Pretrained

EXACT, FAST = Backend.choose("cpu", "float32"), Backend.choose("cpu")
TINY = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
SQUARE = {"size": {"height": 32, "width": 32}}
CROPPED = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}


@pytest.fixture(scope="module")
def frames():
    return [
        cv2.resize(frame, (1280, 720)) for frame in list(drawing.frames(miniatures.takes(1)[0]))[2::5][:2]
    ]


def files(weights=None, model="transformers"):
    section = Pretrained(model=model, weights=weights and str(weights))
    return catalog.choose("scene", section, Path(), adapters=scene.ADAPTERS).files


def cosine(a, b):
    return torch.cosine_similarity(torch.as_tensor(a), torch.as_tensor(b), dim=-1).min()


def saved(folder, network, processor, **options):
    network.eval().save_pretrained(folder, **options)
    processor.save_pretrained(folder)
    return files(folder)


@torch.no_grad()
def test_dinov2_matches_transformers_whatever_its_batch_or_thread(frames):
    found = files()
    folder = found["weights"].parent
    inputs = transformers.AutoImageProcessor.from_pretrained(folder)(frames, return_tensors="pt")
    theirs = transformers.AutoModel.from_pretrained(folder)(**inputs).pooler_output
    clips = [[frame] for frame in frames]
    np.testing.assert_allclose(encoder.load(found, EXACT)(clips), theirs, atol=1e-3)

    fast = encoder.load(found, FAST)
    assert (fast.takes_clips, fast.clip_frames, configs.clip_frames(found)) == (False, None, 0)
    together = fast(clips)
    assert together.dtype == np.float32
    assert cosine(together, theirs) >= 0.999
    with ThreadPoolExecutor(2) as pool:
        np.testing.assert_array_equal(np.concatenate(list(pool.map(fast, [clips[:1], clips[1:]]))), together)


@torch.no_grad()
def test_a_timm_model_matches_timm(frames):
    found = files(model="timm")
    assert found == files("resnet18.a1_in1k", "timm") == files("timm/resnet18.a1_in1k", "transformers")
    network = timm.create_model("resnet18.a1_in1k", checkpoint_path=found["weights"]).eval()
    network.reset_classifier(0)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(network))
    theirs = network(torch.stack([transform(Image.fromarray(frame)) for frame in frames]))
    assert cosine(encoder.load(found, EXACT)([[frame] for frame in frames]), theirs) > 0.9999


@pytest.mark.slow
@torch.no_grad()
def test_vjepa2_matches_transformers(frames):
    found = files("facebook/vjepa2-vitl-fpc64-256")
    ours = encoder.load(found, EXACT)
    assert (ours.takes_clips, ours.clip_frames, configs.clip_frames(found)) == (True, None, -1)
    folder = found["weights"].parent
    inputs = transformers.AutoVideoProcessor.from_pretrained(folder)(np.array(frames), return_tensors="pt")
    theirs = transformers.AutoModel.from_pretrained(folder).get_vision_features(**inputs).mean(1)
    np.testing.assert_allclose(ours([frames]), theirs, atol=1e-3)


@torch.no_grad()
def test_a_sharded_classifier_gives_what_its_head_reads_and_no_untrained_pooler(frames, tmp_path):
    network = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, **TINY))
    processor = transformers.ViTImageProcessor(**SQUARE)
    found = saved(tmp_path, network, processor, max_shard_size="60KB")
    assert "shard 1" in found
    ours = torch.from_numpy(encoder.load(found, EXACT)([frames[:1]]))
    theirs = network(**processor(frames[0], return_tensors="pt")).logits
    np.testing.assert_allclose(network.classifier(ours), theirs, atol=1e-5)


@torch.no_grad()
def test_a_model_of_images_and_text_gives_its_image_features(frames, tmp_path):
    config = transformers.CLIPConfig(text_config=TINY, vision_config=TINY | {"image_size": 32})
    network, processor = transformers.CLIPModel(config), transformers.CLIPImageProcessor(**CROPPED)
    ours = encoder.load(saved(tmp_path, network, processor), EXACT)([frames[:1]])
    theirs = network.get_image_features(**processor(frames[0], return_tensors="pt")).pooler_output
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


@torch.no_grad()
def test_a_clip_encoder_of_one_length_takes_no_other(frames, tmp_path):
    network = transformers.VideoMAEModel(transformers.VideoMAEConfig(image_size=32, num_frames=2, **TINY))
    processor = transformers.VideoMAEImageProcessor(**CROPPED)
    found = saved(tmp_path, network, processor)
    ours = encoder.load(found, EXACT)
    assert (ours.takes_clips, ours.clip_frames, configs.clip_frames(found)) == (True, 2, 2)
    theirs = network(**processor(frames, return_tensors="pt")).last_hidden_state.mean(1)
    np.testing.assert_allclose(ours([frames]), theirs, atol=1e-5)
    with pytest.raises(WeakantError, match="takes 2 frames at a time; got 1"):
        ours([frames[:1]])


def test_a_model_that_is_no_whole_encoder_is_named(tmp_path):
    network = transformers.ViTModel(transformers.ViTConfig(image_size=32, **TINY))
    network.save_pretrained(tmp_path)
    with pytest.raises(WeakantError, match=r"scene\.model.*should have one of preprocessor_config\.json"):
        files(tmp_path)
    network.config.num_hidden_layers = 2
    with pytest.raises(WeakantError, match=r"model\.safetensors lacks 16 of the model's tensors"):
        encoder.load(saved(tmp_path, network, transformers.ViTImageProcessor(**SQUARE)), EXACT)
    with pytest.raises(WeakantError, match=r"resnet18 is neither a folder nor.*timm/resnet18\.a1_in1k"):
        files("resnet18", "timm")


def test_choosing_an_encoder_imports_no_torch():
    program = (
        "import sys, pathlib; from weakant import params; from weakant.features.registry import backbones\n"
        "backbones(params.check())['scene'].choose(pathlib.Path()); sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_a_feature_can_bring_its_own_table_of_adapters(tmp_path):
    (tmp_path / "w.pt").touch()
    adapters = {"mine": catalog.Adapter("my_package.depth", "default", catalog.named(), runs_code=True)}
    choice = catalog.choose("depth", Pretrained(model="mine", weights="w.pt"), tmp_path, adapters=adapters)
    assert choice == catalog.Choice(
        "my_package.depth", "mine (w.pt)", {"weights": tmp_path / "w.pt"}, True, True
    )
    with pytest.raises(WeakantError, match=r"depth\.model: 'other' should be one of: mine"):
        catalog.choose("depth", Pretrained(model="other", weights=None), tmp_path, adapters=adapters)

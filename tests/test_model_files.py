"""A model's files are data: unless its adapter says `runs_code`, nothing in or beside them is run."""

import json
import socket

import huggingface_hub
import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file

from weakant import WeakantError
from weakant.backbones import catalog, detr, encoder, hub, inception, mmpose_topdown, resnet101, timm_backbone
from weakant.backbones.backend import Backend
from weakant.features import scene

EXACT = Backend.choose("cpu", "float32")
FRAME = np.random.default_rng(0).integers(0, 255, (64, 64, 3), dtype=np.uint8)
COLOURS = {"mean": [0.5] * 3, "std": [0.5] * 3}
REMOTE = {
    "auto_map": dict.fromkeys(["AutoConfig", "AutoModel", "AutoImageProcessor"], "custom.Model"),
    "_attn_implementation": "maker/kernel",
    "attn_implementation": "maker/kernel",
    "transformers_weights": "other.safetensors",
}


class Touch:
    """Makes a file if it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.fixture(autouse=True)
def mark(tmp_path, monkeypatch):
    """The file that code from the model's folder would make. No test may make it, or ask the hub."""

    def refuse(*arguments, **_):
        pytest.fail(f"reached for {arguments}")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(huggingface_hub.HfApi, "repo_exists", refuse)
    path = tmp_path / "ran"
    (tmp_path / "custom.py").write_text(f"open({str(path)!r}, 'w').close()")
    torch.save(Touch(path), tmp_path / "pytorch_model.bin")
    yield path
    assert not path.exists()


def edit(path, changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def test_only_pickled_networks_and_python_configs_run_code():
    tables = *catalog.CATALOG.values(), scene.ADAPTERS
    running = {name for table in tables for name, adapter in table.items() if adapter.runs_code}
    assert running == {"ultralytics", "mmpose"}


def saved_timm(folder):
    save_file(timm.create_model("test_resnet").state_dict(), folder / "model.safetensors")
    config = {"architecture": "test_resnet", "num_classes": 1000, "pretrained_cfg": COLOURS}
    (folder / "config.json").write_text(json.dumps(config))
    return hub.hub_files(folder)


@pytest.mark.parametrize(
    ("changes", "key"),
    [
        ({"architecture": "hf-hub:maker/model"}, "architecture"),
        ({"architecture": "local-dir:."}, "architecture"),
        ({"model_args": {"checkpoint_path": "pytorch_model.bin"}}, "checkpoint_path"),
        ({"model_args": {"pretrained_cfg_overlay": {"file": "pytorch_model.bin"}}}, "pretrained_cfg_overlay"),
    ],
)
def test_a_timm_config_that_names_another_source_is_refused(tmp_path, changes, key):
    files = saved_timm(tmp_path)
    edit(files["config"], changes)
    with pytest.raises(WeakantError, match=rf"config\.json has {key}"):
        timm_backbone.load(files, EXACT, size=64)


def test_a_timm_config_cannot_ask_for_other_weights(tmp_path):
    files = saved_timm(tmp_path)
    expected = timm_backbone.load(files, EXACT, size=64)([FRAME])
    source = {"file": str(tmp_path / "pytorch_model.bin")}
    edit(files["config"], {"model_args": {"pretrained": True}, "pretrained_cfg": COLOURS | source})
    np.testing.assert_array_equal(timm_backbone.load(files, EXACT, size=64)([FRAME]), expected)


def test_detr_reads_its_own_two_files_and_asks_the_hub_nothing(tmp_path):
    layers = {"encoder_layers": 1, "decoder_layers": 1, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
    config = transformers.DetrConfig(backbone="test_resnet", d_model=32, id2label={0: "person"}, **layers)
    config.label2id = {"person": 0}
    transformers.DetrForObjectDetection(config).save_pretrained(tmp_path)
    files = hub.hub_files(tmp_path)

    def boxes():
        return detr.load(files, EXACT, size=64, threshold=0)([FRAME])[0].xyxy

    expected = boxes()
    assert len(expected)
    (tmp_path / "adapter_config.json").write_text('{"base_model_name_or_path": "maker/model"}')
    by_name = {"backbone_config": None, "backbone": "test_resnet", "use_pretrained_backbone": True}
    edit(files["config"], REMOTE | by_name | {"backbone_kwargs": {"out_indices": [1, 2, 3, 4]}})
    np.testing.assert_array_equal(boxes(), expected)
    for changes in {"backbone": "hf-hub:maker/model"}, {"backbone": "model", "use_timm_backbone": False}:
        edit(files["config"], changes)
        with pytest.raises(WeakantError, match=r"config\.json has backbone"):
            boxes()


def test_an_encoder_never_uses_the_code_that_comes_with_it(tmp_path, mark):
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "image_size": 32}
    transformers.ViTModel(transformers.ViTConfig(**sizes)).save_pretrained(tmp_path)
    transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(tmp_path)
    torch.save(Touch(mark), tmp_path / "pytorch_model.bin")

    def features():
        return encoder.load(hub.encoder_files(tmp_path), EXACT)([[FRAME]])

    expected = features()
    edit(tmp_path / "config.json", REMOTE)
    edit(tmp_path / "preprocessor_config.json", {"auto_map": REMOTE["auto_map"]})
    np.testing.assert_array_equal(features(), expected)

    edit(tmp_path / "preprocessor_config.json", {"image_processor_type": "Model"})
    np.testing.assert_array_equal(features(), expected)
    (tmp_path / "model.safetensors").unlink()
    with pytest.raises(WeakantError, match=r"pytorch_model\.bin cannot be loaded"):
        features()
    edit(tmp_path / "config.json", {"model_type": "custom"})
    with pytest.raises(WeakantError, match="Code that comes with a model is never run"):
        features()


def test_a_state_dict_that_holds_code_is_refused(tmp_path):
    files = {"weights": tmp_path / "pytorch_model.bin"}
    with pytest.raises(WeakantError, match="cannot be loaded as an Inception"):
        inception.load(files, EXACT, modality="rgb")
    with pytest.raises(WeakantError, match="cannot be loaded as torchvision's"):
        resnet101.load(files, EXACT, size=224)


@pytest.mark.parametrize("zipped", [True, False])
def test_an_mmpose_checkpoint_gives_its_tensors_in_either_format(tmp_path, mark, zipped):
    meta = {"sigmas": np.ones(17), "best": np.float64(0.7), "hook": Touch(mark), "summary": min}
    checkpoint = {"meta": meta, "state_dict": {"w": torch.arange(3.0)}}
    torch.save(checkpoint, tmp_path / "p.pth", _use_new_zipfile_serialization=zipped)
    assert mmpose_topdown.read_checkpoint(tmp_path / "p.pth")["w"].tolist() == [0, 1, 2]

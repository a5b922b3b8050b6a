"""A real GPU gives the CPU's answers. Weights are random, so that nothing is downloaded."""

import json
from itertools import pairwise

import numpy as np
import pytest
import timm
import torch
import transformers
from safetensors.torch import save_file

import weakant
from tests.support import checkpoints, miniatures, synthetic
from tests.support.projects import PAPER, settings
from tests.test_tvl1 import moving
from weakant.backbones import detr, inception, inflated, resnet101, timm_backbone, yolo
from weakant.backbones.backend import Backend
from weakant.backbones.batching import Batching, apply
from weakant.demo import drawing
from weakant.features import flow
from weakant.kernels import tvl1
from weakant.model import saving
from weakant.training.rounds import run_all
from weakant.video.source import open_video, scan

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.fixture(scope="module")
def frames():
    return list(drawing.frames(miniatures.takes(1)[0]))[2::5]


@pytest.fixture
def small_gpu():
    """Leaves this process 400 MB."""
    torch.cuda.empty_cache()
    limit = 400e6 + torch.cuda.memory_reserved()
    torch.cuda.set_per_process_memory_fraction(limit / torch.cuda.mem_get_info()[1])
    before = torch.cuda.memory_stats().get("num_ooms", 0)
    yield
    torch.cuda.set_per_process_memory_fraction(1.0)
    assert torch.cuda.memory_stats()["num_ooms"] > before


@pytest.mark.parametrize("size", [(2, 2), (17, 19), (63, 81), (256, 340), (90, 1100)])
def test_flow_is_the_cpus_and_repeats(size):
    video = moving(*size, 1.3, -0.8, count=4)
    found = weakant.tvl1(video, device="cuda")
    assert np.abs(found - weakant.tvl1(video)).mean() < 0.02
    assert (found[1:] == weakant.tvl1(video[1:], device="cuda")).all()


def test_stored_flow_is_the_cpus(tmp_path):
    miniatures.write_video(tmp_path / "a.mp4", miniatures.takes(1)[0], 30)
    video = open_video(tmp_path / "a.mp4", scan(tmp_path / "a.mp4"))
    pairs = [(*pair, 1.2) for pair in pairwise(video.read(range(21), (128, 96), grey=True))]
    assert tvl1.gpu_works("cuda")
    ours, theirs = (np.array(list(flow.estimate(pairs, method="tvl1", device=d))) for d in ("cuda", "cpu"))
    assert ours.dtype == np.int8
    assert np.abs(ours - theirs).mean() < 0.1 < np.abs(theirs).mean() / 3  # 0.1 is 0.016 px


@pytest.mark.usefixtures("small_gpu")
def test_flow_shrinks_its_batch_when_memory_runs_out():
    pair = moving(256, 340, 1, 0)
    found = weakant.tvl1(np.tile(pair, (50, 1, 1)), device="cuda")[::2]
    assert np.abs(found - weakant.tvl1(pair)).mean() < 0.02


def on_both(adapter, files, inputs, precision="auto", **options):
    runtimes = Backend.choose("cuda", precision), Backend.choose("cpu", "float32")
    return [adapter.load(files, backend, **options)(inputs) for backend in runtimes]


def alike(ours, theirs):
    return torch.cosine_similarity(torch.tensor(ours), torch.tensor(theirs), dim=-1).min() > 0.9999


@pytest.mark.parametrize("precision", ["auto", "float32"])
def test_features_are_the_cpus(frames, tmp_path, precision):
    clip = np.random.default_rng(0).integers(-50, 50, (11, 96, 128, 2), dtype=np.int8)
    network = checkpoints.stirred(timm.create_model("resnet18", zero_init_last=False))
    hub = {"config": tmp_path / "config.json", "weights": tmp_path / "model.safetensors"}
    save_file(network.state_dict(), hub["weights"])
    hub["config"].write_text(
        json.dumps({"architecture": "resnet18", "num_classes": 1000, "pretrained_cfg": {}})
    )
    i3d, resnet = checkpoints.i3d(tmp_path / "i.pt", 2), checkpoints.resnet101(tmp_path / "r.pt")
    assert alike(*on_both(inception, {"weights": i3d}, clip, precision, modality="flow"))
    assert alike(*on_both(inflated, hub, clip, precision, modality="flow"))
    assert alike(*on_both(resnet101, {"weights": resnet}, frames, precision, size=224))
    assert alike(*on_both(timm_backbone, hub, frames, precision, size=224))


@pytest.mark.usefixtures("small_gpu")
def test_a_network_shrinks_its_batch_when_memory_runs_out(frames, tmp_path):
    files = {"weights": checkpoints.resnet101(tmp_path / "r.pt")}
    network = resnet101.load(files, Backend.choose("cuda"), size=224)
    assert alike(np.array(list(apply(network, frames[:1] * 256, Batching(256)))), network(frames[:1]))


def test_the_best_boxes_are_the_cpus(frames, tmp_path):
    torch.manual_seed(0)
    config = transformers.DetrConfig(id2label={0: "person"}, label2id={"person": 0})
    transformers.DetrForObjectDetection(config).save_pretrained(tmp_path)
    paths = {
        yolo: checkpoints.detector(tmp_path / "y.pt", "yolov3.yaml", frames),
        detr: tmp_path / "model.safetensors",
    }
    for adapter, path in paths.items():
        for ours, theirs in zip(
            *on_both(adapter, {"weights": path}, frames, size=320, threshold=0.1), strict=True
        ):
            assert ours.confidence[0] == pytest.approx(theirs.confidence[0], abs=0.01)
            assert np.abs(ours.xyxy[0] - theirs.xyxy).max(1).min() < 1


@pytest.mark.parametrize("sequence", ["none", "history"])
def test_a_model_learns_there_and_loads_on_the_cpu(tmp_path, sequence):
    dataset, features = synthetic.nearest_object_task()
    changes = PAPER | {"model.branches": ["appearance"], "graph.P": 1, "graph.K": 5, "task.target": "next"}
    params = settings(changes | {"model.sequence": sequence, "train.rounds": 1, "train.max_epochs": 25})
    study = synthetic.study_of(params, dataset, **features)
    study.device = torch.device("cuda")
    (run,) = run_all(study)
    assert np.mean(run.top["action"][0][:, 0] == study.examples.action[study.folds[0].test]) > 0.9
    model = study.final([run])
    saving.save_model(tmp_path, saving.Saved(model, {}, {}))
    rows = study.examples.rows[:9]
    there, here = (
        m.probabilities(study.features, rows)["action"] for m in (model, saving.load_model(tmp_path)[0])
    )
    assert torch.allclose(there.cpu(), here, atol=1e-2)

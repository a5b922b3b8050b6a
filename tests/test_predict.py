import json
import shutil
import sys

import av
import numpy as np
import pytest
import torch

import weakant
from tests.support import numbered
from tests.support.projects import run
from weakant import WeakantError, params
from weakant.pipeline.features import gather
from weakant.pipeline.project import Project
from weakant.video.source import scan


@pytest.fixture(scope="module")
def model(finished):
    return weakant.Anticipator.load(finished / "data/model", device="cpu")


def test_predict_computes_what_the_pipeline_cached(finished, model):
    project = Project(finished, finished, params.load(finished / "params.yaml"))
    cached, row_of = gather(project, torch.device("cpu"))
    for window in project.windows()["cook2_1"]:
        found, row = (model.predict(finished / "videos/cook2_1.mp4", *window), row_of["cook2_1", window])
        assert set(found.sight.features) == set(cached)
        for name, features in cached.items():
            ours, theirs = torch.tensor(found.sight.features[name]).float(), features[row].float()
            assert (
                torch.equal(ours, theirs) or torch.cosine_similarity(ours.ravel(), theirs.ravel(), 0) > 0.999
            )
        expected = model.predictor.probabilities(cached, np.array([[row]]))["action"][0].topk(5)
        assert [g.label for g in found.next] == [model.predictor.actions[c].label for c in expected.indices]
        assert [g.probability for g in found.next] == pytest.approx(expected.values.tolist(), abs=1e-3)


def test_cutting_a_video_short_changes_no_earlier_prediction(finished, model, tmp_path):
    frames = weakant.read_frames(finished / "videos/cook4_1.mp4", np.arange(25) / 12.5)
    for name, count in ("whole.mkv", 25), ("cut.mkv", 15):
        numbered.write(tmp_path / name, count, 12.5, codec="ffv1", draw=lambda n, *_: frames[n])
    whole, cut = (list(model.timeline(tmp_path / name, every_s=0.3)) for name in ("whole.mkv", "cut.mkv"))
    assert [(p.start, p.stop) for p in cut] == [(0, 0.3), (0.2, 0.6), (0.5, 0.9), (0.8, 1.2)]
    assert whole[:4] == cut
    assert whole[2] == model.predict(tmp_path / "whole.mkv", 0.5, 0.9)
    assert len({p.next[0].probability for p in whole}) == len(whole) == 6


def test_one_frame_nobody_and_several_people_give_finite_answers(finished, model, tmp_path):
    cooks = np.hstack([weakant.read_frames(finished / f"videos/cook{n}_1.mp4", [0])[0] for n in (1, 2)])
    numbered.write(tmp_path / "two.mp4", 1, draw=lambda *_: cooks)
    numbered.write(tmp_path / "dark.mp4", 9, draw=lambda *_: np.zeros((96, 160, 3), np.uint8))
    (two,), (dark,) = model.timeline(tmp_path / "two.mp4"), model.timeline(tmp_path / "dark.mp4")
    assert not dark.sight.nodes["has_person"].any()
    for found in two, dark:
        assert all(np.isfinite(features).all() for features in found.sight.features.values())
        assert 0.5 < sum(guess.probability for guess in found.next) <= 1.0001
        assert found.seconds_to_next >= 0


@pytest.mark.parametrize("window", [(1, 1), (-1, 1), (2.5, 2.9), (0, 3.1), (0, np.nan)])
def test_an_impossible_window_is_refused(finished, model, window):
    with pytest.raises(WeakantError, match="which lasts 2 s"):
        model.predict(finished / "videos/cook1_1.mp4", *window)


def test_the_command_needs_only_the_model_folder_and_renders(finished, tmp_path):
    shutil.copytree(finished / "data/model", tmp_path / "m")
    shutil.copyfile(finished / "videos/cook4_1.mp4", tmp_path / "new.mp4")
    command = "weakant", "predict", "new.mp4", "--model", "m"
    windows = json.loads(run(tmp_path, *command, "--json", "--render", "out.mp4"))
    assert [window["stop"] for window in windows] == [0.4, 0.8, 1.2, 1.6, 2]
    assert set(windows[0]) == {"start", "stop", "next", "current", "seconds_to_next"}
    probabilities = [guess["probability"] for guess in windows[0]["next"]]
    assert probabilities == sorted(probabilities, reverse=True)
    assert scan(tmp_path / "out.mp4").times_s == pytest.approx(np.arange(25) / 12.5)
    frame = next(av.open(tmp_path / "out.mp4").decode(video=0)).to_ndarray(format="rgb24")
    for colour in (0xE4, 0x57, 0x2E), (0x17, 0xBE, 0xBB):  # the person's box, and an object's
        assert (np.abs(frame[:, :640] - np.array(colour)).max(-1) < 40).sum() > 100
    assert "would overwrite the video" in run(tmp_path, *command, "--render", "new.mp4", fails=True)


def test_other_code_than_in_training_is_told_and_other_weights_are_refused(finished, tmp_path):
    saved = json.loads((finished / "data/model/model.json").read_text())
    saved["networks"]["i3d_flow"]["weights"]["weights"] = "0" * 64
    saved["code"]["weakant.features.flow"] = "0"
    (tmp_path / "model.json").write_text(json.dumps(saved))
    (tmp_path / "model.safetensors").symlink_to(finished / "data/model/model.safetensors")
    with pytest.warns(UserWarning, match="extraction code has changed"):
        model = weakant.Anticipator.load(tmp_path)
    with pytest.raises(WeakantError, match="is not the inflated"):
        model.predict(finished / "videos/cook1_1.mp4", 0, 1)


def test_the_public_names_load_without_torch(tmp_path):
    code = "import sys, weakant, weakant.cli, weakant.pipeline.ingest\n"
    code += "weakant.tvl1, weakant.read_frames; print('torch' in sys.modules)"
    assert run(tmp_path, sys.executable, "-c", code) == "False\n"

"""What a change may rerun, row by row, with real DVC and the real portable networks."""

import json
import shutil
from pathlib import Path

import av
import pytest
from safetensors.numpy import load_file, save_file

import weakant
from tests.support.projects import HEAVY, artifacts, computed, metrics, run, set_params, settings, started
from weakant.features.registry import backbones

NETWORKS = {"i3d_flow", "detect", "crops", "pose"}
EVERYTHING = NETWORKS | {"flow", "proposals", "pose_filter"}


def repro(project, changes=None, *targets, **env):
    set_params(project, changes or {})
    return run(project, "dvc", "repro", *targets, **env)


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def test_with_nothing_changed_only_the_check_runs_and_git_is_clean(project):
    assert started(repro(project)) == {"ingest"}
    assert run(project, "git", "status", "--porcelain") == ""


def test_an_experiment_inside_the_cached_range_starts_no_heavy_stage(project):
    changes = "-S", "graph.K=5", "-S", "graph.P=5", "-S", "train.lr=0.00001"
    assert started(run(project, "dvc", "exp", "run", *changes)) == {"ingest", "plan", "train", "eval"}
    difference = json.loads(run(project, "dvc", "metrics", "diff", "--json"))["metrics/eval.json"]
    assert difference["action.calibration_error"]["diff"] != 0


def test_model_settings_the_pose_threshold_and_labels_start_no_heavy_stage(paper_project):
    edit(paper_project / "segments.csv", "crouch", "duck")
    changes = {
        "model.branches": ["pose"],
        "model.sequence": "history",
        "train.rounds": 2,
        "task.target": "next",
    }
    output = repro(paper_project, changes | {"pose.threshold": 16.9, "graph.P": 5})
    assert started(output) == {"ingest", "plan", "pose_filter", "train", "eval"}
    assert metrics(paper_project)["extraction"]["pose_frames_kept"] == 0
    assert "duck" in (paper_project / "data/model/model.json").read_text()


def test_on_the_grid_neither_the_labels_times_nor_the_protocol_start_a_heavy_stage(project):
    edit(project / "segments.csv", "cook1_1,0.0,0.4", "cook1_1,0.0,0.25")
    changes = {"task.protocol": "gap", "task.gap_s": 0.2, "task.observe_s": 0.4, "graph.P": 9}
    assert started(repro(project, changes)) == {"ingest", "plan", "train", "eval"}
    assert metrics(project)["samples"] == 15


@pytest.mark.slow
def test_an_edit_during_a_run_poisons_neither_the_store_nor_the_model(fresh, finished):
    run(fresh, "dvc", "repro", "decode")
    set_params(fresh, {"detect.threshold": 0.99, "flow.size": 48})
    assert "params.yaml has changed" in run(fresh, "dvc", "repro", "-s", "detect")
    for stage in (
        "flow",
        "i3d",
        "mbh",
        "imported",
        "proposals",
        "crops",
        "pose",
        "pose_filter",
        "scene",
        "train",
    ):
        run(fresh, "dvc", "repro", "-s", stage)
    set_params(fresh, {"detect.threshold": 0.5, "flow.size": 64})
    assert computed(run(fresh, "dvc", "repro")) == {}
    assert artifacts(fresh) == artifacts(finished)
    saved = json.loads((fresh / "data/model/model.json").read_text())
    assert saved == json.loads((finished / "data/model/model.json").read_text())
    assert saved["recipes"]["flow"] == json.loads((fresh / "data/plan/flow.json").read_text())


def test_training_alone_refuses_features_of_other_parameters(project):
    repro(project, {"flow.size": 48}, "plan")
    assert "was made with other parameters" in run(project, "dvc", "repro", "-s", "train", fails=True)


@pytest.mark.slow
def test_forgotten_results_are_computed_again_with_all_that_was_made_from_them(project, finished):
    assert "should be one of: decode" in run(project, "weakant", "store", "--forget", "yolo", fails=True)
    run(project, "weakant", "store", "--forget", "pose")
    assert computed(repro(project)) == {"pose": 3, "pose_filter": 3}
    assert artifacts(project) == artifacts(finished)
    libraries = json.loads(next(project.glob(".weakant/store/pose/*/libraries.json")).read_text())
    assert libraries["av"] == av.__version__


def test_device_workers_batch_size_and_moving_the_videos_rerun_nothing(project):
    (project / "videos").rename(project / "moved")
    changes = {"runtime.device": "cpu", "runtime.workers": 2, "runtime.batch_size": 3}
    assert started(repro(project, changes | {"data.videos": "moved"})) == {"ingest"}


def test_beyond_the_cached_range_it_grows_without_flow_or_i3d_and_results_stay(paper_project, finished_paper):
    output = repro(paper_project, {"graph.K": 8, "graph.P": 2})
    assert not started(output) & {"decode", "flow", "i3d"}
    assert json.loads((paper_project / "data/plan/proposals.json").read_text())["settings"] == {
        "P": [1, 2, 3, 5],
        "K": 15,
    }
    repro(paper_project, {"graph.K": 3, "graph.P": 3, "cache.P": [3], "cache.K": 3})
    for name in "data/model/model.safetensors", "metrics/eval.json":
        assert (paper_project / name).read_bytes() == (finished_paper / name).read_bytes()


def test_a_flow_setting_reruns_flow_and_i3d_and_the_modality_only_i3d(project):
    assert started(repro(project, {"flow.method": "dis"}, "i3d", "crops", "pose")) & HEAVY == {"flow", "i3d"}
    output = repro(project, {"motion.modality": "both"})
    assert started(output) & HEAVY == {"i3d"}
    assert computed(output) == {"i3d_rgb": 3}


@pytest.mark.slow
def test_pose_candidates_rerun_neither_flow_nor_i3d_nor_crops(paper_project):
    output = repro(paper_project, {"pose.candidates": 2})
    assert started(output) & HEAVY == {"detect", "pose"}
    assert "crops" not in computed(output)


@pytest.mark.slow
def test_the_protocol_and_precision_rerun_all_that_they_touch(paper_project):
    output = repro(paper_project, {"runtime.precision": "float32"})
    assert started(output) & HEAVY == {"i3d", "detect", "crops", "pose"}
    assert set(computed(output)) >= NETWORKS
    output = repro(paper_project, {"task.protocol": "gap", "task.gap_s": 0.2, "task.observe_s": 0.4})
    assert computed(output) == dict.fromkeys(EVERYTHING, 3)
    assert metrics(paper_project)["samples"] == 15  # also the first of each video, from the prior


@pytest.mark.slow
@pytest.mark.parametrize("change", ["added", "replaced", "retimed"])
def test_one_changed_video_is_extracted_alone(paper_project, change):
    if change == "added":
        edit(paper_project / "segments.csv", "label\n", "label\ncook4_1,0,0.4,rise\ncook4_1,0.4,0.8,crouch\n")
    elif change == "replaced":
        shutil.copyfile(paper_project / "videos/cook4_1.mp4", paper_project / "videos/cook1_1.mp4")
    else:
        edit(paper_project / "segments.csv", "cook1_1,0.0,0.4", "cook1_1,0.0,0.25")
    counts = computed(repro(paper_project))
    assert set(counts) >= EVERYTHING
    assert set(counts.values()) == {1}


@pytest.mark.slow
def test_an_edit_reruns_no_extraction_and_a_raised_version_reruns_what_depends_on_it(project, tmp_path):
    package = shutil.copytree(Path(weakant.__file__).parent, tmp_path / "upgrade" / "weakant")
    upgraded = {"PYTHONPATH": str(package.parent)}
    edit(package / "features/flow.py", "Optical flow between", "The flow between")
    edit(package / "evaluation/report.html.j2", "Recall by class", "Recall")
    assert started(repro(project, **upgraded)) == {"ingest", "eval"}

    before = artifacts(project)
    edit(package / "video/reader.py", "cannot be decoded", "is unreadable")
    edit(package / "features/flow.py", "_READ_ROWS = 64", "_READ_ROWS = 32")
    assert not started(repro(project, None, "i3d", "crops", "pose", "scene", **upgraded)) & HEAVY

    edit(package / "kernels/tvl1/pixel.py", "0.25, 0.15, 0.3, 0.01", "0.25, 0.05, 0.3, 0.01")
    edit(package / "features/flow.py", "version=1", "version=2")
    assert computed(repro(project, None, "i3d", **upgraded)) == {"flow": 3, "i3d_flow": 3}
    shard = "data/flow/cook1_1.zarr/flow/c/0/0/0/0"
    assert artifacts(project)[shard] != before[shard]  # so no stale compiled kernel ran either


@pytest.mark.slow
def test_changed_weights_rerun_what_depends_on_them_and_travel_with_the_model(project, tmp_path):
    published = backbones(settings())["crops"].choose(Path()).files["weights"]
    shutil.copytree(published.parent, project / "mine")
    assert not started(repro(project, {"crops.weights": "mine"})) & HEAVY
    tensors = load_file(published)
    save_file(tensors | {"bn1.bias": tensors["bn1.bias"] + 0.1}, project / "mine/model.safetensors")
    assert computed(repro(project)) == {"crops": 3}

    shutil.move(project / "data/model", tmp_path / "model")
    shutil.rmtree(project / "mine")
    window = project / "videos/cook1_1.mp4", "--start", 0, "--stop", 0.4
    assert json.loads(run(tmp_path, "weakant", "predict", *window, "--model", "model", "--json"))


@pytest.mark.slow
def test_temporary_and_queued_experiments_use_the_same_store(project):
    before = (project / "params.yaml").read_text()
    output = run(project, "dvc", "exp", "run", "--temp", "-n", "wide", "-S", "graph.K=5")
    assert not started(output) & HEAVY
    run(project, "dvc", "exp", "run", "--queue", "-n", "long", "-S", "graph.P=5")
    assert not started(run(project, "dvc", "exp", "run", "--run-all")) & HEAVY
    difference = json.loads(run(project, "dvc", "exp", "diff", "wide", "long", "--json"))
    assert difference["params"]["params.yaml"]["graph.K"] == {"old": 5, "new": 3, "diff": -2}
    assert difference["metrics"]["metrics/eval.json"]
    assert (project / "params.yaml").read_text() == before


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"graph.K": 0}, "graph.K: 0 should be greater than or equal to 1"),
        ({"data.segments": "lost.csv"}, "data.segments: there is no file"),
        ({"data.videos": "stages"}, "row 2: there is no video 'cook1_1'"),
        ({"detect.weights": "./lost"}, "./lost is neither a folder"),
        ({"i3d.model": "inception", "i3d.weights": "segments.csv"}, "segments.csv cannot be loaded"),
        ({"runtime.device": "cuda:99"}, "runtime.device is cuda:99"),
        ({"task.protocol": "gap", "task.gap_s": 9.0}, "leaves 0 samples to train on"),
    ],
)
def test_bad_input_stops_the_run_before_any_heavy_stage(project, changes, message):
    set_params(project, changes)
    output = run(project, "dvc", "repro", fails=True)
    assert message in output
    assert started(output) <= {"ingest", "plan"}


def test_the_store_the_out_and_dvcs_cache_hold_one_copy(finished):
    shard = finished / "data/flow/cook1_1.zarr/flow/c/0/0/0/0"
    for place in ".weakant", ".dvc/cache":
        assert any(path.samefile(shard) for path in (finished / place).rglob("*"))

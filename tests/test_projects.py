"""Parameters, presets, and the commands that make and change projects."""

import json
import re
import sys
from pathlib import Path

import pytest

from tests.support import miniatures, numbered
from tests.support.projects import run, set_params, settings
from weakant import WeakantError, params
from weakant.experiments import paper
from weakant.experiments.runner import changed
from weakant.features.registry import called_for
from weakant.pipeline.dag import OUTS
from weakant.scaffold import presets

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"graph.k": 5}, "graph.k: no such parameter; did you mean graph"),
        ({"graph.P": 34}, "graph.P: 34 should be less than or equal to 33"),
        ({"graph.K": 10**9}, "graph.K: 1000000000 should be less than or equal to 63"),
        ({"graph.K": True}, "graph.K: True should be a valid integer"),
        ({"flow.method": "raft"}, "flow.method: 'raft' should be 'tvl1', 'dis'"),
        ({"model.branches": ["flow"]}, "'flow' should be one of: motion, appearance, pose, scene"),
        ({"motion.modality": "mbh"}, "needs the windows of segments"),
        ({"model.branches": []}, "model.branches"),
        ({"train.lr": float("nan")}, "train.lr: nan should be"),
        ({"pose.model": "none"}, "model.branches has pose, so pose.model cannot be none"),
    ],
)
def test_an_impossible_parameter_is_named(changes, message):
    with pytest.raises(WeakantError, match=message):
        settings(changes)


def test_missing_keys_take_their_defaults_and_exponents_are_numbers(tmp_path):
    (tmp_path / "params.yaml").write_text("train:\n  lr: 1e-05\n")
    assert params.load(tmp_path / "params.yaml") == settings({"train.lr": 0.00001})


def test_a_model_without_motion_need_not_extract_any():
    params = settings({"model.branches": ["scene"], "cache.modalities": [], "flow.method": "none"})
    assert {"flow", "i3d_flow"}.isdisjoint(feature.name for feature in called_for(params))


def test_every_parameter_is_documented():
    page = (ROOT / "docs/parameters.md").read_text()
    keys = {".".join(key) for key in presets.flatten(params.read_yaml(params.DEFAULTS))}
    assert keys == set(re.findall(r"^\| `(\w+\.\w+)` \|", page, re.MULTILINE))


@pytest.mark.parametrize("name", ["mpii", "epic55"])
def test_the_papers_presets_have_its_settings_and_each_table_holds_its_full_model(name, tmp_path):
    p = params.check(presets.nest(presets.for_new_project(presets.Source(name), None, tmp_path)))
    found = (p.graph.K, p.graph.node_fusion, p.model.width, p.model.dropout, p.train.lr, p.train.batch_size)
    assert (
        found == {"mpii": (5, "fc", 128, 0.2, 1e-3, 32), "epic55": (3, "person", 256, 0.5, 1e-2, 128)}[name]
    )
    assert (p.train.optimizer, p.train.momentum, p.train.rounds, p.graph.P) == ("sgd", 0.5, 20, 3)
    assert (p.i3d.model, p.detect.model, p.crops.model) == ("inception", "ultralytics", "resnet101")
    assert (p.flow.size, p.flow.rate, p.model.sequence, p.scene.model) == (256, 25, "none", "none")
    assert p.pose.model == {"mpii": "mmpose", "epic55": "none"}[name]
    assert changed(p, paper.AS_PUBLISHED) == p
    for number in "5678":
        (full,) = (row for row in paper.TABLES[number].rows if changed(p, row.changes) == p)
        assert getattr(full, name)[:2] == {"mpii": (39.67, 66.12), "epic55": (31.13, 8.41)}[name]


def test_init_commits_only_its_own_files_and_never_overwrites(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "--models paper" in run(tmp_path, "weakant", "init", "--no-estimate", ".")
    assert run(tmp_path, "git", "status", "--porcelain") == "?? notes.txt\n"
    assert json.loads(run(tmp_path / "stages", "weakant", "samples", "--json"))["samples"] == 384
    assert "params.yaml already exists" in run(tmp_path, "weakant", "init", "--no-estimate", ".", fails=True)


def test_init_uses_the_git_repository_around_it_unless_that_ignores_the_folder(tmp_path):
    run(tmp_path, "git", "init", "--quiet")
    (tmp_path / ".gitignore").write_text("scratch/\n")
    for folder in "studies/a", "scratch/b":
        run(tmp_path, "weakant", "init", "--no-estimate", folder)
    assert not (tmp_path / "studies/a/.git").exists()
    assert "studies/a/dvc.yaml" in run(tmp_path, "git", "ls-files")
    assert run(tmp_path / "studies/a", "dvc", "root").strip() == "."
    assert (tmp_path / "scratch/b/.git").is_dir()


def test_init_suits_the_step_and_the_rates_to_the_labels(tmp_path):
    numbered.write(tmp_path / "videos/a.mp4")
    miniatures.write_lines(tmp_path / "s.csv", ["video,start,stop,label", "a,0,0.5,cut", "a,0.5,1,mix"])
    run(tmp_path, "weakant", "init", "--no-estimate", "p", "--videos", "videos", "--segments", "s.csv")
    chosen = params.load(tmp_path / "p/params.yaml")
    assert (chosen.timeline.step_s, chosen.detect.rate, chosen.pose.rate) == (0.25, 2, 8)


def test_use_switches_presets_and_keeps_comments_and_the_users_own_settings(tmp_path):
    run(tmp_path, "weakant", "init", "--no-estimate", "p")
    project, path = tmp_path / "p", tmp_path / "p/params.yaml"
    set_params(project, {"train.seed": 7})
    path.write_text(path.read_text().replace("graph:\n", "# my note\ngraph:\n"))
    demo = params.load(path)

    miniatures.write_lines(
        tmp_path / "d/detectionGroundtruth-1-0.csv", [f"{s},v{s},1,9,2,cut" for s in demo.data.test_subjects]
    )
    run(project, "weakant", "use", "--preset", "mpii", "--root", "../d")
    mpii = params.load(path)
    assert (mpii.data.root, mpii.task.target, mpii.pose.model) == (str(tmp_path / "d"), "next", "mmpose")
    assert (mpii.flow.size, mpii.model.sequence, mpii.train.seed) == (256, "none", 7)
    run(project, "weakant", "use", "--models", "portable")
    assert (params.load(path).detect, params.load(path).graph) == (settings().detect, mpii.graph)

    before = path.read_text()
    assert "no file" in run(project, "weakant", "use", "--videos", ".", "--segments", "lost.csv", fails=True)
    assert path.read_text() == before
    run(project, "weakant", "use", "--preset", "demo")
    assert params.load(path) == demo
    assert "# my note\n" in path.read_text()
    assert "# frames of a window; " in path.read_text()


def test_samples_needs_neither_videos_nor_a_project(tmp_path):
    rows = ["video,start,stop,label", "a.mp4,0,5,cut", "a.mp4,4,6,cut", "a.mp4,7,8,@mix"]
    miniatures.write_lines(tmp_path / "s.csv", rows)
    command = "weakant", "samples", "--videos", "nowhere", "--segments", "s.csv", "--csv"
    assert run(tmp_path, *command).splitlines() == [
        "video,start,stop,label,next_label",
        "a,0.0,4.0,cut,'@mix",
        "a,4.0,6.0,cut,'@mix",
    ]
    assert run(tmp_path, *command, "--target", "next").splitlines()[1] == "a,0.0,4.0,cut,cut"


def test_weights_lists_what_the_project_needs(finished):
    lines = run(finished, "weakant", "weights").splitlines()
    assert [line.split()[0] for line in lines] == ["i3d_flow", "detect", "crops", "pose", "scene"]
    assert all(Path(line.split(": ")[1]).is_file() for line in lines)


def test_prune_deletes_only_what_nothing_uses(project):
    store = project / ".weakant/store"
    used = set(store.glob("*/*/manifest.json"))
    for name in "0" * 32, "1" * 32 + ".draft":
        miniatures.write_lines(store / "flow" / name / "artifact.zarr/c", ["x" * 10**6])
    assert "Pruned 2.0 MB" in run(project, "weakant", "store", "--prune")
    assert {entry / "manifest.json" for entry in store.glob("*/*") if entry.is_dir()} == used


def test_videos_where_dvc_would_delete_them_are_refused(tmp_path, project):
    numbered.write(tmp_path / "data/train/a.mp4")
    miniatures.write_lines(tmp_path / "s.csv", ["video,start,stop,label", "a,0,1,cut"])
    assert "would delete data/train" in run(tmp_path, "weakant", "init", "--no-estimate", ".", fails=True)
    (project / "videos").rename(project / "data/train/videos")
    set_params(project, {"data.videos": "data/train/videos"})
    assert "which DVC deletes" in run(project, "dvc", "repro", fails=True)
    assert (project / "data/train/videos/cook1_1.mp4").exists()


def test_the_list_of_outs_covers_dvc_yaml():
    stages = params.read_yaml(ROOT / "dvc.yaml")["stages"].values()
    outs = [out for stage in stages for out in stage["outs"] + stage.get("metrics", [])]
    assert {out if isinstance(out, str) else next(iter(out)) for out in outs} <= set(OUTS)


def test_experiments_have_a_name_until_the_user_sets_their_own(tmp_path):
    home = {"HOME": str(tmp_path), "XDG_CONFIG_HOME": str(tmp_path)}
    run(tmp_path, "weakant", "init", "--no-estimate", "p", **home)
    ask = sys.executable, "-c", "import pygit2; print(pygit2.Repository('p').default_signature.name)"
    assert run(tmp_path, *ask, **home) == "weakant\n"
    (tmp_path / ".gitconfig").write_text("[user]\nname = mine\nemail = mine@localhost\n")
    assert (
        run(tmp_path, *ask, **home) == run(tmp_path / "p", "git", "config", "user.name", **home) == "mine\n"
    )

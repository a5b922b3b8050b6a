"""Each preset, from `weakant init` to metrics, on a small drawn dataset in the real one's layout."""

import csv
import json
import zipfile

import numpy as np
import pytest

from tests.support import checkpoints, miniatures, numbered
from tests.support.projects import HEAVY, PAPER, SMALL, commit, metrics, run, set_params, started
from weakant.demo import drawing
from weakant.pipeline.project import as_ingested

pytestmark = pytest.mark.slow
OVERLAPPING = (0, 0.5), (0.5, 1.5), (1, 2), (2, 3)


def project_of(tmp_path, preset, *options, changes=None):
    run(tmp_path, "weakant", "init", "--no-estimate", "p", "--preset", preset, "--root", "download", *options)
    set_params(tmp_path / "p", SMALL | {"train.rounds": 2} | (changes or {}))
    run(tmp_path / "p", "dvc", "repro")
    return tmp_path / "p"


def table(project, name):
    with (project / f"tables/table_{name}.csv").open() as file:
        return {(row["row"], row["measure"]): row for row in csv.DictReader(file)}


def test_mpii_with_all_four_paper_architectures_from_local_checkpoints(tmp_path):
    miniatures.mpii(tmp_path / "download")
    frames = list(drawing.frames(miniatures.takes(1)[0]))[::5]
    config = "td-hm_res50_8xb64-210e_coco-256x192"
    changes = {
        "i3d.weights": checkpoints.i3d(tmp_path / "flow_imagenet.pt", 2),
        "detect.weights": checkpoints.detector(tmp_path / "yolov3u.pt", "yolov3.yaml", frames),
        "crops.weights": checkpoints.resnet101(tmp_path / "resnet101.pth"),
        "pose.weights": checkpoints.pose(tmp_path / "pose.pth", config)["weights"],
        "pose.config": config,
    }
    changes = {key: str(value) for key, value in changes.items()}
    changes |= {
        "pose.candidates": 3,
        "pose.threshold": 0.0,
        "detect.size": 320,
    }
    project = project_of(tmp_path, "mpii", "--partial", changes=changes)
    scores = metrics(project)
    assert (scores["samples"], scores["extraction"]["missing_videos"]) == (10, 5)
    assert [title.split()[0] for title in scores["models"].values()] == [
        "inception",
        "ultralytics",
        "resnet101",
        "mmpose",
    ]
    assert scores["extraction"]["pose_frames_kept"] > 0
    window = tmp_path / "download/videos/s08-d01-cam-002.avi", "--start", 0, "--stop", 0.4
    assert len(json.loads(run(project, "weakant", "predict", *window, "--json"))[0]["next"]) == 5


@pytest.mark.parametrize(("tars", "protocol"), [(False, "gap"), (True, "segment")])
def test_epic55_to_metrics_and_a_submission(tmp_path, tars, protocol):
    root = miniatures.epic55(tmp_path / "download", tars)
    if not tars:
        (root / "videos/test/P09/P09_01.MP4").unlink()
    project = project_of(tmp_path, "epic55", "--models", "portable", *["--partial"] * (not tars))
    scores = metrics(project)
    assert scores["samples"] == 5
    assert scores["verb"].keys() == scores["noun"].keys() == scores["action"].keys()
    assert (project / "data/flow/P01_01.zarr/flow").exists() != tars  # published flow is not copied

    output = run(project, "weakant", "submit", *["--protocol", protocol] * (protocol != "gap"))
    assert ("not the challenge's rule" in output) == (protocol == "segment")
    with zipfile.ZipFile(project / "submission.zip") as archive:
        assert archive.namelist() == ["seen.json", "unseen.json"]
        seen, unseen = (json.loads(archive.read(name)) for name in archive.namelist())
    assert (seen["version"], seen["challenge"]) == ("0.1", "action_anticipation")
    assert list(seen["results"]) == [f"0111{n}" for n in range(6)]
    assert list(unseen["results"]) == [f"0901{n}" for n in range(6)]
    for result in *seen["results"].values(), *unseen["results"].values():
        assert {part: len(scores) for part, scores in result.items()} == {
            "verb": 125,
            "noun": 352,
            "action": 100,
        }
        assert sum(result["action"].values()) == pytest.approx(1, abs=1e-4)
    assert seen["results"]["01110"] == unseen["results"]["09010"] != seen["results"]["01115"]


def test_epic100_has_its_own_metric(tmp_path):
    miniatures.epic100(tmp_path / "download")
    scores = metrics(project_of(tmp_path, "epic100", "--models", "portable"))
    assert scores["samples"] == 10
    for head in "verb", "noun", "action":
        assert {"mean_top5_recall", "mean_top5_recall_unseen", "mean_top5_recall_tail"} <= set(scores[head])


def test_mstcn_from_features_alone(tmp_path):
    miniatures.mstcn(tmp_path / "download", videos=False)
    scores = metrics(project_of(tmp_path, "mstcn"))
    assert (scores["samples"], scores["models"]) == (20, {})
    assert scores["action"]["top5"] > 0
    assert scores["timeline"]["now"]["top1"] > 0
    set_params(tmp_path / "p", {"data.label_rate": 3.0})  # so each action lasts 2 s, not 0.4 s
    run(tmp_path / "p", "dvc", "repro", "ingest")
    assert as_ingested(tmp_path / "p").params.timeline.step_s == 1


def test_features_by_segment_that_see_past_their_windows_are_named_in_the_results(tmp_path):
    (tmp_path / "features").mkdir()
    rows = ["video,start,stop,label"]
    for video in "ab":
        numbered.write(tmp_path / f"videos/{video}.mp4", 90)
        np.save(tmp_path / f"features/{video}.npy", np.eye(4))
        rows += [f"{video},{start},{stop},{n % 2}" for n, (start, stop) in enumerate(OVERLAPPING)]
    miniatures.write_lines(tmp_path / "s.csv", rows)
    run(tmp_path, "weakant", "init", "--no-estimate", "p", "--videos", "videos", "--segments", "s.csv")
    changes = {"data.features": "../features", "data.features_per": "segment", "motion.modality": "imported"}
    changes |= {"cache.modalities": [], "model.branches": ["motion"]}
    set_params(
        tmp_path / "p", PAPER | SMALL | changes | {f"{s}.model": "none" for s in ("detect", "crops", "pose")}
    )
    assert "the features of 2 segments see past" in run(tmp_path / "p", "dvc", "repro")
    assert metrics(tmp_path / "p")["extraction"]["windows_seeing_ahead"] == 2


def test_mstcn_from_videos_and_a_table_that_resumes(tmp_path):
    miniatures.mstcn(tmp_path / "download")
    project = project_of(
        tmp_path, "mstcn", changes=PAPER | {"data.features": str(tmp_path / "download/features")}
    )
    assert metrics(project)["samples"] == 20
    commit(project)
    before = (project / "params.yaml").read_bytes()

    output = run(project, "weakant", "reproduce", "--table", 1)
    assert not started(output) & HEAVY
    assert output.count("mbh: 4 to do") == 1
    rows = table(project, 1)
    assert [name for name, measure in rows if measure == "top1"] == [
        "Contexts",
        "CNFAS",
        "Contexts (I3D)",
        "Ours",
    ]
    for (_, measure), row in rows.items():
        difference = float(row["mean"]) - float(rows["Ours", measure]["mean"])
        assert float(row["difference"]) == pytest.approx(difference, abs=0.02)
        assert float(row["low"]) <= float(row["difference"]) <= float(row["high"])
    assert (project / "params.yaml").read_bytes() == before

    assert not started(run(project, "weakant", "reproduce", "--table", 1))
    assert table(project, 1) == rows


def test_mpii_under_each_reading_of_the_task_extracts_nothing_again(tmp_path):
    miniatures.mpii(tmp_path / "download")
    project = project_of(tmp_path, "mpii", "--partial", "--models", "portable")
    assert not started(run(project, "weakant", "reproduce", "--table", "targets")) & HEAVY
    samples = {name: int(row["samples"]) for (name, _), row in table(project, "targets").items()}
    assert samples == {
        f"{target}, {background} background": count
        for target in ("next", "next_different")
        for background, count in (("with", 10), ("without", 8))
    }

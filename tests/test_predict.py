import csv
import json
import pickle
import shutil
import signal
import subprocess
import sys

import av
import numpy as np
import pytest
import torch

import weakant
from tests.support import numbered
from tests.support.projects import environment, run
from weakant import WeakantError, params
from weakant.backbones import trust
from weakant.backbones.weights import sha256
from weakant.pipeline import inputs
from weakant.pipeline.project import Project
from weakant.video.source import scan

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def model(finished):
    return weakant.Anticipator.load(finished / "data/model", device="cpu")


@pytest.fixture(scope="module")
def paper_model(finished_paper):
    return weakant.Anticipator.load(finished_paper / "data/model", device="cpu")


def opened(folder):
    return Project(folder, folder, params.load(folder / "params.yaml"))


def check_answer(found, cached, row, expected, actions):
    assert set(found.evidence.features) == set(cached)
    for name, features in cached.items():
        ours, theirs = torch.tensor(found.evidence.features[name]).float(), features[row].float()
        assert torch.equal(ours, theirs) or torch.cosine_similarity(ours.ravel(), theirs.ravel(), 0) > 0.999
    best = expected.topk(len(found.next))
    assert [g.label for g in found.next] == [actions[c].label for c in best.indices]
    assert [g.probability for g in found.next] == pytest.approx(best.values.tolist(), abs=1e-3)


def test_the_timeline_is_the_exported_models_on_the_cached_features(finished, model):
    cached, steps, _ = inputs.by_step(opened(finished), CPU)
    rows = steps["cook2_1"]
    expected, _ = model.model({name: x[rows.start : rows.stop] for name, x in cached.items()})
    found = list(model.timeline(finished / "videos/cook2_1.mp4"))
    assert len({p.next[0].probability for p in found}) == len(rows) == 10
    for n, prediction in enumerate(found):
        check_answer(prediction, cached, rows[n], expected.next[n], model.model.actions)
        assert prediction.seconds_to_next == pytest.approx(float(expected.wait_s[n]), abs=2e-3)
        assert prediction.next[0].label != prediction.current.label


def test_predict_computes_the_windows_that_the_pipeline_cached(finished_paper, paper_model):
    project = opened(finished_paper)
    cached, row_of = inputs.by_window(project, CPU)
    for window in project.windows()["cook2_1"]:
        found, row = (
            paper_model.predict(finished_paper / "videos/cook2_1.mp4", *window),
            row_of["cook2_1", window],
        )
        expected = paper_model.model.probabilities(cached, np.array([[row]]))["action"][0]
        check_answer(found, cached, row, expected, paper_model.model.actions)


def close(ours, theirs):
    """Networks may round differently in batches of another size."""

    def numbers(p):
        return [p.stop, p.seconds_to_next, p.current.probability, *(guess.probability for guess in p.next)]

    return len(ours) == len(theirs) and all(
        (a.current.label, a.next[0].label) == (b.current.label, b.next[0].label)
        and numbers(a) == pytest.approx(numbers(b), abs=2e-3)
        for a, b in zip(ours, theirs, strict=True)
    )


def test_cutting_a_video_short_changes_no_earlier_prediction(finished, model, tmp_path):
    frames = weakant.read_frames(finished / "videos/cook4_1.mp4", np.arange(25) / 12.5)
    for name, count in ("whole.mkv", 25), ("cut.mkv", 15):
        numbered.write(tmp_path / name, count, 12.5, codec="ffv1", draw=lambda n, *_: frames[n])
    whole, cut = (list(model.timeline(tmp_path / name)) for name in ("whole.mkv", "cut.mkv"))
    assert [p.stop for p in cut] == [0.2, 0.4, 0.6, 0.8, 1, 1.2]
    assert close(whole[:6], cut)
    assert close([whole[3]], [model.predict(tmp_path / "whole.mkv", 0, 0.8)])
    assert not close([whole[3]], [model.predict(tmp_path / "whole.mkv", 0.4, 0.8)])
    assert [p.stop for p in model.timeline(tmp_path / "cut.mkv", every_s=0.5)] == [0.4, 1]


def test_pushed_frames_a_pipe_and_the_file_give_the_same_answers(finished, model, tmp_path):
    frames = weakant.read_frames(finished / "videos/cook4_1.mp4", np.arange(25) / 12.5)
    numbered.write(tmp_path / "a.mkv", 25, 12.5, draw=lambda n, *_: frames[n])
    from_file, stream = list(model.timeline(tmp_path / "a.mkv")), model.stream()
    frames = weakant.read_frames(tmp_path / "a.mkv", np.arange(25) / 12.5)
    pushed = [p for n, frame in enumerate(frames) for p in stream.push(frame, n / 12.5)] + stream.finish()
    assert close(pushed, from_file)
    piped = f"cat a.mkv | weakant predict - --jsonl --model {finished}/data/model"
    lines = [json.loads(line) for line in run(tmp_path, "bash", "-c", piped).splitlines()]
    assert lines == [p.to_json() for p in pushed]


@pytest.mark.slow
def test_ctrl_c_ends_a_live_source_with_its_outputs_whole(finished, tmp_path):
    numbered.write(tmp_path / "a.ts", 250, 25)
    command = "weakant", "predict", "-", "--json", "--out", "out.csv", "--render", "out.mp4"
    with subprocess.Popen(
        [*command, "--model", finished / "data/model"],
        cwd=tmp_path,
        env=environment(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
    ) as process:
        process.stdin.write((tmp_path / "a.ts").read_bytes())  # and the pipe stays open
        process.stdin.flush()
        printed = b"".join(process.stdout.readline() for _ in range(3))
        process.send_signal(signal.SIGINT)
        answers = json.loads(printed + process.stdout.read())
        assert process.wait() == 0
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        assert float(list(csv.DictReader(file))[-1]["stop"]) == answers[-1]["stop"]
    assert scan(tmp_path / "out.mp4").duration_s >= answers[-1]["stop"] - 0.05


def test_one_frame_nobody_and_several_people_give_finite_answers(finished, model, paper_model, tmp_path):
    cooks = np.hstack([weakant.read_frames(finished / f"videos/cook{n}_1.mp4", [0])[0] for n in (1, 2)])
    numbered.write(tmp_path / "two.mp4", 1, draw=lambda *_: cooks)
    numbered.write(tmp_path / "dark.mp4", 9, draw=lambda *_: np.zeros((96, 160, 3), np.uint8))
    (two,), (dark,) = model.timeline(tmp_path / "two.mp4"), model.timeline(tmp_path / "dark.mp4")
    assert [nodes.has_person for nodes in dark.evidence.nodes.values()] == [False]
    assert dark.familiar is False
    for found in two, dark, *(paper_model.predict(tmp_path / f"{n}.mp4", 0, 0.3) for n in ("two", "dark")):
        assert all(np.isfinite(features).all() for features in found.evidence.features.values())
        assert 0.5 < sum(guess.probability for guess in found.next) <= 1.0001
        assert found.seconds_to_next >= 0


@pytest.mark.parametrize("window", [(1, 1), (-1, 1), (2.5, 2.9), (0, 4.1), (0, np.nan)])
def test_an_impossible_window_is_refused(finished, model, window):
    with pytest.raises(WeakantError, match="which lasts 2 s"):
        model.predict(finished / "videos/cook1_1.mp4", *window)


def test_the_command_needs_only_the_model_folder_and_renders(finished, tmp_path):
    shutil.copytree(finished / "data/model", tmp_path / "m")
    frames = weakant.read_frames(finished / "videos/cook4_1.mp4", np.arange(24) / 12.5)
    numbered.write(tmp_path / "new.mp4", 24, 12.5, draw=lambda n, *_: frames[n])
    (tmp_path / "out.mp4").write_text("replaced")
    command = "weakant", "predict", "new.mp4", "--model", "m"
    windows = json.loads(run(tmp_path, *command, "--json", "--render", "out.mp4", "--force"))
    assert [window["stop"] for window in windows] == pytest.approx(np.arange(1, 10) * 0.2)
    assert set(windows[0]) == {"start", "stop", "next", "current", "seconds_to_next", "familiar"}
    probabilities = [guess["probability"] for guess in windows[0]["next"]]
    assert probabilities == sorted(probabilities, reverse=True)
    assert scan(tmp_path / "out.mp4").times_s == pytest.approx(np.arange(24) / 12.5)  # past the last step too
    drawn = [frame.to_ndarray(format="rgb24") for frame in av.open(tmp_path / "out.mp4").decode(video=0)]

    def shows(image, colour):
        return (np.abs(image - np.array(colour)).max(-1) < 40).sum() > 100

    for colour in (0xE4, 0x57, 0x2E), (0x17, 0xBE, 0xBB):  # the person's box, and an object's
        assert shows(drawn[0][:, :720], colour)
    bars = [shows(frame[:, 720:], (0xFF, 0xC9, 0x14)) for frame in drawn[:4]]
    assert bars == [False, False, False, True]  # the first answer is known at 0.2 s


def test_a_folder_of_videos_and_images_becomes_segments_that_read_back(finished, tmp_path):
    (tmp_path / "videos/stills").mkdir(parents=True)
    shutil.copyfile(finished / "videos/cook4_1.mp4", tmp_path / "videos/new.mp4")
    (tmp_path / "videos/broken.mp4").write_text("no video")
    for n, frame in enumerate(weakant.read_frames(tmp_path / "videos/new.mp4", np.arange(10) / 12.5)):
        av.VideoFrame.from_ndarray(frame, "rgb24").to_image().save(tmp_path / f"videos/stills/{n}.png")
    command = "weakant", "predict", "videos", "--fps", 12.5, "--model", finished / "data/model"
    assert "1 of 3 videos failed" in run(tmp_path, *command, "--out", "out.csv", fails=True)
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert {row["video"]: float(row["stop"]) for row in rows} == {"new": 2, "stills": 0.8}
    counted = json.loads(
        run(
            tmp_path,
            "weakant",
            "samples",
            "--videos",
            "videos",
            "--segments",
            "out.csv",
            "--fps",
            12.5,
            "--json",
        )
    )
    assert counted["segments"] == sum(row["label"] != "no action" for row in rows)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--render", "seg.csv", "--force"], "should end in .mp4"),
        (["--render", "old.mp4"], "old.mp4 already exists"),
        (["--out", "seg.csv"], "seg.csv already exists"),
        (["--out", "seg.txt"], "should end in one of"),
        (["--render", "a.mp4", "--force"], "would overwrite the video"),
        (["--render", "seg.csv/out.mp4"], "cannot be written"),
    ],
)
def test_a_bad_output_is_refused_before_the_model_is_even_looked_for(tmp_path, options, message):
    numbered.write(tmp_path / "a.mp4", 3)
    for name in "seg.csv", "old.mp4":
        (tmp_path / name).write_text("mine")
    assert message in run(tmp_path, "weakant", "predict", "a.mp4", *options, fails=True)
    assert (tmp_path / "seg.csv").read_text() == (tmp_path / "old.mp4").read_text() == "mine"


def edited(finished, folder):
    """A copy of the model, and a function that saves its description again."""
    shutil.copytree(finished / "data/model", folder, dirs_exist_ok=True, copy_function=shutil.copyfile)
    saved = json.loads((folder / "model.json").read_text())
    return saved, lambda: (folder / "model.json").write_text(json.dumps(saved))


def test_another_version_than_in_training_is_told_and_other_weights_are_refused(finished, tmp_path):
    saved, save = edited(finished, tmp_path)
    saved["networks"]["i3d_flow"]["weights"]["weights"] = "0" * 64
    saved["recipes"]["flow"]["version"] = 0
    save()
    with pytest.warns(UserWarning, match="now computes flow differently"):
        model = weakant.Anticipator.load(tmp_path)
    with pytest.raises(WeakantError, match="is not the inflated"):
        model.predict(finished / "videos/cook1_1.mp4", 0, 1)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("bundled", [True, False])
def test_someone_elses_folder_runs_no_code_unless_it_is_trusted(finished, tmp_path, monkeypatch, bundled):
    saved, save = edited(finished, tmp_path / "m")
    (tmp_path / "m/y.pt").write_bytes(pickle.dumps(Touches(tmp_path / "ran")))
    saved["params"]["detect"] |= {"model": "ultralytics", "weights": "y.pt"}
    own = {"weights": "y.pt"} if bundled else {}
    saved["networks"]["detect"] |= {"own": own, "weights": {"weights": sha256(tmp_path / "m/y.pt")}}
    save()
    with pytest.raises(WeakantError, match=r"y\.pt runs any code.*--trust"):
        weakant.Anticipator.load(tmp_path / "m").predict(finished / "videos/cook1_1.mp4", 0, 1)
    assert not (tmp_path / "ran").exists()
    assert weakant.Anticipator.load(tmp_path / "m", trust=True)
    monkeypatch.setattr(trust, "cache_folder", lambda: tmp_path)
    trust.note_as_own([tmp_path / "m/y.pt"])  # as `dvc repro` does in the user's own project
    assert weakant.Anticipator.load(tmp_path / "m")


def test_the_public_names_load_without_torch(tmp_path):
    code = "import sys, weakant, weakant.cli, weakant.pipeline.ingest\n"
    code += "weakant.tvl1, weakant.read_frames; print('torch' in sys.modules)"
    assert run(tmp_path, sys.executable, "-c", code) == "False\n"

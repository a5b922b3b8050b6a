"""Projects and models of the first release, made by that release's own code from git's history."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import weakant
from tests.support import projects
from tests.support.projects import computed, run, set_params
from weakant import params
from weakant.pipeline import dag
from weakant.scaffold import create
from weakant.scaffold.upgrade import upgrade

ROOT = Path(__file__).parents[1]
FIRST_RELEASE = "eddf365"
OWN_STAGE = """\
  count:  # mine
    cmd: wc -l segments.csv > count.txt
    deps: [segments.csv]
    outs: [count.txt]

  eval:
"""


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    """The environment in which commands run that release."""
    folder = tmp_path_factory.mktemp("first_release")
    archive = subprocess.run(["git", "archive", FIRST_RELEASE], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs this project's git history")
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    return {"PYTHONPATH": str(folder)}


def old_weakant(folder, old, *arguments):
    return run(folder, sys.executable, "-m", "weakant", *arguments, **old)


def edit(path, before, after):
    assert before in path.read_text()
    path.write_text(path.read_text().replace(before, after))


def test_the_committed_pipeline_is_what_the_declarations_generate():
    for name, text in create.generated().items():
        assert (ROOT / name).read_text() == text, f"{name} is out of date; run: python -m weakant.scaffold"
    assert params.read_yaml(ROOT / "dvc.yaml")["stages"] == dag.stages()


def test_values_comments_and_own_stages_are_kept_and_it_can_be_run_twice(old, tmp_path):
    old_weakant(tmp_path, old, "init", ".")
    edit(tmp_path / "params.yaml", "  K: 3 ", "  # my note\n  K: 4 ")
    edit(tmp_path / "params.yaml", "  modalities: [flow]", "  modalities:\n  - flow")  # as DVC writes lists
    edit(
        tmp_path / "params.yaml",
        "[8, 10, 16, 17, 18, 19, 20]  # mpii: each is left out in turn",
        "\n  - 8\n  - 10",
    )
    edit(tmp_path / "dvc.yaml", "  eval:\n", OWN_STAGE)
    edit(tmp_path / "dvc.yaml", "      - data/plan\n", "      - data/plan\n      - notes.txt  # also mine\n")
    edit(tmp_path / "stages/flow.py", '"flow")\n', '"flow")\n        print("mine")\n')
    before = params.load(tmp_path / "params.yaml")
    assert (before.model.sequence, before.pose.joints, before.graph.K) == ("none", "upper", 4)

    assert "model.sequence: forecaster" in run(tmp_path, "weakant", "upgrade")
    assert params.load(tmp_path / "params.yaml") == before
    assert params.read_yaml(tmp_path / "params.yaml") == before.model_dump()
    stages = params.read_yaml(tmp_path / "dvc.yaml")["stages"]
    assert stages.pop("count")["outs"] == ["count.txt"]
    stages["train"]["deps"].remove("notes.txt")

    def unordered(stages):
        return {
            n: {k: sorted(map(str, v)) if isinstance(v, list) else v for k, v in s.items()}
            for n, s in stages.items()
        }

    assert unordered(stages) == unordered(dag.stages())
    texts = {name: (tmp_path / name).read_text() for name in ("params.yaml", "dvc.yaml", "stages/flow.py")}
    for comment in (
        "# my note\n",
        "# mine\n",
        "# also mine\n",
        'print("mine")',
        "# not in the paper: a frozen",
    ):
        assert comment in "".join(texts.values())
    assert upgrade(tmp_path) == ["This project is up to date."]
    assert texts == {name: (tmp_path / name).read_text() for name in texts}


def test_a_stage_of_the_users_with_a_new_stages_name_stops_the_upgrade(old, tmp_path):
    old_weakant(tmp_path, old, "init", ".")
    edit(tmp_path / "dvc.yaml", "  eval:\n", OWN_STAGE.replace("count:", "scene:"))
    before = (tmp_path / "params.yaml").read_text()
    with pytest.raises(weakant.WeakantError, match="stage of your own named scene"):
        upgrade(tmp_path)
    assert (tmp_path / "params.yaml").read_text() == before


@pytest.mark.slow
def test_an_upgraded_project_extracts_nothing_again_and_its_old_model_answers_alike(old, tmp_path):
    dataset = projects.drawn(tmp_path / "drawn", 3, 5)
    project = tmp_path / "p"
    (project / "videos").mkdir(parents=True)
    for name, media in dataset.media.items():
        media.video.rename(project / f"videos/{name}.mp4")
    rows = "".join(f"{s.video},{s.start},{s.stop},{s.label}\n" for s in dataset.segments)
    (project / "segments.csv").write_text("video,start,stop,label\n" + rows)
    old_weakant(project, old, "init", ".", "--videos", "videos", "--segments", "segments.csv")
    sliding = {"timeline.window_s": 0.4, "timeline.per_segment": 0.5}
    set_params(project, projects.SMALL | sliding | {"cache.modalities": ["flow", "rgb", "mbh"]})
    run(project, "dvc", "repro", **old)
    window = "videos/cook2_1.mp4", "--start", 0.4, "--stop", 0.8, "--json"
    (answer,) = json.loads(old_weakant(project, old, "predict", *window))
    subprocess.run(["cp", "-r", project / "data/model", tmp_path / "model"], check=True)
    predictions = (project / "data/eval/predictions.csv").read_text()

    assert "Run: weakant upgrade" in run(project, "dvc", "repro", fails=True)
    run(project, "weakant", "upgrade")
    assert set(computed(run(project, "dvc", "repro"))) == {"timeline", "proposals", "pose_filter"}
    table = (project / "data/eval/predictions.csv").read_text()
    assert [line.rpartition(",")[0] for line in table.splitlines()] == predictions.splitlines()  # no subject

    found = weakant.Anticipator.load(tmp_path / "model").predict(project / window[0], 0.4, 0.8)
    assert [guess.label for guess in (found.current, *found.next)] == [
        guess["label"] for guess in (answer["current"], *answer["next"])
    ]
    expected = [answer["seconds_to_next"], *(guess["probability"] for guess in answer["next"])]
    assert [found.seconds_to_next, *(g.probability for g in found.next)] == pytest.approx(expected, abs=1e-3)

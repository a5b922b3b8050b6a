"""`weakant estimate` lists what is due, and its sizes are those of a real run."""

import json

import pytest

from tests.support import projects
from tests.support.projects import run, set_params
from weakant.pipeline.later import in_words


def estimate(folder):
    return json.loads(run(folder, "weakant", "estimate", "--json"))


def due(found):
    return {stage: cost["videos"] for stage, cost in found["stages"].items() if cost["videos"]}


def size(folder):
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())


@pytest.mark.parametrize(("model", "changes"), [("finished", {}), ("finished_paper", projects.PAPER)])
def test_before_a_run_it_lists_every_stage_with_its_disk_and_changes_nothing(
    model, changes, tmp_path, request
):
    folder, done = projects.own_videos_project(tmp_path, changes), request.getfixturevalue(model)
    before = sorted(folder.rglob("*"))
    found = estimate(folder)
    assert sorted(folder.rglob("*")) == before
    stages = projects.HEAVY - ({"scene"} if changes else set()) | {"proposals", "pose_filter"}
    assert due(found) == dict.fromkeys(stages, 3)
    for key in "seconds", "bytes":
        assert found[key] == pytest.approx(sum(cost[key] for cost in found["stages"].values()), rel=0.05)
    for stage in "flow", "i3d", "crops":
        assert found["stages"][stage]["bytes"] == pytest.approx(size(done / "data" / stage), rel=0.3)


def test_only_what_is_not_in_the_store_is_counted(project):
    assert run(project, "weakant", "estimate") == "Everything is up to date.\n"
    set_params(project, {"graph.K": 5})
    run(project, "dvc", "repro", "plan")
    assert list(estimate(project)["stages"]) == ["train", "the rest"]
    set_params(project, {"scene.rate": 1.0})
    with (project / "segments.csv").open("a") as table:
        table.write("cook4_1,0,0.4,cut\ncook4_1,0.4,0.8,mix\n")
    found = due(estimate(project))
    assert found.pop("scene") == found.pop("decode") == 4  # a new scene needs every video's frames again
    assert set(found.values()) == {1}


def test_init_ends_with_the_total_or_says_what_is_lacking(tmp_path, outside):
    precog = "--preset", "mstcn", "--root", outside / "precog"
    assert "`dvc repro` will take about" in run(tmp_path, "weakant", "init", "a", *precog).splitlines()[-1]
    said = run(
        tmp_path,
        "weakant",
        "init",
        "b",
        "--preset",
        "mpii",
        "--root",
        outside / "mpii",
        "--models",
        "portable",
    )
    assert "once this is mended" in said
    assert (tmp_path / "b/dvc.yaml").is_file()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"runtime.device": "cuda:99"}, "runtime.device is cuda:99"),
        ({"task.protocol": "gap", "task.gap_s": 9.0}, "leaves 0 samples"),
    ],
)
def test_a_run_that_would_be_refused_gets_no_estimate(fresh, changes, message):
    set_params(fresh, changes)
    assert message in run(fresh, "weakant", "estimate", fails=True)


def test_progress_gives_the_time_left_for_the_whole_run(project):
    set_params(project, {"flow.size": 48})
    assert "for the whole run" in run(project, "dvc", "repro", "flow")


@pytest.mark.parametrize(
    ("seconds", "words"),
    [(0.2, "1 s"), (89, "89 s"), (150, "2.5 min"), (3590, "1 h 0 min"), (8000, "2 h 13 min")],
)
def test_times_in_words(seconds, words):
    assert in_words(seconds) == words

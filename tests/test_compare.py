"""`weakant compare`, on a DVC repository whose results are written by hand."""

import json
import shutil

import pytest
from dvc.repo import Repo

from tests.support.projects import run
from weakant.cli.compare import compare
from weakant.errors import WeakantError
from weakant.evaluation.comparison import Comparison
from weakant.evaluation.spreadsheet import as_csv
from weakant.evaluation.tables import Result

COLUMNS = "fold", "video", "start", "stop", "next_label", "action_top1", "action_top5"
METRICS = '{"action": {"folds_averaged": 1}}'


def table(right_by_video, shift_s=0):
    """Videos of 20 samples, of which the first few are right."""
    rows = [
        [v, f"v{v}", n + shift_s, n + shift_s + 1, "plié", float(n < right), 1.0]
        for v, right in enumerate(right_by_video)
        for n in range(20)
    ]
    return "\ufeff" + as_csv(COLUMNS, rows)


def compared(old, new):
    return Comparison.of(*(Result.parse(METRICS.encode(), t.encode()) for t in (old, new)), ("A", "B"))


def save(folder, text):
    (folder / "data/eval/predictions.csv").write_text(text, "utf-8")


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The tags `empty`, `poor` and `good`, and the experiment `tried`, which is also the workspace."""
    folder = tmp_path_factory.mktemp("compare")

    def commit(tag):
        run(folder, "git", "add", ".")
        run(folder, "git", "commit", "-m", tag)
        run(folder, "git", "tag", tag)

    run(folder, "git", "init")
    run(folder, "git", "config", "user.name", "Test")
    run(folder, "git", "config", "user.email", "test@example.invalid")
    with pytest.MonkeyPatch.context() as patch, Repo.init(str(folder)) as dvc:
        patch.chdir(folder)
        (folder / "dvc.yaml").write_text("stages:\n  eval:\n    cmd: exit 1\n    outs: [data/eval]\n")
        (folder / "params.yaml").write_text("{}")
        commit("empty")
        for name in "data/eval", "metrics":
            (folder / name).mkdir(parents=True)
        (folder / "metrics/eval.json").write_text(METRICS)
        for tag, right in ("poor", [4, 5, 6, 5, 5]), ("good", [14, 16, 15, 15, 15]):
            save(folder, table(right))
            dvc.commit(force=True)
            commit(tag)
        save(folder, table([17, 14, 16, 15, 15]))
        dvc.experiments.save(name="tried")
    return folder


@pytest.fixture
def project(repository, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(repository, tmp_path / "project"))
    return tmp_path / "project"


def test_the_workspace_is_set_against_head(project, capsys):
    compare()
    output = capsys.readouterr().out
    assert output.splitlines()[1].split()[:4] == ["action.top1", "75.0", "77.0", "+2.0"]
    assert "100 paired samples of 5 videos; top-1 changed on 6." in output
    assert "could be noise" in output


@pytest.mark.parametrize(
    ("a", "b", "difference", "verdict"),
    [("poor", "good", 50, "better"), ("tried", "HEAD~1", -52, "worse"), ("tried", "workspace", 0, "unclear")],
)
def test_commits_and_experiments(project, capsys, a, b, difference, verdict):
    compare(a, b, as_json=True)
    found = json.loads(capsys.readouterr().out)
    top1 = found["action.top1"]
    assert (top1["difference"], found["verdict"]) == (difference, verdict)
    assert top1["difference_low"] < difference < top1["difference_high"]


@pytest.mark.parametrize(
    ("revision", "removed", "message"),
    [
        ("nowhere", None, "cannot read nowhere.*dvc exp list"),
        ("empty", None, "empty has no results"),
        ("poor", ".dvc/cache", "of poor is not in DVC's cache"),
        ("poor", "data/eval", "the workspace has no data/eval/predictions.csv"),
    ],
)
def test_a_result_that_is_not_there(project, revision, removed, message):
    if removed:
        shutil.rmtree(project / removed)
    with pytest.raises(WeakantError, match=message):
        compare(revision)


def test_a_table_that_a_spreadsheet_saved_with_semicolons(project):
    (project / "data/eval/predictions.csv").unlink()
    save(project, table([1] * 5).replace(",", ";"))
    with pytest.raises(WeakantError, match="workspace are not as `eval` wrote them"):
        compare()


def test_samples_are_paired_by_what_they_are_and_not_by_their_place():
    header, *rows = table([3, 4, 5, 6, 7, 20]).splitlines()
    found = compared(table([3, 4, 5, 6, 7]), "\n".join([header, *reversed(rows)]))
    assert (found.samples, found.totals, found.changed) == (100, (100, 120), 0)
    assert found.sentence.startswith("No difference")


def test_other_windows_cannot_be_paired():
    with pytest.raises(WeakantError, match="A and B cannot be paired: of their 100 and 100 samples, 0 have"):
        compared(table([5] * 5), table([5] * 5, shift_s=0.5))


def test_two_videos_prove_nothing():
    found = compared(table([0, 0]), table([20, 20]))
    assert found.verdict == "unclear"
    assert "it would have 2 videos" in found.sentence

import csv
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.support import projects
from tests.support.projects import run

LABEL = "=1+1 <img src=x onerror=document.title='run'>{{7*7}}"
VIDEO = "-<b>é&amp;"


@pytest.fixture(scope="module")
def awkward(finished, tmp_path_factory):
    """The finished project, with a label and a file name that look like markup and formulas."""
    project = tmp_path_factory.mktemp("awkward") / "project"
    subprocess.run(["cp", "-a", finished, project], check=True)
    (project / "videos/cook1_1.mp4").rename(project / f"videos/{VIDEO}.mp4")
    table = (project / "segments.csv").read_text()
    (project / "segments.csv").write_text(table.replace("cook1_1", VIDEO).replace("crouch", LABEL))
    assert projects.computed(run(project, "dvc", "repro")) == {}  # renaming extracts nothing
    return project


def test_predictions_agree_with_the_metrics_and_are_safe_in_a_spreadsheet(awkward):
    with (awkward / "data/eval/predictions.csv").open(encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    right = [row["predicted_1"] == row["next_label"] for row in rows]
    scores = projects.metrics(awkward)
    assert (len(rows), 100 * sum(right) / 12) == pytest.approx(
        (scores["samples"], scores["action"]["top1"]), abs=0.01
    )
    cells = {cell for row in rows for cell in row.values()}
    assert {f"'{LABEL}", f"'{VIDEO}"} <= cells
    assert not any(cell.startswith(("=", "+", "-", "@")) for cell in cells)


def test_the_report_is_whole_and_keeps_labels_as_text_in_a_browser(awkward, tmp_path):
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if not browser:
        pytest.skip("needs chromium on PATH")
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    flags += ["--disable-background-networking", "--disable-component-update", f"--user-data-dir={tmp_path}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    report = awkward / "data/eval/report.html"
    page = run(tmp_path, browser, *flags, "--dump-dom", report.as_uri())
    assert "<title>weakant: results</title>" in page
    assert "=1+1 &lt;img src=x onerror=document.title='run'&gt;{{7*7}}" in page
    sources = re.findall(r'<[a-z]+ [^<>]*(?:src|href)="([^"]*)"', page)
    assert len(sources) >= 12
    assert all(source.startswith("data:image/jpeg") for source in sources)
    for heading in "Majority class", "Recall by class", "Commonest confusions", "Pose frames kept":
        assert heading in page


def test_dvc_plots_show_and_diff_the_curves_and_the_confusion_matrix(awkward):
    for command, revisions in ("show", 1), ("diff", 2):
        plots = json.loads(run(awkward, "dvc", "plots", command, "--json"))
        assert "errors" not in plots
        assert set(plots["data"]) == {"loss", "held_out_top1", "metrics/confusion.csv"}
        assert len(plots["data"]["metrics/confusion.csv"][0]["revisions"]) == revisions

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.support.results import truth_of
from weakant.cli import app
from weakant.datasets.records import Dataset, Media, Segment
from weakant.evaluation import history, metrics, overview


def test_times_by_hand():
    spans = [(0, 4, "a"), (3, 5, "b"), (5, 7, ""), (8, 9, "a")]
    segments = [Segment("u", *span) for span in spans] + [Segment("v", 7, 10, "a")]
    found = overview.of(Dataset(segments, media={"u": Media(duration_s=20)}))
    assert found["class_counts"] == {"a": 3, "b": 1}
    assert (found["labelled_s"], found["video_s"], found["videos_of_unknown_length"]) == (9, 30, 1)
    assert [found["length_s"][key] for key in ("min", "median", "max")] == [1, 2.5, 4]
    assert (found["gap_s"]["min"], found["gap_s"]["max"]) == (0, 3)


@pytest.mark.parametrize(
    ("rare", "common", "flagged"),
    [
        ("stri", "stir", True),
        ("cutt", "cut", True),
        ("pour watr", "pour water", True),
        ("plie", "plié", True),
        ("walk_in", "walk in", True),
        ("step 1", "step 2", False),
        ("plan a", "plan b", False),
        ("cut", "put", False),
        ("walk out", "walk in", False),
        ("lock", "unlock", False),
    ],
)
def test_typos(rare, common, flagged):
    assert overview.typos({rare: 1, common: 9}) == ([(rare, common)] if flagged else [])


def test_two_common_labels_are_both_meant():
    assert overview.typos({"take cup": 20, "take cap": 15}) == []


def test_the_order_score_uses_what_came_before():
    # After x comes whichever of a and b did not come before it.
    truth = truth_of(["axbxaxbx", "bxaxbxax"] * 3)
    assert metrics.score_baselines(truth)["markov"]["top1"] < 80
    assert history.top1(truth) == 100


def test_the_order_score_uses_what_was_done_long_ago():
    truth = truth_of(["acdefghy", "bcdefghz"] * 4)
    assert metrics.score_baselines(truth)["markov"]["top1"] < 95
    assert history.top1(truth) == 100


def test_the_order_score_is_chance_on_random_labels():
    truth = truth_of(np.random.default_rng(0).integers(4, size=(10, 100)))
    assert history.top1(truth) == pytest.approx(25, abs=4)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [
        f"v{v},{4 * n},{4 * n + 3},{label}" for v in range(4) for n, label in enumerate(["chop", "stir"] * 3)
    ]
    (tmp_path / "s.csv").write_text("\n".join(["video,start,stop,label", *rows, "v0,24,27,chpo"]))
    command = ["samples", "--videos", "nowhere", "--segments", "s.csv"]
    text = CliRunner().invoke(app, command).stdout
    assert "      12  chop" in text
    assert "Actions cover 78% of 1.6 minutes" in text  # 75 s of 96
    assert "Is 'chpo' (1) a typo for 'chop' (12)?" in text
    found = json.loads(CliRunner().invoke(app, [*command, "--json"]).stdout)
    assert found["order"]["top1"] == 95.24  # all of 21 but the typo
    assert (found["gap_s"]["median"], found["possible_typos"]) == (1, [["chpo", "chop"]])

"""The report, from made-up predictions."""

import re

import numpy as np
import pytest

from tests.support.results import ranked, right_where, truth_of
from weakant.datasets.grid import Grid
from weakant.evaluation import breakdowns, drawing, examples, metrics, report, strips
from weakant.evaluation.moments import Moments
from weakant.evaluation.timeline import ScoredSteps
from weakant.evaluation.verdict import Verdict

SURE = [0.8, 0.1, 0.05, 0.03, 0.02]


def page(truth, top, probability=SURE, moments=None):
    probability, verdict = np.broadcast_to(probability, top.shape), Verdict.of(truth, top)
    scores = {
        "verdict": verdict.word,
        "action": metrics.score(truth, "action", top, probability),
        "baseline": metrics.score_baselines(truth),
        "order": {"top1": 0},
        "samples": len(truth.samples),
        "extraction": {},
        "models": {},
    }
    return report.render(
        truth,
        {"action": top, "action_probability": probability},
        scores,
        moments or Moments.of_samples(truth, top),
        np.ones((1, 3)),
        lambda n: [],
        verdict=verdict.sentence,
        steps=["Label <b>more</b>."],
        cautions=[],
    )


def stepped(truth, count, current, following):
    """The moments of a forecaster that gives these answers, at `count` steps of 1 s in every video."""
    videos = sorted({segment.video for segment in truth.dataset.segments})
    steps = {video: range(n * count, (n + 1) * count) for n, video in enumerate(videos)}
    fold = dict(zip(truth.origins(truth.samples)[0], truth.fold, strict=True))
    total = count * len(videos)
    predictions = {
        "steps": np.full(len(videos), count),
        "timeline_row": np.arange(total),
        "timeline_fold": np.repeat([fold[video] for video in videos], count),
        "timeline_current": np.resize(current, (1, total)),
        "timeline_next": np.resize(following, (1, total)),
        "timeline_wait_s": np.zeros((1, total)),
    }
    grid = Grid(truth.dataset.segments, 1, "next")
    timeline = ScoredSteps.of(truth, predictions, grid, steps, np.zeros(total, bool))
    return Moments.of_steps(truth, timeline, predictions, 1)


def test_a_tie_is_never_shown_as_a_success():
    truth = truth_of(["abcde" * 4] * 5)
    top = right_where(truth, True)
    tied = page(truth, top, [0.171, 0.17, 0.17, 0.17, 0.17])
    assert "Right predictions" not in tied
    assert "In 95 of 95 samples the best two guesses" in tied
    assert 'class="true"' not in tied[tied.index("Undecided") :]
    assert "Right predictions" in page(truth, top)


def test_the_models_row_is_bold_only_if_it_is_better():
    truth = truth_of(["aaab" * 5] * 5)
    assert '<tr class="true"><td>Model' in page(truth, right_where(truth, True))
    as_the_majority = page(truth, ranked(np.zeros(95, int), 2))
    assert "<tr><td>Model" in as_the_majority
    assert as_the_majority.index("It is unclear") < as_the_majority.index("Label &lt;b&gt;more")


@pytest.mark.parametrize(("classes", "shown"), [(10, False), (11, True)])
def test_top5_needs_many_classes(classes, shown):
    truth = truth_of([range(classes)] * 4)
    assert ("Top-5" in page(truth, right_where(truth, True))) == shown


def test_the_surest_mistakes_come_first():
    probability = np.array([[p, 0.05, 0, 0, 0] for p in (0.5, 0.95, 0.9, 0.06)])
    chosen = examples.choose(np.zeros(4, int), ranked([1, 0, 1, 1], 2)[0], probability)
    assert chosen == {"mistakes": [2, 0], "right": [1], "ties": [3]}


def test_strips_and_waits_of_a_forecaster():
    # a lasts 4 s and then b. It names b as next only in the last 2 s before it, and as current 1 s late.
    truth = truth_of(["ab"] * 4, length_s=4)
    moments = stepped(truth, 8, [0, 0, 0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 0, 0, 0, 0])
    strip = strips.of(moments, truth.labels)[2]
    rows = {title: {key[0]: path for key, path in paths.items()} for title, paths in strip.rows.items()}
    assert (strip.name, strip.start_s, strip.stop_s) == ("v002", 0, 8)
    assert rows == {
        "True now": {"a": "M0 0H400", "b": "M400 0H800"},
        "Predicted now": {"a": "M0 0H500", "b": "M500 0H800"},
        "True next": {"b": "M0 0H400"},
        "Predicted next": {"a": "M0 0H200", "b": "M200 0H400"},
        "Next is wrong": {"wrong": "M0 0H200", "right": "M200 0H400"},
    }
    waits = [(row["wait"], row["count"], row["top1"]) for row in breakdowns.by_wait(moments)]
    assert waits == [("0 to 0.5 s", 4, 100), ("1 to 2 s", 4, 100), ("2 to 5 s", 8, 0)]
    bounds = moments.bounds()
    assert bounds["now"]["top1_low"] < 87.5 < bounds["now"]["top1_high"]
    assert bounds["next"]["top1_low"] < 50 < bounds["next"]["top1_high"]


def test_the_papers_model_has_no_row_of_the_current_action():
    truth = truth_of(["abc"] * 2)
    top = right_where(truth, [True, True, True, False])
    assert "Predicted now" not in strips.of(Moments.of_samples(truth, top), truth.labels)[0].rows
    assert [(row["video"], row["top1"]) for row in breakdowns.by_video(truth, top)] == [
        ("v001", 50),
        ("v000", 100),
    ]


def test_a_small_person_is_shown_close_up():
    frame = np.zeros((720, 1280, 3), np.uint8)
    frame[600:700, 1200:1260] = 0, 0, 255
    person = drawing.Overlay(np.array([[1200 / 1280, 600 / 720, 1260 / 1280, 700 / 720]]), np.ones(1), True)
    close, whole = (np.array(image) for image in drawing.views([(frame, person)]))
    assert (close[..., 2] > 200).any(1).sum() == pytest.approx(448 / 1.5, abs=8)
    assert whole.shape == (324, 576, 3)
    nobody = drawing.overlay_of(None, None)
    assert len(drawing.views([(frame, nobody)])) == 1


def test_the_page_leaves_room_for_its_pictures_at_the_size_of_epic():
    # As many held-out videos and samples as EPIC-55, with answers that change at every step.
    rng = np.random.default_rng(0)
    truth = truth_of(rng.integers(2513, size=(40, 125)), length_s=7)
    classes = len(truth.labels)
    moments = stepped(truth, 875, *rng.integers(classes, size=(2, 40 * 875)))
    text = page(truth, ranked(rng.integers(classes, size=len(truth.samples)), classes), moments=moments)
    assert len(re.findall('class="strip"', text)) == 40
    assert len(text.encode()) < 3e6

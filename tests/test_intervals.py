import numpy as np
import pytest

from tests.support.results import ranked, right_where, truth_of
from weakant.evaluation import metrics
from weakant.evaluation.intervals import Units
from weakant.evaluation.verdict import Verdict, with_interval

SIZES = [(40, 5), (40, 10), (400, 5), (400, 20)]  # samples and videos


def units_of(videos):
    return Units.of(videos, [""] * len(videos))


def simulated(rng, samples, videos, score, likeness):
    """Videos of uneven length. Their own scores vary, so that two samples of one correlate by `likeness`."""
    video = np.append(np.arange(videos), rng.choice(videos, samples - videos, p=rng.dirichlet([4] * videos)))
    steadiness = 1 / likeness - 1
    chances = rng.beta(score * steadiness, (1 - score) * steadiness, videos)
    return video, rng.random(samples) < chances[video]


def coverage(samples, videos, score, likeness, runs=1000):
    rng, covered = np.random.default_rng(0), np.zeros(2)
    for _ in range(runs):
        video, right = simulated(rng, samples, videos, score, likeness)
        units, other = units_of(video), rng.random(samples) < 0.3
        own, gain = units.score(right), units.difference(right, other)
        covered += own.low <= 100 * score <= own.high, gain.low <= 100 * score - 30 <= gain.high
    return 100 * covered / runs


@pytest.mark.parametrize(("samples", "videos"), SIZES)
@pytest.mark.parametrize(("score", "likeness"), [(0.4, 0.001), (0.7, 0.15)])
def test_intervals_cover_the_true_score_and_difference(samples, videos, score, likeness):
    for percent in coverage(samples, videos, score, likeness):
        assert 90 <= percent <= 98


def falsely_better(samples, videos, shares, runs=200):
    """The percentage of runs on shuffled labels in which guessing is called better."""
    rng, said = np.random.default_rng(0), 0
    labels = np.repeat(np.arange(len(shares)), np.ceil(np.multiply(shares, samples + videos)).astype(int))
    for _ in range(runs):
        truth = truth_of(np.array_split(rng.permutation(labels)[: samples + videos], videos))
        guesses = rng.choice(truth.answers(), len(truth.samples))
        said += Verdict.of(truth, ranked(guesses, len(truth.labels))).word == "better"
    return 100 * said / runs


@pytest.mark.parametrize(("samples", "videos"), [(40, 10), (400, 20)])
@pytest.mark.parametrize("shares", [[0.25] * 4, [0.5, 0.3, 0.2]])
def test_shuffled_labels_are_seldom_called_better(samples, videos, shares):
    assert falsely_better(samples, videos, shares, runs=100) <= 5


def test_a_difference_by_hand():
    # Five videos gain 10, 20, 30, 40 and 50 points: a standard error of 7.07, and t(4) is 2.776.
    right = np.concatenate([np.arange(100) < n for n in (10, 20, 30, 40, 50)])
    found = units_of(np.repeat(range(5), 100)).difference(right, np.zeros(500))
    assert found == pytest.approx((30, 10.37, 49.63), abs=0.01)


def test_agreement_between_a_few_videos_does_not_make_a_score_certain():
    units = units_of(np.repeat(range(5), 4))
    assert units.score(np.ones(20)).low < 85
    assert units.score(np.tile([1, 0], 10)).low < 35
    assert units_of(np.repeat(range(40), 4)).difference(np.arange(160) % 60 == 0, np.zeros(160)).low < 0


@pytest.mark.parametrize(
    ("subjects", "expected"),
    [("aabbccddee", "5 subjects"), ("aaaaabbbbb", "10 videos"), ([""] * 10, "10 videos")],
)
def test_subjects_are_the_units_where_there_are_enough(subjects, expected):
    assert str(Units.of(list("0123456789"), list(subjects))) == expected


def test_people_in_one_video_are_not_independent():
    assert str(Units.of(list("000111"), list("abcdef"))) == "2 videos"


def test_the_three_verdicts():
    truth = truth_of(["aaabaaacaaab"] * 6)
    answers = truth.answers()
    for top, word in (
        (ranked(answers, 3), "better"),
        (ranked(np.zeros_like(answers), 3), "unclear"),  # the same as the majority
        (right_where(truth, False), "worse"),
    ):
        verdict = Verdict.of(truth, top)
        assert verdict.word == word
        assert f" is {word} " in verdict.sentence
    assert Verdict.of(truth, ranked(answers, 3)).gain.mean == pytest.approx(100 * 3 / 11)


def test_too_few_videos_are_said_to_be():
    truth = truth_of(["abc" * 30] * 3)
    top = right_where(truth, True)
    verdict, scores = Verdict.of(truth, top), metrics.score(truth, "action", top, np.ones(top.shape))
    assert (verdict.word, scores["top1_low"], scores["top1_high"]) == ("unclear", None, None)
    assert "3 videos, too few for an interval" in verdict.sentence
    assert with_interval(scores, "top1") == "100.0"

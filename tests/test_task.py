import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.projects import settings
from weakant import WeakantError
from weakant.datasets import folds, task
from weakant.datasets.records import Dataset, Segment, Split
from weakant.evaluation import metrics, tables
from weakant.params import Task

DEFAULT = settings().task
SEGMENTS = st.lists(
    st.builds(
        lambda video, start, length, *rest: Segment(video, start / 2, (start + length) / 2, *rest),
        st.sampled_from("vw"),
        st.integers(0, 16),
        st.integers(1, 8),
        st.sampled_from([*"abc", ""]),
        st.sampled_from(["ann", "bo"]),
    ),
    max_size=14,
).map(sorted)


def together(a, b):
    return (a.video, a.subject) == (b.video, b.subject)


def protocol(**changes):
    return Task(**DEFAULT.model_dump() | changes)


@given(SEGMENTS, st.sampled_from(["next", "next_different"]))
def test_targets_and_windows_follow_their_definitions(segments, target):
    seen = task.observe(segments, protocol(target=target), history=2)
    for segment, observation in zip(segments, seen, strict=True):
        later = [i for i, s in enumerate(segments) if together(s, segment) and s.start > segment.start]
        labelled = [i for i in later if segments[i].label and segment.label]
        fitting = [i for i in labelled if target == "next" or segments[i].label != segment.label]
        assert observation.target == (fitting[0] if fitting else -1)
        assert observation.window == (segment.start, min([segment.stop, *(segments[i].start for i in later)]))
        for j in observation.history:
            assert together(segments[j], segment)
            assert seen[j].window[1] <= segment.start


@given(SEGMENTS)
def test_nothing_inside_the_gap_is_seen(segments):
    seen = task.observe(segments, protocol(protocol="gap"), history=3)
    for i, (segment, observation) in enumerate(zip(segments, seen, strict=True)):
        end = segment.start - 1
        begun = [j for j, s in enumerate(segments) if together(s, segment) and s.start < end]
        assert observation.target == (i if segment.label else -1)
        assert observation.window == ((max(end - 2, 0), end) if end > 0 else None)
        assert observation.current == (begun[-1] if begun else -1)
        assert set(observation.history) <= set(begun)
        assert all(seen[j].window[1] <= end for j in observation.history)


@given(SEGMENTS)
def test_windows_do_not_depend_on_labels(segments):
    renamed = sorted(s._replace(label={"a": "z", "b": "z", "c": "a", "": ""}[s.label]) for s in segments)
    assert task.windows(segments, DEFAULT) == task.windows(renamed, DEFAULT)


def dataset_of(videos, subject=lambda v: "", split=lambda v: "", labels="abab"):
    return Dataset(
        [
            Segment(f"v{v:02}", n, n + 1, label, subject(v), split(v))
            for v in range(videos)
            for n, label in enumerate(labels)
        ]
    )


def videos_of_folds(dataset):
    found = folds.make_folds(dataset, task.observe(dataset.segments, DEFAULT))
    return [[{int(dataset.segments[i].video[1:]) for i in part} for part in (f.train, f.test)] for f in found]


@pytest.mark.parametrize(
    ("dataset", "tested"),
    [
        (dataset_of(3), [{0}, {1}, {2}]),
        (dataset_of(3, subject=lambda v: "only"), [{0}, {1}, {2}]),
        (dataset_of(4, subject=lambda v: str(v % 2)), [{0, 2}, {1, 3}]),
        (dataset_of(7, subject=str), [{v} for v in range(7)]),
        (dataset_of(8, subject=str), [{0, 5}, {1, 6}, {2, 7}, {3}, {4}]),
        (dataset_of(3, subject=str, split=["train", "val", "test"].__getitem__), [{2}]),
        (dataset_of(3, split=["train", "val", "train"].__getitem__), [{1}]),
    ],
)
def test_folds_follow_split_then_subject_then_video(dataset, tested):
    everything = {int(segment.video[1:]) for segment in dataset.segments}
    assert videos_of_folds(dataset) == [[everything - test, test] for test in tested]


@pytest.mark.parametrize("name", ["segment", "gap"])
def test_one_video_is_split_into_stretches_that_share_no_frame(name):
    dataset = dataset_of(1, labels="abc" * 10)
    seen = task.observe(dataset.segments, protocol(protocol=name))
    found = folds.make_folds(dataset, seen)
    assert [i for fold in found for i in fold.test] == [o.segment for o in seen if o.target >= 0]
    assert len(found) == 5
    for fold in found:
        assert len(fold.train) >= 20
        for i in fold.train:
            assert not {seen[i].target, seen[i].current} & set(fold.test)
            for a, b in ((seen[i].window, seen[j].window) for j in fold.test):
                assert not (a and b) or a[1] <= b[0] or b[1] <= a[0]


def test_early_stopping_holds_out_whole_videos():
    segments = dataset_of(10).segments
    held = folds.hold_out(segments, np.arange(40), 0.2, seed=0).reshape(10, 4)
    assert held.all(1).sum() == held.any(1).sum() == 2


def test_baselines_by_hand():
    train = [Segment("t", n, n + 1, label, split="train") for n, label in enumerate("abacab")]
    test = [Segment("u", n, n + 1, label, split="test") for n, label in enumerate("cabza")]
    truth = metrics.Truth.of(Dataset(train + test), DEFAULT)
    # Training targets: b a c a b. Test: c->a, a->b, b->z (never seen, so wrong), z->a.
    assert metrics.score_baselines(truth) == {
        "majority": {"top1": 50, "top5": 75},
        "markov": {"top1": 75, "top5": 75},
    }


UNEVEN = [Segment(v, n, n + 1, c) for v, cs in (("u", "ab"), ("v", "abab")) for n, c in enumerate(cs)]
OWN_FOLDS = [Split("u", ["v"], ["u"]), Split("v", ["u"], ["v"])]


def uneven_scores(splits):
    truth = metrics.Truth.of(Dataset(UNEVEN, splits), DEFAULT)  # answers: b | b a b
    top = np.full((2, 4, 5), -1)
    top[..., 0] = [[1, 0, 0, 0], [1, 1, 1, 1]]
    return metrics.score(truth, "action", top, np.full(top.shape, 0.75)), metrics.score_baselines(truth)


def test_samples_are_pooled():
    scores, baselines = uneven_scores([])
    assert scores["top1"] == 62.5  # 2 of 4, then 3 of 4
    assert scores["top1_std"] == 17.68
    assert scores["mean_top5_recall"] == 58.33  # (100 + 33.3) / 2, then (0 + 100) / 2
    assert scores["calibration_error"] == 12.5
    assert baselines["majority"]["top1"] == 75


def test_a_datasets_own_folds_are_averaged():
    scores, baselines = uneven_scores(OWN_FOLDS)
    assert scores["top1"] == 75  # (100 + 33.3) / 2, then (100 + 66.7) / 2
    assert scores["mean_top5_recall"] == 75
    assert baselines["majority"]["top1"] == 83.33


@pytest.mark.parametrize(("splits", "difference"), [([], "-25.00"), (OWN_FOLDS, "-50.00")])
def test_a_table_weighs_samples_as_the_scores_do(splits, difference):
    scores, baselines = uneven_scores(splits)

    def result(hits):
        rows = [
            {
                "fold": v,
                "video": v,
                "start": n,
                "stop": n,
                "next_label": "",
                "action_top1": h,
                "action_top5": h,
            }
            for n, (v, h) in enumerate(zip("uvvv", hits, strict=True))
        ]
        return tables.Result({"action": scores, "baseline": baselines, "models": {}, "samples": 4}, rows)

    text = tables.as_markdown("T", "table", [tables.Line("x", result("0111"), ())], result("1111"))
    assert f"| {difference} [-100.00, +0.00] |" in text


@pytest.mark.parametrize("name", ["segment", "gap"])
def test_an_observation_that_is_left_out_is_no_sample_and_no_history(name):
    dataset, rules = dataset_of(2, labels="abcabc"), protocol(protocol=name, gap_s=0.5)
    whole = task.observe(dataset.segments, rules, history=3)
    seen = task.observe(dataset.segments, rules, history=3, left_out=[2])
    assert (seen[2].window, seen[2].target) == (None, -1)
    assert 2 in whole[4].history
    for i in 0, 1, 3, 4, 5:
        assert seen[i] == whole[i]._replace(history=tuple(j for j in whole[i].history if j != 2))
    scored = [set(metrics.Truth.of(dataset, rules, left_out).samples) for left_out in ([], [2])]
    assert scored[0] - scored[1] == {2}


def filmed_together(*casts, split=lambda subject: ""):
    return Dataset(
        [
            Segment(f"v{v}", n + k / 2, n + 1 + k / 2, label, subject, split(subject))
            for v, cast in enumerate(casts)
            for k, subject in enumerate(cast)
            for n, label in enumerate("xyz" * 5)
        ]
    )


@pytest.mark.parametrize(
    ("casts", "names"),
    [
        (["ab", "bc", "d"], ["a+b+c", "d"]),
        (["ab", "ab"], ["v0", "v1"]),
        (["ab"], [f"stretch {n}" for n in range(1, 6)]),
    ],
)
def test_people_who_share_frames_are_tested_together(casts, names):
    dataset = filmed_together(*casts)
    truth = metrics.Truth.of(dataset, DEFAULT)
    assert [fold.name for fold in truth.folds] == names
    for fold in truth.folds:
        assert len(fold.train) >= 15
        for a, b in ((dataset.segments[i], dataset.segments[j]) for i in fold.train for j in fold.test):
            assert a.video != b.video or a.stop <= b.start or b.stop <= a.start


def test_a_split_between_people_who_share_all_frames_is_refused():
    dataset = filmed_together("ab", split={"a": "train", "b": "test"}.get)
    with pytest.raises(WeakantError, match="shares frames with the test split, as in v0"):
        metrics.Truth.of(dataset, DEFAULT)


def test_the_interval_counts_videos_not_samples():
    difference, fold = np.repeat([1.0, 0, 1, 0], 100), np.zeros(400, int)
    assert metrics.paired_interval(difference, np.repeat(list("abcd"), 100), fold) == (0, 100)
    by_sample = metrics.paired_interval(difference, np.arange(400), fold)
    assert by_sample == pytest.approx((45.1, 54.9), abs=0.6)

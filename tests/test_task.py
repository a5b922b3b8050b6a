import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.projects import settings
from weakant.datasets import folds, task
from weakant.datasets.records import Dataset, Segment
from weakant.evaluation import metrics
from weakant.params import Task, Timeline

DEFAULT = settings().task
SEGMENTS = st.lists(
    st.builds(
        lambda video, start, length, label: Segment(video, start / 2, (start + length) / 2, label),
        st.sampled_from("vw"),
        st.integers(0, 16),
        st.integers(1, 8),
        st.sampled_from([*"abc", ""]),
    ),
    max_size=14,
).map(sorted)


def protocol(**changes):
    return Task(**DEFAULT.model_dump() | changes)


@given(SEGMENTS, st.sampled_from(["next", "next_different"]))
def test_targets_and_windows_follow_their_definitions(segments, target):
    seen = task.observe(segments, protocol(target=target), history=2)
    for segment, observation in zip(segments, seen, strict=True):
        later = [i for i, s in enumerate(segments) if s.video == segment.video and s.start > segment.start]
        labelled = [i for i in later if segments[i].label and segment.label]
        fitting = [i for i in labelled if target == "next" or segments[i].label != segment.label]
        assert observation.target == (fitting[0] if fitting else -1)
        assert observation.window == (segment.start, min([segment.stop, *(segments[i].start for i in later)]))
        for j in observation.history:
            assert segments[j].video == segment.video
            assert seen[j].window[1] <= segment.start


@given(SEGMENTS)
def test_nothing_inside_the_gap_is_seen(segments):
    seen = task.observe(segments, protocol(protocol="gap"), history=3)
    for i, (segment, observation) in enumerate(zip(segments, seen, strict=True)):
        end = segment.start - 1
        begun = [j for j, s in enumerate(segments) if s.video == segment.video and s.start < end]
        assert observation.target == (i if segment.label else -1)
        assert observation.window == ((max(end - 2, 0), end) if end > 0 else None)
        assert observation.current == (begun[-1] if begun else -1)
        assert set(observation.history) <= set(begun)
        assert all(seen[j].window[1] <= end for j in observation.history)


@given(SEGMENTS)
def test_windows_do_not_depend_on_labels(segments):
    renamed = sorted(s._replace(label={"a": "z", "b": "z", "c": "a", "": ""}[s.label]) for s in segments)
    timeline = Timeline(window_s=2, per_segment=1.5)
    assert task.windows(segments, DEFAULT, timeline) == task.windows(renamed, DEFAULT, timeline)


@given(SEGMENTS)
def test_a_sliding_window_is_labelled_by_where_it_ends(segments):
    for seen in task.slide(segments, DEFAULT, Timeline(window_s=2, per_segment=2)):
        current, (start, end) = segments[seen.current], seen.window
        assert current.start == max(s.start for s in segments if s.video == current.video and s.start < end)
        assert start == pytest.approx(max(end - 2, 0))
        assert seen.target < 0 or segments[seen.target].start >= end


def dataset_of(videos, subject=lambda v: "", split=lambda v: "", labels="abab"):
    return Dataset(
        [
            Segment(f"v{v:02}", n, n + 1, label, subject(v), split(v))
            for v in range(videos)
            for n, label in enumerate(labels)
        ]
    )


def sides(dataset):
    found = folds.make_folds(dataset, task.observe(dataset.segments, DEFAULT))
    return [[{int(dataset.segments[i].video[1:]) for i in side} for side in (f.train, f.test)] for f in found]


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
    assert sides(dataset) == [[everything - test, test] for test in tested]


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


def test_scores_are_means_over_folds_then_rounds():
    segments = [Segment(v, n, n + 1, c) for v, cs in (("u", "ab"), ("v", "abab")) for n, c in enumerate(cs)]
    truth = metrics.Truth.of(Dataset(segments), DEFAULT)  # answers: b | b a b
    top = np.full((2, 4, 5), -1)
    top[..., 0] = [[1, 0, 0, 0], [0, 1, 1, 1]]
    scores = metrics.score(truth, "action", top, np.full(top.shape, 0.75))
    assert scores["top1"] == 50  # (100 + 33.3) / 2, then (0 + 66.7) / 2
    assert scores["top1_std"] == 23.57
    assert scores["mean_top5_recall"] == 50
    assert scores["calibration_error"] == 25


def test_the_interval_counts_videos_not_samples():
    difference, fold = np.repeat([1.0, 0, 1, 0], 100), np.zeros(400, int)
    assert metrics.paired_interval(difference, np.repeat(list("abcd"), 100), fold) == (0, 100)
    by_sample = metrics.paired_interval(difference, np.arange(400), fold)
    assert by_sample == pytest.approx((45.1, 54.9), abs=0.6)

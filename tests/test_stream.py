"""Pushed frames and arrays, with stand-ins for the networks. tests/test_predict.py has the real ones."""

import gc
import sys
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

import weakant
from tests.support import numbered, spies
from tests.support.projects import PAPER, settings
from weakant import WeakantError
from weakant.features.proposals import Nodes
from weakant.prediction.overlays import Overlays
from weakant.prediction.records import Evidence, Guess
from weakant.prediction.segments import Step, merge
from weakant.video.source import scan

SIZES = {"flow.size": 48, "detect.size": 80, "crops.size": 40, "graph.K": 2}
GRID = SIZES | {"timeline.step_s": 0.4, "detect.rate": 0.7, "pose.rate": 6.0, "scene.rate": 1.25}
FRAME = numbered.picture(1)


@pytest.fixture
def model(monkeypatch):
    return spies.anticipator(settings(GRID), spies.Spy(monkeypatch))


def pushed(stream, frames, times):
    return [found for frame, time in zip(frames, times, strict=True) for found in stream.push(frame, time)]


def same_inputs(ours, theirs):
    return [p.stop for p in ours] == [p.stop for p in theirs] and all(
        np.array_equal(x, b.evidence.features[name])
        for a, b in zip(ours, theirs, strict=True)
        for name, x in a.evidence.features.items()
    )


@pytest.mark.parametrize("name", ["b-frames.mp4", "b-frames.mkv", "variable.mp4", "slow.mp4", "fast.mp4"])
@pytest.mark.parametrize("modality", ["flow", "both"])
def test_pushed_frames_an_array_and_the_file_give_the_same_answers(monkeypatch, tmp_path, name, modality):
    model = spies.anticipator(settings(GRID | {"motion.modality": modality}), spies.Spy(monkeypatch))
    numbered.write(tmp_path / name, **numbered.KINDS[name])
    times = scan(tmp_path / name).times_s
    frames, stream = weakant.read_frames(tmp_path / name, times + 1e-3), model.stream()
    from_file = list(model.timeline(tmp_path / name))
    assert len(from_file) >= 5
    for found in pushed(stream, frames, times) + stream.finish(), list(model.timeline(frames, times_s=times)):
        assert same_inputs(found, from_file)


def test_an_answer_is_due_with_the_first_frame_at_its_end_and_does_not_use_it(model):
    first, second = model.stream(), model.stream()  # which share the model, but no past
    for n in range(10):
        assert first.push(numbered.picture(n), n / 25) == second.push(numbered.picture(n), n / 25) == []
    (one,), (other,) = first.push(numbered.picture(10), 0.4), second.push(numbered.picture(900), 0.4)
    assert (one.start, one.stop) == (0, 0.4)
    assert same_inputs([one], [other])


def test_a_clock_may_start_anywhere_and_the_caller_may_reuse_its_array(model):
    frames, buffer = [numbered.picture(n) for n in range(31)], np.empty_like(FRAME)
    expected, stream, found = pushed(model.stream(), frames, np.arange(31) / 25), model.stream(), []
    for n, frame in enumerate(frames):
        buffer[:] = frame
        found += stream.push(buffer, 1.8e9 + n / 25)
    assert [p.stop - 1.8e9 for p in found] == pytest.approx([0.4, 0.8, 1.2], abs=1e-5)
    for ours, theirs in zip(found, expected, strict=True):
        assert np.array_equal(ours.evidence.features["scene"], theirs.evidence.features["scene"])


def test_a_short_break_is_bridged_and_after_a_long_one_the_past_is_forgotten(model):
    frames, times = [numbered.picture(n) for n in range(21)], np.arange(21) / 25
    stream = model.stream()
    fresh = pushed(stream, frames, times)
    assert [p.stop for p in stream.push(FRAME, 2.0)] == [1.2, 1.6, 2.0]
    owed, *later = pushed(stream, frames, 40 + times)
    assert owed.stop == 2.4
    assert same_inputs([replace(p, stop=round(p.stop - 40, 6)) for p in later], fresh)
    assert stream._stepper._state.steps == 2


@pytest.mark.parametrize(
    ("frame", "time", "error", "message"),
    [
        (FRAME.tolist(), 1, TypeError, "got list"),
        (FRAME / 255, 1, ValueError, r"uint8\[H, W, 3\].*got float64"),
        (FRAME[..., 0], 1, ValueError, r"got uint8\[96, 160\]"),
        (FRAME.transpose(2, 0, 1), 1, ValueError, r"got uint8\[3, 96, 160\]"),
        (FRAME[:48], 1, ValueError, r"frames are \[96, 160, 3\]; got \[48"),
        (FRAME, 0.1, WeakantError, "after the last frame's 0.1"),
        (FRAME, np.nan, WeakantError, "finite"),
        (FRAME, "1", WeakantError, "got '1'"),
    ],
)
def test_a_wrong_frame_or_time_is_named_and_the_stream_goes_on(model, frame, time, error, message):
    stream = model.stream()
    stream.push(FRAME, 0.1)
    with pytest.raises(error, match=message):
        stream.push(frame, time)
    assert len(stream.push(FRAME, np.float32(0.5))) == 1


def test_an_array_needs_its_times(model):
    frames = np.array([numbered.picture(n) for n in range(12)])
    by_rate, by_times = (
        model.predict(frames, 0, 0.8, **o) for o in ({"fps": 10}, {"times_s": np.arange(12) / 10})
    )
    assert same_inputs([by_rate], [by_times])
    for options in {}, {"fps": 0}, {"times_s": np.zeros(12)}, {"times_s": np.arange(3)}:
        with pytest.raises(WeakantError, match="times_s"):
            model.timeline(frames, **options)


def test_an_arrays_clock_may_start_anywhere_too(model):
    frames, times = np.array([numbered.picture(n) for n in range(10)]), 5000 + np.arange(10) / 10
    assert [p.stop for p in model.timeline(frames, times_s=times)] == [5000.4, 5000.8]
    assert [p.stop for p in model.timeline(frames, fps=10, every_s=5)] == [0.8]
    with pytest.raises(WeakantError, match="first frame is at 5000 s"):
        model.predict(frames, 0, 1, times_s=times)


def test_a_model_that_never_learned_a_timeline_says_how_to_train_one(monkeypatch):
    model = spies.anticipator(settings(PAPER), spies.Spy(monkeypatch))
    for call in model.stream, lambda: model.timeline("a.mp4"):
        with pytest.raises(WeakantError, match=r"set model\.sequence: forecaster"):
            call()


@pytest.mark.slow
def test_memory_is_flat_over_eight_hours(monkeypatch):
    spy, frames = spies.Spy(monkeypatch), [numbered.picture(n, 40, 24) for n in range(7)]
    slow = {
        "timeline.step_s": 10.0,
        "flow.rate": 1.0,
        "detect.rate": 0.1,
        "pose.rate": 0.2,
        "scene.rate": 0.1,
    }
    stream, answers, used = spies.anticipator(settings(SIZES | slow), spy).stream(), 0, []
    for hour in range(8):
        if hour == 6:
            tracemalloc.start()
        for n in range(720):
            answers += len(stream.push(frames[n % 7], 3600 * hour + 5 * n))
        for noted in spy.flows, *spy.seen.values():
            noted.clear()
        sys._clear_type_cache()  # it holds up to 4,096 names of attributes that C code has looked up
        gc.collect()
        used.append((len(gc.get_objects()), tracemalloc.get_traced_memory()[0]))
    tracemalloc.stop()
    assert answers == 8 * 360 - 1
    assert used[7][0] - used[1][0] < 360  # under one object for each step of one hour
    assert used[7][1] - used[6][1] < 20_000


def steps(labels, sure=0.9):
    return [Step(n, n + 1, Guess(c, sure), Guess(f"after {c}", 0.5), True) for n, c in enumerate(labels)]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        ("", []),
        ("a", [(0, 1, "a")]),
        ("baaab", [(0, 5, "a")]),
        ("aaabaaa", [(0, 7, "a")]),
        ("aaabbaaa", [(0, 3, "a"), (3, 5, "b"), (5, 8, "a")]),
        ("aaacbbbb", [(0, 4, "a"), (4, 8, "b")]),
    ],
)
def test_segments_do_not_flicker(labels, expected):
    rows = merge("v", steps(labels, 0.45 if "c" in labels else 0.9))
    assert [(row.start, row.stop, row.label) for row in rows] == expected
    assert all(row.next_label == f"after {row.label}" for row in rows)


def test_a_gap_in_the_answers_is_in_no_segment():
    found = steps("aaaaa")
    assert [row[1:3] for row in merge("v", found[:2] + found[3:])] == [(0, 2), (3, 5)]


def test_nothing_is_drawn_where_it_was_only_once():
    def nodes(person_x, object_x):
        boxes = [[person_x, 0.2, person_x + 0.1, 0.8], [0.9, 0.9, 1, 1], [object_x, 0, object_x + 0.1, 0.1]]
        return Nodes(np.array(boxes), np.ones(3, bool), True, 2)

    standing = np.column_stack([np.zeros(17), np.linspace(0.2, 0.8, 17), np.ones(17)])
    skeletons = {0.0: standing, 0.2: standing + (0.1, 0, 0), 0.4: None, 0.6: standing + (0.7, 0, 0)}
    overlays, nobody = Overlays(), Nodes(np.zeros((3, 4)), np.arange(3) < 1, False, 0)
    overlays.add(
        Evidence({}, {0.0: nodes(0, 0), 1.0: nodes(0.7, 0.5), 2.0: nobody}, skeletons, np.ones((3, 3)))
    )
    between, _ = overlays.at(0.1)
    assert between.joints[:, 0] == pytest.approx(0.05)
    assert between.xyxy[0, 0] < 0.05 < between.xyxy[0, 2]
    lost, missing = overlays.at(0.3)
    assert (lost.joints, lost.has_person, missing) == (None, False, False)
    assert lost.xyxy[1:].tolist() == [[0.9, 0.9, 1, 1]]  # the object that stayed, and not the one that moved
    assert overlays.at(2.5)[1]

"""Each piece of advice is given where its cause is planted, and not where it is absent."""

import numpy as np
import pytest

from tests.support.results import ranked, right_where, truth_of
from weakant.evaluation import advice, history, metrics
from weakant.evaluation.verdict import Verdict

CYCLES = truth_of(["abcd" * 5] * 6)
RANDOM = truth_of(np.random.default_rng(0).choice(list("abc"), (8, 60), p=[0.6, 0.2, 0.2]))


def steps(truth=CYCLES, top=None, recognised=95, extraction=None, **more):
    """By default, of a run with nothing wrong. `recognised` is None for the paper's model."""
    top = right_where(truth, True) if top is None else top
    scores = {
        "verdict": Verdict.of(truth, top).word,
        "action": metrics.score(truth, "action", top, np.ones(top.shape)),
        "baseline": metrics.score_baselines(truth),
        "order": {"top1": history.top1(truth)},
        "extraction": {"frames_with_person": 98, "pose_frames_kept": 90} | (extraction or {}),
    }
    if recognised is not None:
        scores["timeline"] = {"now": {"mean_recall": recognised}}
    return advice.next_steps(advice.Evidence(truth, top, scores, **more))


def guessing(truth):
    return ranked(np.zeros(len(truth.samples), int), len(truth.labels))


def test_a_sound_run_gets_no_advice():
    weights = {"motion": 0.5, "pose": 0.2}
    assert steps(K=3, objects=np.tile([1, 2, 3], 50), branch_weights=weights) == []


def test_an_order_that_is_hardly_predictable():
    (step,) = steps(RANDOM, guessing(RANDOM))
    assert "hardly predictable" in step
    assert steps(RANDOM) == []  # the video showed what was coming
    assert steps(CYCLES, guessing(CYCLES)) == []


def test_recognition_as_the_limit():
    (step,) = steps(top=guessing(CYCLES), recognised=30)
    assert step.startswith("Recognition, not order, is the limit")
    assert "30%" in step
    assert "is probably the limit" in steps(top=guessing(CYCLES), recognised=None)[0]
    assert steps(recognised=30) == []  # the next action is right anyway
    assert not any("Recognition" in step for step in steps(RANDOM, guessing(RANDOM), recognised=30))


def test_a_person_or_a_pose_that_is_seldom_found():
    (step,) = steps(extraction={"frames_with_person": 40, "pose_frames_kept": 30})
    assert "found in only 40% of frames" in step
    (step,) = steps(extraction={"pose_frames_kept": 30})
    assert "kept in only 30% of frames" in step


def test_classes_with_too_few_samples():
    truth = truth_of(["abababz"] * 6)
    is_rare = truth.answers() == truth.labels.index("z")
    (step,) = steps(truth, right_where(truth, ~is_rare))
    assert "too few samples of z (6). Mistakes on them cost 16.7 points" in step
    assert steps(truth) == []
    common = truth_of(["abababz"] * 12)
    assert steps(common, right_where(common, np.tile(~is_rare, 2))) == []


def test_a_graph_with_more_nodes_than_there_are_objects():
    objects = np.array([2] * 404 + [4])
    (step,) = steps(K=5, objects=objects)
    assert "only 1 of 405 frames" in step
    assert "graph.K=3" in step
    assert steps(K=3, objects=objects) == steps(K=1, objects=objects * 0) == []


@pytest.mark.parametrize(("pose", "advised"), [(0.0, True), (0.3, False)])
def test_a_branch_that_adds_nothing(pose, advised):
    said = steps(branch_weights={"motion": 0.5, "pose": pose, "scene": 0.25, "appearance": 0.125})
    assert len(said) == advised
    assert all("from pose" in step and "model.branches=[motion,scene,appearance]" in step for step in said)


def test_there_are_at_most_three_steps():
    faults = {"extraction": {"frames_with_person": 10}, "branch_weights": {"pose": 0, "motion": 1}}
    said = steps(top=guessing(CYCLES), recognised=30, K=5, objects=np.zeros(9, int), **faults)
    assert [step.split()[0] for step in said] == ["Recognition,", "The", "graph.K"]

"""The forecaster, on made-up features whose rules are known."""

import pickle
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load, save

from weakant import params as parameters
from weakant.datasets.records import Dataset, Segment
from weakant.errors import WeakantError
from weakant.evaluation import metrics, timeline
from weakant.model.forecaster import Forecaster
from weakant.training import capacity
from weakant.training.forecasting import Forecasting
from weakant.training.runs import joined

KINDS = 4
QUICK = {"train": {"rounds": 1, "max_epochs": 15}, "graph": {"P": 1, "K": 2}}


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def kitchen(videos=10, length=30, tested=2):
    """Steps of 1 s. The next action is one up or one down, by which object is there.

    `flow` shows the action and the time left, `nodes` the object, and `scene` only the video.
    """
    random = np.random.default_rng(0)
    segments, steps, rows = [], {}, []
    for v in range(videos):
        first, action = len(rows), v % KINDS
        split = "" if not tested else "test" if v >= videos - tested else "train"
        for _ in range(length):
            up, count, pause = random.integers(2), int(random.integers(2, 6)), int(random.random() < 0.3)
            start = len(rows) - first
            segments.append(
                Segment(
                    f"v{v}", start, start + count, f"a{action}", split=split, verb=action // 2, noun=action
                )
            )
            rows += [(v, action if k < count else KINDS, up, count + pause - k) for k in range(count + pause)]
            action = (action + (1 if up else -1)) % KINDS
        steps[f"v{v}"] = range(first, len(rows))
    video, current, up, left = np.array(rows).T
    shown = {
        "flow": np.column_stack([np.eye(KINDS + 1)[current], left / 2]),
        "scene": 3 + random.normal(size=(videos, 24))[video],
        "nodes": random.normal(size=(3, 8))[np.stack([0 * up, 1 + up], 1)][:, None],
    }
    features = {name: torch.tensor(x + random.normal(0, 0.1, x.shape)).half() for name, x in shown.items()}
    features["boxes"] = torch.tensor([[0.0, 0, 9, 9], [9, 9, 12, 12]]).repeat(len(rows), 1, 1, 1)
    features["mask"] = torch.ones(len(rows), 1, 2, dtype=torch.bool)
    return Dataset(segments), features, steps


def study_of(dataset, features, steps, *layers, damaged=None):
    return Forecasting(parameters.check(QUICK, *layers), dataset, features, steps, 1.0, damaged)


def scores_of(study, runs):
    found, truth = joined(runs), metrics.Truth.of(study.dataset, study.params.task)
    steps = timeline.ScoredSteps.of(truth, found, study.grid, study.steps, study.damaged)
    scores = {
        head: metrics.score(truth, head, found[head], found[f"{head}_probability"]) for head in truth.classes
    }
    return scores | timeline.score(steps, found) | metrics.score_baselines(truth)


def part(features, rows):
    return {name: x[rows.start : rows.stop] for name, x in features.items()}


def weights(study, fold=0):
    return save(study.fit(study.folds[fold].train, 0)[0].state_dict())


@pytest.fixture(scope="module")
def trained():
    study = study_of(*kitchen())
    runs = [pickle.loads(pickle.dumps(study.run(0, 0)))]
    return study, runs, study.final(runs)


def test_it_learns_the_action_the_cue_and_the_time_left(trained):
    scores = scores_of(*trained[:2])
    assert scores["now"]["mean_recall"] > 95
    assert scores["next"]["markov_top1"] < 65
    assert min(scores[name]["top1"] for name in ("next", "action", "verb", "noun")) > 90
    assert scores["next"]["calibration_error"] < 8
    assert scores["wait"]["error_s"] < 0.5 * scores["wait"]["baseline_error_s"]


def test_the_branches_that_show_the_action_or_the_cue_outweigh_the_others(trained):
    weights = trained[2].weights_by_branch()
    assert weights["scene"] < 0.05 * sum(weights.values()) < min(weights["motion"], weights["appearance"])


def test_with_noise_for_features_it_falls_back_on_the_frequencies():
    random = np.random.default_rng(0)
    segments = [
        Segment(f"v{v:02}", n, n + 1, str(label), split="train" if v < 4 else "test")
        for v in range(24)
        for n, label in enumerate(random.choice(5, 11, p=[0.5, 0.2, 0.15, 0.1, 0.05]))
    ]
    steps = {f"v{v:02}": range(11 * v, 11 * v + 11) for v in range(24)}
    study = study_of(Dataset(segments), {"flow": torch.tensor(random.normal(size=(264, 64)))}, steps)
    scores = scores_of(study, [study.run(0, 0)])
    assert scores["action"]["top1"] > scores["majority"]["top1"] - 3


def test_a_saved_model_run_step_by_step_gives_the_scored_answers(trained):
    study, runs, model = trained
    loaded = Forecaster(model.params, model.actions, model.sizes, model.step_s)
    loaded.load_state_dict(load(save(model.state_dict())))
    rows, state, singly, sizes = study.steps["v8"], None, [], set()
    for row in rows:
        forecast, state = loaded(part(study.features, range(row, row + 1)), state)
        singly.append(forecast)
        sizes.add(len(pickle.dumps(state)) // 1000)
    at_once, _ = model(part(study.features, rows))
    for whole, *steps in zip(at_once, *singly, strict=True):
        torch.testing.assert_close(torch.cat(steps), whole, atol=1e-5, rtol=0)
    assert max(sizes) - min(sizes) <= 1
    np.testing.assert_array_equal(runs[0].timeline["next"][: len(rows)], at_once.next.argmax(1))


def test_the_named_action_is_never_next_even_on_nonsense(trained):
    study, _, model = trained
    features = part(study.features, range(200)) | {"flow": torch.randn(200, KINDS + 2) / 3}
    forecast, _ = model(features)
    assert (forecast.current.argmax(1) != forecast.next.argmax(1)).all()
    for chances in forecast.current, forecast.next:
        torch.testing.assert_close(chances.sum(1), torch.ones(200))


def test_a_single_step_without_a_past_is_answered(trained):
    study, _, model = trained
    right = []
    for sample in (study.seen[i] for i in study.folds[0].test):
        row = study.row_of(sample)
        forecast, _ = model(part(study.features, range(row, row + 1)))
        right.append(model.actions[forecast.next.argmax()].label == study.segments[sample.target].label)
    assert np.mean(right) > 0.85


def test_a_new_video_is_familiar_and_another_scene_is_not(trained):
    study, _, model = trained
    features = part(study.features, study.steps["v9"])
    assert model(features)[0].familiar.all()
    assert not model(features | {"scene": torch.randn(features["scene"].shape)})[0].familiar.any()


@pytest.mark.parametrize(("videos", "fold"), [(3, 0), (1, 2)])
def test_nothing_of_a_test_split_shapes_the_model(videos, fold):
    dataset, features, steps = kitchen(videos, 30 // videos, tested=0)
    study = study_of(dataset, features, steps, {"train": {"max_epochs": 2}})
    segments, changed = list(dataset.segments), {name: x.clone() for name, x in features.items()}
    for i in study.folds[fold].test:
        rows = steps[segments[i].video][segments[i].start : segments[i].stop]
        for name in "flow", "scene", "nodes", "boxes":
            changed[name][rows.start : rows.stop] += 5
        other = (segments[i].noun + 2) % KINDS  # still unlike its neighbours
        segments[i] = segments[i]._replace(label=f"a{other}", verb=other // 2, noun=other)
    other = study_of(Dataset(segments), changed, steps, {"train": {"max_epochs": 2}})
    assert weights(study, fold) == weights(other, fold)
    assert weights(study, fold - 1) != weights(other, fold - 1)


def test_damaged_steps_are_neither_learned_nor_scored():
    dataset, features, steps = kitchen(5, 8, tested=1)
    damaged = np.isin(np.arange(len(features["flow"])), [*range(5, 12), *steps["v4"][3:]])
    flow = features["flow"]
    studies = [
        study_of(dataset, {"flow": x}, steps, damaged=damaged)
        for x in (flow, flow.masked_fill(torch.tensor(damaged)[:, None], 9))
    ]
    assert weights(studies[0]) == weights(studies[1])
    found, truth = (
        joined([studies[0].run(0, 0)]),
        metrics.Truth.of(dataset, studies[0].params.task),
    )
    scored = timeline.ScoredSteps.of(truth, found, studies[0].grid, steps, damaged)
    assert found["timeline_row"][scored.place].tolist() == list(steps["v4"][:3])


def test_a_sample_is_read_before_its_window_ends_and_else_gets_the_prior():
    segments = [
        Segment(f"v{v}", start, stop, label, split="train" if v else "test")
        for v in range(5)
        for start, stop, label in [(0, 0.5, "a"), (0.5, 3.9, "b"), (3.9, 6, "c"), (6, 8, "b"), (8, 9, "c")]
    ]
    steps = {f"v{v}": range(9 * v, 9 * v + 9) for v in range(5)}
    data = Dataset(segments), {"flow": torch.randn(45, 4)}, steps
    study, gap = study_of(*data), study_of(*data, {"task": {"protocol": "gap"}})
    assert [study.row_of(sample) for sample in study.seen[:4]] == [-1, 2, 5, 7]
    assert [gap.row_of(sample) for sample in gap.seen[:5]] == [-1, -1, 1, 4, 6]
    classes, chances = study.run(0, 0).top["action"]
    assert classes[0].tolist() == [2, 1, -1, -1, -1]  # no training step shows `a`
    np.testing.assert_allclose(chances[0, :2], [2 / 3, 1 / 3], atol=1e-6)


def test_too_coarse_a_step_is_explained():
    dataset, features, steps = kitchen(3, 2, tested=1)
    segments = [s._replace(start=s.start / 100, stop=s.stop / 100) for s in dataset.segments]
    with pytest.raises(WeakantError, match=r"lower timeline\.step_s"):
        study_of(replace(dataset, segments=segments), features, steps).run(0, 0)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere, runs are never side by side")
def test_large_runs_take_turns_where_memory_is_short(monkeypatch):
    monkeypatch.setattr(capacity, "cores", lambda: 8)
    monkeypatch.setattr(capacity.os, "sysconf", {"SC_PHYS_PAGES": 1 << 22, "SC_PAGE_SIZE": 4096}.get)  # 16 GB
    runtime = parameters.check().runtime
    assert capacity.runs_at_a_time(runtime, 4000, 10) == 8
    assert capacity.runs_at_a_time(runtime, 140_000, 2513) == 1

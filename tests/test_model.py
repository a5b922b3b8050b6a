import itertools

import numpy as np
import pytest
import torch

from tests.support import synthetic
from tests.support.projects import PAPER, settings
from weakant import WeakantError
from weakant.datasets.records import Dataset
from weakant.model import saving
from weakant.model.graph_attention import Appearance
from weakant.model.network import Network
from weakant.model.readout import Readout
from weakant.training import submission
from weakant.training.fitting import best_epoch, calibrate
from weakant.training.rounds import run_all

PUBLISHED = {"graph.residual": False, "graph.geometry": False}
MOTION = PAPER | {"model.branches": ["motion"], "task.target": "next", "train.rounds": 1, "train.lr": 0.01}
MASK = torch.tensor([[[1, 1, 1, 1], [1, 1, 0, 0]], [[1, 0, 0, 0], [1, 1, 1, 0]]]).bool()


def batch():
    torch.manual_seed(0)
    corners = torch.rand(2, 2, 4, 2) * 100
    boxes = torch.cat([corners, corners + 20], -1)
    return {
        "nodes": torch.randn(2, 2, 4, 6),
        "boxes": boxes,
        "mask": MASK,
        "flow": torch.randn(2, 5),
        "pose": torch.rand(2, 3),
    }


def attend(h, layer):
    """a_ij = softmax_j(LeakyReLU_0.2(w . [W h_i || W h_j])), h_i' = ELU(sum_j a_ij W h_j)."""
    W = layer.lin.weight.detach().numpy()
    w = torch.cat([layer.att_dst.flatten(), layer.att_src.flatten()]).detach().numpy()
    e = np.array([[w @ np.concatenate([W @ hi, W @ hj]) for hj in h] for hi in h])
    a = np.exp(np.where(e > 0, e, 0.2 * e))
    a /= a.sum(1, keepdims=True)
    mixed = a @ h @ W.T
    return np.where(mixed > 0, mixed, np.expm1(mixed)), a


def dense(fc, x):
    return np.maximum(fc[0].weight.detach().numpy() @ x + fc[0].bias.detach().numpy(), 0)


@pytest.mark.parametrize("frames", ["fc", "mean", "max"])
@pytest.mark.parametrize("nodes", ["fc", "person"])
def test_the_graph_follows_the_papers_equations_with_masked_nodes(nodes, frames):
    fusion = {"graph.P": 2, "graph.K": 4, "graph.node_fusion": nodes, "graph.frame_fusion": frames}
    features, branch = batch(), Appearance(6, settings(PUBLISHED | fusion).graph).eval()
    with torch.no_grad():
        ours, (attention, _) = branch(features), branch.explain(features)
    for b in range(2):
        fused = []
        for p in range(2):
            h, first = attend(features["nodes"][b, p][MASK[b, p]].numpy(), branch.layers[0])
            h, second = attend(h, branch.layers[1])
            padded = np.pad(h, ((0, 4 - len(h)), (0, 0)))
            fused.append(dense(branch.over_nodes, padded.ravel()) if nodes == "fc" else h[0])
            expected = np.pad((first[0] + second[0]) / 2, (0, 4 - len(h)))
            np.testing.assert_allclose(attention[b, p], expected, atol=1e-5)
        pool = {"mean": np.mean, "max": np.max}.get(frames)
        expected = pool(fused, axis=0) if pool else dense(branch.over_frames, np.ravel(fused))
        np.testing.assert_allclose(ours[b], expected, atol=1e-5)


@pytest.mark.parametrize("changes", [{}, PUBLISHED, {"graph.relation": "concat"}])
def test_masked_nodes_change_nothing_and_real_ones_do(changes):
    features, branch = (batch(), Appearance(6, settings({"graph.P": 2, "graph.K": 4} | changes).graph).eval())
    before = branch(features)
    features["nodes"][~MASK], features["boxes"][~MASK] = 50, 0
    assert torch.equal(branch(features), before)
    features["nodes"][0, 0, 3] += 1
    assert not torch.equal(branch(features)[0], before[0])


def test_any_subset_of_branches_reads_just_its_own_features():
    inputs = {"motion": ["flow"], "appearance": ["nodes", "boxes", "mask"], "pose": ["pose"]}
    for subset in (s for n in (1, 2, 3) for s in itertools.combinations(inputs, n)):
        features = {name: batch()[name] for branch in subset for name in inputs[branch]}
        params = settings(PAPER | {"model.branches": list(subset), "graph.P": 2, "graph.K": 4})
        sizes = {name: x.shape[-1] for name, x in features.items()}
        network = Network(params, "flow", sizes, {"action": 7})
        branches, fused = network.encode(features)
        network(fused[:, None])["action"].square().sum().backward()
        assert branches.shape == (2, 128 * len(subset))
        assert all(weight.grad.any() for weight in network.parameters())


def cycling(videos=8, length=12):
    return (np.arange(videos)[:, None] + np.arange(length)) % 4


def final_state(params, dataset, flow):
    study = synthetic.study_of(params, dataset, flow=flow)
    return study.final(run_all(study)).state_dict()


def same(state, other):
    return all(torch.equal(state[name], other[name]) for name in state)


@pytest.mark.parametrize("changes", [{}, {"model.sequence": "history"}, {"task.protocol": "gap"}])
def test_nothing_on_the_test_side_shapes_the_model(changes):
    params, labels = settings(MOTION | {"train.max_epochs": 4} | changes), cycling()
    flow = synthetic.showing(labels)
    state = final_state(params, synthetic.dataset_of(labels), flow)
    labels[-2:], flow[-24:] = np.arange(-12, 12).reshape(2, 12), 99
    assert same(state, final_state(params, synthetic.dataset_of(labels), flow))
    flow[:72] *= 2
    assert not same(state, final_state(params, synthetic.dataset_of(labels), flow))


def test_a_class_that_training_never_saw_counts_as_wrong():
    labels = cycling()
    flow = synthetic.showing(labels)
    assert synthetic.top1(settings(MOTION), synthetic.dataset_of(labels), flow=flow) == 100
    labels[-1, 1:] = 9
    assert synthetic.top1(settings(MOTION), synthetic.dataset_of(labels), flow=flow) == 50


def test_runs_repeat_whether_they_share_a_process_or_not_and_rounds_differ():
    labels = cycling()
    params = settings(MOTION | {"train.rounds": 2, "train.max_epochs": 3})
    study = synthetic.study_of(params, synthetic.dataset_of(labels), flow=synthetic.showing(labels))
    runs = run_all(study)
    assert runs[1].curves == study.run(0, 1).curves != runs[0].curves


def test_training_stops_early_when_there_is_nothing_to_learn():
    labels = np.random.default_rng(0).integers(4, size=(8, 12))
    flow = synthetic.showing(labels, noise=5)
    (curve,) = synthetic.study_of(settings(MOTION), synthetic.dataset_of(labels), flow=flow).run(0, 0).curves
    assert len(curve) == best_epoch(curve) + 20 < 30


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_diverging_loss_is_an_error(optimizer):
    params, labels = settings(MOTION | {"train.lr": 50.0, "train.optimizer": optimizer}), cycling()
    with pytest.raises(WeakantError, match=r"diverged.*lower train\.lr"):
        synthetic.top1(params, synthetic.dataset_of(labels), flow=synthetic.showing(labels))


def test_calibration_undoes_overconfidence():
    torch.manual_seed(0)
    logits = torch.randn(4000, 5)
    truth = torch.multinomial(logits.softmax(-1), 1)[:, 0]
    assert calibrate(3 * logits, truth) == pytest.approx(3, rel=0.1)


@pytest.mark.parametrize("sequence", ["history", "contexts"])
def test_sequence_models_learn_a_rule_on_the_action_before(sequence):
    random = np.random.default_rng(0)
    pairs = random.integers(4, size=(24, 1, 2))
    labels = ((pairs + np.arange(10)[:, None]) % 4).reshape(24, 20)  # one more than the one before
    dataset, flow = synthetic.dataset_of(labels, tested=6), synthetic.showing(labels)
    assert synthetic.top1(settings(MOTION), dataset, flow=flow) < 50
    assert synthetic.top1(settings(MOTION | {"model.sequence": sequence}), dataset, flow=flow) > 90


def test_only_the_improved_graph_learns_which_object_is_nearest():
    dataset, features = synthetic.nearest_object_task()
    changes = MOTION | {"model.branches": ["appearance"], "graph.P": 1, "graph.K": 5, "train.lr": 0.001}
    assert synthetic.top1(settings(changes), dataset, **features) >= 90
    assert synthetic.top1(settings(changes | PUBLISHED), dataset, **features) < 60


def test_a_codebook_of_motion_words_is_learned():
    labels = cycling()
    descriptors = np.zeros((labels.size, 6, 16), np.uint8)
    descriptors[:, :4] = (synthetic.showing(labels).clip(0, 1) * 255)[:, None]
    params = settings(MOTION | {"motion.modality": "mbh", "motion.words": 12})
    assert synthetic.top1(params, synthetic.dataset_of(labels), mbh=descriptors) == 100


@pytest.fixture(scope="module")
def with_parts():
    """Verbs and nouns, two streams, and a last video that has no labels."""
    labels = cycling()
    segments = [
        s._replace(verb=int(s.label) // 2, noun=int(s.label) % 2)
        if s.video != "v007"
        else s._replace(label="", split="seen")
        for s in synthetic.dataset_of(labels).segments
    ]

    def train(**changes):
        params = settings(
            MOTION | {"motion.modality": "both", "train.verb_weight": 1.0, "train.max_epochs": 3} | changes
        )
        flow = synthetic.showing(labels)
        study = synthetic.study_of(params, Dataset(segments), flow=flow, rgb=-flow)
        return study, study.final(run_all(study))

    return train


def test_streams_are_averaged_nouns_are_summed_and_no_window_gives_the_prior(with_parts):
    study, model = with_parts()
    rows = np.array([[3], [4], [-1]])
    each = [net(net.encode(study.features)[1][3:5, None])["action"].softmax(-1) for net in model.networks]
    model.temperature.fill_(1)
    found = model.probabilities(study.features, rows)
    assert torch.allclose(found["action"][:2], sum(each) / 2, atol=1e-5)
    assert torch.allclose(found["noun"], found["action"].view(3, 2, 2).sum(1))
    counts = np.bincount(cycling()[:6, 1:].ravel())
    assert found["action"][2].tolist() == pytest.approx(counts / counts.sum())


def test_a_submitted_uid_is_never_scored_from_its_own_frames(with_parts):
    uids = range(84, 96)
    assert submission.rows_for(with_parts()[0], uids)[:, 0].tolist() == [-1, *range(84, 95)]
    study, _ = with_parts(**{"task.protocol": "gap"})
    assert submission.rows_for(study, uids)[:, 0].tolist() == [-1, -1, *range(84, 94)]


def test_a_saved_model_loads_whole_and_a_damaged_one_is_named(with_parts, tmp_path):
    _, model = with_parts()
    saving.save_model(tmp_path, saving.Saved(model, {}, {}))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "model.safetensors"]
    assert same(model.state_dict(), saving.load_model(tmp_path)[0].state_dict())
    tensors = bytearray((tmp_path / "model.safetensors").read_bytes())
    tensors[-5000] ^= 1  # one bit of one weight
    (tmp_path / "model.safetensors").write_bytes(tensors)
    with pytest.raises(WeakantError, match=r"is damaged: model\.safetensors is not as it was written"):
        saving.load_model(tmp_path)
    torch.save(model.state_dict(), tmp_path / "model.safetensors")  # a pickle is never opened
    with pytest.raises(WeakantError, match="is damaged"):
        saving.load_model(tmp_path)
    (tmp_path / "model.json").write_text('{"format": 3}')
    with pytest.raises(WeakantError, match=r"model\.json has format version 3"):
        saving.load_model(tmp_path)


@pytest.mark.parametrize("visible", [True, False])
def test_the_wait_is_read_from_the_window_only_if_it_shows_there(visible):
    torch.manual_seed(0)
    current, progress = torch.arange(400) % 2, torch.rand(400)
    wait_s = 10 * current + 4 * progress
    x = torch.randn(400, 60)
    x[:, :10] += 6 * current[:, None]
    x[:, 10:20] += 10 * progress[:, None] * visible
    readout = Readout(60, 2)
    readout.fit(x[:100], current[:100], wait_s[:100])
    probabilities, expected_s = readout(x[100:])
    assert torch.equal(probabilities.argmax(1), current[100:])
    assert (expected_s - wait_s[100:]).abs().mean() < (0.4 if visible else 1.15)  # guessing the middle: 1

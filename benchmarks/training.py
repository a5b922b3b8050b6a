"""Twenty rounds on synthetic features of MPII's and EPIC-55's sizes, beside GATConv with PyG's loader."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader
from torch_geometric.nn import GATConv

from benchmarks.timing import Row, timed
from benchmarks.usual import DEVICE
from benchmarks.weights import Weights
from tests.support import synthetic
from weakant import params
from weakant.datasets import folds
from weakant.model.inputs import Standardise
from weakant.model.layers import fc
from weakant.params import Params
from weakant.scaffold import presets
from weakant.training.cross_validation import CrossValidation
from weakant.training.rounds import run_all

SIZES = {"mpii": (44, 128, 65, 4), "epic55": (272, 104, 2513, 3)}  # videos, segments, classes, epochs


def rounds(_: Path, __: Weights) -> Iterator[Row]:
    for name, (videos, length, classes, epochs) in SIZES.items():
        values = presets.nest(presets.for_new_project(presets.Source(name), None, Path()))
        settings = params.check(values, {"train": {"max_epochs": epochs}, "task": {"target": "next"}})
        study = _study(settings, videos, length, classes)
        answers = study.examples.action[study.folds[0].test]
        fast, runs = timed(partial(_ours, study), repeats=1)
        ours = [100 * np.mean(run.top["action"][0][:, 0] == answers) for run in runs]
        slow, theirs = timed(partial(_usual, study), repeats=1)
        scores = (f"{np.mean(top1):.1f} ± {np.std(top1):.1f}" for top1 in (ours, theirs))
        check = "top-1 {}; baseline {}".format(*scores)
        count = settings.train.rounds * epochs
        yield Row(
            f"training 20 rounds, {name} size, epochs: {epochs}", "epochs", count / slow, count / fast, check
        )


def _study(settings: Params, videos: int, length: int, classes: int) -> CrossValidation:
    """Classes are Zipf-distributed, and each feature is its next class's pattern plus noise."""
    random, P, K = np.random.default_rng(0), settings.graph.P, settings.graph.K
    weights = 1 / np.arange(1, classes + 1)
    labels = random.choice(classes, (videos, length), p=weights / weights.sum())
    labels.flat[:classes] = np.arange(classes)
    following = torch.tensor(np.roll(labels, -1, 1).ravel())
    dataset = synthetic.dataset_of(labels, tested=videos // 7)
    if settings.train.verb_weight:
        dataset = replace(
            dataset,
            segments=[
                s._replace(verb=int(s.label) % 125, noun=int(s.label) // 125) for s in dataset.segments
            ],
        )

    def noisy(*shape: int) -> torch.Tensor:
        pattern = torch.randn(classes, *[1] * (len(shape) - 1), shape[-1]).half()
        return (torch.randn(len(following), *shape, dtype=torch.half) + pattern[following]) / 2**0.5

    torch.manual_seed(0)
    features = {
        "flow": noisy(1024),
        "nodes": noisy(P, K, 2048),
        "mask": torch.ones(len(following), P, K, dtype=torch.bool),
    }
    features |= {"pose": noisy(260)} if settings.model.uses("pose") else {}
    study = synthetic.study_of(settings, dataset, **features)
    study.device = torch.device(DEVICE)
    return study


def _ours(study: CrossValidation) -> list:
    torch.set_num_threads(1)
    with torch.enable_grad():
        return run_all(study)


class Usual(nn.Module):
    def __init__(self, p: Params, classes: int) -> None:
        super().__init__()
        self.P, self.K, self.posed = p.graph.P, p.graph.K, p.model.uses("pose")
        self.first, self.second = (
            GATConv(n, 128, dropout=0.2, bias=False, add_self_loops=False) for n in (2048, 128)
        )
        self.nodes = fc(self.K * 128, 128) if p.graph.node_fusion == "fc" else None
        self.frames, self.motion, self.pose = fc(self.P * 128, 128), fc(1024, 128), fc(260, 128)
        self.fuse = nn.Sequential(fc(128 * (2 + self.posed), p.model.width), nn.Dropout(p.model.dropout))
        self.action, self.verb = nn.Linear(p.model.width, classes), nn.Linear(p.model.width, 125)

    def forward(self, batch: Data) -> torch.Tensor:
        h = nn.functional.elu(self.first(batch.x, batch.edge_index))
        h = nn.functional.elu(self.second(nn.functional.dropout(h, 0.2, self.training), batch.edge_index))
        h = h.view(-1, self.P, self.K, 128)
        frames = self.nodes(h.flatten(2)) if self.nodes else h[:, :, 0]
        branches = [self.motion(batch.flow), self.frames(frames.flatten(1))]
        return self.fuse(torch.cat(branches + ([self.pose(batch.pose)] if self.posed else []), -1))


def _usual(study: CrossValidation) -> list[float]:
    """The same model, samples and epochs, with a held-out check after each as ours has."""
    p, fold, features = study.params, study.folds[0], study.features
    blocks = torch.block_diag(*[torch.ones(p.graph.K, p.graph.K)] * p.graph.P)
    edges = blocks.nonzero().T
    verbs = torch.tensor([action.verb for action in study.actions], device=DEVICE)
    features = dict(features)
    for name in features.keys() - {"mask"}:  # standardised once, where ours does so at each step
        standardise = Standardise(features[name].shape[-1])
        standardise.adapt(features[name][torch.randperm(len(features[name]))[:1024]].flatten(0, -2))
        features[name] = standardise(features[name])
    graphs = [
        Data(
            features["nodes"][i].flatten(0, 1).float(),
            edges,
            y=int(target),
            **{name: features[name][i : i + 1].float() for name in ("flow", "pose") if name in features},
        )
        for i, target in enumerate(study.examples.action)
    ]
    samples, scores = fold.train[study.examples.action[fold.train] >= 0], []

    def top1(model: Usual, chosen: np.ndarray) -> float:
        batches = (batch.to(DEVICE) for batch in DataLoader([graphs[i] for i in chosen], 256))
        return (
            100
            * sum(int((model.action(model.eval()(b)).argmax(-1) == b.y).sum()) for b in batches)
            / len(chosen)
        )

    for seed in range(p.train.rounds):
        torch.manual_seed(seed)
        held = folds.hold_out(study.segments, samples, p.train.holdout, seed)
        model = Usual(p, len(study.actions)).to(DEVICE)
        optimizer = torch.optim.SGD(model.parameters(), p.train.lr, p.train.momentum)
        for _ in range(p.train.max_epochs):
            for batch in DataLoader([graphs[i] for i in samples[~held]], p.train.batch_size, shuffle=True):
                with torch.enable_grad():
                    fused = model.train()(batch.to(DEVICE))
                    loss = p.train.action_weight * nn.functional.cross_entropy(model.action(fused), batch.y)
                    if p.train.verb_weight:
                        loss = loss + nn.functional.cross_entropy(model.verb(fused), verbs[batch.y])
                    optimizer.zero_grad()
                    loss.backward()
                optimizer.step()
            top1(model, samples[held])
        scores.append(top1(model, fold.test))
    return scores

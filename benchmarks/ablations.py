"""What each part of the paper's model adds, on a project with `model.sequence: none` after `dvc repro`.

python -m benchmarks.ablations PROJECT
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np

from weakant.evaluation import metrics
from weakant.experiments.runner import Changes, changed
from weakant.pipeline import train
from weakant.pipeline.project import Project, as_ingested
from weakant.training.rounds import run_all
from weakant.training.runs import joined

VARIANTS: dict[str, Changes] = {
    "full model": {},
    "motion alone": {"model.branches": ["motion"]},
    "appearance alone": {"model.branches": ["appearance"]},
    "pose alone": {"model.branches": ["pose"]},
    "without motion": {"model.branches": ["appearance", "pose"]},
    "object nodes blanked": {"graph.K": 1},
    "the paper's graph": {"graph.residual": False, "graph.geometry": False},
    "history model": {"model.sequence": "history"},
    "history, the paper's graph": {
        "model.sequence": "history",
        "graph.residual": False,
        "graph.geometry": False,
    },
}
SHUFFLES = 5


def top1(project: Project, changes: Changes, shuffle: int | None = None) -> float:
    """Held-out top-1. With `shuffle`, the targets that training sees are permuted by that seed."""
    project = replace(project, params=changed(project.params, changes))
    study, truth = train.prepare(project), metrics.Truth.of(project.dataset(), project.params.task)
    if shuffle is not None:
        targets = study.examples.action
        targets[targets >= 0] = np.random.default_rng(shuffle).permutation(targets[targets >= 0])
    found = joined(run_all(study))
    return metrics.score(truth, "action", found["action"], found["action_probability"])["top1"]


def open_project(name: str) -> Project:
    return as_ingested(Path(name).resolve())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("project", type=open_project)
    project = parser.parse_args().project
    truth = metrics.Truth.of(project.dataset(), project.params.task)
    for name, scores in metrics.score_baselines(truth).items():
        print(f"{name + ' baseline':<30}{scores['top1']:6.1f}")
    for name, changes in VARIANTS.items():
        print(f"{name:<30}{top1(project, changes):6.1f}", flush=True)
    shuffled = [top1(project, {}, seed) for seed in range(SHUFFLES)]
    print(f"{'shuffled targets':<30}{np.mean(shuffled):6.1f}")


if __name__ == "__main__":
    main()

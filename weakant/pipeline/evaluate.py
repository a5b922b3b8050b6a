"""The eval stage: metrics, plots, per-sample predictions and the report."""

from collections import Counter
from typing import Any

import numpy as np

from weakant.datasets.grid import Grid
from weakant.evaluation import metrics, report, timeline
from weakant.evaluation.metrics import Truth
from weakant.evaluation.spreadsheet import as_csv
from weakant.features.artifacts import read_features
from weakant.files import read_json, write_json, write_text
from weakant.pipeline import health, store
from weakant.pipeline.pictures import Pictures
from weakant.pipeline.project import Project

_PLOTTED_CLASSES = 25  # the commonest; a larger confusion matrix cannot be read


def run(project: Project) -> None:
    store.Artifact(project.data, read_json(project.data / "train" / store.INDEX)).verified()
    predictions = read_features(project.data / "train" / "predictions.h5")
    truth = Truth.of(project.dataset(), project.params.task, predictions["left_out"].tolist())
    scores: dict[str, Any] = {
        head: metrics.score(truth, head, predictions[head], predictions[f"{head}_probability"])
        for head in truth.classes
    }
    if project.params.model.on_grid:
        scores["timeline"] = timeline.score(scored_steps(project, truth, predictions), predictions)
    parts = {head: metrics.score_baselines(truth, head) for head in truth.classes if head != "action"}
    networks = read_json(project.data / "model" / "model.json")["networks"]
    scores |= {
        "baseline": {**metrics.score_baselines(truth), **parts},
        "samples": len(truth.samples),
        "extraction": health.measure(project, predictions),
        "models": {name: network["title"] for name, network in networks.items()},
    }
    write_json(project.folder / "metrics" / "eval.json", scores, indent=2)
    write_text(project.folder / "metrics" / "curves.csv", _curves(project))
    write_text(project.folder / "metrics" / "confusion.csv", _confusion(truth, predictions))
    out = project.data / "eval"
    # With a byte order mark, Excel reads the labels as UTF-8.
    write_text(out / "predictions.csv", "\ufeff" + _table(truth, predictions))
    cautions = health.cautions(project, predictions)
    pictures = Pictures(project, truth, predictions["attention"])
    write_text(out / "report.html", report.render(truth, predictions, scores, pictures, cautions))

    action, baseline = scores["action"], scores["baseline"]
    print(
        f"top-1 {action['top1']:.1f} ± {action['top1_std']:.1f}, top-5 {action['top5']:.1f} on "
        f"{scores['samples']} samples (top-1 of majority {baseline['majority']['top1']:.1f}, "
        f"of Markov {baseline['markov']['top1']:.1f})"
    )
    if "next" in (steps := scores.get("timeline", {})):
        print(
            f"at every step: current action {steps['now']['top1']:.1f}, next {steps['next']['top1']:.1f}; "
            f"the wait is off by {steps['wait']['error_s']:.2f} s "
            f"(the median by {steps['wait']['baseline_error_s']:.2f})"
        )
    print(*cautions, "report: data/eval/report.html", sep="\n")


def scored_steps(project: Project, truth: Truth, predictions: dict[str, np.ndarray]) -> timeline.Timeline:
    params, ends = project.params, predictions["steps"].cumsum().tolist()
    steps = dict(zip(project.windows(), map(range, [0, *ends], ends), strict=True))
    grid = Grid(truth.dataset.segments, params.timeline.step_s, params.task.target)
    return timeline.Timeline.of(truth, predictions, grid, steps, predictions["damaged"])


def _curves(project: Project) -> str:
    """Means over all runs. A run that has stopped counts with its last epoch."""
    runs = [np.array(run["epochs"]) for run in read_json(project.data / "train" / "curves.json")]
    longest = max(map(len, runs))
    mean = np.mean([np.pad(run, ((0, longest - len(run)), (0, 0)), "edge") for run in runs], axis=0)
    rows = ([epoch, *values] for epoch, values in enumerate(mean.round(4).tolist(), 1))
    return as_csv(["epoch", "train_loss", "held_out_loss", "held_out_top1"], rows)


def _confusion(truth: Truth, predictions: dict[str, np.ndarray]) -> str:
    answers, labels = truth.answers().tolist(), truth.labels
    names = {c: labels[c] for c, _ in Counter(answers).most_common(_PLOTTED_CLASSES)}
    pairs = zip(answers, predictions["action"][0, :, 0].tolist(), strict=True)
    return as_csv(["actual", "predicted"], sorted([names.get(c, "(other)") for c in pair] for pair in pairs))


def _table(truth: Truth, predictions: dict[str, np.ndarray]) -> str:
    """Each test sample with the first round's top five, and the share of rounds that were right."""
    labels = [*truth.labels, ""]
    top, probability = (predictions["action"], predictions["action_probability"][0].astype(float).round(4))
    shares = {
        f"{head}_top{k}": metrics.hits(predictions[head], truth.answers(head), k).mean(0).round(4)
        for head in truth.classes
        for k in (1, 5)
    }
    header = ["fold", *metrics.SAMPLE_COLUMNS]
    header += [f"{column}_{rank}" for rank in range(1, 6) for column in ("predicted", "probability")]
    rows = []
    for n, seen in enumerate(truth.seen[i] for i in truth.samples):
        row = [truth.folds[truth.fold[n]].name, *truth.describe(seen)]
        row += [cell for c, p in zip(top[0, n], probability[n], strict=True) for cell in (labels[c], p)]
        rows.append(row + [share[n] for share in shares.values()])
    return as_csv(header + list(shares), rows)

"""The eval stage: metrics, plots, per-sample predictions and the report."""

from collections import Counter
from typing import Any

import numpy as np

from weakant.datasets.grid import Grid
from weakant.evaluation import advice, history, metrics, report, timeline
from weakant.evaluation.metrics import Truth
from weakant.evaluation.moments import Moments
from weakant.evaluation.spreadsheet import as_csv
from weakant.evaluation.verdict import Verdict, shows_top5, with_interval
from weakant.features.artifacts import read_features
from weakant.files import read_json, write_json, write_text
from weakant.pipeline import health, store
from weakant.pipeline.pictures import Pictures
from weakant.pipeline.project import Project

_CURVE_COLUMNS = "epoch", "train_loss", "held_out_loss", "held_out_top1"
_PLOTTED_CLASSES = 25  # the commonest; a larger confusion matrix cannot be read


def run(project: Project) -> None:
    store.Artifact(project.data, read_json(project.data / "train" / store.INDEX)).verified()
    predictions = read_features(project.data / "train" / "predictions.h5")
    params, top = project.params, predictions["action"]
    truth = Truth.of(project.dataset(), params.task, predictions["left_out"].tolist())
    verdict, detected = Verdict.of(truth, top), health.detected(project)
    scores: dict[str, Any] = {"verdict": verdict.word}
    for head in truth.classes:
        scores[head] = metrics.score(truth, head, predictions[head], predictions[f"{head}_probability"])
    if params.model.on_grid:
        scored = scored_steps(project, truth, predictions)
        moments = Moments.of_steps(truth, scored, predictions, params.timeline.step_s)
        scores["timeline"] = timeline.score(scored, predictions)
        for group, bounds in moments.bounds().items():
            scores["timeline"][group] |= bounds
    else:
        moments = Moments.of_samples(truth, top)
    parts = {head: metrics.score_baselines(truth, head) for head in truth.classes if head != "action"}
    networks = read_json(project.data / "model" / "model.json")["networks"]
    scores |= {
        "baseline": {**metrics.score_baselines(truth), **parts},
        "over_majority": {"top1": round(verdict.gain.mean, 2), **verdict.gain.bounds("top1")},
        "order": {"top1": history.top1(truth)},
        "samples": len(truth.samples),
        "extraction": health.measure(project, predictions, detected),
        "models": {name: network["title"] for name, network in networks.items()},
    }
    curves, out = _curves(project), project.data / "eval"
    epochs = ([epoch, *values] for epoch, values in enumerate(curves.tolist(), 1))
    write_json(project.folder / "metrics" / "eval.json", scores, indent=2)
    write_text(project.folder / "metrics" / "curves.csv", as_csv(_CURVE_COLUMNS, epochs))
    write_text(project.folder / "metrics" / "confusion.csv", _confusion(truth, predictions))
    # With a byte order mark, Excel reads the labels as UTF-8.
    write_text(out / "predictions.csv", "\ufeff" + _table(truth, predictions))

    objects = detected.objects if params.model.uses("appearance") else detected.objects[:0]
    weights = read_json(project.data / "train" / "branch_weights.json") if params.model.on_grid else {}
    evidence = advice.Evidence(truth, top, scores, params.graph.K, objects, weights)
    steps, cautions = advice.next_steps(evidence), health.cautions(project, predictions)
    pictures = Pictures(project, truth, predictions["attention"])
    page = report.render(
        truth,
        predictions,
        scores,
        moments,
        curves,
        pictures,
        verdict=verdict.sentence,
        steps=steps,
        cautions=cautions,
    )
    write_text(out / "report.html", page)
    print(*_headline(truth, scores), *cautions, verdict.sentence, sep="\n")
    for number, step in enumerate(steps, 1):
        print(f"  {number}. {step}")
    print("report: data/eval/report.html")


def _headline(truth: Truth, scores: dict[str, Any]) -> list[str]:
    action, baseline = scores["action"], scores["baseline"]
    top5 = f", top-5 {with_interval(action, 'top5')}" if shows_top5(truth) else ""
    lines = [
        f"top-1 {with_interval(action, 'top1')}{top5} on {scores['samples']} samples; top-1 of majority "
        f"{baseline['majority']['top1']:.1f}, of Markov {baseline['markov']['top1']:.1f}"
    ]
    if "next" in (steps := scores.get("timeline", {})):
        lines.append(
            f"at every step: current action {with_interval(steps['now'], 'top1')}, "
            f"next {with_interval(steps['next'], 'top1')}; the wait is off by "
            f"{with_interval(steps['wait'], 'error_s', 2)} s, "
            f"the median by {steps['wait']['baseline_error_s']:.2f}"
        )
    return lines


def scored_steps(project: Project, truth: Truth, predictions: dict[str, np.ndarray]) -> timeline.ScoredSteps:
    params, ends = project.params, predictions["steps"].cumsum().tolist()
    steps = dict(zip(project.windows(), map(range, [0, *ends], ends), strict=True))
    grid = Grid(truth.dataset.segments, params.timeline.step_s, params.task.target)
    return timeline.ScoredSteps.of(truth, predictions, grid, steps, predictions["damaged"])


def _curves(project: Project) -> np.ndarray:
    """Means over all runs. A run that has stopped counts with its last epoch."""
    runs = [np.array(run["epochs"]) for run in read_json(project.data / "train" / "curves.json")]
    longest = max(map(len, runs))
    mean = np.mean([np.pad(run, ((0, longest - len(run)), (0, 0)), "edge") for run in runs], axis=0)
    return mean.round(4)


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
        row += [share[n] for share in shares.values()]
        rows.append([*row, truth.dataset.segments[seen.segment].subject])
    return as_csv([*header, *shares, "subject"], rows)

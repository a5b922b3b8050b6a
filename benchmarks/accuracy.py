"""The forecaster's held-out scores, with 95% intervals over videos, and what each of its parts adds.

python -m benchmarks.accuracy ballet=PROJECT salads=FOLD1,FOLD2,FOLD3,FOLD4,FOLD5 [--no-parts]

Each project is one that `dvc repro` has run in. Those of one name are pooled. Nothing is extracted or
written, and every variant is trained once on each fold.
"""

import argparse
import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from weakant import params
from weakant.evaluation import metrics
from weakant.evaluation.timeline import ScoredSteps
from weakant.model import forecaster, past
from weakant.model.recogniser import APPEARANCE
from weakant.pipeline import train
from weakant.pipeline.project import as_ingested
from weakant.training import order, reasoning
from weakant.training.forecasting import Forecasting
from weakant.training.rounds import run_all
from weakant.training.runs import joined

DRAWS = 1000
Outcomes = dict[str, dict[str, np.ndarray]]  # for `samples`, `now` and `next`: columns, one being `video`
PARTS: dict[str, Callable[[], AbstractContextManager]] = {
    "running means of the features": lambda: patch.object(forecaster, "VIEW_SPANS", (1.0, 1.0, 1.0)),
    "the earlier actions": lambda: patch.object(past, "MOST_REMEMBERED", 0),
    "the regularity of lengths": lambda: patch.object(order, "_SHAPES", (1.0, 1.0)),
    "the steady filter": lambda: patch.dict(forecaster._TRUSTS, steady=forecaster._TRUSTS["quick"]),
    "the confused copies": lambda: patch.object(reasoning, "_CONFUSION", (0, 0)),
}


def outcomes(study: Forecasting) -> Outcomes:
    """What the first round got right, sample by sample and step by step."""
    found = joined(run_all(study))
    truth = metrics.Truth.of(study.dataset, study.params.task, study.left_out)
    steps = ScoredSteps.of(truth, found, study.grid, study.steps, study.damaged)
    current, following, confidence, wait_s = (
        found[f"timeline_{name}"][0, steps.place]
        for name in ("current", "next", "next_probability", "wait_s")
    )
    answers, labels, timed = truth.answers(), steps.labels, steps.labels.next >= 0
    names = np.array([*truth.labels, ""])
    ahead = {
        "video": steps.video,
        "model": following == labels.next,
        "baseline": steps.majority_next == labels.next,
        "confidence": confidence,
        "model_error_s": np.abs(wait_s - labels.wait_s),
        "baseline_error_s": np.abs(steps.median_wait_s - labels.wait_s),
    }
    return {
        "samples": {
            "video": np.array([study.segments[i].video for i in truth.samples]),
            "model": found["action"][0, :, 0] == answers,
            "baseline": truth.baseline_guesses()["majority"][:, 0] == answers,
        },
        "now": {
            "video": steps.video,
            "label": names[labels.current],
            "model": current == labels.current,
            "baseline": steps.majority_now == labels.current,
        },
        "next": {name: column[timed] for name, column in ahead.items()},
    }


class Measure(NamedTuple):
    table: str
    of: Callable[[dict[str, np.ndarray], str], float]  # from the columns, for `model` or `baseline`
    has_baseline: bool = True


MEASURES = {
    "action.top1": Measure("samples", lambda c, who: 100 * c[who].mean()),
    "now.top1": Measure("now", lambda c, who: 100 * c[who].mean()),
    "now.mean_recall": Measure("now", lambda c, who: float(metrics.mean_of_means(c[who], c["label"]))),
    "next.top1": Measure("next", lambda c, who: 100 * c[who].mean()),
    "next.calibration_error": Measure(
        "next", lambda c, who: metrics.calibration_error(c[who], c["confidence"]), False
    ),
    "wait.error_s": Measure("next", lambda c, who: c[f"{who}_error_s"].mean()),
}


def resampled(found: Outcomes, measure: Measure) -> np.ndarray:
    """The model's score on all videos, and then on each draw of them. Every variant gets the same draws."""
    columns = found[measure.table]
    videos = [np.flatnonzero(columns["video"] == video) for video in np.unique(columns["video"])]
    draws = np.random.default_rng(0).integers(len(videos), size=(DRAWS, len(videos)))
    rows = [np.concatenate([videos[n] for n in draw]) for draw in [range(len(videos)), *draws]]
    return np.array(
        [measure.of({name: x[r] for name, x in columns.items() if name != "video"}, "model") for r in rows]
    )


def cell(values: np.ndarray, sign: str = "") -> str:
    low, high = np.percentile(values[1:], [2.5, 97.5])
    digits = 2 if np.abs(values).max() < 1 else 1
    return f"{values[0]:{sign}.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def pooled(studies: Sequence[Forecasting], without: Sequence[str] = ()) -> Outcomes:
    parts = []
    for study in map(copy.copy, studies):
        study.features = {name: x for name, x in study.features.items() if name not in without}
        study.params = params.check(study.params.model_dump(), {"train": {"rounds": 1}})
        parts.append(outcomes(study))
    return {
        table: {name: np.concatenate([part[table][name] for part in parts]) for name in columns}
        for table, columns in parts[0].items()
    }


def lines(name: str, studies: Sequence[Forecasting], *, parts: bool) -> Iterator[list[str]]:
    found = pooled(studies)
    full = [resampled(found, measure) for measure in MEASURES.values()]
    yield [f"**{name}**", *map(cell, full)]
    baselines = [
        f"{m.of(found[m.table], 'baseline'):.2f}" if m.has_baseline else "" for m in MEASURES.values()
    ]
    yield ["the majority; the median wait", *baselines]
    if not parts:
        return
    branches: dict[str, Sequence[str]] = {key: [key] for key in studies[0].features if key not in APPEARANCE}
    if "nodes" in studies[0].features:
        branches["appearance"] = APPEARANCE
    variants: list[tuple[str, Callable[[], AbstractContextManager], Sequence[str]]]
    variants = [(branch, nullcontext, keys) for branch, keys in branches.items() if len(branches) > 1]
    for part, removed, without in [*variants, *((part, removed, ()) for part, removed in PARTS.items())]:
        with removed():
            found = pooled(studies, without)
        gains = [whole - resampled(found, m) for whole, m in zip(full, MEASURES.values(), strict=True)]
        yield [f"added by {part}", *(cell(gain, "+") for gain in gains)]


def load(folder: Path) -> Forecasting:
    study = train.prepare(as_ingested(folder))
    if not isinstance(study, Forecasting):
        raise SystemExit(f"{folder} should have model.sequence: forecaster")
    return study


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("datasets", nargs="+", metavar="NAME=PROJECT[,PROJECT...]")
    parser.add_argument("--no-parts", action="store_true", help="only the scores")
    arguments = parser.parse_args()
    print(f"| held-out data | {' | '.join(MEASURES)} |\n|{' --- |' * (1 + len(MEASURES))}")
    for dataset in arguments.datasets:
        name, _, folders = dataset.rpartition("=")
        studies = [load(Path(folder).resolve()) for folder in folders.split(",")]
        for line in lines(name or folders, studies, parts=not arguments.no_parts):
            print(f"| {' | '.join(line)} |", flush=True)


if __name__ == "__main__":
    main()

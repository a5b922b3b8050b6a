"""Tables of experiments: mean and spread, the paper's figure, and the difference from the full model."""

import csv
import io
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from weakant.evaluation.metrics import mean_of_means, paired_interval
from weakant.evaluation.spreadsheet import as_csv

_SAMPLE = "fold", "video", "start", "stop", "next_label"  # the columns that tell samples apart


class Result(NamedTuple):
    metrics: dict[str, Any]
    predictions: list[dict[str, str]]

    @classmethod
    def read(cls, folder: Path) -> "Result":
        return cls.parse((folder / "eval.json").read_bytes(), (folder / "predictions.csv").read_bytes())

    @classmethod
    def parse(cls, metrics: bytes, predictions: bytes) -> "Result":
        rows = csv.DictReader(io.StringIO(predictions.decode("utf-8-sig"), newline=""))
        if missing := {*_SAMPLE, "action_top1", "action_top5"} - set(rows.fieldnames or ()):
            raise ValueError(f"predictions.csv has no column {min(missing)}")
        return cls(json.loads(metrics), list(rows))

    def column(self, name: str) -> list[str]:
        return [row[name] for row in self.predictions]

    def pool(self) -> np.ndarray:
        """As `Truth.pool`. Results that do not say are from when every score was a mean over folds."""
        fold = np.unique(self.column("fold"), return_inverse=True)[1]
        return np.zeros_like(fold) if self.metrics["action"].get("folds_averaged") == 1 else fold


class Line(NamedTuple):
    name: str
    result: Result | str  # or why there is none
    printed: tuple[float, ...]  # in the paper, in the order of `_measures`


class Cell(NamedTuple):
    mean: float
    spread: float
    paper: float | None
    difference: float | None  # None where the samples are not the full model's
    low: float | None
    high: float | None
    majority: float
    markov: float


def as_markdown(title: str, source: str, lines: Sequence[Line], full: Result) -> str:
    measures = _measures(full)
    results = [line.result for line in lines if isinstance(line.result, Result)]
    comparable = all(_same_samples(result, full) for result in results)
    beside = ["paper"] if any(line.printed for line in lines) else []
    beside += ["against the full model"] if comparable else ["majority", "Markov"]
    header = [""]
    for head, k in measures:
        header += [f"{head} {k}" if len(measures) > 2 else k, *beside]
    rows, notes = [], []
    for line in lines:
        if isinstance(line.result, str):
            rows.append([line.name, "not run"])
            notes.append(f"- {line.name} was not run: {line.result}.")
            continue
        row = [line.name]
        for cell in _cells(line.result, line.printed, full):
            texts = {"majority": f"{cell.majority:.2f}", "Markov": f"{cell.markov:.2f}"}
            if cell.paper:
                texts["paper"] = f"{cell.paper:.2f}"
            if comparable and line.result != full:
                texts["against the full model"] = (
                    f"{cell.difference:+.2f} [{cell.low:+.2f}, {cell.high:+.2f}]"
                )
            row += [f"{cell.mean:.2f} ± {cell.spread:.2f}", *(texts.get(column, "") for column in beside)]
        rows.append(row)
    if comparable:
        for name in "majority", "markov":
            row = [f"*{name.capitalize()} baseline*"]
            for cell in _cells(full, (), full):
                row += [f"{getattr(cell, name):.2f}", *("" for _ in beside)]
            rows.append(row)
    grid = [header, ["---"] * len(header), *(row + [""] * (len(header) - len(row)) for row in rows)]
    models = ", ".join(dict.fromkeys(full.metrics["models"].values())) or "imported features"
    data = "demo (drawn, not real)" if source == "demo" else source
    about = (
        f"Data: {data}, {full.metrics['samples']} samples. Models: {models}. "
        "Percent, as mean ± standard deviation over rounds, which is seed noise only."
    )
    if comparable:
        about += " Differences have a paired 95% interval, bootstrapped by video."
    paragraphs = [f"# {title}", about, "\n".join("| " + " | ".join(row) + " |" for row in grid)]
    if notes:
        paragraphs.append("\n".join(notes))
    return "\n\n".join(paragraphs) + "\n"


def as_table(lines: Sequence[Line], full: Result) -> str:
    """CSV, with a row for each line and measure."""
    rows = [
        [line.name, head, k, line.result.metrics["samples"], *cell]
        for line in lines
        if isinstance(line.result, Result)
        for (head, k), cell in zip(_measures(full), _cells(line.result, line.printed, full), strict=True)
    ]
    return as_csv(["row", "head", "measure", "samples", *Cell._fields], rows)


def _measures(full: Result) -> list[tuple[str, str]]:
    return [(head, k) for k in ("top1", "top5") for head in ("verb", "action") if head in full.metrics]


def _same_samples(result: Result, full: Result) -> bool:
    return all(result.column(name) == full.column(name) for name in _SAMPLE)


def _cells(result: Result, printed: tuple[float, ...], full: Result) -> list[Cell]:
    cells = []
    for n, (head, k) in enumerate(_measures(full)):
        gap: Sequence[float | None] = None, None, None
        if _same_samples(result, full):
            ours, theirs = (np.array(r.column(f"{head}_{k}"), float) for r in (result, full))
            pool = full.pool()
            interval = paired_interval(ours - theirs, full.column("video"), pool)
            gap = [round(float(x), 2) for x in (mean_of_means(ours - theirs, pool), *interval)]
        scores, baseline = result.metrics[head], result.metrics["baseline"]
        baseline = baseline.get(head, baseline)
        paper = printed[n] if printed else None
        cells.append(
            Cell(
                scores[k],
                scores[f"{k}_std"],
                paper,
                gap[0],
                gap[1],
                gap[2],
                baseline["majority"][k],
                baseline["markov"][k],
            )
        )
    return cells

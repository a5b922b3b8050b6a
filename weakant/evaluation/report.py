"""One self-contained HTML page of the results. Every label and file name is escaped."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from weakant.evaluation import breakdowns, drawing, examples, strips
from weakant.evaluation.metrics import Truth
from weakant.evaluation.moments import Moments
from weakant.evaluation.verdict import shows_top5, with_interval


def render(
    truth: Truth,
    predictions: Mapping[str, np.ndarray],
    metrics: Mapping[str, Any],
    moments: Moments,
    curves: np.ndarray,
    pictures: examples.Pictures,
    *,
    verdict: str,
    steps: Sequence[str],
    cautions: Sequence[str],
) -> str:
    """`curves` is float64[epochs, 3]: the training loss, the held-out loss and the held-out top-1."""
    top, probability = predictions["action"], predictions["action_probability"][0]
    chosen = examples.choose(truth.answers(), top[0], probability)
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(Path(__file__).with_name("report.html.j2").read_text("utf-8"))
    return page.render(
        metrics=metrics,
        verdict=verdict,
        steps=steps,
        cautions=cautions,
        heads=list(truth.classes),
        folds=len(truth.folds),
        rounds=len(top),
        units=truth.units,
        top5=shows_top5(truth),
        with_interval=with_interval,
        classes=breakdowns.by_class(truth, top),
        confusions=breakdowns.confusions(truth, top),
        videos=breakdowns.by_video(truth, top),
        waits=breakdowns.by_wait(moments),
        strips=strips.of(moments, truth.labels),
        most_strips=strips.MOST,
        legend=strips.shared_legend(truth.labels),
        charts={
            "Loss": _chart({"training": curves[:, 0], "held out": curves[:, 1]}),
            "Top-1": _chart({"held out": curves[:, 2]}),
        },
        epochs=len(curves),
        ties=int(examples.is_tie(probability).sum()),
        tie_points=100 * examples.TIE,
        examples={
            kind: [examples.describe(truth, predictions, n, pictures) for n in samples]
            for kind, samples in chosen.items()
        },
        colours=drawing,
    )


def _chart(series: dict[str, np.ndarray]) -> dict[str, Any]:
    """The range of the values, and each series as the points of an SVG line in a square of 100."""
    values = np.concatenate(list(series.values()))
    low, high = values.min(), values.max()
    lines = {}
    for name, y in series.items():
        heights = 100 * (high - y) / (high - low) if high > low else np.full(len(y), 50)
        if len(y) == 1:
            heights = heights.repeat(2)
        points = zip(np.linspace(0, 100, len(heights)), heights, strict=True)
        lines[name] = " ".join(f"{x:.1f},{height:.1f}" for x, height in points)
    return {"low": low, "high": high, "lines": lines}

"""One self-contained HTML page of the results. Every label and file name is escaped."""

import base64
import io
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from PIL import Image

from weakant.evaluation import drawing
from weakant.evaluation.metrics import SAMPLE_COLUMNS, Truth, hits

Pictures = Callable[[int], list[tuple[np.ndarray, drawing.Overlay]]]  # by test sample
_EXAMPLES, _CONFUSIONS, _OPEN_CLASSES = 4, 10, 20


def render(
    truth: Truth,
    predictions: dict[str, np.ndarray],
    metrics: dict[str, Any],
    pictures: Pictures,
    cautions: list[str],
) -> str:
    labels, answers, top = truth.labels, truth.answers(), predictions["action"]
    right = hits(top, answers, 1)
    counts = np.bincount(answers)
    recalls = [np.bincount(answers, hits(top, answers, k).mean(0)) / counts.clip(1) for k in (1, 5)]
    classes = [
        {"label": labels[c], "count": counts[c], "top1": 100 * recalls[0][c], "top5": 100 * recalls[1][c]}
        for c in np.argsort(-counts, kind="stable")
        if counts[c]
    ]
    wrong = Counter(zip(np.broadcast_to(answers, right.shape)[~right], top[..., 0][~right], strict=True))
    confusions = [
        {
            "truth": labels[a],
            "guess": labels[b],
            "count": n / len(top),
            "share": 100 * n / len(top) / counts[a],
        }
        for (a, b), n in wrong.most_common(_CONFUSIONS)
    ]
    examples = {
        name: [_example(truth, predictions, n, pictures) for n in _varied(np.flatnonzero(chosen), answers)]
        for name, chosen in (("Right", right[0]), ("Wrong", ~right[0]))
    }
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    page = environment.from_string(Path(__file__).with_name("report.html.j2").read_text("utf-8"))
    return page.render(
        metrics=metrics,
        cautions=cautions,
        heads=[head for head in ("action", "verb", "noun") if head in metrics],
        folds=len(truth.folds),
        rounds=len(top),
        classes=classes,
        open_classes=_OPEN_CLASSES,
        confusions=confusions,
        examples=examples,
        colours=drawing,
    )


def _varied(samples: np.ndarray, answers: np.ndarray) -> list[int]:
    """A few of `samples`, drawn at random but repeatably, and of different classes first."""
    shuffled = np.random.default_rng(0).permutation(samples)
    firsts = np.sort(np.unique(answers[shuffled], return_index=True)[1])
    return list(dict.fromkeys([*shuffled[firsts].tolist(), *shuffled.tolist()]))[:_EXAMPLES]


def _example(truth: Truth, predictions: dict[str, np.ndarray], n: int, pictures: Pictures) -> dict[str, Any]:
    labels = truth.labels
    guesses = zip(predictions["action"][0, n], predictions["action_probability"][0, n], strict=True)
    return {
        **dict(zip(SAMPLE_COLUMNS, truth.describe(truth.seen[truth.samples[n]]), strict=True)),
        "guesses": [(labels[c], 100 * p) for c, p in guesses if c >= 0],
        "images": [_jpeg(*picture) for picture in pictures(n)],
    }


def _jpeg(frame: np.ndarray, overlay: drawing.Overlay) -> str:
    image = Image.fromarray(frame)
    drawing.draw(image, overlay)
    data = io.BytesIO()
    image.save(data, "JPEG", quality=80)
    return base64.b64encode(data.getvalue()).decode()

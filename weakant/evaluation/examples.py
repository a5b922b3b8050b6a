"""The samples that the report shows, with their pictures."""

import base64
import io
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from PIL import Image

from weakant.evaluation import drawing
from weakant.evaluation.metrics import SAMPLE_COLUMNS, Truth

Pictures = Callable[[int], list[tuple[np.ndarray, drawing.Overlay]]]  # by test sample
TIE = 0.02  # of probability between the best two guesses
_MISTAKES, _OTHERS = 6, 4


def is_tie(probability: np.ndarray) -> np.ndarray:
    """For probabilities [N, 5], the largest first."""
    return probability[:, 0] - probability[:, 1] < TIE


def choose(answers: np.ndarray, top: np.ndarray, probability: np.ndarray) -> dict[str, list[int]]:
    """From one round's [N, 5]: the surest mistakes, and right answers and ties drawn at random."""
    is_right, tied = top[:, 0] == answers, is_tie(probability)
    surest = np.argsort(-probability[:, 0], kind="stable")
    shuffled = np.random.default_rng(0).permutation(len(answers))
    return {
        "mistakes": surest[(~is_right & ~tied)[surest]][:_MISTAKES].tolist(),
        "right": _varied(shuffled[(is_right & ~tied)[shuffled]], answers),
        "ties": _varied(shuffled[tied[shuffled]], answers),
    }


def describe(
    truth: Truth, predictions: Mapping[str, np.ndarray], n: int, pictures: Pictures
) -> dict[str, Any]:
    guesses = zip(predictions["action"][0, n], predictions["action_probability"][0, n], strict=True)
    return {
        **dict(zip(SAMPLE_COLUMNS, truth.describe(truth.seen[truth.samples[n]]), strict=True)),
        "guesses": [(truth.labels[c], 100 * p) for c, p in guesses if c >= 0],
        "images": [_jpeg(image) for image in drawing.views(pictures(n))],
    }


def _varied(samples: np.ndarray, answers: np.ndarray) -> list[int]:
    """The first few of `samples`, of different classes if possible."""
    firsts = np.sort(np.unique(answers[samples], return_index=True)[1])
    return list(dict.fromkeys([*samples[firsts].tolist(), *samples.tolist()]))[:_OTHERS]


def _jpeg(image: Image.Image) -> str:
    data = io.BytesIO()
    image.save(data, "JPEG", quality=75)
    return base64.b64encode(data.getvalue()).decode()

"""The answer of a model that is shown whole segments: the paper's, the history model or Contexts."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np
import torch

from weakant.features.blocks import blocks
from weakant.features.one_pass import arrays_of
from weakant.model.predictor import Predictor
from weakant.prediction.extraction import Extraction
from weakant.prediction.records import Evidence, Prediction
from weakant.prediction.stepping import ranked
from weakant.video.source import Video
from weakant.video.timeline import Window


@torch.no_grad()
def after_windows(
    model: Predictor, extraction: Extraction, video: Video, windows: Sequence[Window]
) -> Prediction | None:
    """After the last of `windows`, of which the model reads as many as it can. None if one touches damage."""
    frames, length = video.timeline, model.params.model.length
    windows, one_pass = windows[-length:], extraction.one_pass(frames)
    one_pass.plan(frames, dict.fromkeys(one_pass.extractors, windows))
    with closing(blocks(one_pass, frames, lambda: video)) as coming:
        for block in coming:
            one_pass.push(block)
    evidence, finished = Evidence(), {name: one_pass.finished(name) for name in one_pass.extractors}
    if any(values is None for each in finished.values() for _, values in each):
        return None
    for name, each in finished.items():
        extraction.note(evidence, name, each[-1:], lambda frame: float(frames.times_s[frame]), frames)

    features: dict[str, torch.Tensor] = {}
    for feature in extraction.read:
        arrays = arrays_of(one_pass.extractors[feature.name], finished[feature.name])
        features |= {name: torch.from_numpy(x) for name, x in feature.rows(arrays, model.params).items()}
    rows = np.arange(len(windows) - length, len(windows)).clip(-1)
    evidence.features = {name: x[-1].numpy() for name, x in features.items()}
    evidence.attention = model.explain(features, rows[-1:])[0][0]
    current, wait_s = model.readout(model.describe(features, rows[-1:]))
    labels = [action.label for action in model.actions]
    return Prediction(
        *windows[-1],
        next=ranked(model.probabilities(features, rows[None])["action"][0], labels),
        current=ranked(current[0], labels)[0],
        seconds_to_next=round(float(wait_s), 3),
        familiar=None,
        evidence=evidence,
    )

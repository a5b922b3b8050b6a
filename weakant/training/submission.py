"""The EPIC-Kitchens-55 anticipation challenge's file, behind the paper's Table 4."""

import json
import zipfile
from bisect import bisect_left
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from weakant.datasets.epic import CHALLENGE
from weakant.datasets.records import Segment
from weakant.model.predictor import Predictor
from weakant.training.cross_validation import CrossValidation

VERBS, NOUNS, ACTIONS = 125, 352, 100
_PART = 1024  # uids at a time


def rows_for(training: CrossValidation, uids: Sequence[int]) -> np.ndarray:
    """The windows from which each of these segments is scored. None holds a frame of its own.

    Under the gap protocol that is its own window. Under the paper's, it is the window of the last
    segment that starts strictly before it; a video's first has none, and gets the training prior.
    """
    rows = training.examples.rows
    if training.params.task.protocol == "gap":
        return rows[list(uids)]
    segments = training.segments
    before = [bisect_left(segments, Segment(*segments[i][:2], -1, "")) - 1 for i in uids]
    same_video = [
        j >= 0 and segments[j].video == segments[i].video for i, j in zip(uids, before, strict=True)
    ]
    return np.where(np.array(same_video, bool)[:, None], rows[before], -1)


def write(path: Path, training: CrossValidation, predictor: Predictor, absent: Sequence[Segment]) -> None:
    """The `absent` segments, whose videos were not downloaded, get the training prior."""
    with zipfile.ZipFile(path, "w") as archive:
        for split in CHALLENGE:
            present = [i for i, segment in enumerate(training.segments) if segment.split == split]
            uids = [s.uid for s in (*training.segments, *absent) if s.split == split]
            rows = np.full((len(uids), training.examples.rows.shape[1]), -1)
            rows[: len(present)] = rows_for(training, present)
            results = {}
            for first in range(0, len(uids), _PART):
                found = predictor.probabilities(training.features, rows[first : first + _PART])
                for n, uid in enumerate(uids[first : first + _PART]):
                    scores = {head: p[n].cpu().numpy() for head, p in found.items()}
                    results[uid] = _result(predictor, scores)
            document = {"version": "0.1", "challenge": "action_anticipation", "results": results}
            member = zipfile.ZipInfo(f"{split}.json")  # with a fixed date, so that the bytes repeat
            archive.writestr(member, json.dumps(document), zipfile.ZIP_DEFLATED)


def _result(predictor: Predictor, scores: dict[str, np.ndarray]) -> dict[str, Any]:
    """A score for every verb and noun, and exactly 100 actions; what training never saw gets 0."""
    result = {
        part: dict(enumerate(_short(np.pad(scores[part], (0, count - len(scores[part]))))))
        for part, count in (("verb", VERBS), ("noun", NOUNS))
    }
    best = np.argsort(-scores["action"], kind="stable")[:ACTIONS]
    names = [f"{predictor.actions[n].verb},{predictor.actions[n].noun}" for n in best]
    actions = dict(zip(names, _short(scores["action"][best]), strict=True))
    for noun in range(NOUNS):
        if len(actions) < ACTIONS:
            actions.setdefault(f"0,{noun}", 0.0)
    return {**result, "action": actions}


def _short(probabilities: np.ndarray) -> list[float]:
    return np.round(probabilities.astype(float), 8).tolist()

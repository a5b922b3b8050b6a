"""What the labels alone say about a dataset, for `weakant samples`."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from weakant.datasets import task
from weakant.datasets.records import Dataset

_SHORTEST_TYPO = 4  # letters; shorter labels are often one letter apart on purpose
_RARE = 2  # segments


def of(dataset: Dataset) -> dict[str, Any]:
    """Where a video's length is not known, it is taken to end with its last segment."""
    segments = dataset.segments
    actions = [segment for segment in segments if segment.label]
    ends: dict[str, float] = defaultdict(float)
    for segment in segments:
        ends[segment.video] = max(ends[segment.video], segment.stop)
    lengths = {
        video: media.duration_s
        for video, media in dataset.media.items()
        if video in ends and media.duration_s and math.isfinite(media.duration_s)
    }
    labelled_s = 0.0
    reached: dict[str, float] = defaultdict(float)
    for action in actions:  # in order of start, so that overlaps count once
        labelled_s += max(action.stop - max(action.start, reached[action.video]), 0)
        reached[action.video] = max(reached[action.video], action.stop)
    gaps = []
    for track in task.tracks(actions):
        starts, stops = np.array([(actions[i].start, actions[i].stop) for i in track]).T
        gaps += (starts[1:] - np.maximum.accumulate(stops)[:-1]).clip(0).tolist()
    return {
        "class_counts": dict(Counter(sorted(action.label for action in actions)).most_common()),
        "video_s": round(sum((ends | lengths).values()), 2),
        "videos_of_unknown_length": len(ends) - len(lengths),
        "labelled_s": round(labelled_s, 2),
        "length_s": _spread([action.stop - action.start for action in actions]),
        "gap_s": _spread(gaps),
    }


def typos(counts: Mapping[str, int]) -> list[tuple[str, str]]:
    """Pairs of a label and a commoner one that it is a slip of the hand away from.

    That is a letter added, dropped, changed or moved, or other punctuation. Labels that differ in a
    number or a one-letter word, such as `step 1` and `step 2`, are meant to.
    """
    alike = defaultdict(set)
    for label in counts:
        letters = "".join(re.findall(r"[^\W_]", label.lower()))
        alike[letters].add(label)
        if len(letters) >= _SHORTEST_TYPO:
            for n in range(len(letters)):
                alike[letters[:n] + letters[n + 1 :]].add(label)
    found = set()
    for labels in alike.values():
        for rare, common in combinations(sorted(labels, key=lambda label: (counts[label], label)), 2):
            is_rare = counts[rare] <= max(_RARE, counts[common] / 3)
            if is_rare and _marks(rare) == _marks(common):
                found.add((rare, common))
    return sorted(found)


def _marks(label: str) -> list[str]:
    """Its numbers and one-letter words."""
    return re.findall(r"\d+|(?<![^\W_])[^\W_](?![^\W_])", label.lower())


def _spread(values: Sequence[float]) -> dict[str, float] | None:
    if not values:
        return None
    percentiles = np.percentile(values, [0, 10, 50, 90, 100]).round(2).tolist()
    return dict(zip(("min", "p10", "median", "p90", "max"), percentiles, strict=True))

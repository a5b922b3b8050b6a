"""JSON in the form of ActivityNet and THUMOS: `database` has each video's `subset` and `annotations`."""

from collections.abc import Iterator
from typing import Any

from weakant.datasets.formats.annotation import Annotation


def read(document: dict[str, Any]) -> Iterator[Annotation]:
    for name, video in document["database"].items():
        names = name, f"v_{name}"  # as ActivityNet's own downloads are named
        for number, annotation in enumerate(video.get("annotations") or [], 1):
            start, stop = map(float, annotation["segment"])
            label = "" if annotation["label"] is None else str(annotation["label"])
            place = f"annotation {number} of {name}"
            yield Annotation(place, names, start, stop, label, split=str(video.get("subset") or ""))

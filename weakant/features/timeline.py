"""Each video's checked timeline of frames. Pixels are streamed from the source when needed."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from weakant.features import artifacts
from weakant.features.declaration import Feature, VideoFiles
from weakant.features.extractor import Recipe
from weakant.files import digest_of
from weakant.video.timeline import Timeline


def write(source: VideoFiles, recipe: Recipe, out: Path) -> None:
    from weakant.video.source import scan

    timeline = asdict(scan(source.files["video"], source.notes.get("fps")))
    arrays = {name: value for name, value in timeline.items() if isinstance(value, np.ndarray)}
    facts = {name: value for name, value in timeline.items() if name not in arrays}
    group = artifacts.create_group(out, recipe, video=facts)
    for name, array in arrays.items():
        artifacts.write_array(group, name, array)


def read(path: Path) -> Timeline:
    group = artifacts.read_group(path)
    return Timeline(**{name: array[...] for name, array in group.arrays()}, **group.attrs["video"])


def summary(path: Path) -> dict[str, Any]:
    """The duration, and a digest of all that decides which frames a feature reads."""
    timeline = read(path)
    facts = timeline.duration_s, timeline.slack_s, timeline.width, timeline.height
    digest = digest_of([timeline.times_s.tolist(), timeline.damaged_s.tolist(), facts])
    return {"digest": digest, "duration_s": timeline.duration_s}


TIMELINE = Feature(
    name="timeline",
    description="Each video's checked timeline. The first stage to need its frames decodes them for all.",
    version=1,
    settings=lambda params: {} if params.reads_video else None,
    convert=write,
    stage_name="decode",
    folder_name="decode/timeline",
    suffix=".zarr",
)

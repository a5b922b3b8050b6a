"""Each video's checked timeline of frames. Pixels are streamed from the source when needed."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from weakant.features import artifacts
from weakant.features.job import Job
from weakant.video.source import scan


def write(job: Job, out: Path) -> None:
    timeline = asdict(scan(job.files["video"]))
    arrays = {name: value for name, value in timeline.items() if isinstance(value, np.ndarray)}
    facts = {name: value for name, value in timeline.items() if name not in arrays}
    group = artifacts.create_group(out, job.recipe, video=facts)
    for name, array in arrays.items():
        artifacts.write_array(group, name, array)

"""The only frames worth keeping: each window's first, middle and last, small, for the report."""

from pathlib import Path

import numpy as np

from weakant.extraction import artifacts
from weakant.extraction.job import Job

_LONG_SIDE_PX = 288


def write(job: Job, out: Path) -> None:
    each = [job.timeline.spaced(window, 3) for window in job.windows]
    frames = np.unique(each)
    width, height = job.timeline.size(long=_LONG_SIDE_PX)
    group = artifacts.create_group(out, job.recipe)
    artifacts.write_array(group, "frames", frames)
    artifacts.write_array(group, "rows", np.searchsorted(frames, each))
    images = (image[None] for image in job.track(job.video.read(frames, (width, height)), len(frames)))
    artifacts.write_rows(group, "rgb", images, shape=(len(frames), height, width, 3), dtype=np.uint8)

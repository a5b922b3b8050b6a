"""Train and run the forecaster once, on synthetic features with the real labels of EPIC-55, at a step of 1 s.

python -m benchmarks.many_steps DATA SHARE     DATA holds epic55/; SHARE of its videos are used
"""

import argparse
import math
import resource
import time
from pathlib import Path

import numpy as np
import torch

from weakant import params
from weakant.datasets.records import Dataset, classes_of
from weakant.datasets.sources import read_annotations
from weakant.machine import keep_freed_memory
from weakant.training.forecasting import Forecasting

SHAPES = {"flow": (512,), "scene": (384,), "pose": (225,), "nodes": (3, 3, 512)}  # the default networks'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("share", type=float)
    arguments = parser.parse_args()
    keep_freed_memory()
    torch.set_num_threads(1)  # as in the stage, where each core takes a run
    settings = params.check({"data": {"source": "epic55", "root": str(arguments.data / "epic55")}})
    segments = read_annotations(settings, Path()).segments
    videos = sorted({segment.video for segment in segments})[:: round(1 / arguments.share)]
    segments = [segment for segment in segments if segment.video in videos]

    ends = {segment.video: math.ceil(segment.stop) for segment in sorted(segments, key=lambda s: s.stop)}
    firsts = np.cumsum([0, *ends.values()]).tolist()
    steps = dict(zip(ends, map(range, firsts, firsts[1:]), strict=True))
    shown, classes = torch.zeros(firsts[-1], dtype=torch.long), classes_of(segments)["action"]
    for segment, number in zip(segments, classes.tolist(), strict=False):
        rows = steps[segment.video][int(segment.start) : math.ceil(segment.stop)]
        shown[rows.start : rows.stop] = 1 + number
    features = {
        name: torch.randn(2 + classes.max(), *shape)
        .half()[shown]
        .div_(4)
        .add_(torch.randn(len(shown), *shape, dtype=torch.half))
        for name, shape in SHAPES.items()
    }
    features["boxes"] = torch.rand(len(shown), 3, 3, 4).cumsum(-1)
    features["mask"] = torch.ones(len(shown), 3, 3, dtype=torch.bool)

    start = time.process_time()
    Forecasting(settings, Dataset(segments), features, steps, 1.0).run(0, 0)
    print(
        f"{len(shown):,} steps of {1 + classes.max():,} classes: "
        f"{time.process_time() - start:.0f} CPU seconds, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB at the peak, features included"
    )


if __name__ == "__main__":
    main()

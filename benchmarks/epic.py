"""From 1080p video to all features, with the paper's networks and EPIC's settings, as times real time.

python -m benchmarks.epic DATA FOLDER [--fps 30] [--videos 3]

Segment times are those of real EPIC-55 videos. The picture is a looped clip, at 4 MB a second.
"""

import argparse
import resource
from pathlib import Path

from benchmarks import footage
from benchmarks.end_to_end import extract
from benchmarks.weights import Weights
from weakant import params
from weakant.backbones.backend import Backend
from weakant.datasets import sources
from weakant.machine import cores, keep_freed_memory
from weakant.pipeline.store import size_of
from weakant.scaffold import presets

# As in the whole dataset, these have 12 segments a minute, whose windows cover 65% of the time.
VIDEOS = "P28_04", "P26_21", "P28_06"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="holds clips/ and epic55/")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fps", type=int, default=60)
    parser.add_argument("--videos", type=int, default=len(VIDEOS))
    keep_freed_memory()  # before any thread starts, as in a stage
    arguments = parser.parse_args()
    data, folder, weights = arguments.data.resolve(), arguments.folder.resolve(), Weights(arguments.folder)
    values = presets.for_new_project(presets.Source("epic55", root=data / "epic55"), None, folder)
    segments = sources.read_annotations(params.check(presets.nest(values)), folder).segments
    spans = {
        name: [(s.start, s.stop) for s in segments if s.video == name] for name in VIDEOS[: arguments.videos]
    }
    clip = footage.head_worn(data / "clips/two_people_1080p.mp4", folder / "clip.mp4", arguments.fps)
    videos = {
        footage.looped(clip, folder / f"{name}.mp4", max(stop for _, stop in each)): each
        for name, each in spans.items()
    }
    seconds = sum(max(stop for _, stop in each) for each in spans.values())

    extract({clip: [(0, 1), (1, 4)]}, weights, values, folder / "warm-up")
    spent = extract(videos, weights, values, folder / "project")
    print(
        f"{cores()} cores and {Backend.choose().device}: {seconds:.0f} s of video at {arguments.fps} frames/s"
    )
    print(", ".join(f"{name} {s:.1f} s" for name, s in spent.items() if s >= 0.05))
    print(
        f"{seconds / sum(spent.values()):.1f}x real time, "
        f"{size_of(folder / 'project/.weakant') / seconds * 3600 / 1e9:.1f} GB of disk an hour, "
        f"{resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.1f} GB resident at the peak"
    )


if __name__ == "__main__":
    main()

"""Memory, disk and time on large inputs, through the stage commands that DVC runs.

python -m benchmarks.scale train FOLDER     EPIC-55's size, with synthetic features (writes 11 GB)
python -m benchmarks.scale extract FOLDER CLIP MINUTES...     the clip, looped by ffmpeg
"""

import argparse
import contextlib
import resource
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import psutil

from benchmarks.ablations import open_project
from tests.support import projects, synthetic
from weakant.annotations import task
from weakant.extraction.artifacts import write_features
from weakant.files import write_json
from weakant.pipeline import store
from weakant.pipeline.recipes import ARTIFACTS
from weakant.projects import presets, scaffold


def watch(folder: Path, *command: str) -> tuple[float, float, float]:
    """Seconds, CPU seconds, and the peak GB of private memory of a command and all its children."""
    start, used, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN), 0
    with psutil.Popen(command, cwd=folder, env=projects.environment(), stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                memory = [p.memory_info() for p in [process, *process.children(recursive=True)]]
                peak = max(peak, sum(m.rss - m.shared for m in memory))
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    now = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(now[:2]) - sum(used[:2]), peak / 1e9


def train(folder: Path) -> None:
    """272 videos of 104 windows, cached for P up to 9 and K = 7; one epoch at K = 7 and P = 9."""
    random, frames, K = np.random.default_rng(0), 104 * 13, 7
    changes = {
        "graph.K": 7,
        "graph.P": 9,
        "timeline.per_segment": 0.0,
        "train.rounds": 2,
        "train.max_epochs": 1,
    }
    values = presets.for_new_project(presets.Source("epic55"), "portable", folder)
    scaffold.create(folder, values | projects.keys(changes))
    project = open_project(str(folder))
    dataset = synthetic.dataset_of(random.integers(2513, size=(272, 104)), tested=40)
    windows = task.windows(dataset.segments, project.params.task, project.params.timeline)
    write_json(project.data / "ingest/dataset.json", dataset.to_json() | {"counts": {}})
    write_json(project.data / "plan/windows.json", windows)
    arrays = {
        "i3d_flow": {"features": random.random((104, 1024)).astype(np.float16)},
        "crops": {"features": random.random((frames * K, 2048)).astype(np.float16)},
        "proposals": {
            "frames": np.arange(frames),
            "size": np.array([9, 9]),
            "xyxy": np.tile(np.float32([0, 0, 9, 9]), (frames, K, 1)),
            "mask": np.ones((frames, K), bool),
            "has_person": np.ones(frames, bool),
            "objects": np.full(frames, K - 1),
            **{f"rows_{P}": np.arange(frames).reshape(104, 13)[:, :P] for P in (1, 3, 5, 7, 9)},
        },
    }
    for name, artifact in ARTIFACTS.items():
        write = partial(write_features, recipe={}, **arrays.get(name, {}))
        entries = {v: store.Entry(project.store / name / v, ".h5") for v in windows if name in arrays}
        store.publish(project.data / artifact.folder, {v: (e, e.make(write)) for v, e in entries.items()})
    ready = "from weakant.pipeline import project, train\nwith project.stage() as p: train.prepare(p)"
    for name, arguments in {
        "until the first epoch": ["-c", ready],
        "train": ["-m", "stages.train"],
        "eval": ["-m", "stages.eval"],
    }.items():
        seconds, _, peak = watch(folder, sys.executable, *arguments)
        print(f"{name}: {seconds:.0f} s, {peak:.1f} GB", flush=True)


def extract(folder: Path, clip: Path, lengths: list[int]) -> None:
    """The default parameters, with a segment every twenty seconds."""
    for minutes in lengths:
        project = folder / f"{minutes}"
        (project / "videos").mkdir(parents=True)
        loop = ["-stream_loop", "-1", "-i", clip, "-t", f"{60 * minutes}", "-an", "-preset", "ultrafast"]
        subprocess.run(["ffmpeg", "-v", "error", *loop, project / "videos/a.mp4"], check=True)
        rows = [f"a,{20 * n},{20 * n + 20},{n % 3}" for n in range(3 * minutes)]
        (project / "s.csv").write_text("\n".join(["video,start,stop,label", *rows]))
        source = presets.Source("table", project / "videos", project / "s.csv")
        scaffold.create(project, presets.for_new_project(source, None, project))
        seconds, cpu_s, peak = watch(project, "dvc", "repro", "i3d", "crops", "pose_filter")
        kept = (
            p for part in ("data", ".weakant", ".dvc") for p in (project / part).rglob("*") if p.is_file()
        )
        disk = sum({path.stat().st_ino: path.stat().st_size for path in kept}.values()) / 1e9
        print(
            f"{minutes} minutes: {seconds:.0f} s ({cpu_s:.0f} s of CPU), {peak:.1f} GB, "
            f"{disk * 60 / minutes:.1f} GB of disk an hour",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["train", "extract"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("clip", type=Path, nargs="?")
    parser.add_argument("minutes", type=int, nargs="*")
    arguments = parser.parse_args()
    if arguments.part == "train":
        train(arguments.folder.resolve())
    else:
        extract(arguments.folder.resolve(), arguments.clip, arguments.minutes)


if __name__ == "__main__":
    main()

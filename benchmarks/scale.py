"""Memory, disk and time on large inputs, through the commands that users run.

python -m benchmarks.scale train FOLDER     EPIC-55's size, with synthetic features (needs 20 GB)
python -m benchmarks.scale extract FOLDER CLIP MINUTES...     the clip, looped by ffmpeg
"""

import argparse
import contextlib
import itertools
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
import psutil

from tests.support import numbered, projects
from weakant import params
from weakant.backbones.roles import Detections
from weakant.features import blocks, crops, detect, flow, i3d
from weakant.features.registry import FEATURES
from weakant.pipeline import driver, ingest, plan, work, workers
from weakant.pipeline.project import Project
from weakant.scaffold import create, presets


def watch(folder: Path, *command: str) -> tuple[float, float, float, dict[str, float]]:
    """Seconds, CPU seconds and peak GB of private memory, children included; and when each stage began."""
    start, used, peak, starts = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN), 0, {}
    with (
        tempfile.NamedTemporaryFile() as log,
        psutil.Popen(
            command, cwd=folder, env=projects.environment(PYTHONUNBUFFERED="1"), stdout=log
        ) as process,
    ):
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                memory = [p.memory_info() for p in [process, *process.children(recursive=True)]]
                peak = max(peak, sum(m.rss - m.shared for m in memory))
            for stage in projects.started(Path(log.name).read_text()):
                starts.setdefault(stage, time.perf_counter() - start)
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{command} failed")
    now = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(now[:2]) - sum(used[:2]), peak / 1e9, starts


def train(folder: Path) -> None:
    """272 videos of 104 windows, cached for P up to 9 and K = 7, through DVC; two rounds of one epoch."""
    _fill_store(_epic_sized(folder))
    ready = "from weakant.pipeline import project, train\nwith project.stage() as p: train.prepare(p)"
    for command in (
        ["dvc", "repro", "i3d", "crops"],
        ["dvc", "repro"],
        ["dvc", "repro"],
        ["dvc", "exp", "run", "-S", "graph.K=5"],
        ["dvc", "exp", "run", "-S", "graph.K=7", "-S", "graph.P=9"],
        ["weakant", "reproduce", "--table", "6"],
    ):
        seconds, _, peak, starts = watch(folder, *command)
        until = f"; train starts at {starts['train']:.0f} s" if "train" in starts else ""
        print(f"{' '.join(command)}: {seconds:.0f} s, {peak:.1f} GB{until}", flush=True)
        if command[1] == "exp":
            print(f"  and its first epoch {watch(folder, sys.executable, '-c', ready)[0]:.0f} s later")
        if command[1] == "repro" and projects.run(folder, "git", "status", "--short"):
            projects.commit(folder)


def _epic_sized(folder: Path) -> Project:
    numbered.write(folder / "videos/0.mp4", 106 * 15, 15)
    labels, rows = np.random.default_rng(0).integers(2513, size=(272, 104)), []
    for video, sequence in enumerate(labels):
        if video:
            (folder / f"videos/{video}.mp4").hardlink_to(folder / "videos/0.mp4")
        starts, split = np.arange(104) + video / 1000, "test" if video < 40 else "train"
        rows += [
            f"{video},{s:.3f},{s + 1:.3f},{label},{split}" for s, label in zip(starts, sequence, strict=True)
        ]
    (folder / "s.csv").write_text("\n".join(["video,start,stop,label,split", *rows]))
    values = presets.for_new_project(presets.Source("epic55"), "portable", folder)
    values |= presets.Source("table", folder / "videos", folder / "s.csv").values(folder)
    changes = {
        "cache.P": [1, 3, 5, 7, 9],
        "train.rounds": 2,
        "train.max_epochs": 1,
    }
    create.new_project(folder, values | projects.keys(changes))
    return Project(folder, folder, params.load(folder / "params.yaml"))


def _fill_store(project: Project) -> None:
    """Run the stages with stand-ins for flow and the networks, whose features have the paper's sizes."""
    noise = np.random.default_rng(0).random((4096, 2048), np.float32)
    boxes = Detections(np.tile(np.float32([0, 0, 9, 9]), (7, 1)), np.ones(7, np.float32), np.arange(7) == 0)
    rows = itertools.cycle(noise[:-3])  # so that DVC's cache finds no two files alike

    def each(value):
        return lambda _, clips: [value(clip) for clip in clips]

    def crop(clip):
        return clip[0].values["proposals"], np.array([next(rows) for _ in range(7)], np.float16)

    ingest.run(project)
    plan.write(project)
    with (
        patch.object(work, "load_networks", lambda *_: {}),
        patch.object(blocks, "_images", lambda *_: {}),
        patch.object(flow.FlowExtractor, "sample", lambda _, timeline, window: [timeline.span(window)]),
        patch.object(flow.FlowExtractor, "compute", each(lambda _: 0)),
        patch.object(flow.FlowExtractor, "keep", lambda *_: None),
        patch.object(i3d.I3DExtractor, "compute", each(lambda _: (next(rows)[:1024], 1))),
        patch.object(detect.DetectExtractor, "compute", each(lambda _: boxes)),
        patch.object(crops.CropsExtractor, "compute", each(crop)),
        patch.object(workers, "cores", lambda: 1),  # new processes would have no stand-ins
        patch.object(workers, "gpus", lambda: 0),
    ):
        for name in FEATURES:
            driver.extract(project, name)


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
        create.new_project(project, presets.for_new_project(source, None, project))
        seconds, cpu_s, peak, _ = watch(project, "dvc", "repro", "i3d", "crops", "pose_filter", "scene")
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

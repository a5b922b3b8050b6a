"""The time and disk that `dvc repro` will take here, for each stage.

Nothing in the project is changed, except that the demo draws its videos.
"""

import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from weakant import params
from weakant.cost import excerpts
from weakant.errors import WeakantError
from weakant.features import registry, timeline
from weakant.features.declaration import VideoFiles
from weakant.features.flow import FLOW
from weakant.features.registry import FEATURES
from weakant.files import content, digest, digest_of
from weakant.machine import check_device, choose_device, gpus, keep_freed_memory
from weakant.pipeline import dag, ingest, later, plan, work
from weakant.pipeline.jobs import Jobs
from weakant.pipeline.project import Project, as_ingested
from weakant.pipeline.store import manifest_of
from weakant.video.timeline import Window, covered_s

_MEASURING_S, _MOST_EXCERPTS = 10.0, 12
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly over 0 to 1, however many are taken


@dataclass
class Cost:
    videos: int = 0  # that are not in the store
    seconds: float = 0.0
    bytes: float = 0.0


def estimate(project: Project) -> dict[str, Cost]:
    """By stage, in their order. It is empty if everything is up to date."""
    if project.params.runtime.cluster:
        raise WeakantError("the estimate is of a run on this machine, but runtime.cluster is set")
    check_device(project.params.runtime.device)
    with tempfile.TemporaryDirectory() as folder:
        trial = Project(Path(folder), project.root, project.params)
        has_run = project.store.is_dir() or (project.data / "plan").is_dir()
        ingest.write(trial, content if has_run else lambda _: "")  # otherwise no video need be hashed
        trial = as_ingested(trial.folder, project.root)
        plan.check_folds(trial.dataset(), trial.params)
        plan.write(trial)
        jobs = Jobs(trial, outs_of=project)
        due = _due(jobs)
        if not due and _is_finished(project, trial):
            return {}
        costs = {stage: Cost() for stage in dag.stages()}
        if due:
            _add_extraction(costs, jobs, due, Path(folder))
        costs["train"].seconds = later.training_s(trial)
        costs["train"].bytes = later.results_bytes(trial)
    costs = {stage: cost for stage, cost in costs.items() if cost.seconds}
    starts = len(costs) + len(["ingest", "plan", "eval"]) if has_run else len(dag.stages())
    return costs | {"the rest": Cost(seconds=later.starting_s(starts))}


def _due(jobs: Jobs) -> dict[str, list[str]]:
    """For each feature that has any, the videos to do."""
    if timeline.TIMELINE.name in jobs.recipes:
        jobs.summary = {video: _summary(jobs, video) for video in jobs.windows}
    due = {name: [video for video in jobs.windows if not jobs.finished(name, video)] for name in jobs.recipes}
    return {name: videos for name, videos in due.items() if videos}


def _summary(jobs: Jobs, video: str) -> dict[str, Any]:
    """Without a sound timeline, no key of the video's features is known, and so all are due."""
    found = jobs.finished(timeline.TIMELINE.name, video)
    if found and digest_of(manifest_of(found.path)) == digest_of(found.manifest):
        return timeline.summary(found.path)
    return {"digest": ""}


def _is_finished(project: Project, trial: Project) -> bool:
    """Whether, by `dvc.lock`, every stage last ran on the inputs that it would have now."""
    lock = project.folder / "dvc.lock"
    if not (lock.is_file() and (project.data / "eval").is_dir()):
        return False
    locked = params.read_yaml(lock)["stages"]
    now = {out["path"]: out.get("md5") for stage in locked.values() for out in stage.get("outs", [])}
    for path in trial.data.glob("*/*.json"):
        now[path.relative_to(trial.folder).as_posix()] = digest(path, "md5")
    deps = (dep for name in dag.stages() for dep in locked.get(name, {}).get("deps", []))
    unchanged = all(dep.get("md5") == now[dep["path"]] for dep in deps if dep["path"] in now)
    return unchanged and locked.keys() >= dag.stages().keys()


def _add_extraction(costs: dict[str, Cost], jobs: Jobs, due: dict[str, list[str]], folder: Path) -> None:
    project, start = jobs.project, time.perf_counter()
    runtime, names = project.params.runtime, [f.name for f in registry.with_inputs(FEATURES[n] for n in due)]
    keep_freed_memory()
    networks = work.load_networks(
        names, jobs.recipes, registry.backbones(project.params), project.root, runtime
    )
    device = choose_device(runtime.device)
    sampler = excerpts.Excerpts(names, jobs.recipes, networks, device, folder)
    places = _places(jobs, sorted({video for videos in due.values() for video in videos}))
    sampler.measure(*next(places))  # the first use of a network or a kernel is slower
    loading_s = time.perf_counter() - start
    samples: list[excerpts.Measured] = []
    while len(samples) < _MOST_EXCERPTS and time.perf_counter() - start < loading_s + _MEASURING_S:
        samples.append(sampler.measure(*next(places)))
    found = excerpts.mean(samples)

    decoded = {video for name in due if FEATURES[name].decodes for video in due[name]}
    for name, videos in [*due.items(), (excerpts.DECODING, sorted(decoded))]:
        if not videos:
            continue
        cost = costs[FEATURES.get(name, timeline.TIMELINE).stage]
        if name in (excerpts.DECODING, FLOW.name):  # windows that overlap share their frames and pairs
            windows_s = sum(covered_s(jobs.windows[video]) for video in videos)
        else:
            windows_s = sum(end - start for video in videos for start, end in jobs.windows[video])
        at_a_time = min(gpus(), len(videos)) if device == "cuda" else 1
        cost.videos = max(cost.videos, len(videos))
        cost.seconds += found.time_rate[name] * windows_s / at_a_time
        cost.seconds += found.seconds_a_video.get(name, 0) * len(videos)
        cost.bytes += found.byte_rate.get(name, 0) * windows_s
        cost.bytes += found.bytes_a_video.get(name, 0) * len(videos)
    loaded = [FEATURES[name].stage for name in due if name in networks]
    for stage in loaded:
        costs[stage].seconds += loading_s / len(loaded)


def _places(jobs: Jobs, videos: list[str]) -> Iterator[tuple[VideoFiles, Window, float]]:
    """Places that are spread evenly over the time of all windows."""
    windows = [(video, window) for video in videos for window in jobs.windows[video]]
    edges = np.cumsum([0, *(end - start for _, (start, end) in windows)])
    for n in range(1, 2 + _MOST_EXCERPTS):
        place = float(np.interp(n * _GOLDEN % 1 * edges[-1], edges, np.arange(len(edges))))
        video, window = windows[int(place)]
        yield jobs.files_of(video), window, place % 1

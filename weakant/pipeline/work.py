"""One job, done wherever it is sent: here, in a process, or on a cluster. It never reads `params.yaml`."""

from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from weakant.backbones import backbone
from weakant.backbones.backbone import Backbone
from weakant.backbones.batching import Batching
from weakant.errors import WeakantError
from weakant.features import registry, ticks, timeline
from weakant.features.blocks import blocks
from weakant.features.declaration import VideoFiles
from weakant.features.extractor import Recipe
from weakant.features.one_pass import Finished, OnePass, arrays_of
from weakant.features.registry import FEATURES
from weakant.files import content, digest_of
from weakant.machine import choose_device, keep_freed_memory, loading_libraries
from weakant.params import Runtime
from weakant.pipeline.jobs import Job
from weakant.pipeline.store import Artifact
from weakant.video.timeline import covered_s

Progress = Callable[[float], object]  # is told each further share of the job that is done
_MOSTLY = 0.5


def work(job: Job, runtime: Runtime, progress: Progress = lambda share: None) -> dict[str, Artifact] | str:
    """The finished artifacts, or what is wrong with this video. Other faults are raised."""
    if any(FEATURES[name].version != job.recipes[name]["version"] for name in job.entries):
        raise WeakantError("this worker's weakant is not the one that planned the run; run `dvc repro` again")
    keep_freed_memory()
    networks = load_networks(job.entries, job.recipes, job.backbones, job.root, runtime)
    with ExitStack() as stack:
        for entry in job.entries.values():  # in one order for all, so that two experiments cannot deadlock
            stack.enter_context(entry.lock())
        finished = {name: found for name, entry in job.entries.items() if (found := entry.checked())}
        due = {name: entry for name, entry in job.entries.items() if name not in finished}
        outs = {name: stack.enter_context(entry.draft()) for name, entry in due.items()}
        try:
            write(job, outs, job.stored | finished, networks, choose_device(runtime.device), progress)
            for path, expected in job.files.values():
                if content(path) != expected:
                    raise WeakantError(f"{path} changed during the run; run `dvc repro` again")
        except WeakantError as error:
            return str(error)
        return finished | {name: entry.commit() for name, entry in due.items()}


def write(
    job: Job,
    outs: Mapping[str, Path],
    stored: Mapping[str, Artifact],
    networks: Mapping[str, tuple[Any, Batching]],
    device: str,
    progress: Progress,
) -> None:
    """Write these features' artifacts, from one pass over the video."""
    files = {kind: path for kind, (path, _) in job.files.items()}
    for name, out in outs.items():
        if convert := FEATURES[name].convert:
            convert(VideoFiles(files, job.notes, job.windows), job.recipes[name], out)
    names = [name for name in outs if FEATURES[name].extractor]
    if not names:
        return
    from weakant.video.source import open_video

    scanned = timeline.read(stored[timeline.TIMELINE.name].verified())
    rates = {name: job.recipes[name]["rate"] for name in names}
    frames = ticks.from_origin(scanned) if any(rates.values()) else scanned
    windows = {
        n: ticks.of_video(rate, frames.duration_s) if rate else job.windows for n, rate in rates.items()
    }
    extractors = registry.extractors(names, job.recipes, frames, networks, files, device)
    inputs = {other for name in names for other in FEATURES[name].inputs} - set(names)
    restored = {other: extractors[other].restore(stored[other].verified()) for other in inputs}
    one_pass = OnePass({name: extractors[name] for name in names}, restored)
    one_pass.plan(frames, windows)
    for name in names:
        extractors[name].begin(outs[name])

    total = len(one_pass.wanted)
    with ExitStack() as stack:

        def video() -> Any:
            return stack.enter_context(closing(open_video(files["video"], scanned)))

        with closing(blocks(one_pass, frames, video)) as coming:
            for block in coming:
                one_pass.push(block)
                progress(len(block) / total)
    finished = {name: one_pass.finished(name) for name in names}
    finest = max(finished.values(), key=len)  # the shortest windows show best how much is lost
    _check_mostly_readable(files["video"], finest, frames.duration_s)
    for name in names:
        extractors[name].write(outs[name], arrays_of(extractors[name], finished[name]))


def _check_mostly_readable(path: Path, finished: Finished, duration_s: float) -> None:
    """A single window is never reason enough, since one damaged packet spoils it however long it is."""
    lost = [(start, min(end, duration_s)) for (start, end), values in finished if values is None]
    lost_s = covered_s(lost)
    if len(lost) > 1 and lost_s > _MOSTLY * duration_s:
        raise WeakantError(f"{path} is damaged: {lost_s:.1f} of its {duration_s:.1f} s cannot be decoded")


_loaded: dict[str, tuple[str, tuple[Any, Batching]]] = {}  # a worker keeps its networks from video to video


def load_networks(
    names: Collection[str],
    recipes: Mapping[str, Recipe],
    backbones: Mapping[str, Backbone],
    root: Path,
    runtime: Runtime,
) -> dict[str, tuple[Any, Batching]]:
    """All are loaded before any frame is read. Only where their weights lie comes from the parameters."""
    for name in names:
        wanted = recipes[name]["network"]
        key = digest_of([wanted, runtime.model_dump()])
        if not wanted or _loaded.get(name, ("",))[0] == key:
            continue
        named = backbones.get(name)
        choice = named.choose(root) if named and named.section.model == wanted["model"] else None
        if not choice or backbone.digests(choice.files) != wanted["weights"]:
            raise WeakantError(f"the weights for {name} changed during the run; run `dvc repro` again")
        with loading_libraries():
            from weakant.backbones.backend import Backend

            backend = Backend.choose(runtime.device, wanted["precision"], runtime.batch_size)
            network = backbone.load(choice.module, choice.files, backend, wanted["settings"])
        _loaded[name] = key, (network, Batching.of(backend, wanted["settings"].get("size")))
    return {name: _loaded[name][1] for name in names if recipes[name]["network"]}

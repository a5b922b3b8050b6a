"""One artifact of one video, made wherever the task is sent: here, in a process, or on a cluster."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

from weakant import fingerprint
from weakant.backbones import use
from weakant.backbones.batching import Batching
from weakant.errors import WeakantError
from weakant.features.job import Job
from weakant.files import content, digest_of
from weakant.machine import choose_device, keep_freed_memory
from weakant.params import Runtime
from weakant.pipeline.store import Entry, Manifest, Published
from weakant.video.timeline import Window


@dataclass(frozen=True)
class Task:
    video: str
    entry: Entry
    module: str
    recipe: dict[str, Any]
    files: dict[str, tuple[Path, str]]  # the user's, with the digest that each had at `ingest`
    notes: dict[str, Any]
    windows: list[Window]
    inputs: dict[str, Published]
    network: use.Use | None
    root: Path

    @property
    def seconds(self) -> float:
        return sum(end - start for start, end in self.windows)


def work(
    task: Task, runtime: Runtime, progress: Callable[[float], object] = lambda share: None
) -> Manifest | str:
    """The finished entry's manifest, or what is wrong with this video. Other faults are raised."""
    if fingerprint.of_code(task.module) != task.recipe["code"]:
        raise WeakantError("this worker's weakant is not the one that planned the run; run `dvc repro` again")
    keep_freed_memory()
    device = choose_device(runtime.device)
    network, pace = _network(task, runtime) if task.network else (None, Batching())

    def write(out: Path) -> None:
        files = {kind: path for kind, (path, _) in task.files.items()}
        inputs = {name: artifact.verified() for name, artifact in task.inputs.items()}
        job = Job(files, task.windows, inputs, task.recipe, device, pace, network, task.notes, progress)
        with closing(job):
            import_module(task.module).write(job, out, **task.recipe["settings"])
        for path, expected in task.files.values():
            if content(path) != expected:
                raise WeakantError(f"{path} changed during the run; run `dvc repro` again")

    try:
        return task.entry.make(write)
    except WeakantError as error:
        return str(error)


_loaded: dict[str, tuple[Any, Batching]] = {}  # a worker keeps its network from one video to the next


def _network(task: Task, settings: Runtime) -> tuple[Any, Batching]:
    from weakant.backbones.backend import Backend

    key = digest_of([task.recipe["network"], settings.model_dump()])
    if key not in _loaded:
        assert task.network is not None
        choice = task.network.choose(task.root)
        if use.digests(choice.files) != task.recipe["network"]["weights"]:
            raise WeakantError(f"the weights of {choice.title} changed during the run; run `dvc repro` again")
        runtime = Backend.choose(settings.device, settings.precision, settings.batch_size)
        _loaded.clear()
        _loaded[key] = (
            use.load(choice.module, choice.files, runtime, task.network.settings),
            Batching(runtime.batch(task.network.settings.get("size")), runtime.share_cores()),
        )
    return _loaded[key]

"""The one driver of every per-video stage: find what is finished, do the rest, publish it all."""

import sys
from pathlib import Path

from tqdm import tqdm

from weakant.backbones.use import uses
from weakant.errors import refuse
from weakant.files import digest_of, read_json, write_json
from weakant.pipeline import store, workers
from weakant.pipeline.project import Project
from weakant.pipeline.recipes import ARTIFACTS
from weakant.pipeline.work import Task


def extract(project: Project, name: str) -> None:
    """Bring the artifact `name` up to date for every video."""
    tasks = _tasks(project, name)
    write_json(project.store / name / "wanted.json", [task.entry.folder.name for task in tasks])
    finished = {task.video: (task.entry, m) for task in tasks if (m := task.entry.manifest())}
    waiting = sorted((t for t in tasks if t.video not in finished), key=lambda task: -task.seconds)
    if tasks:
        print(f"{name}: {len(waiting)} to do, {len(finished)} already in the store", flush=True)

    faults = []
    if waiting:
        with _progress(name, sum(task.seconds for task in waiting)) as bar:
            for task, result in workers.run(waiting, project.params.runtime, bar.update):
                if isinstance(result, str):
                    faults.append(f"{task.video}: {result}")
                else:
                    finished[task.video] = task.entry, result
            bar.update((bar.total or 0) - bar.n)
    refuse(f"{name} failed for {len(faults)} of {len(tasks)} videos; the others are kept", faults)
    store.publish(project.data / ARTIFACTS[name].folder, finished)


def _tasks(project: Project, name: str) -> list[Task]:
    artifact, recipe = ARTIFACTS[name], read_json(project.data / "plan" / f"{name}.json")
    if recipe is None:
        return []
    videos, features, locations = (
        read_json(project.data / "ingest" / f"{part}.json") for part in ("videos", "features", "locations")
    )
    earlier = {other: project.published(other) for other in artifact.inputs}
    network, tasks = uses(project.params).get(name), []
    for video, windows in project.windows().items():
        contents, notes = {kind: d for kind, d in videos[video].items() if kind in artifact.files}, {}
        if "features" in artifact.files:
            contents["features"], notes = features[video]["content"], features[video]["notes"]
        inputs = {other: earlier[other][video] for other in earlier}
        used = [] if name == "timeline" else windows
        key = digest_of([recipe, contents, notes, used, [i.manifest for i in inputs.values()]])
        tasks.append(
            Task(
                video=video,
                entry=store.Entry(project.store / name / key, artifact.suffix),
                module=f"weakant.features.{artifact.module}",
                recipe=recipe,
                files={
                    kind: (project.root / Path(locations[video][kind]), contents[kind]) for kind in contents
                },
                notes=notes,
                windows=windows,
                inputs=inputs,
                network=network,
                root=project.root,
            )
        )
    return tasks


def _progress(name: str, seconds: float) -> tqdm:
    """Measured in seconds of video, so that the time remaining is right for unequal videos."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}, {remaining} left"
    interval = 0.2 if sys.stderr.isatty() else 60  # a log file needs few lines
    total = seconds * (1 + 1e-9)  # the steps may add up to a hair more
    return tqdm(desc=name, total=total, bar_format=layout, mininterval=interval, smoothing=0.02, miniters=0)

"""The stage that always runs: check all inputs, and write down what each later stage depends on.

It imports no torch, and reads a video only when the file has changed, so it is quick.
"""

import socket
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from weakant import fingerprint
from weakant.backbones import backbone, trust
from weakant.datasets import sources
from weakant.datasets.grid import choose_step
from weakant.datasets.records import Dataset
from weakant.errors import WeakantError
from weakant.features import registry
from weakant.files import content, memoized, read_json, write_json
from weakant.machine import check_device
from weakant.params import Params, Runtime, Steps
from weakant.pipeline import adoption, store
from weakant.pipeline.dag import OUTS
from weakant.pipeline.project import Project

_CODE = ".py", ".pt", ".pth"  # of weights that were copied into the model


def run(project: Project) -> None:
    _check_runtime(project.params.runtime)
    dataset, counts = write(project)
    _expose_damage(project)
    if kept := adoption.adopt(project):
        print("ingest: kept from before the upgrade: " + ", ".join(f"{name} {n}" for name, n in kept.items()))
    adjusted = "".join(f", {name.replace('_', ' ')}: {n}" for name, n in counts.items() if n)
    print(f"ingest: {len(dataset.media)} videos, {len(dataset.segments)} segments{adjusted}")


def write(project: Project, content_of: Callable[[Path], str] = content) -> tuple[Dataset, dict[str, int]]:
    out = project.data / "ingest"
    dataset, counts = read(project)
    if not project.params.timeline.step_s:
        steps = Steps(step_s=choose_step(dataset.segments))
        project = replace(project, params=project.params.model_copy(update={"timeline": steps}))
    write_json(out / "dataset.json", dataset.to_json() | {"counts": counts})
    _write_videos(project, dataset, content_of)
    write_json(out / "weights.json", _weights(project), indent=1)
    write_json(out / "params.json", project.params.model_dump(), indent=1)
    for stage, module in ("plan", "plan"), ("train", "train"), ("eval", "evaluate"):
        code = fingerprint.of_code(f"weakant.pipeline.{module}")
        write_json(out / f"for_{stage}.json", {"code": code, "params": shaping(project.params)})
    write_json(out / "cache.json", project.params.cache.model_dump())
    return dataset, counts


def shaping(params: Params) -> dict[str, Any]:
    """The parameters that can change a result. Paths cannot, nor what is cached, nor the device."""
    paths = {"videos", "segments", "root", "features"}
    return params.model_dump(
        exclude={"data": paths, "cache": True, "runtime": set(Runtime.model_fields) - {"precision"}}
    )


def read(project: Project) -> tuple[Dataset, dict[str, int]]:
    """The dataset, checked against its files, and counts of what was adjusted."""
    params = project.params
    if params.data.segments and (snapshot := project.folder / params.data.segments).exists():
        # A queued experiment reads a table that git tracks as it was when it was queued.
        data = params.data.model_copy(update={"segments": str(snapshot)})
        params = params.model_copy(update={"data": data})
    question = f"probe {fingerprint.of_code('weakant.video.source')} {params.data.fps}"
    probe = partial(memoized, question, answer=partial(_probe, fps=params.data.fps))
    dataset, counts = sources.read_with_media(params, project.root, probe)
    _check_not_in_outs(
        project, [Path(dataset.origin), *(p for m in dataset.media.values() for p in m.files.values())]
    )
    return dataset, counts


def _check_not_in_outs(project: Project, paths: Iterable[Path]) -> None:
    outs = {(project.root / out).resolve() for out in OUTS}
    for path in paths:
        for out in outs.intersection([path.resolve(), *path.resolve().parents]):
            raise WeakantError(
                f"{path} is in {out}, which DVC deletes when it runs a stage; move it elsewhere"
            )


def _probe(path: Path, fps: float | None) -> tuple[float, float]:
    from weakant.video import source

    return source.probe(path, fps)


def _write_videos(project: Project, dataset: Dataset, content_of: Callable[[Path], str]) -> None:
    """What the files hold goes apart from where they are, so that moving them reruns nothing."""
    spans: dict[str, list[tuple[float, float]]] = {}
    for segment in dataset.segments:
        spans.setdefault(segment.video, []).append((segment.start, segment.stop))
    videos: dict[str, dict[str, Any]] = {}
    features, locations = {}, {}
    for video, media in dataset.media.items():
        files = media.files
        videos[video] = {kind: content_of(path) for kind, path in files.items() if kind != "features"}
        if media.video and media.video.is_dir():
            videos[video]["fps"] = project.params.data.fps
        if media.features:
            notes: dict[str, Any] = {"rate": media.features_rate, "duration_s": media.duration_s}
            if project.params.data.features_per == "segment":
                notes["spans_s"] = spans.get(video, [])
            features[video] = {"content": content_of(media.features), "notes": notes}
        locations[video] = {
            kind: str(path.relative_to(project.root) if path.is_relative_to(project.root) else path)
            for kind, path in files.items()
        }
    durations = {video: media.duration_s for video, media in dataset.media.items()}
    parts = {"videos": videos, "features": features, "locations": locations, "durations": durations}
    for name, value in parts.items():
        write_json(project.data / "ingest" / f"{name}.json", value)


def _weights(project: Project) -> dict[str, dict[str, str]]:
    """The digests of each network's files. Missing ones are fetched."""
    found = {}
    for name, named in registry.backbones(project.params).items():
        choice = named.choose(project.root)
        _check_not_in_outs(project, choice.files.values())
        found[name] = backbone.digests(choice.files)
        if choice.runs_code and choice.local:
            trust.note_as_own(choice.files.values())
    return found


def _check_runtime(runtime: Runtime) -> None:
    if runtime.cluster:
        if not find_spec("ray"):
            raise WeakantError("runtime.cluster needs Ray: pip install ray")
        host, _, port = runtime.cluster.removeprefix("ray://").rpartition(":")
        try:  # Ray itself would keep trying for many minutes
            socket.create_connection((host, int(port)), timeout=10).close()
        except (OSError, ValueError):
            raise WeakantError(
                f"runtime.cluster: nothing answers at {runtime.cluster!r} (HOST:PORT)"
            ) from None
    else:
        check_device(runtime.device)


def _expose_damage(project: Project) -> None:
    """Let DVC notice an out that was damaged in place, so that this very run rebuilds it.

    Features are large, so here only their sizes are checked, and their digests when they are read.
    """
    for name in registry.FEATURES:
        with suppress(FileNotFoundError, ValueError):
            for found in project.published(name).values():
                store.damaged(found.path, found.manifest, thorough=False)
    index = project.data / "train" / store.INDEX
    try:
        manifest = read_json(index)
    except FileNotFoundError:
        return
    except ValueError:
        manifest = {f"train/{store.INDEX}": (-1, "")}
    if not store.damaged(project.data, manifest):
        trust.note_as_own(path for path in (project.data / "model").glob("*/*") if path.suffix in _CODE)

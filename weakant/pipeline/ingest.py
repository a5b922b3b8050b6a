"""The stage that always runs: check all inputs, and write down what each later stage depends on.

It imports no torch, and reads a video only when the file has changed, so it is quick.
"""

import socket
from collections.abc import Iterable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from weakant import fingerprint
from weakant.backbones import use
from weakant.datasets import sources
from weakant.datasets.records import Dataset
from weakant.errors import WeakantError
from weakant.files import content, memoized, write_json
from weakant.machine import check_device
from weakant.params import Runtime
from weakant.pipeline import store
from weakant.pipeline.project import Project
from weakant.pipeline.recipes import ARTIFACTS, OUTS


def run(project: Project) -> None:
    _check_runtime(project.params.runtime)
    dataset, counts = write(project)
    _expose_damage(project)
    adjusted = "".join(f", {name.replace('_', ' ')}: {n}" for name, n in counts.items() if n)
    print(f"ingest: {len(dataset.media)} videos, {len(dataset.segments)} segments{adjusted}")


def write(project: Project) -> tuple[Dataset, dict[str, int]]:
    out = project.data / "ingest"
    dataset, counts = read(project)
    write_json(out / "dataset.json", dataset.to_json() | {"counts": counts})
    _write_videos(project, dataset)
    write_json(out / "extraction.json", _extraction(project), indent=1)
    for stage, module in ("plan", "plan"), ("train", "train"), ("eval", "evaluate"):
        write_json(out / f"{stage}_code.json", fingerprint.of_code(f"weakant.pipeline.{module}"))
    return dataset, counts


def read(project: Project) -> tuple[Dataset, dict[str, int]]:
    """The dataset, checked against its files, and counts of what was adjusted."""
    params = project.params
    if params.data.segments and (snapshot := project.folder / params.data.segments).is_file():
        # A queued experiment reads a table that git tracks as it was when it was queued.
        data = params.data.model_copy(update={"segments": str(snapshot)})
        params = params.model_copy(update={"data": data})
    question = f"probe {fingerprint.of_code('weakant.video.source')}"
    dataset, counts = sources.read_with_media(
        params, project.root, lambda path: memoized(question, path, _probe)
    )
    _check_not_in_outs(
        project, [Path(dataset.origin), *(p for m in dataset.media.values() for p in m.files.values())]
    )
    return dataset, counts


def _check_not_in_outs(project: Project, paths: Iterable[Path]) -> None:
    outs = {(project.root / out).resolve() for out in OUTS}
    for path in paths:
        for out in outs.intersection(path.resolve().parents):
            raise WeakantError(
                f"{path} is in {out}, which DVC deletes when it runs a stage; move it elsewhere"
            )


def _probe(path: Path) -> tuple[float, float]:
    from weakant.video import source

    return source.probe(path)


def _write_videos(project: Project, dataset: Dataset) -> None:
    """What the files hold goes apart from where they are, so that moving them reruns nothing."""
    spans: dict[str, list[tuple[float, float]]] = {}
    for segment in dataset.segments:
        spans.setdefault(segment.video, []).append((segment.start, segment.stop))
    videos, features, locations = {}, {}, {}
    for video, media in dataset.media.items():
        files = media.files
        videos[video] = {kind: content(path) for kind, path in files.items() if kind != "features"}
        if media.features:
            notes = {"rate": media.features_rate, "duration_s": media.duration_s, "spans_s": spans[video]}
            features[video] = {"content": content(media.features), "notes": notes}
        locations[video] = {
            kind: str(path.relative_to(project.root) if path.is_relative_to(project.root) else path)
            for kind, path in files.items()
        }
    for name, value in ("videos", videos), ("features", features), ("locations", locations):
        write_json(project.data / "ingest" / f"{name}.json", value)


def _extraction(project: Project) -> dict[str, Any]:
    """A fingerprint of the code and weights behind each artifact. Missing weights are fetched."""
    found: dict[str, Any] = {
        name: {"code": fingerprint.of_code(f"weakant.features.{artifact.module}")}
        for name, artifact in ARTIFACTS.items()
    }
    weights: list[Path] = []
    for name, network in use.uses(project.params).items():
        choice = network.choose(project.root)
        weights += choice.files.values()
        found[name]["network"] = {
            "model": network.section.model,
            "code": fingerprint.of_code(choice.module),
            "weights": use.digests(choice.files),
        }
    _check_not_in_outs(project, weights)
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
    """Let DVC notice an out that was cut short in place, so that this very run rebuilds it."""
    for name in ARTIFACTS:
        with suppress(FileNotFoundError, ValueError):
            for found in project.published(name).values():
                store.damaged(found.path, found.manifest, thorough=False)

"""Gather what the model reads from every video's artifacts: a row for each window, or for each step."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np
import torch

from weakant.errors import WeakantError
from weakant.features import registry, ticks
from weakant.features.artifacts import read_features
from weakant.features.declaration import Feature
from weakant.features.extractor import Arrays
from weakant.features.steps import StepInputs
from weakant.features.timeline import TIMELINE
from weakant.files import digest_of, read_json
from weakant.model.layers import Features
from weakant.pipeline import store
from weakant.pipeline.jobs import SUMMARY
from weakant.pipeline.project import Project
from weakant.video.timeline import Window

_GPU_SHARE = 0.5  # of its free memory, up to which the features are moved there whole


def by_window(project: Project, device: torch.device) -> tuple[Features, dict[tuple[str, Window], int]]:
    """The features, and the row of each (video, window). A window that touches damage has none."""
    row_of: dict[tuple[str, Window], int] = {}

    def blocks() -> Iterator[tuple[str, Arrays]]:
        for video, windows, artifacts in _videos(project):
            places = [
                {(a, b): n for n, (a, b) in enumerate(saved["windows"].tolist())} for _, saved in artifacts
            ]
            sound = [window for window in windows if all(window in each for each in places)]
            for window in sound:
                row_of[video, window] = len(row_of)
            for (feature, saved), place in zip(artifacts, places, strict=True):
                if sound:
                    chosen = [place[window] for window in sound]
                    yield video, {name: x[chosen] for name, x in feature.rows(saved, project.params).items()}

    return _mapped(project, blocks(), device), row_of


def by_step(project: Project, device: torch.device) -> tuple[Features, dict[str, range], np.ndarray]:
    """The features, each video's rows, and bool[S] for the steps that touch damage."""
    params, steps, damaged = project.params, {}, [np.zeros(0, bool)]
    summary = read_json(project.data / TIMELINE.folder / SUMMARY)

    def blocks() -> Iterator[tuple[str, Arrays]]:
        first = 0
        for video, ((_, duration_s),), artifacts in _videos(project):
            duration_s = summary[video]["duration_s"] if video in summary else duration_s
            ends_s = ticks.step_ends(params.timeline.step_s, duration_s)
            steps[video], first = range(first, first + len(ends_s)), first + len(ends_s)
            damaged.append(np.zeros(len(ends_s), bool))
            for feature, saved in artifacts:
                inputs = StepInputs(feature, params)
                inputs.add(saved)
                rows, lost = inputs.take(ends_s)
                if not rows:
                    raise WeakantError(f"{video} is so damaged that it has no {feature.name}; leave it out")
                damaged[-1] |= lost
                yield video, rows

    return _mapped(project, blocks(), device), steps, np.concatenate(damaged)


def _videos(project: Project) -> Iterator[tuple[str, list[Window], list[tuple[Feature, Arrays]]]]:
    """Each video with the artifacts that the model reads, which must be those of the parameters in use."""
    recipes = registry.recipes(project.params, project.ingested("weights"))
    outs = {}
    for feature in registry.read_by_model(project.params):
        if store.published_recipe(project.data / feature.folder) != digest_of(recipes[feature.name]):
            raise WeakantError(f"data/{feature.folder} was made with other parameters; run `dvc repro`")
        outs[feature.name] = project.published(feature.name)
    for video, windows in project.windows().items():
        yield video, windows, [(registry.FEATURES[n], read_features(outs[n][video].verified())) for n in outs]


def _mapped(project: Project, blocks: Iterable[tuple[str, Arrays]], device: torch.device) -> Features:
    """The blocks of rows, joined by name in unnamed files and mapped, so that they cost no private memory."""
    project.store.mkdir(parents=True, exist_ok=True)
    files: dict[str, IO[bytes]] = {}
    firsts: Arrays = {}
    with ExitStack() as stack:
        for video, arrays in blocks:
            for name, block in arrays.items():
                if name not in files:
                    files[name] = stack.enter_context(tempfile.TemporaryFile(dir=project.store))
                    firsts[name] = block[:1].copy()
                if block.shape[1:] != firsts[name].shape[1:]:
                    raise WeakantError(
                        f"{video} has {name} features of size {block.shape[-1]}, "
                        f"but the videos before it have {firsts[name].shape[-1]}"
                    )
                files[name].write(block.tobytes())
        mapped = {
            name: np.memmap(files[name], x.dtype).reshape(-1, *x.shape[1:]) for name, x in firsts.items()
        }
    features = {name: torch.from_numpy(array) for name, array in mapped.items()}
    size = sum(array.nbytes for array in mapped.values())
    if device.type == "cuda" and size < _GPU_SHARE * torch.cuda.mem_get_info()[0]:
        features = {name: x.to(device) for name, x in features.items()}
    return features

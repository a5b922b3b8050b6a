"""Gather what the model reads from every video's artifacts, sliced to the P and K in use."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import IO

import numpy as np
import torch

from weakant.errors import WeakantError
from weakant.features import crops
from weakant.features.artifacts import read_features
from weakant.model.layers import Features
from weakant.pipeline.project import Project
from weakant.pipeline.recipes import OF_STREAM
from weakant.video.timeline import Window

_GPU_SHARE = 0.5  # of its free memory, up to which the features are moved there whole


def gather(project: Project, device: torch.device) -> tuple[Features, dict[tuple[str, Window], int]]:
    """The features, with a row for each window, and the row of each (video, window).

    They are kept in unnamed files and mapped, so they cost no private memory.
    """
    keys = [(video, window) for video, windows in project.windows().items() for window in windows]
    project.store.mkdir(parents=True, exist_ok=True)
    files: dict[str, IO[bytes]] = {}
    firsts: dict[str, np.ndarray] = {}
    with ExitStack() as stack:
        for video, name, block in _blocks(project):
            if name not in files:
                files[name] = stack.enter_context(tempfile.TemporaryFile(dir=project.store))
                firsts[name] = block[:1].copy()
            if block.shape[1:] != firsts[name].shape[1:]:
                raise WeakantError(
                    f"{video} has {name} features of size {block.shape[-1]}, "
                    f"but the videos before it have {firsts[name].shape[-1]}"
                )
            files[name].write(block.tobytes())
        arrays = {
            name: np.memmap(files[name], first.dtype, shape=(len(keys), *first.shape[1:]))
            for name, first in firsts.items()
        }
    features = {name: torch.from_numpy(array) for name, array in arrays.items()}
    size = sum(array.nbytes for array in arrays.values())
    if device.type == "cuda" and size < _GPU_SHARE * torch.cuda.mem_get_info()[0]:
        features = {name: x.to(device) for name, x in features.items()}
    return features, {key: row for row, key in enumerate(keys)}


def _blocks(project: Project) -> Iterator[tuple[str, str, np.ndarray]]:
    params = project.params

    def each(artifact: str) -> Iterator[tuple[str, dict[str, np.ndarray]]]:
        found = project.published(artifact)
        return ((video, read_features(found[video].verified())) for video in project.windows())

    if params.model.uses("motion"):
        for stream in params.motion.modalities:
            yield from ((video, stream, saved["features"]) for video, saved in each(OF_STREAM[stream]))
    if params.model.uses("pose"):
        yield from ((video, "pose", saved["features"]) for video, saved in each("pose_filter"))
    if params.model.uses("appearance"):
        P, K = params.graph.P, params.graph.K
        for (video, nodes), (_, saved) in zip(each("proposals"), each("crops"), strict=True):
            rows = nodes[f"rows_{P}"]
            yield video, "mask", nodes["mask"][rows, :K]
            yield video, "boxes", nodes["xyxy"][rows, :K]
            yield video, "nodes", crops.by_node(saved["features"], nodes["mask"], rows, K)

"""The global motion feature of each window: frozen I3D, averaged over time (section 3.1).

Open in the paper: long windows are cut into chunks that are averaged by length, a chunk that is too
short is looped, and a window with no pair of frames counts as zero flow.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from weakant.backbones.backbone import Backbone
from weakant.backbones.roles import MotionNetwork
from weakant.features import ticks
from weakant.features.declaration import Feature, ModelInput, Settings
from weakant.features.extractor import Clip, Extractor, Frame, Setup, View
from weakant.machine import gpu_memory
from weakant.params import Params
from weakant.threads import batches, in_order
from weakant.video.timeline import Timeline, Window

CHUNK_FRAMES = 64
_CENTER_SHARE = 224 / 256  # of the short side, as for Kinetics


class I3DExtractor(Extractor):
    """A clip is a chunk of a window, and its value the chunk's feature and length."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        if not setup.inputs:
            self.view = View(short=self.settings["size"])

    def sample(self, timeline: Timeline, window: Window) -> list[Clip]:
        rate = self.settings["rate"]
        if not self.view:
            frames = [second for _, second in self.setup.inputs["flow"].sample(timeline, window)]
        elif self.on_grid:
            frames = ticks.frames_of(timeline, window, rate)
        else:
            frames = timeline.at_rate(window, rate).tolist() or [timeline.span(window)[0]]
        return [tuple(chunk) for chunk in batches(frames, CHUNK_FRAMES)]

    def compute(self, clips: Sequence[Sequence[Frame]]) -> Iterable[tuple[np.ndarray, int]]:
        chunks = ([self.image(f) if self.view else f.values["flow"] for f in clip] for clip in clips)
        features = embed(
            self.network, chunks, crop=self.settings["crop"], threads=self.setup.batching.threads
        )
        return zip(features, map(len, clips), strict=True)

    def summarise(self, values: list[tuple[np.ndarray, int]]) -> np.ndarray:
        features, lengths = zip(*values or [(self._still, 1)], strict=True)
        return np.average(features, axis=0, weights=lengths).astype(np.float16)

    @cached_property
    def _still(self) -> np.ndarray:
        width, height = self.setup.timeline.size(short=self.settings["size"])
        return next(
            embed(self.network, [[np.zeros((height, width, 2), np.int8)]], crop=self.settings["crop"])
        )


def embed(
    network: MotionNetwork, chunks: Iterable[Sequence[np.ndarray]], *, crop: str, threads: int = 1
) -> Iterator[np.ndarray]:
    """float32[D] for each chunk of flow int8[H, W, 2] or RGB uint8[H, W, 3]."""

    def stacked(chunk: Sequence[np.ndarray]) -> np.ndarray:
        rows, columns = _crop(chunk[0].shape[:2], crop)
        looped = range(max(len(chunk), network.min_frames))
        return np.stack([chunk[i % len(chunk)][rows, columns] for i in looped])

    def run(clip: np.ndarray) -> np.ndarray:
        with gpu_memory():  # a shorter clip would give another feature
            return network(clip)

    return in_order(run, map(stacked, chunks), threads)


def _crop(shape: tuple[int, ...], crop: str) -> list[slice]:
    if crop == "full":
        return [slice(None), slice(None)]
    side = round(min(shape) * _CENTER_SHARE)
    return [slice((n - side) // 2, (n + side) // 2) for n in shape]


def _declare(modality: str) -> Feature:
    def settings(params: Params) -> Settings | None:
        if modality not in params.cached_modalities:
            return None
        return {"crop": params.i3d.crop, "size": params.flow.size, "rate": params.flow.rate}

    return Feature(
        name=f"i3d_{modality}",
        description="Global motion features (section 3.1).",
        version=1,
        settings=settings,
        extractor=I3DExtractor,
        inputs=("flow",) if modality == "flow" else (),
        backbone=lambda params: Backbone("i3d", params.i3d, {"modality": modality}),
        model_input=ModelInput("motion", modality),
        files=("flow",) if modality == "flow" else ("video",),
        params=("i3d.model", "i3d.crop"),
        stage_name="i3d",
        folder_name=f"i3d/{modality}",
    )


I3D_FLOW, I3D_RGB = _declare("flow"), _declare("rgb")

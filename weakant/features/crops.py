"""Each node's first state: a frozen network's feature of its crop (section 3.2.1)."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

import numpy as np

from weakant.backbones.backbone import Backbone
from weakant.backbones.batching import apply
from weakant.features import ticks
from weakant.features.declaration import Feature, ModelInput
from weakant.features.extractor import Arrays, Clip, Extractor, Frame, Value, View, by_frame
from weakant.features.proposals import Nodes, graph_rows
from weakant.machine import cores
from weakant.params import Params
from weakant.threads import batches, in_order
from weakant.video.timeline import Timeline, Window

_CUTS_A_TASK = 4


class CropsExtractor(Extractor):
    """A clip is one frame, and its value the frame's nodes with float16[n, D] for the unmasked ones."""

    view = View()

    def sample(self, timeline: Timeline, window: Window) -> list[Clip]:
        return self.setup.inputs["proposals"].sample(timeline, window)

    def compute(self, clips: Sequence[Sequence[Frame]]) -> Iterable[tuple[Nodes, np.ndarray]]:
        frames = [(self.image(frame), frame.values["proposals"]) for (frame,) in clips]
        boxes = ((image, box) for image, nodes in frames for box in nodes.xyxy[nodes.mask])
        features = apply(self.network, cut_all(boxes, self.settings["size"]), self.setup.batching)
        for _, nodes in frames:
            yield nodes, np.array(list(islice(features, nodes.mask.sum())), np.float16)

    def arrays(self, windows: Sequence[list[Value]]) -> Arrays:
        """With the proposals that they are of, so that the two can never be out of step."""
        nodes = [[Value(clip, value[0]) for clip, value in values] for values in windows]
        features = np.concatenate([value[1] for value in by_frame(windows)[1]])
        return self.setup.inputs["proposals"].arrays(nodes) | {"features": features}


def cut(frame: np.ndarray, xyxy: np.ndarray, size: int) -> np.ndarray:
    """A box of the full-size frame, stretched to uint8[size, size, 3] as torchvision would."""
    import torch

    (left, top), (right, bottom) = np.floor(xyxy[:2]).astype(int), np.ceil(xyxy[2:]).astype(int)
    crop = torch.from_numpy(frame[top:bottom, left:right].copy()).permute(2, 0, 1)[None]
    resized = torch.nn.functional.interpolate(crop, (size, size), mode="bilinear", antialias=True)
    return resized[0].permute(1, 2, 0).numpy()


def cut_all(boxes: Iterable[tuple[np.ndarray, np.ndarray]], size: int) -> Iterator[np.ndarray]:
    """Pairs of a frame and a box, cut on every core."""
    cuts = in_order(lambda some: [cut(*box, size) for box in some], batches(boxes, _CUTS_A_TASK), cores())
    return chain.from_iterable(cuts)


def _graphs(arrays: Arrays, params: Params) -> Arrays:
    """The first K nodes of the frames that the model reads, with zeros for the masked ones."""
    rows, K = graph_rows(arrays, params), params.graph.K
    mask = arrays["mask"][rows, :K]
    places = (np.cumsum(arrays["mask"]).reshape(arrays["mask"].shape) - 1)[rows, :K]
    nodes = np.where(mask[..., None], arrays["features"][places], 0)
    return {"mask": mask, "boxes": arrays["xyxy"][rows, :K], "nodes": nodes}


CROPS = Feature(
    name="crops",
    description="A ResNet feature for each proposal (section 3.2.1).",
    version=1,
    settings=lambda params: {"size": params.crops.size} if params.crops.model != "none" else None,
    extractor=CropsExtractor,
    rate=lambda params: params.detect.rate,
    inputs=("proposals",),
    backbone=lambda params: Backbone("crops", params.crops, {"size": params.crops.size}),
    model_input=ModelInput("appearance", rows=_graphs, step=ticks.last_P),
    params=("crops.model", "crops.size"),
)

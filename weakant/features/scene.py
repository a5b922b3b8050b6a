"""Not in the paper: a frozen image or video encoder's feature of whole frames."""

from collections.abc import Iterable, Sequence

import numpy as np

from weakant.backbones.backbone import Backbone
from weakant.backbones.batching import Batching, apply
from weakant.backbones.catalog import Adapter
from weakant.backbones.hub import encoder_files
from weakant.features import ticks
from weakant.features.declaration import Feature, ModelInput
from weakant.features.extractor import Clip, Extractor, Frame, View
from weakant.video.timeline import Timeline, Window

ADAPTERS = {  # by `scene.model`. The one adapter reads either library's files
    "transformers": Adapter("encoder", "facebook/dinov2-small", encoder_files),
    "timm": Adapter("encoder", "timm/resnet18.a1_in1k", encoder_files),
}


class SceneExtractor(Extractor):
    """An image encoder sees each frame alone. A video encoder sees a window's frames as one clip."""

    view = View()  # each encoder has its own preprocessing

    def sample(self, timeline: Timeline, window: Window) -> list[Clip]:
        if self.on_grid:
            newest = ticks.new_frame(timeline, window)
            if not (newest and self.network.takes_clips):
                return newest
        frames = timeline.spaced(window, self.network.clip_frames or self.settings["frames"])
        return [tuple(frames)] if self.network.takes_clips else [(frame,) for frame in frames]

    def compute(self, clips: Sequence[Sequence[Frame]]) -> Iterable[np.ndarray]:
        batching = self.setup.batching
        if self.network.takes_clips:
            batching = Batching(1, batching.threads)
        return apply(self.network, ([self.image(frame) for frame in clip] for clip in clips), batching)

    def summarise(self, values: list[np.ndarray]) -> np.ndarray:
        """Of a segment's frames: their mean, and the second half's mean less the first's."""
        if self.on_grid or self.network.takes_clips:
            return super().summarise(values)
        half = max(1, len(values) // 2)
        change = np.mean(values[-half:], axis=0) - np.mean(values[:half], axis=0)
        return np.concatenate([np.mean(values, axis=0), change]).astype(np.float16)


SCENE = Feature(
    name="scene",
    description="A frozen encoder's feature of whole frames. Not in the paper.",
    version=1,
    settings=lambda params: {"frames": params.scene.frames} if params.scene.model != "none" else None,
    extractor=SceneExtractor,
    rate=lambda params: params.scene.rate,
    backbone=lambda params: Backbone("scene", params.scene, {}, ADAPTERS),
    model_input=ModelInput("scene"),
    params=("scene.model", "scene.frames"),
)

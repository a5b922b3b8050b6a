"""The chosen person's skeleton on each candidate frame (section 3.2.2)."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from weakant.backbones.backbone import Backbone
from weakant.backbones.batching import apply
from weakant.backbones.roles import JOINTS
from weakant.features import artifacts, ticks
from weakant.features.declaration import Feature, Settings
from weakant.features.detect import candidate_frames
from weakant.features.extractor import Arrays, Clip, Extractor, Frame, Setup, Value, View, by_frame
from weakant.features.proposals import top_person
from weakant.params import Params
from weakant.threads import in_order
from weakant.video.timeline import Timeline, Window

_TRUNK = [5, 6, 11, 12]  # shoulders and hips
_SURE = 0.5  # the trunk's confidence, from which a skeleton shows where the person has gone


class PoseExtractor(Extractor):
    """A clip is the frame in which the person was last detected, and the frame to estimate.

    Its value is float32[17, 3]: x and y as fractions of the frame, and confidence; zeros with no person.
    """

    view = View()

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self._last: tuple[int, np.ndarray | None] = -1, None  # a detected frame, and the last skeleton since

    def sample(self, timeline: Timeline, window: Window) -> list[Clip]:
        if not self.on_grid:
            return [(frame,) for frame in candidate_frames(timeline, window, self.settings["candidates"])]
        rate = self.setup.inputs["detect"].setup.recipe["rate"]
        detected = ticks.newest(timeline, round(ticks.count(rate, window[1]) / rate, 6))
        return [(detected, *clip) for clip in ticks.new_frame(timeline, window)]

    def has_inputs(self, clip: Sequence[Frame]) -> bool:
        return "detect" in clip[0].values

    def compute(self, clips: Sequence[Sequence[Frame]]) -> Iterable[np.ndarray]:
        if self.on_grid:
            stretches = [list(stretch) for _, stretch in groupby(clips, lambda clip: clip[0].index)]
            followed = list(in_order(self._follow, stretches, self.setup.batching.threads))
            found = list(chain.from_iterable(followed))
            self._last = (
                clips[-1][0].index,
                next(filter(_is_sure, reversed(followed[-1])), self._since(clips[-1][0])),
            )
        else:
            people = [(self.image(frame), top_person(frame.values["detect"])) for (frame,) in clips]
            joints = apply(self.network, (p for p in people if p[1] is not None), self.setup.batching)
            found = [np.zeros((JOINTS, 3)) if box is None else next(joints) for _, box in people]
        return [(skeleton / (*self.frame_size, 1)).astype(np.float32) for skeleton in found]

    def arrays(self, windows: Sequence[list[Value]]) -> Arrays:
        frames, joints, places = by_frame(windows)
        counts = np.array([len(rows) for rows in places])
        return {
            "frames": frames,
            "joints": np.array(joints),
            "counts": counts,
            "rows": np.concatenate(places),
        }

    def restore(self, artifact: Path) -> Callable[[int], np.ndarray | None]:
        saved = artifacts.read_features(artifact)
        if "frames" not in saved:
            return lambda frame: None
        return dict(zip(saved["frames"].tolist(), np.array(saved["joints"]), strict=True)).get

    def _follow(self, clips: Sequence[Sequence[Frame]]) -> list[np.ndarray]:
        """Between two detections, the person's box moves along with their last sure skeleton."""
        box, previous = top_person(clips[0][0].values["detect"]), self._since(clips[0][0])
        if box is None:
            return [np.zeros((JOINTS, 3))] * len(clips)
        found = []
        for _, frame in clips:
            moved = box
            if previous is not None:
                moved = box + np.tile(previous[_TRUNK, :2].mean(0) - (box[:2] + box[2:]) / 2, 2)
            found.append(self.network([(self.image(frame), moved)], previous)[0])
            previous = found[-1] if _is_sure(found[-1]) else previous
        return found

    def _since(self, detected: Frame) -> np.ndarray | None:
        return self._last[1] if self._last[0] == detected.index else None


def _is_sure(skeleton: np.ndarray) -> bool:
    return skeleton[_TRUNK, 2].mean() > _SURE


def _settings(params: Params) -> Settings | None:
    if params.pose.model == "none":
        return None
    return {} if params.model.on_grid else {"candidates": params.pose.candidates}


POSE = Feature(
    name="pose",
    description="The person's skeleton on the candidate frames (section 3.2.2).",
    version=1,
    settings=_settings,
    extractor=PoseExtractor,
    rate=lambda params: params.pose.rate,
    inputs=("detect",),
    backbone=lambda params: Backbone("pose", params.pose, {}),
    params=("pose.model",),
)

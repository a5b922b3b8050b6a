"""Keep the confident skeletons, and make one vector of them for each window (section 3.2.2)."""

from collections.abc import Iterable, Sequence

import numpy as np

from weakant.features import ticks
from weakant.features.declaration import Feature, ModelInput, Settings
from weakant.features.extractor import Arrays, Clip, Extractor, Frame, Value
from weakant.params import Params
from weakant.video.timeline import Timeline, Window, fractions

UPPER_BODY = 13  # COCO's joints from the nose to the hips
_SHOULDERS, _HIPS = [5, 6], [11, 12]
_REACH = 4  # trunk lengths from the hips, beyond which no joint can be


class PoseFilterExtractor(Extractor):
    """A clip is a segment's candidate frames, or a tick's frame after the frame of the tick before.

    Its value is the vector, and how many skeletons were looked at and kept.
    """

    def sample(self, timeline: Timeline, window: Window) -> list[Clip]:
        frames = tuple(clip[-1] for clip in self.setup.inputs["pose"].sample(timeline, window))
        if not frames:
            return []
        return [(ticks.newest(timeline, window[0]), *frames) if self.on_grid else frames]

    def compute(self, clips: Sequence[Sequence[Frame]]) -> Iterable[tuple[np.ndarray, int, int]]:
        aspect = self.frame_size[0] / self.frame_size[1]
        for clip in clips:
            skeletons = np.array([frame.values["pose"] for frame in clip])
            kept = confident(skeletons, self.settings["threshold"])
            points = coordinates(skeletons, self.settings["joints"], aspect)
            if self.on_grid:
                seconds = clip[1].time_s - clip[0].time_s
                yield with_motion(points, placement(skeletons, aspect), kept, seconds), 1, kept[1]
            else:
                yield select(points[kept], self.settings["frames"]), len(kept), kept.sum()

    def arrays(self, windows: Sequence[list[Value]]) -> Arrays:
        columns = zip(*(values[0].value for values in windows), strict=True)
        features, candidates, kept = map(np.array, columns)
        return {"features": features.astype(np.float16), "candidates": candidates, "kept": kept.astype(int)}


def confident(joints: np.ndarray, threshold: float) -> np.ndarray:
    """bool[F]. Open in the paper: its threshold of 6.0 is read as a sum over the 17 joints."""
    return joints[..., 2].sum(-1) > threshold


def placement(skeletons: np.ndarray, aspect: float) -> np.ndarray:
    """[F, 3]: x and y of the hips, and the size of the trunk, all in frame heights."""
    points = skeletons[..., :2] * (aspect, 1)
    shoulders, hips = points[:, _SHOULDERS], points[:, _HIPS].mean(1)
    length = np.linalg.norm(shoulders.mean(1) - hips, axis=-1)
    breadth = np.linalg.norm(
        shoulders[:, 0] - shoulders[:, 1], axis=-1
    )  # serves when the trunk is seen end-on
    return np.column_stack([hips, np.maximum(length, breadth).clip(0.01)])


def coordinates(skeletons: np.ndarray, joints: str, aspect: float) -> np.ndarray:
    """[F, 26] for the paper's upper body as fractions of the frame, or [F, 34] relative to the body."""
    if joints == "upper":
        points = skeletons[:, :UPPER_BODY, :2]
    else:
        place = placement(skeletons, aspect)[:, None]
        points = ((skeletons[..., :2] * (aspect, 1) - place[..., :2]) / place[..., 2:]).clip(-_REACH, _REACH)
    return points.reshape(len(points), -1)


def select(kept: np.ndarray, frames: int) -> np.ndarray:
    """Equally spaced rows of a window's kept coordinates, side by side; zeros if there is none."""
    if not len(kept):
        return np.zeros(frames * kept.shape[1])
    return kept[np.rint(fractions(frames) * (len(kept) - 1)).astype(int)].ravel()


def with_motion(points: np.ndarray, place: np.ndarray, kept: np.ndarray, seconds: float) -> np.ndarray:
    """The second of two skeletons: that it was kept, its joints and place, and the speed of both."""
    posture = np.concatenate([[1], points[1], place[1, :2], np.log(place[1, 2:])])
    travel = np.append((place[1, :2] - place[0, :2]) / place[1, 2], np.log(place[1, 2] / place[0, 2]))
    change = np.concatenate([points[1] - points[0], travel])
    speed = np.arcsinh(change / seconds) if kept.all() and seconds else np.zeros_like(change)
    vector = np.concatenate([posture, speed])
    return vector if kept[1] else np.zeros_like(vector)


def _settings(params: Params) -> Settings | None:
    if params.pose.model == "none":
        return None
    settings = {"threshold": params.pose.threshold, "joints": params.pose.joints}
    return settings if params.model.on_grid else settings | {"frames": params.pose.frames}


POSE_FILTER = Feature(
    name="pose_filter",
    description="Skeletons above the threshold (section 3.2.2).",
    version=1,
    settings=_settings,
    extractor=PoseFilterExtractor,
    rate=lambda params: params.pose.rate,
    inputs=("pose",),
    model_input=ModelInput("pose", step=ticks.pooled),
    files=(),
    params=("pose.threshold", "pose.joints", "pose.frames"),
)

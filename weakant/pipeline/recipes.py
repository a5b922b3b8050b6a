"""Every artifact that is made video by video: its code, its inputs and the settings that shape it.

An artifact's function is given these settings and no others, so its recipe cannot miss one.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from weakant.params import Params

Settings = dict[str, Any]
_NODE_STEPS = 7, 15, 31, 63  # the cached K grows in steps, so that it seldom has to


@dataclass(frozen=True)
class Artifact:
    folder: str  # under data/
    suffix: str
    module: str  # in weakant.features, with a function write(job, out, **settings)
    inputs: tuple[str, ...]  # other artifacts
    settings: Callable[[Params], Settings | None]  # None: the parameters do not call for it
    files: tuple[str, ...] = ("video",)  # those of the user's that it reads


def _P(p: Params) -> list[int]:
    return sorted({*p.cache.P, p.graph.P}) if p.crops.model != "none" else []


def _K(p: Params) -> int:
    return p.cache.K if p.graph.K <= p.cache.K else next(k for k in _NODE_STEPS if k >= p.graph.K)


def _has_video(p: Params) -> Settings | None:
    return {} if p.reads_video else None


def _flow(p: Params) -> Settings | None:
    return p.flow.model_dump() if p.cached_modalities & {"flow", "mbh"} else None


def _i3d(stream: str) -> Callable[[Params], Settings | None]:
    def settings(p: Params) -> Settings | None:
        wanted = {"stream": stream, "crop": p.i3d.crop, "size": p.flow.size, "rate": p.flow.rate}
        return wanted if stream in p.cached_modalities else None

    return settings


def _mbh(p: Params) -> Settings | None:
    return {} if "mbh" in p.cached_modalities else None


def _imported(p: Params) -> Settings | None:
    return {"per": p.data.features_per} if "imported" in p.cached_modalities else None


def _detect(p: Params) -> Settings | None:
    candidates = p.pose.candidates if p.pose.model != "none" else 0
    return {"size": p.detect.size, "P": _P(p), "candidates": candidates} if _P(p) or candidates else None


def _proposals(p: Params) -> Settings | None:
    return {"P": _P(p), "K": _K(p)} if p.crops.model != "none" else None


def _crops(p: Params) -> Settings | None:
    return {"size": p.crops.size} if p.crops.model != "none" else None


def _pose(p: Params) -> Settings | None:
    return {"candidates": p.pose.candidates} if p.pose.model != "none" else None


def _pose_filter(p: Params) -> Settings | None:
    return {"threshold": p.pose.threshold, "frames": p.pose.frames} if p.pose.model != "none" else None


ARTIFACTS = {
    "timeline": Artifact("decode/timeline", ".zarr", "decode", (), _has_video),
    "flow": Artifact("flow", ".zarr", "flow", ("timeline",), _flow, ("video", "flow")),
    "i3d_flow": Artifact("i3d/flow", ".h5", "i3d", ("timeline", "flow"), _i3d("flow"), ("flow",)),
    "i3d_rgb": Artifact("i3d/rgb", ".h5", "i3d", ("timeline",), _i3d("rgb")),
    "mbh": Artifact("mbh", ".h5", "mbh", ("timeline", "flow"), _mbh, ("flow",)),
    "imported": Artifact("imported", ".h5", "imported", (), _imported, ("features",)),
    "detect": Artifact("detect", ".h5", "detect", ("timeline",), _detect),
    "proposals": Artifact("proposals", ".h5", "proposals", ("timeline", "detect"), _proposals, ()),
    "crops": Artifact("crops", ".h5", "crops", ("timeline", "proposals"), _crops),
    "pose": Artifact("pose", ".h5", "pose", ("timeline", "detect"), _pose),
    "pose_filter": Artifact("pose_filter", ".h5", "pose_filter", ("pose",), _pose_filter, ()),
}
OF_STREAM = {"flow": "i3d_flow", "rgb": "i3d_rgb", "mbh": "mbh", "imported": "imported"}
# What DVC deletes and makes again, in a project.
OUTS = [
    *(f"data/{name}" for name in ("ingest", "plan", "i3d", "train", "model", "eval")),
    *(f"data/{artifact.folder}" for artifact in ARTIFACTS.values()),
    *(f"metrics/{name}" for name in ("eval.json", "curves.csv", "confusion.csv")),
]

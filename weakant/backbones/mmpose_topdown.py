"""The paper profile's pose estimator: any of mmpose's top-down models for COCO.

mmpose predates NumPy 2 and torch 2.6, and imports much that inference never calls. Everything
needed to run it all the same is in this file.
"""

import pickletools
import sys
import warnings
import zipfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import torch

from weakant.backbones.backend import Backend, loading
from weakant.backbones.roles import JOINTS, PoseEstimator
from weakant.errors import WeakantError

_NEVER_CALLED = {  # for each package that may be missing, the modules to stand in for
    "xtcocotools": ["xtcocotools", "xtcocotools.coco", "xtcocotools.cocoeval", "xtcocotools.mask"],
    "mmdet": ["mmdet", "mmdet.utils"],
    "pkg_resources": ["mmpose.apis.inferencers"],
    "mmcv._ext": ["mmcv.ops", "mmcv.ops.multi_scale_deform_attn"],
}


def build(config_file: Path) -> Any:
    """The network that a config describes, with untrained weights."""
    for package, modules in _NEVER_CALLED.items():
        if modules[0] not in sys.modules and not find_spec(package):
            sys.modules.update({name: MagicMock(name=name, __spec__=None) for name in modules})
    with warnings.catch_warnings(action="ignore"), loading(config_file, "an mmpose config"):
        from mmengine.config import Config
        from mmpose.apis.inference import init_model

        config = Config.fromfile(config_file)
        config.model.backbone.pop("_scope_", None)  # RTMPose names mmdet's copy of its backbone
        # mmpose finds a dataset's joints by a path that only its own checkout has.
        dataset = config.train_dataloader.dataset
        dataset.metainfo = {"from_file": str(_shipped("_base_/datasets/coco.py"))}
        if config.model.type != "TopdownPoseEstimator":
            raise WeakantError(f"pose.config: {config_file} is not a top-down model")
        return init_model(config, device="cpu")


def _shipped(name: str) -> Path:
    return Path(sys.modules["mmpose"].__path__[0], ".mim", "configs", name)


class _Ignored:
    """Stands in for the logs and arrays beside a checkpoint's tensors, so that no code is run."""

    def __init__(self, *_: Any) -> None: ...

    def __setstate__(self, _: Any) -> None: ...


def _pickled_names(path: Path) -> set[str]:
    """The classes and functions that a checkpoint names, found without running it."""
    if zipfile.is_zipfile(path):
        return set(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    # torch's older format, in which mmpose publishes: three pickles of headers, and then the checkpoint's.
    with path.open("rb") as file:
        steps = [step for _ in range(4) for step in pickletools.genops(file)]
    names = {
        str(argument).replace(" ", ".") for operation, argument, _ in steps if operation.name == "GLOBAL"
    }
    return {name.replace("__builtin__.", "builtins.").replace("copy_reg.", "copyreg.") for name in names}


def read_checkpoint(path: Path) -> dict[str, torch.Tensor]:
    # torch looks among its own safe names first, so the tensors are still built.
    with torch.serialization.safe_globals([(_Ignored, name) for name in _pickled_names(path)]):
        state = torch.load(path, "cpu", weights_only=True)
    return state.get("state_dict", state)


def load(files: dict[str, Path], backend: Backend) -> PoseEstimator:
    network = build(files["config"])
    with loading(files["weights"], f"a checkpoint for {files['config'].name}"):
        tensors = read_checkpoint(files["weights"]).items()
        network.load_state_dict({k: v for k, v in tensors if not k.startswith("data_preprocessor.")})
    network.requires_grad_(False).to(backend.device)
    backend.prepare_part(network.backbone)  # the head stays in float32, to place joints finely

    from mmengine.dataset import Compose, pseudo_collate

    pipeline = Compose(network.cfg.test_dataloader.dataset.pipeline)

    def sample(frame: np.ndarray, xyxy: np.ndarray) -> Any:
        person = {"img": frame[..., ::-1], "bbox": xyxy[None], "bbox_score": np.ones(1, np.float32)}
        return pipeline(person | network.dataset_meta)

    def estimate(
        people: Sequence[tuple[np.ndarray, np.ndarray]], previous: np.ndarray | None = None
    ) -> np.ndarray:
        results = network.test_step(pseudo_collate([sample(*person) for person in people]))
        found = [result.pred_instances for result in results]
        if found[0].keypoints.shape[1] != JOINTS:
            raise WeakantError(f"pose.config: {files['config']} does not give COCO's 17 joints")
        joints = [np.column_stack([f.keypoints[0], f.keypoint_scores[0]]) for f in found]
        return np.array(joints, np.float32)

    return estimate

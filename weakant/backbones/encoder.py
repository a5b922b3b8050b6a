"""Whole-frame features from any timm model, or any image or video encoder in transformers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import Tensor

from weakant.backbones import configs
from weakant.backbones.backend import Backend, fold_batch_norm, loading
from weakant.errors import WeakantError

Clip = Sequence[np.ndarray]


@dataclass(frozen=True)
class Encoder:
    preprocess: Callable[[Clip], Tensor]  # to [1, 3, H, W], or [1, T, 3, H, W] if it takes clips
    encode: Callable[[Tensor], Tensor]  # to [N, D]
    backend: Backend
    takes_clips: bool = False
    clip_frames: int | None = None

    def __call__(self, clips: Sequence[Clip]) -> np.ndarray:
        expected = self.clip_frames if self.takes_clips else 1
        for clip in clips:
            if expected and len(clip) != expected:
                raise WeakantError(f"this encoder takes {expected} frames at a time; got {len(clip)}")
        with torch.inference_mode():
            inputs = [self.preprocess(clip) for clip in clips]
            if self.backend.device.type != "cpu":  # on a CPU a batch is no faster, and rounds differently
                inputs = [torch.cat(list(alike)) for _, alike in groupby(inputs, Tensor.size)]
            return torch.cat([self.encode(self.backend.cast(x)) for x in inputs]).float().cpu().numpy()


def load(files: dict[str, Path], backend: Backend) -> Encoder:
    with loading(files["weights"], "an image or video encoder"):
        if configs.is_timm(configs.read_config(files["config"])):
            return _from_timm(files, backend)
        return _from_transformers(files, backend)


def _from_timm(files: dict[str, Path], backend: Backend) -> Encoder:
    from timm.data import create_transform, resolve_model_data_config
    from torchvision.transforms import Resize, v2

    from weakant.backbones import timm_backbone

    network = backend.prepare(timm_backbone.build(files))
    *fitting, _, normalise = create_transform(**resolve_model_data_config(network)).transforms
    if isinstance(
        fitting[0], Resize
    ):  # v2 resizes bytes, where timm's choice makes floats of the whole frame
        fitting[0] = v2.Resize(fitting[0].size, fitting[0].interpolation)

    def preprocess(clip: Clip) -> Tensor:
        image = _channels_first(clip[0])  # as bytes until it is small
        for step in fitting:
            image = step(image)
        return normalise(image / 255)

    return Encoder(preprocess, network, backend)


def _from_transformers(files: dict[str, Path], backend: Backend) -> Encoder:
    from transformers import MODEL_MAPPING

    from weakant.backbones import transformers_model

    config, frames = transformers_model.configuration(files["config"]), configs.clip_frames(files)
    if hasattr(config, "mask_ratio"):  # a masked autoencoder would hide patches at random
        config.mask_ratio = 0
    network, missing = transformers_model.build(MODEL_MAPPING[type(config)], config, files)
    if lacking := [name for name in missing if not name.startswith("pooler.")]:
        raise WeakantError(
            f"{files['weights']} lacks {len(lacking)} of the model's tensors, such as {lacking[0]}"
        )
    backend.prepare(fold_batch_norm(network) if config.model_type == "resnet" else network)
    run = _vision_part(network, takes_clips=frames != 0)

    def encode(pixels: Tensor) -> Tensor:
        output = run(pixels)
        if missing:  # a classifier's checkpoint has no pooler, and reads the class token
            return output.last_hidden_state[:, 0]
        return _pooled(output)

    preprocess = _preprocessing(files["preprocessing"], config, takes_clips=frames != 0)
    return Encoder(preprocess, encode, backend, frames != 0, frames if frames > 0 else None)


def _vision_part(network: Any, *, takes_clips: bool) -> Callable[[Tensor], Any]:
    if network.config.model_type == "vjepa2":
        return partial(network, skip_predictor=True)
    # A model such as CLIP also reads text.
    return getattr(network, "get_video_features" if takes_clips else "get_image_features", network)


def _pooled(output: Any) -> Tensor:
    """The model's own summary if it gives one, or else the mean over positions."""
    if getattr(output, "pooler_output", None) is not None:
        return output.pooler_output.flatten(1)
    states = output.last_hidden_state.float()  # [N, tokens, D] or [N, D, H, W]
    return states.mean(1) if states.dim() == 3 else states.flatten(2).mean(2)


def _preprocessing(path: Path, config: Any, *, takes_clips: bool) -> Callable[[Clip], Tensor]:
    import transformers

    for_video = takes_clips and "video_processor_type" in path.read_text("utf-8")
    kind: Any = transformers.AutoVideoProcessor if for_video else transformers.AutoImageProcessor
    processor = kind.from_pretrained(
        path.parent, config=config, local_files_only=True, trust_remote_code=False
    )
    options: dict[str, Any] = {"return_tensors": "pt", "input_data_format": "channels_first"}
    if for_video:
        options["do_sample_frames"] = False

    def preprocess(clip: Clip) -> Tensor:
        frames = [_planes(frame) for frame in clip]
        found = processor(frames, **options)
        return found["pixel_values_videos" if for_video else "pixel_values"]

    return preprocess


def _planes(frame: np.ndarray) -> Tensor:
    """Contiguous [3, H, W]. A processor would make that itself, several times more slowly."""
    planes = np.empty((3, *frame.shape[:2]), np.uint8)
    cv2.split(frame, list(planes))
    return torch.from_numpy(planes)


def _channels_first(frame: np.ndarray) -> Tensor:
    """[1, 3, H, W] without a copy. torch resizes bytes fastest in this layout."""
    return torch.from_numpy(np.require(frame, requirements=["C", "W"]))[None].permute(0, 3, 1, 2)

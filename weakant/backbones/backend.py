"""Run a frozen network as fast as the device allows: folded, channels-last, in half precision."""

import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from weakant.errors import WeakantError
from weakant.machine import choose_device, cores

IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_BATCHES_AT_A_TIME = 4  # at most, to bound memory
_POSE_SIDE_PX = 256  # pose estimators choose their own size, which is about this
Module = TypeVar("Module", bound=nn.Module)


def cpu_has(instructions: str) -> bool:
    """torch says so only through private functions. Without them, assume a plain CPU."""
    supported = getattr(torch.cpu, f"_is_{instructions}_supported", None)
    return supported is not None and supported()


def has_onednn() -> bool:
    return torch.backends.mkldnn.is_available() and platform.machine() in ("x86_64", "AMD64")


@dataclass(frozen=True)
class Backend:
    device: torch.device
    dtype: torch.dtype
    batch_size: int | str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto", batch_size: int | str = "auto") -> Self:
        """Resolve the `runtime` parameters on this machine."""
        chosen = torch.device(choose_device(device))
        if chosen.type == "cuda":
            dtype = torch.float16
            torch.cuda.set_device(chosen.index or 0)
            torch.backends.cudnn.allow_tf32 = precision == "auto"
        elif chosen.type == "cpu" and cpu_has("avx512_bf16"):
            dtype = torch.bfloat16
        else:
            dtype = torch.float32
        return cls(chosen, dtype if precision == "auto" else torch.float32, batch_size)

    def batch(self, side_px: int | None = None) -> int:
        """How many images of that size to take at a time. On a CPU, what stays in the cache."""
        if isinstance(self.batch_size, int):
            return self.batch_size
        fewest, most, pixels = (4, 8, 1 << 19) if self.device.type == "cpu" else (16, 128, 1 << 24)
        return min(max(fewest, pixels // (side_px or _POSE_SIDE_PX) ** 2), most)

    def share_cores(self) -> int:
        """Divide the CPU among several batches at a time, and return how many.

        Batches on their own cores never wait for each other, which is faster than one batch on all
        of them, and far faster when something else is running.
        """
        if self.device.type != "cpu":
            torch.set_num_threads(1)  # the cores decode
            return 1
        threads = min(cores(), _BATCHES_AT_A_TIME)
        torch.set_num_threads(cores() // threads)
        return threads

    def prepare(self, module: Module) -> Module:
        """Freeze `module` and move it to this device, precision and memory layout."""
        module.requires_grad_(False).to(self.device, self.dtype).eval()
        if self.device.type == "cpu" and self.dtype == torch.float32 and has_onednn():
            for conv in module.modules():
                if isinstance(conv, nn.Conv2d) and conv.kernel_size == (1, 1):
                    conv.dilation = 2, 2  # changes no result, but makes torch use oneDNN on one thread too
        for parameter in module.parameters():
            parameter.data = _channels_last(parameter.data)
        return module

    def prepare_part(self, module: nn.Module) -> None:
        """The same for a part of a network whose rest stays in float32."""

        def restore(out: Any) -> Any:
            return out.float() if isinstance(out, torch.Tensor) else tuple(map(restore, out))

        self.prepare(module).register_forward_pre_hook(lambda _, inputs: self.cast(inputs[0]))
        module.register_forward_hook(lambda _, inputs, out: restore(out))

    def cast(self, tensor: torch.Tensor) -> torch.Tensor:
        return _channels_last(tensor.to(self.device, self.dtype))

    def images(
        self,
        images: Sequence[np.ndarray],
        mean: Sequence[float] = IMAGENET_MEAN,
        std: Sequence[float] = IMAGENET_STD,
    ) -> torch.Tensor:
        """Normalised input [N, 3, H, W] from RGB uint8[H, W, 3] images."""
        batch = torch.from_numpy(np.stack(images)).to(self.device)
        width = batch.shape[2]  # whole rows at a time vectorise; three channels at a time do not
        centre, spread = (torch.tensor(v, device=self.device).repeat(width) * 255 for v in (mean, std))
        rows = batch.flatten(2).float().sub_(centre).div_(spread)
        return self.cast(rows.view(batch.shape).permute(0, 3, 1, 2))


def _channels_last(tensor: torch.Tensor) -> torch.Tensor:
    layouts = {4: torch.channels_last, 5: torch.channels_last_3d}
    return tensor.contiguous(memory_format=layouts.get(tensor.dim(), torch.contiguous_format))


def fold_batch_norm(network: Module) -> Module:
    """Merge each batch norm into the convolution that is declared just before it.

    Only for networks, such as ResNets, in which that convolution feeds nothing else.
    """
    for parent in list(network.modules()):
        children: list[tuple[str, Any]] = list(parent.named_children())
        for (_, conv), (name, norm) in pairwise(children):
            plain = type(norm).__name__.endswith(("BatchNorm2d", "BatchNorm3d"))
            if plain and isinstance(conv, nn.Conv2d | nn.Conv3d):
                statistics = norm.running_mean, norm.running_var, getattr(norm, "eps", 1e-5)
                conv.weight, conv.bias = fuse_conv_bn_weights(
                    conv.weight, conv.bias, *statistics, norm.weight, norm.bias
                )
                setattr(parent, name, nn.Identity())
    return network


def read_tensors(files: dict[str, Path]) -> dict[str, torch.Tensor]:
    """The tensors in a model's weights, or in all their shards. Nothing in the files is run."""
    shards = [path for key, path in files.items() if key.startswith("shard ")]
    tensors: dict[str, torch.Tensor] = {}
    for path in shards or [files["weights"]]:
        if path.suffix == ".safetensors":
            tensors |= load_file(path)
        else:
            tensors |= torch.load(path, "cpu", weights_only=True)
    return tensors


@contextmanager
def loading(path: Path, what: str) -> Iterator[None]:
    """Name the file when a library, in whatever way, fails to load it."""
    try:
        yield
    except WeakantError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split())[:300]
        raise WeakantError(f"{path} cannot be loaded as {what}: {reason}") from None

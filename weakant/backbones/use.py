"""The pretrained networks that a set of parameters calls for, and loading them."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weakant.backbones import catalog
from weakant.backbones.weights import sha256
from weakant.params import Params, Pretrained

if TYPE_CHECKING:
    from weakant.backbones.backend import Backend


@dataclass(frozen=True)
class Use:
    role: str
    section: Pretrained
    settings: dict[str, Any]  # for the adapter's `load`

    def choose(self, root: Path) -> catalog.Choice:
        return catalog.choose(self.role, self.section, root, self.settings.get("modality", ""))


def uses(params: Params) -> dict[str, Use]:
    """By the name of the artifact that each network makes."""
    detect, modalities = params.detect, sorted(params.cached_modalities & {"flow", "rgb"})
    found = {f"i3d_{modality}": Use("i3d", params.i3d, {"modality": modality}) for modality in modalities}
    if params.crops.model != "none" or params.pose.model != "none":
        found["detect"] = Use("detect", detect, {"size": detect.size, "threshold": detect.threshold})
    if params.crops.model != "none":
        found["crops"] = Use("crops", params.crops, {"size": params.crops.size})
    if params.pose.model != "none":
        found["pose"] = Use("pose", params.pose, {})
    return found


def read_by_model(params: Params) -> dict[str, Use]:
    """Those of `uses` whose features the model reads, rather than only caches."""
    model = params.model
    read = {f"i3d_{modality}": model.uses("motion") for modality in params.motion.modalities}
    read |= {"crops": model.uses("appearance"), "pose": model.uses("pose")}
    read["detect"] = read["crops"] or read["pose"]
    return {name: network for name, network in uses(params).items() if read.get(name)}


def digests(files: dict[str, Path]) -> dict[str, str]:
    return {name: sha256(path) for name, path in files.items()}


def load(module: str, files: dict[str, Path], backend: "Backend", settings: dict[str, Any]) -> Any:
    return import_module(module).load(files, backend, **settings)

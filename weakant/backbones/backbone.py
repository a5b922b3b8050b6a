"""A pretrained network as the parameters name it: finding its files, and loading them."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from weakant.backbones import catalog
from weakant.backbones.weights import sha256
from weakant.params import Pretrained

if TYPE_CHECKING:
    from weakant.backbones.backend import Backend


@dataclass(frozen=True)
class Backbone:
    role: str  # the name of its section in params.yaml
    section: Pretrained
    settings: dict[str, Any]  # for the adapter's `load`
    adapters: Mapping[str, catalog.Adapter] | None = None  # by `section.model`; default: the catalog's

    @property
    def adapter(self) -> catalog.Adapter:
        return catalog.entry(self.role, self.section.model, self.adapters)

    def choose(self, root: Path) -> catalog.Choice:
        modality = self.settings.get("modality", "")
        return catalog.choose(self.role, self.section, root, modality, adapters=self.adapters)


def digests(files: Mapping[str, Path]) -> dict[str, str]:
    return {name: sha256(path) for name, path in files.items()}


def load(module: str, files: Mapping[str, Path], backend: "Backend", settings: Mapping[str, Any]) -> Any:
    return import_module(module).load(files, backend, **settings)

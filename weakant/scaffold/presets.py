"""The parameters for a source of data and a set of models, and writing them into `params.yaml`."""

import io
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from weakant import params
from weakant.datasets import epic, mstcn

Values = dict[tuple[str, str], Any]  # by section and key
_WITH_PAPER_MODELS = {"mpii", "epic55", "epic100"}
_NAMED_BY_OPTIONS = "source", "videos", "segments", "root", "partial", "tier", "columns", "fps"


@dataclass(frozen=True)
class Source:
    name: str = "demo"
    videos: Path | None = None
    segments: Path | None = None
    root: Path | None = None
    partial: bool = False
    tier: str | None = None
    columns: str | None = None
    fps: float | None = None

    def values(self, project: Path) -> Values:
        """Paths inside the project are kept relative, so that it can be moved."""
        values: Values = {("data", "source"): self.name}
        values |= {("data", key): getattr(self, key) for key in ("partial", "tier", "columns", "fps")}
        for key in "videos", "segments", "root":
            if path := getattr(self, key):
                path, base = path.resolve(), project.resolve()
                path = str(path.relative_to(base) if path.is_relative_to(base) else path)
            values["data", key] = path
        return values | _preset(self.name) | _preset(self._variant()) | _of_download(self.name, self.root)

    def _variant(self) -> str:
        """What has been downloaded decides how it is read."""
        if self.root and self.name == "epic55":
            videos, _, flow = epic.find_files(self.root)
            return "flow from tars" if flow and not videos else ""
        if self.root and self.name == "mstcn" and not mstcn.videos_in(self.root, self.fps).has_videos():
            return "features without videos"
        return ""


def for_new_project(source: Source, models: str | None, project: Path) -> Values:
    return _with_models(source.values(project), models or _usual_models(source.name))


def for_switch(current: Values, source: Source | None, models: str | None, project: Path) -> Values:
    """What to change in a project's values. Whatever the user set by hand stays, if it can."""
    defaults, was = flatten(params.read_yaml(params.DEFAULTS)), current["data", "source"]
    old = _preset(was)
    for variant in "flow from tars", "features without videos":
        if all(current[key] == v for key, v in _preset(variant).items()):
            old |= _preset(variant)
    if root := current["data", "root"]:
        old |= _of_download(was, project / Path(root).expanduser())
    new = source.values(project) if source else old
    old_models = "paper" if current["i3d", "model"] == "inception" else "portable"
    if not models and source and _usual_models(source.name) != _usual_models(was):
        models = _usual_models(source.name)
    old, new = (defaults | _with_models(old, old_models), defaults | _with_models(new, models or old_models))
    # A key changes if the presets disagree on it, or if it was asked for in so many words.
    asked = set(_preset("paper models")) if models else set()
    if source:
        asked |= {("data", key) for key in _NAMED_BY_OPTIONS}
    return {
        key: new[key] for key in new if (new[key] != old[key] or key in asked) and new[key] != current[key]
    }


def rewritten(text: str, values: Values, remove: Iterable[tuple[str, str]] = ()) -> str:
    """The text of a `params.yaml` with these values, and with its comments and layout as they were."""
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    document = yaml.load(text)
    for (section, key), value in values.items():
        if isinstance(value, list):
            value = yaml.seq(value)
            value.fa.set_flow_style()
        document.setdefault(section, {})[key] = value
    for section, key in remove:
        document.get(section, {}).pop(key, None)
    out = io.StringIO()
    yaml.dump(document, out)
    return out.getvalue()


def flatten(sections: dict[str, Any]) -> Values:
    return {(name, key): value for name, section in sections.items() for key, value in section.items()}


def nest(values: Values) -> dict[str, Any]:
    sections: dict[str, Any] = {}
    for (section, key), value in values.items():
        sections.setdefault(section, {})[key] = value
    return sections


def _of_download(source: str, root: Path | None) -> Values:
    """What is known of a published dataset in the MS-TCN layout, which its files do not state."""
    if source != "mstcn" or root is None or (known := mstcn.published(root)) is None:
        return {}
    return {
        ("data", "label_rate"): known.label_rate,
        ("data", "features_ahead_s"): mstcn.published_features_ahead_s(root),
    }


def _usual_models(source: str) -> str:
    return "paper" if source in _WITH_PAPER_MODELS else "portable"


def _with_models(values: Values, models: str) -> Values:
    """A network that the source does without stays off."""
    profile = _preset("paper models") if models == "paper" else {}
    return values | {key: value for key, value in profile.items() if values.get(key) != "none"}


def _preset(name: str) -> Values:
    return flatten(params.read_yaml(Path(__file__).with_name("presets.yaml")).get(name, {}))

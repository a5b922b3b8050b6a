"""Bring a project's files up to date. The user's values, comments and own stages are kept."""

import io
import re
import shutil
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from weakant import migration, params
from weakant.datasets import mstcn
from weakant.errors import WeakantError
from weakant.files import write_text
from weakant.pipeline import dag
from weakant.scaffold import presets

_HEADER = re.compile(r"^# ingest -> plan.*?finished video from the store\.\n", re.DOTALL | re.MULTILINE)
_REPLACED = ".weakant/replaced"
_TO_THE_FORECASTER = """\
This project keeps its model, which is shown whole segments. To predict along a video, move to the forecaster.
It extracts anew, on a grid. In params.yaml, set these, and run `dvc repro`:
  model.sequence: forecaster      model.branches: add scene      scene.model: transformers
  pose.joints: all                flow.size: 128                 flow.rate: 12.5
  timeline.step_s: at most half as long as the shorter actions"""


def upgrade(folder: Path) -> list[str]:
    """Returns what was done, for the user. Nothing is written unless all of it can be."""
    old = {name: (folder / name).read_text("utf-8") for name in ("params.yaml", "dvc.yaml")}
    pipeline = _load(folder / "dvc.yaml")
    if "stages.ingest" not in str(pipeline.get("stages", {}).get("ingest", {}).get("cmd")):
        raise WeakantError(f"{folder / 'dvc.yaml'} has no stage `ingest`, so this is not a weakant project")
    from_version_1 = "weakant" not in pipeline["stages"]["ingest"].get("meta", {})
    new = {"params.yaml": _params_yaml(folder, from_version_1), **_scripts(folder)}
    if dag.signature() not in old["dvc.yaml"] or not pipeline["stages"].keys() >= dag.stages().keys():
        new["dvc.yaml"] = _dvc_yaml(pipeline)
    settings = params.check(YAML(typ="safe", pure=True).load(new["params.yaml"]), origin="params.yaml")

    said = []
    for name, text in new.items():  # dvc.yaml is last, since it marks the upgrade as done
        path = folder / name
        if not path.exists():
            said.append(f"Added {name}.")
        elif path.read_text("utf-8") != text:
            (folder / _REPLACED / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, folder / _REPLACED / name)
            said.append(f"Updated {name}; as it was, it is in {_REPLACED}/.")
        else:
            continue
        write_text(path, text)
    if not said:
        return ["This project is up to date."]
    if from_version_1 and not settings.model.on_grid and settings.reads_video:
        said.append(_TO_THE_FORECASTER)
    return [*said, "Next: dvc repro, which keeps what was extracted. Then commit the changes."]


def _params_yaml(folder: Path, from_version_1: bool) -> str:
    """With every key that it lacked, each with the comment that a new project has beside it."""
    path = folder / "params.yaml"
    values = params.read_yaml(path)
    present = presets.flatten(
        {name: section for name, section in values.items() if isinstance(section, dict)}
    )
    settings = params.check(migration.from_version_1(values) if from_version_1 else values, origin=str(path))
    missing = {key: v for key, v in presets.flatten(settings.model_dump()).items() if key not in present}
    if (
        ("data", "features_ahead_s") in missing
        and settings.data.source == "mstcn"
        and not settings.data.features
    ):
        root = folder / Path(settings.data.root or "").expanduser()
        missing["data", "features_ahead_s"] = mstcn.published_features_ahead_s(root)
    if not missing and not present.keys() & set(migration.RETIRED):
        return path.read_text("utf-8")

    defaults = params.DEFAULTS.read_text("utf-8")
    text = path.read_text("utf-8").rstrip("\n") + "\n"
    for section, key in missing:
        text = _with_line(text, section, key, defaults)
    for section, key in migration.RETIRED:
        text = re.sub(rf"(^{section}:.*\n(?:(?:[ #].*)?\n)*?) +{key}:.*\n", r"\1", text, flags=re.MULTILINE)
    text = re.sub(r"(?m)^timeline: +# sliding windows, for .*", "timeline:", text)
    return presets.rewritten(text, missing, remove=migration.RETIRED)


def _with_line(text: str, section: str, key: str, defaults: str) -> str:
    """Add a key's line of the defaults at the end of its section, if that is written a key to a line."""
    block = rf"^{section}: *(#.*)?\n((?:(?: *#.*)?\n)*( +)[^\s#].*\n)+"
    default = re.search(block, defaults, re.MULTILINE)
    assert default is not None
    heading, *lines = default[0].splitlines(keepends=True)
    line = next(line for line in lines if line.startswith(f"  {key}:"))
    if not re.search(rf"^{section}:", text, re.MULTILINE):
        return f"{text}\n{heading}{line}"
    if found := re.search(block, text, re.MULTILINE):
        indent = re.search(r"^( +)\w", found[0], re.MULTILINE)
        assert indent is not None
        return text[: found.end()] + indent[1] + line.lstrip() + text[found.end() :]
    return text


def _scripts(folder: Path) -> dict[str, str]:
    """Those that are missing, or that no longer make the right calls. Others may hold the user's edits."""
    found = {}
    for name, text in dag.scripts().items():
        path = folder / "stages" / name
        calls = [line.strip() for line in text.splitlines() if "project" in line and not line.startswith('"')]
        if not path.is_file() or not all(call in path.read_text("utf-8") for call in calls):
            found[f"stages/{name}"] = text
    return found


def _dvc_yaml(pipeline: Any) -> str:
    stages, ours = pipeline["stages"], _round_trip().load(dag.dvc_yaml())["stages"]
    before = None
    for name, stage in ours.items():
        if name not in stages:
            stages.insert(list(stages).index(before) + 1, name, stage)
        elif f"stages.{name}" not in str(stages[name].get("cmd")):
            raise WeakantError(
                f"dvc.yaml has a stage of your own named {name}, as weakant now has; rename yours"
            )
        else:
            _update(stages[name], stage)
        before = name
    out = io.StringIO()
    _round_trip().dump(pipeline, out)
    text = _HEADER.sub(lambda _: dag.header(), out.getvalue(), count=1)
    return re.sub(r"(?m)^(    .*\n)(?=  \w+:$)", r"\1\n", text)  # a blank line between stages


def _update(stage: Any, ours: Any) -> None:
    """In place, which keeps comments. Whatever the user added to a list stays in it."""
    for key in "deps", "params", "outs":
        items = stage.get(key, [])
        for place in reversed(range(len(items))):
            if _is_ours(key, items[place]) and items[place] not in ours.get(key, []):
                del items[place]
        for item in ours.get(key, []):
            if item not in items:
                stage.setdefault(key, items)
                items.append(item)
    stage["desc"] = ours["desc"]
    if "meta" in ours:
        if "meta" not in stage:
            stage.insert(1, "meta", ours["meta"])
        stage["meta"].update(ours["meta"])


def _is_ours(key: str, item: Any) -> bool:
    if not isinstance(item, str):
        return False
    if key == "params":
        return item.split(".")[0] in params.Params.model_fields
    return any(item == out or item.startswith(f"{out}/") for out in [*dag.OUTS, "data/decode"])


def _load(path: Path) -> Any:
    try:
        return _round_trip().load(path) or {}
    except YAMLError as error:
        raise WeakantError(f"{path} is not valid YAML: {error}") from None


def _round_trip() -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    return yaml

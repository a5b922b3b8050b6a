"""A project's `dvc.yaml` and `stages/`, generated from the features' declarations."""

from collections.abc import Iterator
from typing import Any

from weakant.features.declaration import Feature
from weakant.features.registry import FEATURES
from weakant.features.timeline import TIMELINE
from weakant.files import digest_of

Stage = dict[str, Any]
_SCRIPT = '''"""{description}"""

from weakant.pipeline{imported}
from weakant.pipeline.project import stage

if __name__ == "__main__":
    with stage({options}) as project:
{calls}
'''
_NOTE = """\
#
# `ingest` alone reads params.yaml. `plan` writes a recipe for each feature: its version, settings and
# weights. A stage is skipped while its recipe and inputs keep their bytes; when it does run, it
# takes every finished video from the store.
"""
_PLOTS = """\
plots:
  - loss:
      x: epoch
      y: {metrics/curves.csv: [train_loss, held_out_loss]}
      y_label: cross-entropy
      title: Learning curves, as a mean over all runs
  - held_out_top1:
      x: epoch
      y: {metrics/curves.csv: held_out_top1}
      title: Top-1 on the videos that decide when to stop
  - metrics/confusion.csv:
      template: confusion_normalized
      x: predicted
      y: actual
      title: Next action, first round
"""
_METRICS = "metrics/eval.json"
_PLOTTED = "metrics/curves.csv", "metrics/confusion.csv"


def features_of(stage: str) -> list[Feature]:
    return [feature for feature in FEATURES.values() if feature.stage == stage]


def out_of(feature: Feature) -> str:
    """Features that share a stage share the folder above their own."""
    return f"data/{feature.stage if len(features_of(feature.stage)) > 1 else feature.folder}"


# What DVC deletes and makes again, in a project.
OUTS = [
    *(f"data/{name}" for name in ("ingest", "plan", "train", "model", "eval")),
    *dict.fromkeys(map(out_of, FEATURES.values())),
    *(_METRICS, *_PLOTTED),
]


def stages() -> dict[str, Stage]:
    found = {name: _command(name, stage) for name, stage in _stages()}
    # A project whose stages were generated from other declarations lacks this digest, and is told to upgrade.
    wiring = {name: stage | {"desc": ""} for name, stage in found.items()}
    found["ingest"]["meta"] = {"weakant": "v" + digest_of(wiring)[:12]}
    return found


def signature() -> str:
    return stages()["ingest"]["meta"]["weakant"]


def header() -> str:
    """The comment at the top of dvc.yaml: each path from the videos to the model."""
    paths = dict.fromkeys(_path(feature) for feature in FEATURES.values() if feature.model_input)
    return "".join(
        ["# ingest -> plan -> each of these -> train -> eval\n", *(f"#   {p}\n" for p in paths), _NOTE]
    )


def dvc_yaml() -> str:
    blocks = [stage_text(name, stage) for name, stage in stages().items()]
    return "\n".join([header(), "stages:\n" + "\n".join(blocks), _PLOTS])


def stage_text(name: str, stage: Stage) -> str:
    lines = [f"  {name}:"]
    for key, value in stage.items():
        line = f"    {key}: {_flow_style(value)}"
        if isinstance(value, list) and (len(line) > 110 or not all(isinstance(item, str) for item in value)):
            lines += [f"    {key}:", *(f"      - {_block_item(item)}" for item in value)]
        else:
            lines.append(line)
    return "\n".join(lines) + "\n"


def scripts() -> dict[str, str]:
    """The text of each file in `stages/`."""
    found = {"__init__.py": '"""One script a DVC stage. The work is done in the weakant package."""\n'}
    for name, stage in stages().items():
        if features := features_of(name):
            imported, calls = ".driver import extract", [f'extract(project, "{f.name}")' for f in features]
        else:
            module = "evaluate" if name == "eval" else name
            imported, calls = f" import {module}", [f"{module}.run(project)"]
        found[f"{name}.py"] = _SCRIPT.format(
            description=stage["desc"],
            imported=imported,
            options="first=True" if name == "ingest" else "",
            calls="\n".join(f"        {call}" for call in calls),
        )
    return found


def _stages() -> Iterator[tuple[str, Stage]]:
    yield (
        "ingest",
        {
            "desc": "Check all inputs. Always runs, since videos, weights and code lie outside the project.",
            "always_changed": True,
            "deps": [],
            "params": ["data", "demo"],
            "outs": ["data/ingest"],
        },
    )
    yield (
        "plan",
        {
            "desc": "The label-free windows, and a recipe for each feature.",
            "deps": [
                f"data/ingest/{name}.json"
                for name in ("for_plan", "cache", "dataset", "durations", "weights")
            ],
            "params": ["task", "timeline", "cache"],
            "outs": ["data/plan"],
        },
    )
    for name in dict.fromkeys(feature.stage for feature in FEATURES.values()):
        yield name, _extraction(features_of(name))
    read = [out_of(feature) for feature in FEATURES.values() if feature.model_input]
    yield (
        "train",
        {
            "desc": "The branches and their fusion, over folds and rounds (section 3.3).",
            "deps": [
                "data/ingest/for_train.json",
                "data/ingest/dataset.json",
                "data/plan",
                *dict.fromkeys(read),
            ],
            "params": ["task", "timeline", "motion", "graph", "model", "train"],
            "outs": ["data/train", "data/model"],
        },
    )
    shown = [out_of(FEATURES[name]) for name in ("timeline", "proposals", "pose", "pose_filter")]
    ingested = [f"data/ingest/{name}.json" for name in ("for_eval", "dataset", "videos")]
    yield (
        "eval",
        {
            "desc": "Scores beside the baselines, plots and the report.",
            "deps": [*ingested, "data/plan/windows.json", *shown, "data/train", "data/model"],
            "params": ["task"],
            "outs": ["data/eval", *({path: {"cache": False}} for path in _PLOTTED)],
            "metrics": [{_METRICS: {"cache": False}}],
        },
    )


def _extraction(features: list[Feature]) -> Stage:
    deps = [f"data/plan/{feature.name}.json" for feature in features]
    for feature in features:
        if feature is not TIMELINE:
            deps.append("data/plan/windows.json")
        if "features" in feature.files:
            deps.append("data/ingest/features.json")
        else:
            deps.append("data/ingest/videos.json")
        if feature.extractor:
            deps += [out_of(FEATURES[name]) for name in (TIMELINE.name, *feature.inputs)]
    return {
        "desc": features[0].description,
        "deps": list(dict.fromkeys(deps)),
        "params": list(features[0].params),
        "outs": [out_of(features[0])],
    }


def _command(name: str, stage: Stage) -> Stage:
    whole = {"desc": stage["desc"], "cmd": f"python -m stages.{name}", **stage}
    whole["deps"] = [f"stages/{name}.py", *stage["deps"]]
    return {key: value for key, value in whole.items() if value}


def _path(feature: Feature) -> str:
    if feature.inputs:
        return f"{_path(FEATURES[feature.inputs[0]])} -> {feature.stage}"
    return f"{TIMELINE.stage} -> {feature.stage}" if feature.extractor else feature.stage


def _flow_style(value: Any) -> str:
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow_style, value)) + "]"
    if isinstance(value, dict):
        return "{" + ", ".join(map(_block_item, ({key: item} for key, item in value.items()))) + "}"
    if isinstance(value, bool):
        return str(value).lower()
    return repr(value) if ": " in value or " #" in value else value


def _block_item(item: Any) -> str:
    if isinstance(item, dict):
        ((key, value),) = item.items()
        return f"{key}: {_flow_style(value)}"
    return _flow_style(item)

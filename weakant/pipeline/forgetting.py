"""Throw away a stage's results everywhere that they could come back from."""

import shutil
from collections.abc import Sequence

from ruamel.yaml import YAML

from weakant.errors import WeakantError
from weakant.features.registry import FEATURES, with_inputs
from weakant.features.timeline import TIMELINE
from weakant.files import replacing
from weakant.pipeline import dag
from weakant.pipeline.project import Project


def forget(project: Project, stages: Sequence[str]) -> list[str]:
    """Those of `stages`, or of `all`, and of each stage that is computed from them. Returns their names."""
    known = list(dict.fromkeys(feature.stage for feature in FEATURES.values()))
    for stage in stages:
        if stage not in (*known, "train", "all"):
            raise WeakantError(f"--forget {stage} should be one of: {', '.join(known)}, train, all")
    features = [
        feature
        for feature in FEATURES.values()
        if "all" in stages
        or (TIMELINE.stage in stages and feature.extractor)
        or any(source.stage in stages for source in with_inputs([feature]))
    ]
    forgotten = [*dict.fromkeys(feature.stage for feature in features), "train", "eval"]
    _make_dvc_forget(project, forgotten)
    for feature in features:
        for folder in project.store / feature.name, project.data / feature.folder:
            shutil.rmtree(folder, ignore_errors=True)
    shutil.rmtree(project.root / ".weakant" / "results", ignore_errors=True)  # rows of the paper's tables
    return forgotten


def _make_dvc_forget(project: Project, stages: list[str]) -> None:
    """Or else it would skip the stages, or restore their outs from its run cache."""
    from dvc.repo import Repo

    commands = [dag.stages()[stage]["cmd"] for stage in stages]
    with Repo(str(project.root)) as repo:
        runs = project.root / repo.stage_cache.cache_dir
    yaml = YAML()
    for folder in list(runs.glob("*/*")):  # one for each stage and state of its inputs
        if any((yaml.load(run) or {}).get("cmd") in commands for run in folder.iterdir()):
            shutil.rmtree(folder)
    if (path := project.folder / "dvc.lock").is_file():
        lock = yaml.load(path)
        for stage in stages:
            lock["stages"].pop(stage, None)
        with replacing(path) as draft:
            yaml.dump(lock, draft)

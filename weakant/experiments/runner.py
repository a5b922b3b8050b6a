"""Run a DVC experiment beside the workspace, and take files from its result."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from weakant import params
from weakant.errors import WeakantError
from weakant.files import digest, digest_of, replacing
from weakant.params import Params
from weakant.pipeline import ingest
from weakant.pipeline.project import Project

Changes = Mapping[str, Any]  # by dotted key, as for `dvc exp run -S`
_NO_RESULT = "locations", "params", "cache"  # outs of `ingest` that hold what cannot change a result


def changed(base: Params, changes: Changes) -> Params:
    values = base.model_dump()
    for name, value in changes.items():
        section, key = name.split(".")
        values[section][key] = value
    return params.check(values)


def identity(project: Project, changes: Changes) -> str:
    """A digest of all that an experiment's result depends on: settings, data, code and weights."""
    settings = changed(project.params, changes)
    with tempfile.TemporaryDirectory() as folder:
        ingest.write(Project(Path(folder), project.root, settings))
        inputs = [
            digest(path) for path in sorted(Path(folder).rglob("*.json")) if path.stem not in _NO_RESULT
        ]
    return digest_of([settings.model_dump(exclude={"cache", "runtime"}), settings.runtime.precision, inputs])


def run(project: Project, name: str, changes: Changes, wanted: Mapping[str, Path]) -> None:
    """Run in a temporary copy, so that `params.yaml` is not touched, and save the `wanted` outs."""
    from dvc.api import DVCFileSystem

    dvc = [sys.executable, "-m", "dvc", "exp"]
    # One of this name is left over from an earlier call; DVC's run cache still has its results.
    subprocess.run([*dvc, "remove", "--quiet", name], cwd=project.root, capture_output=True)
    command = [*dvc, "run", "--temp", "--name", name]
    for key, value in changes.items():
        command += ["--set-param", f"{key}={json.dumps(value)}"]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    if subprocess.run(command, cwd=project.root, env={**os.environ, "PATH": path}).returncode:
        raise WeakantError(f"the experiment {name} failed, as said above; finished ones are kept")
    result = DVCFileSystem(project.root, rev=name)
    for out, target in wanted.items():
        with replacing(target) as draft:
            draft.write_bytes(result.read_bytes(out))

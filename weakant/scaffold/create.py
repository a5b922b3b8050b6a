"""Make a new DVC project, in the git repository around it or else in its own, with a first commit."""

import shutil
import subprocess
from pathlib import Path

from weakant import params
from weakant.errors import WeakantError
from weakant.files import write_text
from weakant.pipeline import dag
from weakant.scaffold import presets

_DVC_CONFIG = """\
[core]
    analytics = false
    check_update = false
[cache]
    # Only with hardlink first does DVC link a file into its cache, instead of copying it.
    type = "hardlink,copy"
"""
_IGNORED = "__pycache__/\n/.weakant/\n/.venv/\n/dvc_plots/\n"
_STAND_INS = {"user.name": "weakant", "user.email": "weakant@localhost"}


def generated() -> dict[str, str]:
    """The text of every file of a new project but `params.yaml`."""
    outs = dict.fromkeys(out.split("/")[1] for out in ["data/demo", *dag.OUTS] if out.startswith("data/"))
    return {
        "dvc.yaml": dag.dvc_yaml(),
        ".dvcignore": "__pycache__\n/.venv\n/.weakant\n",
        ".dvc/config": _DVC_CONFIG,
        ".dvc/.gitignore": "/config.local\n/tmp\n/cache\n",
        "data/.gitignore": "".join(f"/{out}\n" for out in outs),
        **{f"stages/{name}": text for name, text in dag.scripts().items()},
    }


def params_yaml(values: presets.Values) -> str:
    return presets.rewritten(params.DEFAULTS.read_text("utf-8"), values)


def new_project(folder: Path, values: presets.Values) -> None:
    """Files that are already in `folder` are neither changed nor committed."""
    files = {"params.yaml": params_yaml(values), **generated()}
    for name in files:
        if (folder / name).exists():
            raise WeakantError(
                f"{folder / name} already exists; choose another folder, or change a project's "
                "data with: weakant use"
            )
    for out in dag.OUTS:
        if (folder / out).exists():
            raise WeakantError(f"`dvc repro` would delete {folder / out}; move it, or choose another folder")
    if not shutil.which("git"):
        raise WeakantError("DVC needs git, which is not installed")
    made = list(files) if (folder / ".gitignore").exists() else [*files, ".gitignore"]
    for name, text in files.items():
        write_text(folder / name, text)
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write("\n" + _IGNORED if ignored.tell() else _IGNORED)

    if around := _repository_around(folder):
        print(f"Using the git repository in {around}.")
    else:
        _git(folder, "init", "--quiet")
    # Experiments are commits, so they too need a name. The include lets a later global one take its place.
    missing = {key: v for key, v in _STAND_INS.items() if not _git(folder, "config", "--default", "", key)}
    if missing and not _git(folder, "config", "--local", "--default", "", "include.path"):
        missing["include.path"] = "~/.gitconfig"
    for key, value in missing.items():
        _git(folder, "config", key, value)
    _git(folder, "add", "--force", *made)
    _git(folder, "commit", "--quiet", "--message", "Start a weakant project", "--", *made)


def _repository_around(folder: Path) -> str | None:
    """The git repository that the folder is in. One that ignores the folder is of no use to DVC."""
    ignored = subprocess.run(["git", "check-ignore", "--quiet", "dvc.yaml"], cwd=folder, capture_output=True)
    if ignored.returncode != 1:  # 0: it is ignored; 128: there is no repository
        return None
    return _git(folder, "rev-parse", "--show-toplevel")


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise WeakantError(f"git failed in {folder}: {done.stderr.strip()}")
    return done.stdout.strip()

"""Make a new DVC project, with its own git repository and a first commit."""

import shutil
import subprocess
from pathlib import Path

from weakant import params
from weakant.errors import WeakantError
from weakant.files import write_text
from weakant.pipeline.recipes import OUTS
from weakant.scaffold import presets

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the files that a checkout has at its top.
_TEMPLATE = _PACKAGE / "template" if (_PACKAGE / "template").is_dir() else _PACKAGE.parent
_COPIED = ("dvc.yaml", ".dvcignore", ".dvc/config", ".dvc/.gitignore", "data/.gitignore", "stages/*.py")
_IGNORED = "__pycache__/\n/.weakant/\n/.venv/\n/dvc_plots/\n"
_STAND_INS = {"user.name": "weakant", "user.email": "weakant@localhost"}


def new_project(folder: Path, values: presets.Values) -> None:
    """Files that are already in `folder` are neither changed nor committed."""
    names = [path.relative_to(_TEMPLATE) for pattern in _COPIED for path in sorted(_TEMPLATE.glob(pattern))]
    for name in [Path("params.yaml"), *names]:
        if (folder / name).exists():
            raise WeakantError(
                f"{folder / name} already exists; choose another folder, or change a project's "
                "data with: weakant use"
            )
    for out in OUTS:
        if (folder / out).exists():
            raise WeakantError(f"`dvc repro` would delete {folder / out}; move it, or choose another folder")
    if not shutil.which("git"):
        raise WeakantError("DVC needs git, which is not installed")
    for name in names:
        write_text(folder / name, (_TEMPLATE / name).read_text("utf-8"))
    write_text(folder / "params.yaml", presets.rewritten(params.DEFAULTS.read_text("utf-8"), values))
    made = ["params.yaml", *map(str, names)] + [".gitignore"] * (not (folder / ".gitignore").exists())
    with (folder / ".gitignore").open("a") as ignored:
        ignored.write("\n" * bool(ignored.tell()) + _IGNORED)

    _git(folder, "init", "--quiet")
    # Experiments are commits, so they too need a name. The include lets a later global one take its place.
    missing = {key: v for key, v in _STAND_INS.items() if not _git(folder, "config", "--default", "", key)}
    if missing and not _git(folder, "config", "--local", "--default", "", "include.path"):
        missing["include.path"] = "~/.gitconfig"
    for key, value in missing.items():
        _git(folder, "config", key, value)
    _git(folder, "add", "--force", *made)
    _git(folder, "commit", "--quiet", "--message", "Start a weakant project", "--", *made)


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise WeakantError(f"git failed in {folder}: {done.stderr.strip()}")
    return done.stdout.strip()

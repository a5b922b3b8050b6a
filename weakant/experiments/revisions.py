"""Read the result of a DVC experiment, of a commit, or of the workspace."""

from collections.abc import Callable
from pathlib import Path

from weakant.errors import WeakantError
from weakant.evaluation.tables import Result

WORKSPACE = "workspace"
_OUTS = "metrics/eval.json", "data/eval/predictions.csv"


def result_of(root: Path, revision: str) -> Result:
    if revision == WORKSPACE:
        for out in _OUTS:
            if not (root / out).is_file():
                raise WeakantError(f"the workspace has no {out}; run `dvc repro`")
        return _parsed(revision, lambda out: (root / out).read_bytes())

    from dvc.api import DVCFileSystem
    from dvc.exceptions import DvcException
    from dvc_data.index.index import DataIndexDirError

    try:
        files = DVCFileSystem(root, rev=revision)
        _ = files.repo  # `exists` would hide that there is no such revision
    except DvcException as error:
        raise WeakantError(
            f"cannot read {revision}: {error}. Give a commit, a branch, a tag, or an experiment that "
            "`dvc exp list` shows"
        ) from None
    if not files.exists(_OUTS[0]):
        raise WeakantError(
            f"{revision} has no results. After `dvc repro`, commit dvc.lock and metrics/ with git, "
            "or name two runs: weakant compare A B"
        )
    try:
        return _parsed(revision, files.read_bytes)
    except (OSError, DvcException, DataIndexDirError):
        raise WeakantError(
            f"the {_OUTS[1]} of {revision} is not in DVC's cache. Fetch it with `dvc fetch --all-commits` "
            "if you have a remote, or else run that revision again"
        ) from None


def _parsed(revision: str, read: Callable[[str], bytes]) -> Result:
    metrics, predictions = map(read, _OUTS)
    try:
        return Result.parse(metrics, predictions)
    except ValueError as error:
        raise WeakantError(
            f"the results of {revision} are not as `eval` wrote them ({error}); run it again with `dvc repro`"
        ) from None

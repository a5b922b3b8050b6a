"""Which weights may run code. YOLO's checkpoints are pickles, and mmpose's configs are Python.

`dvc repro` notes the digests of a user's own such files in their cache folder. So their own models
load anywhere on this machine, while nothing in someone else's folder can vouch for itself.
"""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from weakant.backbones.weights import sha256
from weakant.machine import cache_folder


def note_as_own(files: Iterable[Path]) -> None:
    for path in files:
        with suppress(OSError):  # with a read-only cache, `predict` asks for --trust instead
            _note(path).parent.mkdir(parents=True, exist_ok=True)
            _note(path).touch()


def is_own(path: Path) -> bool:
    return _note(path).exists()


def _note(path: Path) -> Path:
    return cache_folder() / "own-weights" / sha256(path)

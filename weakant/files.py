"""Digests of files, answers memoized while a file stays the same, and atomic writes."""

import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import xxhash

from weakant.errors import WeakantError
from weakant.machine import cache_folder
from weakant.video.kinds import files_of


def digest(path: Path, algorithm: Any = xxhash.xxh3_128) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest()


def digest_of(value: Any) -> str:
    """The digest of anything that JSON can hold."""
    return xxhash.xxh3_128_hexdigest(json.dumps(value, sort_keys=True).encode())


def memoized(question: str, path: Path, answer: Callable[[Path], Any]) -> Any:
    """`answer(path)` as JSON gives it back, worked out again only when the file has changed."""
    stamp = _stamp(path)
    memo = cache_folder() / "memos" / digest_of([question, str(path.absolute())])
    with suppress(OSError, ValueError):
        known_stamp, known = read_json(memo)
        if known_stamp == stamp:
            return known
    found = json.loads(json.dumps(answer(path)))
    with suppress(OSError):  # a read-only cache only makes the next run slower
        write_json(memo, [stamp, found])
    return found


def content(path: Path) -> str:
    """The memoized digest of a large input file, or of a folder of numbered images."""
    if not path.is_dir():
        return memoized("content", path, digest)
    files = files_of(path)
    question = f"content {digest_of([[file.name, _stamp(file)] for file in files])}"
    return memoized(question, path, lambda _: digest_of([[file.name, digest(file)] for file in files]))


def _stamp(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A name to write to, which takes the place of `path` only if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def check_output(path: Path, *, force: bool) -> None:
    """Refuse, before any work, a file of the user's choosing that cannot or should not be written."""
    if path.is_dir():
        raise WeakantError(f"{path} is a folder; name a file to write")
    if os.path.lexists(path) and not force:
        raise WeakantError(f"{path} already exists; name another file, or replace it with --force")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    try:
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise WeakantError(f"{path} cannot be written, because of {folder}: {error.strerror}") from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="")


def write_json(path: Path, value: Any, *, indent: int | None = None) -> None:
    write_text(path, json.dumps(value, indent=indent, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def check_format(path: Path, found: Any, readable: int) -> None:
    if found != readable:
        raise WeakantError(
            f"{path} has format version {found}, and this weakant reads version {readable}; "
            "upgrade weakant to open it"
        )

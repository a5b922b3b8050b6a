"""The names of live sources. Importing this does not load FFmpeg."""

import re
from pathlib import Path

PIPE = "-"
_NETWORK = re.compile(r"(rtsps?|rtmps?|https?|srt|udp|rtp|tcp)://", re.IGNORECASE)
_USER = re.compile(r"://[^:/]*:(?![0-9]+/[^@]*[?&=])(.*)@", re.DOTALL)  # not a port and then a query
_TOKEN = re.compile(r"://([^:/]*)@")
_SECRET = re.compile(r"(?:pas|pw|token|key|secret|auth|sig|credential)[\w-]*=([^&]*)", re.IGNORECASE)


def is_live(source: str) -> bool:
    """Whether a source can only be read as it comes: a pipe, a camera or a network address."""
    return is_network(source) or is_pipe(source) or is_camera(source)


def is_network(source: str) -> bool:
    return bool(_NETWORK.match(source))


def is_pipe(source: str) -> bool:
    return source == PIPE or (not is_network(source) and Path(source).is_fifo())


def is_camera(source: str) -> bool:
    """A device, or a number that is not also the name of a file or folder."""
    if re.fullmatch(r"[0-9]{1,2}", source):
        return not Path(source).exists()
    return source.startswith(("/dev/video", "/dev/v4l/"))


def shown(source: str) -> str:
    """The source as it may be printed, with `***` for each password or token."""
    if "://" not in source:
        return source
    # A password may hold any sign, so everything that any rule takes for a secret is hidden.
    spans = [match.span(1) for pattern in (_USER, _TOKEN, _SECRET) for match in pattern.finditer(source)]
    parts, at = [], 0
    for start, end in sorted(spans):
        if start >= at:
            parts += [source[at:start], "***"]
        at = max(at, end)
    return "".join([*parts, source[at:]])

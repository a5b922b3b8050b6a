"""When a numbered frame of a video is shown."""

from functools import cache
from pathlib import Path

from weakant.files import digest, digest_of, memoized
from weakant.video import source


class FrameTimes:
    """A video's own times, which need not be evenly spaced. It is scanned only when it has changed."""

    def __init__(self, path: Path) -> None:
        self._times_s: list[float] = memoized(f"frame times {_reading_code()}", path, _scan)

    def __call__(self, frame: float) -> float:
        """Frames count from 0. Past the video's end they go on at its mean rate."""
        count = len(self._times_s) - 1
        if frame <= count:
            return self._times_s[int(frame)]
        return self._times_s[-1] + (frame - count) * (self._times_s[-1] - self._times_s[0]) / count


def _scan(path: Path) -> list[float]:
    timeline = source.scan(path)
    return [*timeline.times_s.round(6).tolist(), timeline.duration_s]


@cache
def _reading_code() -> str:
    return digest_of([digest(path) for path in sorted(Path(source.__file__).parent.glob("*.py"))])

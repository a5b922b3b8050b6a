"""The global motion feature of each window: frozen I3D, averaged over time (section 3.1)."""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby
from pathlib import Path

import numpy as np

from weakant.backbones.roles import MotionNetwork
from weakant.features import artifacts
from weakant.features.flow import StoredFlow
from weakant.features.job import Job
from weakant.machine import gpu_memory
from weakant.threads import batches, in_order
from weakant.video.source import Video
from weakant.video.timeline import Window

CHUNK_FRAMES = 64
_CENTER_SHARE = 224 / 256  # of the short side, as for Kinetics


def embed(
    network: MotionNetwork,
    windows: Iterable[Iterable[np.ndarray]],
    size: tuple[int, int],
    *,
    crop: str,
    threads: int = 1,
) -> Iterator[np.ndarray]:
    """float16[D] for each window's frames, which are `size` (width, height).

    Open in the paper: long windows are cut into chunks that are averaged by length, a chunk that
    is too short is looped, and a window with no pair of frames counts as zero flow.
    """
    side = round(min(size) * _CENTER_SHARE)
    columns, rows = (slice((n - side) // 2, (n + side) // 2) if crop == "center" else slice(n) for n in size)

    def clips() -> Iterator[tuple[int, np.ndarray, int]]:
        for number, frames in enumerate(windows):
            parts = batches(frames, CHUNK_FRAMES)
            for chunk in chain([next(parts, [np.zeros((*size[::-1], 2), np.int8)])], parts):
                looped = range(max(len(chunk), network.min_frames))
                yield number, np.stack([chunk[i % len(chunk)][rows, columns] for i in looped]), len(chunk)

    def run(item: tuple[int, np.ndarray, int]) -> tuple[int, np.ndarray, int]:
        number, clip, length = item
        with gpu_memory():  # a shorter clip would give another feature
            return number, network(clip), length

    for _, parts in groupby(in_order(run, clips(), threads), lambda part: part[0]):
        _, features, lengths = zip(*parts, strict=True)
        yield np.average(features, axis=0, weights=lengths).astype(np.float16)


def rgb_frames(video: Video, window: Window, *, size: int, rate: float) -> Iterator[np.ndarray]:
    timeline = video.timeline
    frames = timeline.at_rate(window, rate)
    return video.read(frames if len(frames) else timeline.span(window)[:1], timeline.size(short=size))


def write(job: Job, out: Path, *, stream: str, crop: str, size: int, rate: float) -> None:
    stored = StoredFlow(job) if stream == "flow" else None
    windows = (
        stored.of(window) if stored else rgb_frames(job.video, window, size=size, rate=rate)
        for window in job.windows
    )
    found = embed(job.network, windows, job.timeline.size(short=size), crop=crop, threads=job.pace.threads)
    features = list(job.track(found, len(job.windows)))
    artifacts.write_features(out, job.recipe, windows=np.array(job.windows), features=np.array(features))

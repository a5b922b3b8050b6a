"""Optical flow between the frames of each window (section 3.1).

Flow is scaled to pixels per 1/`rate` seconds, whatever time lies between a pair's frames, clipped
to 20 px as for Kinetics, and kept as int8. Windows that overlap share their pairs.
"""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any

import cv2
import numpy as np

from weakant.backbones.batching import Batching, apply
from weakant.backbones.roles import FLOW_BOUND_PX
from weakant.errors import WeakantError
from weakant.features import artifacts
from weakant.features.job import Job
from weakant.machine import cores
from weakant.threads import batches, in_order
from weakant.video import archive
from weakant.video.source import Video
from weakant.video.timeline import Timeline, Window, thin

_AHEAD = 24  # pairs a core, so that none waits for a cut between scenes, which takes twenty times as long


def pairs_of(timeline: Timeline, window: Window, rate: float) -> np.ndarray:
    """The frames int64[N, 2] between which a window's flow is taken. Both lie inside it."""
    frames = timeline.at_rate(window, rate)
    return np.column_stack([frames[:-1], frames[1:]])


def estimate(
    video: Video, pairs: np.ndarray, *, method: str, size: int, rate: float, device: str
) -> Iterator[np.ndarray]:
    """Stored flow int8[H, W, 2] for each of the ascending `pairs`."""
    width, height = video.timeline.size(short=size)
    images = video.read(pairs.ravel(), (width, height), grey=True)
    seconds = np.diff(video.timeline.times_s[pairs]).ravel()
    items = zip(zip(images, images, strict=True), 1 / (rate * seconds), strict=True)
    on_gpu = method == "tvl1" and device.startswith("cuda") and _tvl1().gpu_works(device)

    def stored(batch: list[tuple[tuple[np.ndarray, np.ndarray], float]]) -> np.ndarray:
        frames, factors = zip(*batch, strict=True)
        scales = np.array(factors, np.float32)[:, None, None, None]
        if not on_gpu:
            return quantise(np.array(_solve(np.array(frames), method)), scales).astype(np.int8)
        flows = _tvl1().on_gpu(np.array(frames), device)  # quantised there, for a quarter of the traffic
        return quantise(flows, flows.new_tensor(scales)).char().cpu().numpy()

    if on_gpu and len(pairs):
        return apply(stored, items, Batching(*_tvl1().pace(device, width * height)))
    return chain.from_iterable(in_order(stored, batches(items, 1), cores(), _AHEAD))


def quantise(flow_px: Any, scale: Any) -> Any:
    """Whole numbers from -127 to 127, for a NumPy array or a tensor."""
    return (flow_px * (scale * (127 / FLOW_BOUND_PX))).round().clip(-127, 127)


def _solve(pairs: np.ndarray, method: str) -> list[np.ndarray]:
    return list(map(_dis if method == "dis" else _tvl1().on_cpu, pairs))


def _dis(pair: np.ndarray) -> np.ndarray:
    dis = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    return dis.calc(pair[0], pair[1], None)  # type: ignore[call-overload]


def _tvl1() -> ModuleType:
    from weakant.kernels import tvl1  # Numba loads only where TV-L1 is computed

    return tvl1


def write(job: Job, out: Path, *, method: str, size: int, rate: float) -> None:
    width, height = job.timeline.size(short=size)
    group = artifacts.create_group(out, job.recipe, size=[width, height])
    if method == "published":
        images, pairs = _published_pairs(job, rate)
        artifacts.write_array(group, "images", images)
    else:
        pairs = np.unique(np.concatenate([pairs_of(job.timeline, w, rate) for w in job.windows]), axis=0)
        flows = estimate(job.video, pairs, method=method, size=size, rate=rate, device=job.device)
        blocks = (flow[None] for flow in job.track(flows, len(pairs)))
        artifacts.write_rows(group, "flow", blocks, shape=(len(pairs), height, width, 2), dtype=np.int8)
    artifacts.write_array(group, "pairs", pairs)


def _published_pairs(job: Job, rate: float) -> tuple[np.ndarray, np.ndarray]:
    """EPIC's flow images at `rate`, and the frames of this video that enclose each."""
    timeline, tar = job.timeline, archive.Archive(job.files["flow"])
    starts_s = np.arange(min(tar.count("u"), tar.count("v"))) * archive.FLOW_STRIDE / archive.RATE
    if starts_s[-1] < timeline.duration_s - 1:
        raise WeakantError(f"{tar.path} ends at {starts_s[-1]:.1f} s, well before its video")
    images = thin(starts_s + 1e-6, rate)
    ends_s = starts_s[images] + archive.FLOW_SPAN / archive.RATE
    seconds = np.searchsorted(timeline.times_s, ends_s - timeline.slack_s)
    return images, np.column_stack([timeline.on_screen(starts_s[images]), seconds])


class StoredFlow:
    """A video's flow, read from its artifact or, if published, straight from the tar."""

    def __init__(self, job: Job) -> None:
        self._group = artifacts.read_group(job.inputs["flow"])
        self._timeline, self._pairs = job.timeline, self._group["pairs"][...]
        self._rate = self._group.attrs["recipe"]["settings"]["rate"]
        self.size: tuple[int, int] = tuple(self._group.attrs["size"])
        self._tar = archive.Archive(job.files["flow"]) if "images" in self._group else None
        self._rows = self._group["images"][...] if self._tar else self._group["flow"]

    def of(self, window: Window) -> Iterator[np.ndarray]:
        """int8[H, W, 2] for each pair that lies wholly inside the window."""
        first, last = self._timeline.span(window)
        start = int(np.searchsorted(self._pairs[:, 0], first))
        stop = int(np.searchsorted(self._pairs[:, 1], last, "right"))
        for at in range(start, stop, 64):
            rows = self._rows[at : min(at + 64, stop)]
            yield from in_order(self._from_tar, rows, cores()) if self._tar else rows

    def _from_tar(self, image: int) -> np.ndarray:
        assert self._tar is not None
        codes = np.dstack([self._tar.image(axis, int(image), grey=True) for axis in "uv"])
        flow_px = (codes.astype(np.float32) - 128) * (archive.FLOW_BOUND_PX / 127.5)
        zoom = self.size[1] / len(codes)
        scale = zoom * archive.RATE / archive.FLOW_SPAN / self._rate
        return quantise(cv2.resize(flow_px, self.size), scale).astype(np.int8)

"""Optical flow between the frames of each window (section 3.1).

Flow is scaled to pixels per 1/`rate` seconds, whatever time lies between a pair's frames, clipped
to 20 px as for Kinetics, and kept as int8. Windows that overlap share their pairs.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise
from pathlib import Path
from types import ModuleType
from typing import Any

import cv2
import numpy as np

from weakant.backbones.batching import Batching, apply
from weakant.backbones.roles import FLOW_BOUND_PX
from weakant.features import artifacts, ticks
from weakant.features.declaration import Feature, Settings
from weakant.features.extractor import Arrays, Clip, Extractor, Frame, Setup, Value, View
from weakant.features.published_flow import PublishedFlow
from weakant.machine import cores
from weakant.params import Params
from weakant.threads import batches, in_order
from weakant.video.timeline import Timeline, Window

_AHEAD = 24  # pairs a core, so that none waits for a cut between scenes, which takes twenty times as long
_READ_ROWS = 64  # of stored flow at a time
Pair = tuple[np.ndarray, np.ndarray, float]  # two grey frames, and the factor that scales their flow


class FlowExtractor(Extractor):
    """A clip is a pair of frames, and its value int8[H, W, 2]."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.rate, self.size = self.settings["rate"], setup.timeline.size(short=self.settings["size"])
        self._published: PublishedFlow | None = None
        self._rows: artifacts.Rows | None = None
        self._pairs: list[Clip] = []
        if self.settings["method"] == "published" and "flow" in setup.files:
            self._published = PublishedFlow(setup.files["flow"], setup.timeline, self.rate)
        else:  # TV-L1 stands in for published flow on new video, since that is how it was made
            self.view = View(short=self.settings["size"], grey=True)

    def sample(self, timeline: Timeline, window: Window) -> list[Clip]:
        if self._published:
            return self._published.pairs_in(timeline, window, self.on_grid)
        if not self.on_grid:
            return list(pairwise(timeline.at_rate(window, self.rate).tolist()))
        return list(pairwise(ticks.frames_of(timeline, window, self.rate)))

    def compute(self, clips: Sequence[Sequence[Frame]]) -> Iterable[np.ndarray]:
        if self._published:
            return in_order(self._from_tar, [second.index for _, second in clips], cores())
        pairs = [(self.image(a), self.image(b), 1 / (self.rate * (b.time_s - a.time_s))) for a, b in clips]
        return estimate(pairs, method=self.settings["method"], device=self.setup.device)

    def begin(self, out: Path) -> None:
        self._group = artifacts.create_group(out, self.setup.recipe, size=list(self.size))
        if not self._published:
            self._rows = artifacts.Rows(self._group, "flow", (*self.size[::-1], 2), np.int8)

    def keep(self, value: Value) -> None:
        if self._rows:
            self._rows.append(value.value[None])
            self._pairs.append(value.clip)

    def arrays(self, windows: Sequence[list[Value]]) -> Arrays:
        return {}

    def write(self, out: Path, arrays: Arrays) -> None:
        if self._published:
            arrays |= {"pairs": self._published.pairs, "images": self._published.images}
        elif self._rows:
            arrays["pairs"] = np.array(self._pairs, int).reshape(-1, 2)
            self._rows.close()
        for name, array in arrays.items():
            artifacts.write_array(self._group, name, array)

    def restore(self, artifact: Path) -> Callable[[int], np.ndarray | None]:
        group = artifacts.read_group(artifact)
        row_of = {second: row for row, second in enumerate(group["pairs"][:, 1].tolist())}

        @lru_cache(1)
        def rows(part: int) -> np.ndarray:
            return group["flow"][part * _READ_ROWS : (part + 1) * _READ_ROWS]

        def stored(frame: int) -> np.ndarray | None:
            if frame not in row_of:
                return None
            part, row = divmod(row_of[frame], _READ_ROWS)
            return self._from_tar(frame) if self._published else rows(part)[row]

        return stored

    def _from_tar(self, second: int) -> np.ndarray:
        assert self._published is not None
        flow_px, seconds = self._published.read(second)
        zoom = self.size[1] / len(flow_px)
        return quantise(cv2.resize(flow_px, self.size), zoom / (self.rate * seconds)).astype(np.int8)


def estimate(pairs: Sequence[Pair], *, method: str, device: str) -> Iterator[np.ndarray]:
    """Stored flow int8[H, W, 2] for each pair."""
    on_gpu = method != "dis" and device.startswith("cuda") and _tvl1().gpu_works(device)

    def stored(batch: list[Pair]) -> np.ndarray:
        frames = np.array([pair[:2] for pair in batch])
        scales = np.array([pair[2] for pair in batch], np.float32)[:, None, None, None]
        if not on_gpu:
            return quantise(np.array(_solve(frames, method)), scales).astype(np.int8)
        flows = _tvl1().on_gpu(frames, device)  # quantised there, for a quarter of the traffic
        return quantise(flows, flows.new_tensor(scales)).char().cpu().numpy()

    if on_gpu:
        return apply(stored, pairs, Batching(*_tvl1().batching(device, pairs[0][0].size)))
    return chain.from_iterable(in_order(stored, batches(pairs, 1), cores(), _AHEAD))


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


def _settings(params: Params) -> Settings | None:
    return params.flow.model_dump() if params.cached_modalities & {"flow", "mbh"} else None


FLOW = Feature(
    name="flow",
    description="TV-L1 optical flow (section 3.1).",
    version=1,
    settings=_settings,
    extractor=FlowExtractor,
    rate=lambda params: params.flow.rate,
    files=("video", "flow"),
    params=("flow.method", "flow.size", "flow.rate"),
    suffix=".zarr",
)

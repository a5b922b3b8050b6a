"""Measure extraction on a few seconds of the user's own video, with the code that will do it."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from weakant.backbones.batching import Batching
from weakant.features import registry, ticks
from weakant.features.blocks import blocks
from weakant.features.declaration import VideoFiles
from weakant.features.extractor import Extractor, Recipe
from weakant.features.one_pass import OnePass, arrays_of
from weakant.features.registry import FEATURES
from weakant.machine import cores
from weakant.pipeline.store import manifest_of
from weakant.video.source import Video, open_video, scan
from weakant.video.timeline import Timeline, Window

DECODING = "decoding"  # measured beside the features
_EXCERPT_S = 2.0
_BUSY = 0.95  # the share of the cores that a long pass keeps at work


class Measured(NamedTuple):
    """By feature. A rate is for one second of a window."""

    time_rate: dict[str, float]
    byte_rate: dict[str, float]
    seconds_a_video: dict[str, float]
    bytes_a_video: dict[str, float]


class Meter:
    """Adds up time by name. One piece of work runs at a time, so that each is charged only its own."""

    def __init__(self, device: str) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._alone, self._on_cpu = threading.Lock(), device == "cpu"

    @contextmanager
    def charging(self, name: str) -> Iterator[None]:
        with self._alone:
            start = self._now()
            yield
            self.seconds[name] += self._now() - start

    def _now(self) -> float:
        """An excerpt is too short to fill every core, so on a CPU its work is shared out among them."""
        return time.process_time() / (cores() * _BUSY) if self._on_cpu else time.perf_counter()


class Excerpts:
    def __init__(
        self,
        names: Sequence[str],
        recipes: Mapping[str, Recipe],
        networks: Mapping[str, tuple[Any, Batching]],
        device: str,
        folder: Path,
    ) -> None:
        """`names` are features and all their inputs. Artifacts are written into `folder`."""
        self._recipes, self._networks, self._device, self._folder = recipes, networks, device, folder
        self._extracted = [name for name in names if FEATURES[name].extractor]
        self._converted = [name for name in names if FEATURES[name].convert]
        self._rates = {name: rate for name in self._extracted if (rate := recipes[name]["rate"])}
        self._length_s = max([_EXCERPT_S, *(1 / rate for rate in self._rates.values())])
        self._written = 0
        self._conversions: dict[tuple, tuple[float, float]] = {}

    def measure(self, video: VideoFiles, window: Window, place: float) -> Measured:
        """An excerpt of one of a video's windows, at a `place` from 0 to 1 within it."""
        found = Measured({}, {}, {}, {})
        for name in self._converted:
            found.time_rate[name], found.byte_rate[name] = self._convert(name, video)
        if self._extracted:
            start_s = window[0] + place * max(window[1] - window[0] - self._length_s, 0)
            self._extract(video, window, (start_s, min(start_s + self._length_s, window[1])), found)
        return found

    def _convert(self, name: str, video: VideoFiles) -> tuple[float, float]:
        """Once for each video, since a process remembers what it has scanned."""
        key = name, *video.files.values()
        if key not in self._conversions:
            convert, out, start = FEATURES[name].convert, self._out(name), time.perf_counter()
            assert convert is not None
            convert(video, self._recipes[name], out)
            windows_s = sum(end - begin for begin, end in video.windows)
            self._conversions[key] = (time.perf_counter() - start) / windows_s, _size(out) / windows_s
        return self._conversions[key]

    def _extract(self, video: VideoFiles, window: Window, excerpt: Window, found: Measured) -> None:
        scanned, meter = scan(video.files["video"], video.notes.get("fps")), Meter(self._device)
        frames, start = ticks.from_origin(scanned) if self._rates else scanned, time.perf_counter()
        extractors = self._extractors(video, frames)
        with closing(open_video(video.files["video"], scanned)) as reader:
            found.seconds_a_video[DECODING] = time.perf_counter() - start
            found.time_rate[DECODING] = self._decoding_rate(OnePass(extractors), frames, reader, excerpt)
            one_pass, windows = OnePass(extractors), self._windows(excerpt)
            one_pass.plan(frames, windows)
            decoded = list(blocks(one_pass, frames, lambda: reader))
        outs = {name: self._out(name) for name in extractors}
        for name, extractor in extractors.items():
            extractor.begin(outs[name])
            extractor.compute = _charged(extractor.compute, meter, name)  # type: ignore[assignment]
        for block in decoded:
            one_pass.push(block)
        for name, blank in self._extractors(video, frames).items():
            finished, start = one_pass.finished(name), time.perf_counter()
            extractors[name].write(outs[name], arrays_of(extractors[name], finished))
            found.seconds_a_video[name] = time.perf_counter() - start
            blank.begin(empty := self._out(name))
            blank.write(empty, arrays_of(blank, []))
            found.bytes_a_video[name] = _size(empty)
            if rate := self._rates.get(name):  # a first tick may lack inputs from before the excerpt
                share = rate / max(len(windows[name]) - sum(values is None for _, values in finished), 1)
            else:
                whole, part = (_frames(blank, frames, each) for each in (window, excerpt))
                share = whole / max(part, 1) / (window[1] - window[0])
            found.time_rate[name] = meter.seconds[name] * share
            found.byte_rate[name] = (_size(outs[name]) - _size(empty)) * share

    def _decoding_rate(self, one_pass: OnePass, frames: Timeline, reader: Video, excerpt: Window) -> float:
        """On the grid a video is decoded without seeking, so decoding is timed from a keyframe."""
        first, length_s, meter = 0, excerpt[1] - excerpt[0], Meter(self._device)
        if self._rates:
            first = int(frames.entry_points[max(int(frames.entry(frames.span(excerpt)[0])), 0)])
            excerpt = float(frames.times_s[first]), float(frames.times_s[first]) + length_s
        one_pass.plan(frames, self._windows(excerpt))
        one_pass.wanted = {index: views for index, views in one_pass.wanted.items() if index >= first}
        with meter.charging(DECODING):
            list(blocks(one_pass, frames, lambda: reader))
        return meter.seconds[DECODING] / length_s

    def _windows(self, excerpt: Window) -> dict[str, list[Window]]:
        """On the grid, each feature's ticks from the one that it holds when the excerpt begins."""
        if not self._rates:
            return {name: [excerpt] for name in self._extracted}
        start_s, end_s = excerpt
        return {
            name: ticks.up_to(rate, max(end_s, 1 / rate), start_s - 1 / rate if start_s >= 1 / rate else None)
            for name, rate in self._rates.items()
        }

    def _extractors(self, video: VideoFiles, frames: Timeline) -> dict[str, Extractor]:
        return registry.extractors(
            self._extracted, self._recipes, frames, self._networks, video.files, self._device
        )

    def _out(self, name: str) -> Path:
        self._written += 1
        return self._folder / f"{self._written}{FEATURES[name].suffix}"


def mean(samples: Sequence[Measured]) -> Measured:
    columns = zip(*samples, strict=True)
    return Measured(*({n: float(np.mean([each[n] for each in c])) for n in c[0]} for c in columns))


def _charged(compute: Callable[[Any], Any], meter: Meter, name: str) -> Callable[[Any], Any]:
    def run(clips: Any) -> list[Any]:
        with meter.charging(name):
            return list(compute(clips))

    return run


def _frames(extractor: Extractor, timeline: Timeline, window: Window) -> int:
    return sum(map(len, set(extractor.sample(timeline, window))))


def _size(artifact: Path) -> int:
    return sum(size for size, _ in manifest_of(artifact).values())

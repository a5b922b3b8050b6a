"""Compute several features from one pass over the frames, in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from weakant.features.extractor import Arrays, Clip, Extractor, Frame, Value, View
from weakant.video.timeline import Timeline, Window

Finished = list[tuple[Window, list[Value] | None]]  # None: the window touches damage
_DAMAGED = object()


@dataclass
class _Work:
    """What one feature has yet to do."""

    windows: deque[tuple[Window, list[Clip] | None]] = field(default_factory=deque)
    clips: deque[Clip] = field(default_factory=deque)  # not yet computed, by their last frames
    values: dict[Clip, Any] = field(default_factory=dict)
    uses: dict[Clip, int] = field(default_factory=dict)  # by the windows that are waiting


class OnePass:
    """`plan` some windows, `push` the frames that are `wanted` in time order, and take what is `finished`.

    Training, `predict` and live streams all compute their features through this class.
    """

    def __init__(
        self, extractors: Mapping[str, Extractor], stored: Mapping[str, Callable[[int], Any]] | None = None
    ) -> None:
        """An extractor comes after its inputs, unless they are `stored` (see `Extractor.restore`)."""
        self.extractors, self._stored = extractors, stored or {}
        self.wanted: dict[int, dict[View | None, int]] = {}  # frame -> view -> the frame that last needs it
        self._work = {name: _Work() for name in extractors}
        self._frames: dict[int, Frame] = {}

    def plan(self, timeline: Timeline, windows: Mapping[str, Sequence[Window]], first: int = 0) -> None:
        """Add each feature's windows. The timeline begins with frame number `first`."""
        for name, extractor in self.extractors.items():
            work = self._work[name]
            for window in windows[name]:
                if timeline.touches_damage(window):
                    work.windows.append((window, None))
                    continue
                clips = [tuple(first + int(n) for n in clip) for clip in extractor.sample(timeline, window)]
                if clips or not extractor.on_grid or window[1] == 0:  # otherwise the last value is held
                    work.windows.append((window, clips))
                for clip in clips:
                    work.uses[clip] = work.uses.get(clip, 0) + 1
            work.clips = deque(
                sorted(work.uses.keys() - work.values.keys(), key=lambda clip: (clip[-1], clip))
            )
            for clip in work.clips:
                for index in clip:
                    views = self.wanted.setdefault(index, {})
                    views[extractor.view] = max(views.get(extractor.view, 0), clip[-1])

    def push(self, frames: Sequence[Frame]) -> None:
        """Compute every clip that these frames complete. Features that are independent run side by side."""
        self._frames |= {frame.index: frame for frame in frames}
        for name, stored in self._stored.items():
            for frame in frames:
                if (value := stored(frame.index)) is not None:
                    frame.values[name] = value
        now = frames[-1].index
        running: dict[str, Future] = {}
        with ThreadPoolExecutor(len(self.extractors)) as threads:
            for name, extractor in self.extractors.items():
                inputs = [running[other] for other in extractor.setup.inputs if other in running]
                running[name] = threads.submit(self._compute, name, now, inputs)
        for future in running.values():
            future.result()
        self._release(now)

    def finished(self, name: str) -> Finished:
        """The feature's next windows whose clips are all computed, in the order of the plan."""
        work, found = self._work[name], Finished()
        while work.windows and all(clip in work.values for clip in work.windows[0][1] or []):
            window, clips = work.windows.popleft()
            values = [Value(clip, work.values[clip]) for clip in clips or []]
            sound = clips is not None and not any(value.value is _DAMAGED for value in values)
            found.append((window, values if sound else None))
            for clip in clips or []:
                work.uses[clip] -= 1
                if not work.uses[clip]:
                    del work.uses[clip], work.values[clip]
        return found

    def waiting_from_s(self) -> float:
        """The earliest end of a window that has not been taken from `finished`."""
        return min((work.windows[0][0][1] for work in self._work.values() if work.windows), default=np.inf)

    def _compute(self, name: str, now: int, inputs: Iterable[Future]) -> None:
        for future in inputs:
            future.result()
        extractor, work, sound = self.extractors[name], self._work[name], {}
        while work.clips and work.clips[0][-1] <= now:
            clip = work.clips.popleft()
            frames = [self._frames[index] for index in clip]
            if any(frame.damaged for frame in frames) or not extractor.has_inputs(frames):
                work.values[clip] = _DAMAGED
            else:
                sound[clip] = frames
        values = extractor.compute(list(sound.values())) if sound else []
        for (clip, frames), value in zip(sound.items(), values, strict=True):
            frames[-1].values[name] = value
            work.values[clip] = extractor.keep(Value(clip, value))

    def _release(self, now: int) -> None:
        for index, frame in list(self._frames.items()):
            views = {view: last for view, last in self.wanted[index].items() if last > now}
            frame.images = {view: image for view, image in frame.images.items() if view in views}
            self.wanted[index] = views
            if not views:
                del self._frames[index], self.wanted[index]


def arrays_of(extractor: Extractor, finished: Finished) -> Arrays:
    """An artifact's arrays: `windows`, the feature's own, and the windows that were left out as `damaged`."""
    sound = [(window, values) for window, values in finished if values is not None]
    arrays = extractor.arrays([values for _, values in sound]) if sound else {}
    arrays["windows"] = np.array([window for window, _ in sound], float).reshape(-1, 2)
    arrays["damaged"] = np.array([window for window, values in finished if values is None], float).reshape(
        -1, 2
    )
    return arrays

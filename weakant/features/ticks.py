"""Features on the forecaster's grid: each has a clock of its own, and is held between its ticks.

A tick is the window since the one before, and looks at the newest frame in it. Tick 0 is the moment
0 and looks at the first frame, so that even the first step has a value of every feature.
"""

import math
from dataclasses import replace

import numpy as np

from weakant.features.pooling import pool
from weakant.params import Params
from weakant.video.timeline import Timeline, Window

SLACK_S = 0.001  # one for every source, so that a file, a pipe and pushed frames give the same ticks


def up_to(rate: float, end_s: float, after_s: float | None = None) -> list[Window]:
    """The ticks that end at or before `end_s`, and after `after_s`."""
    first = 0 if after_s is None else count(rate, after_s) + 1
    return [
        (round(max(n - 1, 0) / rate, 6), round(n / rate, 6)) for n in range(first, count(rate, end_s) + 1)
    ]


def of_video(rate: float, duration_s: float) -> list[Window]:
    """The ticks up to the first that is past a video's end, so that the last frame is always looked at."""
    return up_to(rate, duration_s + 1 / rate)


def count(rate: float, time_s: float) -> int:
    """The number of the last tick at or before a time."""
    return int((time_s + 1e-6) * rate)


def step_ends(step_s: float, duration_s: float) -> np.ndarray:
    """When each step of a video ends. A video that is shorter than a step has one all the same."""
    steps = max(1, count(1 / step_s, duration_s + SLACK_S))
    return np.round(np.arange(1, steps + 1) * step_s, 6)


def origin(step_s: float, first_s: float) -> float:
    """Where the grid begins for a caller's frames, whose clock may start anywhere."""
    return round(math.floor((first_s + SLACK_S) / step_s) * step_s, 6)


def from_origin(timeline: Timeline, origin_s: float = 0) -> Timeline:
    """The timeline as the grid reads it, with the grid's time 0 at `origin_s`."""
    return replace(
        timeline,
        times_s=timeline.times_s - origin_s,
        duration_s=timeline.duration_s - origin_s,
        damaged_s=timeline.damaged_s - origin_s,
        slack_s=SLACK_S,
    )


def newest(timeline: Timeline, time_s: float) -> int:
    """The last frame before a time, or the first frame."""
    return timeline.span((time_s, time_s))[1]


def new_frame(timeline: Timeline, tick: Window) -> list[tuple[int, ...]]:
    """A tick's newest frame as a clip; no clip if the tick before has already seen it."""
    before, now = newest(timeline, tick[0]), newest(timeline, tick[1])
    return [(now,)] if now > before or tick[1] == 0 else []


def frames_of(timeline: Timeline, window: Window, rate: float) -> list[int]:
    """The distinct frames that a clock looks at during a window, after the one that it held at the start."""
    numbers = range(count(rate, window[0]), count(rate, window[1]) + 1)
    return list(dict.fromkeys(newest(timeline, round(n / rate, 6)) for n in numbers))


def mean(rows: np.ndarray, new: int, _: Params) -> np.ndarray:
    """Like the two below, a step's row from the rows of all ticks so far, of which `new` lie in the step."""
    return rows[-max(new, 1) :].mean(0, dtype=np.float32).astype(rows.dtype)


def pooled(rows: np.ndarray, new: int, _: Params) -> np.ndarray:
    return pool(rows[-max(new, 1) :].astype(np.float32)).astype(rows.dtype)


def last_P(rows: np.ndarray, _: int, params: Params) -> np.ndarray:
    """The newest `graph.P` rows. At the start of a video the first is repeated."""
    return rows[np.arange(len(rows) - params.graph.P, len(rows)).clip(0)]

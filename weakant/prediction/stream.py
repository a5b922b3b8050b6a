"""Predictions for frames that the caller pushes, such as a camera's."""

import math
from collections import deque
from numbers import Real

import numpy as np

from weakant.errors import WeakantError
from weakant.features import ticks
from weakant.features.blocks import views_of
from weakant.features.extractor import Frame
from weakant.model.forecaster import Forecaster
from weakant.prediction.extraction import Extraction
from weakant.prediction.records import Prediction
from weakant.prediction.stepping import Stepper, within
from weakant.video.arrays import check_rgb
from weakant.video.timeline import Timeline

FORGET_AFTER_S = 10.0  # without a frame, or five steps if that is longer
_WORK_EVERY_S = 0.25  # so that little is left to do when a step ends


class Stream:
    """One video's past. Its memory does not grow. Push to it from one thread at a time."""

    def __init__(self, model: Forecaster, extraction: Extraction) -> None:
        self._model, self._extraction = model, extraction
        longest_tick_s = max(1 / recipe["rate"] for recipe in extraction.recipes.values())
        self._kept_s = longest_tick_s + 1 / model.params.flow.rate  # as far back as a later tick can look
        self._frames: deque[tuple[Frame, np.ndarray]] = deque()
        self._stepper: Stepper | None = None
        self._origin_s = self._worked_s = 0.0
        self._last_s = -math.inf

    def push(self, rgb: np.ndarray, time_s: float) -> list[Prediction]:
        """Add a frame, RGB uint8[H, W, 3], and return the predictions that have become due.

        A step's is due with the first frame at or after its end, which it does not use. Times must
        increase, and may start anywhere. After a long break the past is forgotten.
        """
        check_rgb(rgb, axes="H, W, 3")
        if not isinstance(time_s, Real) or not self._last_s < float(time_s) < math.inf:
            after = f" after the last frame's {self._last_s:g}" if self._last_s > -math.inf else ""
            raise WeakantError(f"time_s should be a finite number of seconds{after}; got {time_s!r}")
        step_s, time_s = self._model.step_s, float(time_s)
        found = []
        if time_s - self._last_s > max(FORGET_AFTER_S, 5 * step_s):
            if self._frames:  # the step that the break began in is still owed its answer
                found = self._work(ticks.origin(step_s, self._frames[-1][0].time_s) + step_s)
            self._frames.clear()
            self._stepper, self._worked_s, self._origin_s = None, 0.0, ticks.origin(step_s, time_s)
        elif rgb.shape != self._frames[-1][1].shape:
            raise ValueError(
                f"this stream's frames are {list(self._frames[-1][1].shape)}; got {list(rgb.shape)}"
            )
        index = self._frames[-1][0].index + 1 if self._frames else 0
        self._frames.append(
            (Frame(index, time_s - self._origin_s), rgb.copy())
        )  # the caller may reuse its own
        self._last_s = time_s
        now_s = time_s - self._origin_s + ticks.SLACK_S
        step_ended = ticks.count(1 / step_s, now_s) > ticks.count(1 / step_s, self._worked_s)
        if step_ended or now_s - self._worked_s >= _WORK_EVERY_S:
            found += self._work(now_s)
        return found

    def finish(self) -> list[Prediction]:
        """At the end of a video: the answer for a step that ends with its last frame. Then it starts anew."""
        found = []
        if self._frames:
            times_s = [frame.time_s for frame, _ in self._frames]
            end_s = times_s[-1] + (float(np.median(np.diff(times_s))) if len(times_s) > 1 else 0)
            found = self._work(max(end_s + ticks.SLACK_S, self._model.step_s))
            found = [within(prediction, self._origin_s + end_s) for prediction in found]
        self._frames.clear()
        self._last_s = -math.inf
        return found

    def _work(self, until_s: float) -> list[Prediction]:
        first, times_s = self._frames[0][0].index, np.array([frame.time_s for frame, _ in self._frames])
        height, width = self._frames[0][1].shape[:2]
        numbers = np.arange(len(times_s))
        frames = Timeline(times_s, numbers, numbers, until_s, ticks.SLACK_S, width, height)
        self._stepper = self._stepper or Stepper(self._model, self._extraction, frames, self._origin_s)
        self._stepper.plan(frames, until_s, first)
        one_pass, block = self._stepper.one_pass, []
        for frame, rgb in self._frames:
            if frame.index in one_pass.wanted:
                frame.images = views_of(rgb, filter(None, one_pass.wanted[frame.index]), frames)
                block.append(frame)
        if block:
            one_pass.push(block)
        found = list(self._stepper.answers(lambda index: self._origin_s + float(times_s[index - first])))
        self._worked_s = until_s
        for _ in range(ticks.newest(frames, until_s - self._kept_s)):
            self._frames.popleft()
        return found

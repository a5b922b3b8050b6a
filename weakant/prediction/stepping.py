"""Run the forecaster along one video or stream, a step at a time, as the features of each step come in."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch

from weakant.datasets.records import NO_ACTION
from weakant.datasets.task import TOP
from weakant.features import ticks
from weakant.features.one_pass import arrays_of
from weakant.features.steps import StepInputs
from weakant.model.forecaster import Forecaster, State
from weakant.prediction.extraction import Extraction
from weakant.prediction.records import Evidence, Guess, Prediction
from weakant.video.timeline import Timeline


class Stepper:
    """Its times count from `origin_s`, where the grid begins. Those of its predictions are the video's."""

    def __init__(self, model: Forecaster, extraction: Extraction, frames: Timeline, origin_s: float) -> None:
        self._model, self._extraction, self._frames, self._origin_s = model, extraction, frames, origin_s
        self.one_pass = extraction.one_pass(frames)
        self._inputs = {feature.name: StepInputs(feature, model.params) for feature in extraction.read}
        self._labels = [*(action.label for action in model.actions), NO_ACTION]
        self._state: State | None = None
        self._evidence = Evidence()
        self._planned_s: float | None = None
        self._steps = 0
        self.damaged_s: list[float] = []  # the ends of the steps that were left out

    def plan(self, frames: Timeline, until_s: float, first: int = 0) -> None:
        """The ticks up to a time. `frames` begins with frame number `first`."""
        recipes = self._extraction.recipes
        windows = {
            name: ticks.up_to(recipe["rate"], until_s, self._planned_s) for name, recipe in recipes.items()
        }
        self.one_pass.plan(frames, windows, first)
        self._planned_s = until_s

    def answers(self, time_of: Callable[[int], float]) -> Iterator[Prediction]:
        """For the planned steps whose features are all there. `time_of` gives a frame's time in the video."""
        for name, extractor in self.one_pass.extractors.items():
            finished = self.one_pass.finished(name)
            self._extraction.note(self._evidence, name, finished, time_of, self._frames)
            if finished and name in self._inputs:
                self._inputs[name].add(arrays_of(extractor, finished))
        step_s, planned_s = self._model.step_s, self._planned_s or 0
        while self._steps < ticks.count(1 / step_s, planned_s):
            end_s = round((self._steps + 1) * step_s, 6)
            if self.one_pass.waiting_from_s() <= end_s + 1e-6:
                return
            self._steps += 1
            if answer := self._answer(end_s):
                yield answer

    def warn_of_damage(self, name: object) -> None:
        if self.damaged_s:
            warnings.warn(
                f"{name} is damaged: {len(self.damaged_s)} steps between {self.damaged_s[0]:g} and "
                f"{self.damaged_s[-1]:g} s have no answer",
                stacklevel=3,
            )

    def _answer(self, end_s: float) -> Prediction | None:
        stop = round(self._origin_s + end_s, 6)
        taken = [inputs.take(np.array([end_s])) for inputs in self._inputs.values()]
        rows = {name: x for found, _ in taken for name, x in found.items()}
        features = {name: torch.from_numpy(x) for name, x in rows.items()}
        if all(found for found, _ in taken):  # through damage the features are held, as they are in training
            forecast, self._state = self._model(features, self._state)
        if any(damaged[0] for _, damaged in taken):
            self.damaged_s.append(stop)
            return None
        evidence = Evidence(
            {name: x[0] for name, x in rows.items()},
            _take_before(self._evidence.nodes, stop),
            _take_before(self._evidence.skeletons, stop),
            self._model.explain(features, np.zeros(1, int))[0][0],
        )
        return Prediction(
            start=round(stop - self._model.step_s, 6),
            stop=stop,
            next=ranked(forecast.next[0], self._labels),
            current=ranked(forecast.current[0], self._labels)[0],
            seconds_to_next=round(float(forecast.wait_s[0]), 3),
            familiar=bool(forecast.familiar[0]),
            evidence=evidence,
        )


def within(prediction: Prediction, end_s: float) -> Prediction:
    """The one answer of a video that is shorter than a step is given at that video's end."""
    return (
        replace(prediction, stop=round(end_s, 6))
        if prediction.stop > end_s + 2 * ticks.SLACK_S
        else prediction
    )


def ranked(probabilities: torch.Tensor, labels: Sequence[str]) -> list[Guess]:
    """The likeliest, best first, without any that the model has ruled out."""
    best, classes = probabilities.topk(min(TOP, len(probabilities)))
    return [
        Guess(labels[c], round(p, 6)) for c, p in zip(classes.tolist(), best.tolist(), strict=True) if p > 0
    ]


def _take_before(by_time: dict, time_s: float) -> dict:
    return {time: by_time.pop(time) for time in list(by_time) if time < time_s - ticks.SLACK_S}

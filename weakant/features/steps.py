"""From one feature's rows by tick to the forecaster's rows by step, all at once or as they come."""

import numpy as np

from weakant.features.declaration import Feature
from weakant.features.extractor import Arrays
from weakant.params import MAX_P, Params

_HAIR_S = 1e-6


class StepInputs:
    def __init__(self, feature: Feature, params: Params) -> None:
        assert feature.model_input is not None
        self._feature, self._step, self._params = feature, feature.model_input.step, params
        self._times_s, self._damaged_s = np.zeros(0), np.zeros((0, 2))
        self._rows: Arrays = {}

    def add(self, arrays: Arrays) -> None:
        """The arrays of the next ticks, as an artifact has them."""
        self._damaged_s = np.concatenate([self._damaged_s, arrays["damaged"]])
        if len(arrays["windows"]):
            self._times_s = np.concatenate([self._times_s, arrays["windows"][:, 1]])
            for name, rows in self._feature.rows(arrays, self._params).items():
                self._rows[name] = np.concatenate([self._rows.get(name, rows[:0]), rows])

    def take(self, ends_s: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """The rows of the steps that end at these times, and which of the steps touch damage.

        No step uses a tick after its end. What later steps cannot need is forgotten.
        """
        starts_s = ends_s - self._params.timeline.step_s
        firsts, afters = (np.searchsorted(self._times_s, times + _HAIR_S) for times in (starts_s, ends_s))
        found = {}
        for name, rows in self._rows.items():
            blank = np.zeros_like(self._step(rows[:1], 1, self._params))
            each = zip(firsts.tolist(), afters.tolist(), strict=True)
            found[name] = np.array(
                [self._step(rows[:b], b - a, self._params) if b else blank for a, b in each]
            )
        # A step is damaged if a damaged tick ends in it, or if the tick that it holds is damaged.
        lost_s = self._damaged_s[:, 1]
        last_lost_s = np.append(-np.inf, lost_s)[np.searchsorted(lost_s, ends_s + _HAIR_S)]
        last_sound_s = np.append(-np.inf, self._times_s)[afters]
        damaged = (last_lost_s > starts_s + _HAIR_S) | (last_lost_s >= last_sound_s)

        kept = slice(max(afters[-1] - MAX_P, 0), None)
        self._times_s, self._rows = (
            self._times_s[kept],
            {name: rows[kept] for name, rows in self._rows.items()},
        )
        self._damaged_s = self._damaged_s[lost_s >= last_lost_s[-1]]
        return found, damaged

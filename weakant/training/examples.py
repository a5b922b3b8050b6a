"""Observations as arrays: which rows of the features each one reads, and what the answers are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from weakant.datasets.records import Segment, classes_of
from weakant.datasets.task import Observation
from weakant.video.timeline import Window


@dataclass(frozen=True)
class Examples:
    rows: np.ndarray  # int64[N, L]: the current window last; -1 where there is no window
    action: np.ndarray  # int64[N]: the next action's class, or -1
    current: np.ndarray  # int64[N]: the current action's class, or -1
    wait_s: np.ndarray  # float32[N]: from the window's end until the next action, or NaN

    @classmethod
    def of(
        cls,
        seen: Sequence[Observation],
        segments: Sequence[Segment],
        row_of: Mapping[tuple[str, Window], int],
        length: int = 1,
    ) -> Self:
        classes = classes_of(segments)["action"]
        rows, wait_s = np.full((len(seen), length), -1), np.full(len(seen), np.nan, np.float32)
        for n, observation in enumerate(seen):
            if observation.window:
                video = segments[observation.segment].video
                windows = [*(seen[j].window for j in observation.history), observation.window]
                rows[n, -len(windows) :] = [row_of[video, window] for window in windows if window]
                if observation.target >= 0:
                    wait_s[n] = max(segments[observation.target].start - observation.window[1], 0)
        targets, currents = [o.target for o in seen], [o.current for o in seen]
        return cls(rows, classes[np.array(targets, int)], classes[np.array(currents, int)], wait_s)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray) -> Self:
        return type(self)(*(getattr(self, column.name)[which] for column in fields(self)))

"""Motion features that were computed elsewhere: a .npy a video, by frame or by segment."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from weakant.errors import WeakantError
from weakant.features import artifacts, ticks
from weakant.features.declaration import Feature, ModelInput, Settings, VideoFiles
from weakant.features.extractor import Recipe
from weakant.features.pooling import pool
from weakant.params import Params
from weakant.video.timeline import Timeline, Window

_SPARSEST = 16  # frames to a column


def write(source: VideoFiles, recipe: Recipe, out: Path) -> None:
    path, windows, settings = source.files["features"], source.windows, recipe["settings"]
    try:
        array = np.load(path, mmap_mode="r")
    except (ValueError, EOFError):
        array = np.empty(0)
    if array.ndim != 2 or not array.size or array.dtype.kind not in "fiu":
        raise WeakantError(f"{path} should hold a matrix of numbers, saved by numpy.save")
    if settings["per"] == "segment":
        features = _by_segment(source, array)
    elif recipe["rate"] is None:
        features = _by_frame(_columns(source, array), array, windows, settings["ahead_s"], _mean)
    else:
        windows = ticks.of_video(recipe["rate"], source.notes["duration_s"])[1:]
        features = _by_frame(_columns(source, array), array, windows, settings["ahead_s"], pool, hold=True)
    if not np.abs(features).max() <= np.finfo(np.float16).max:
        raise WeakantError(f"{path} has values that are not finite, or too large for float16")
    arrays = {
        "windows": np.array(windows),
        "features": features.astype(np.float16),
        "damaged": np.zeros((0, 2)),
    }
    artifacts.write_features(out, recipe, **arrays)


def _columns(source: VideoFiles, array: np.ndarray) -> Timeline:
    """The time of each column of [D, frames]."""
    count, rate = array.shape[1], source.notes["rate"]
    expected = source.notes["duration_s"] * rate
    step = min(max(round(expected / count), 1), _SPARSEST)
    if abs(count * step - expected) > rate:
        raise WeakantError(
            f"{source.files['features']} is {list(array.shape)}, but should be [D, frames], with a column "
            f"for each of {expected:.0f} frames or for every few. For a row a segment, set "
            "data.features_per: segment"
        )
    rate /= step
    frames = np.arange(count)
    return Timeline(frames / rate, frames, frames, count / rate, 1e-6, 0, 0)


def _by_frame(
    columns: Timeline,
    array: np.ndarray,
    windows: Sequence[Window],
    ahead_s: float,
    summarise: Callable[[np.ndarray], np.ndarray],
    *,
    hold: bool = False,
) -> np.ndarray:
    """Each window's summary of its columns, without those that have seen past its end.

    With `hold`, a window takes the columns that become usable during it. Either way, one that is left
    with none takes the last that is usable, and before any is usable it gets zeros.
    """
    rows = []
    for start, end in windows:
        usable_by = np.searchsorted(columns.times_s, np.array([start, end]) - ahead_s - columns.slack_s)
        first, after = usable_by[0] if hold else columns.on_screen(start), usable_by[1]
        chosen = array[:, min(first, after - 1) : after].T if after else np.zeros((1, len(array)))
        rows.append(summarise(np.asarray(chosen, np.float32)))
    return np.array(rows)


def _mean(rows: np.ndarray) -> np.ndarray:
    return rows.mean(0)


def _by_segment(source: VideoFiles, array: np.ndarray) -> np.ndarray:
    """For each window, the row of [segments, D] of the segment that it was cut from."""
    spans = [tuple(span) for span in source.notes["spans_s"]]
    if len(array) != len(spans):
        raise WeakantError(
            f"{source.files['features']} has {len(array)} rows, but its video has {len(spans)} segments"
        )
    rows = [bisect_left(spans, window, hi=len(spans) - 1) for window in source.windows]
    return array[rows].astype(np.float32)


def _settings(params: Params) -> Settings | None:
    if "imported" not in params.cached_modalities:
        return None
    return {"per": params.data.features_per, "ahead_s": params.data.features_ahead_s}


IMPORTED = Feature(
    name="imported",
    description="Motion features from elsewhere, only if asked for.",
    version=1,
    settings=_settings,
    convert=write,
    model_input=ModelInput("motion", "imported"),
    files=("features",),
)

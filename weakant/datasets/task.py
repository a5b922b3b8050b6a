"""The task: what is watched for each segment, and what is to be predicted from it.

Windows depend on times alone, never on labels, so renaming a label extracts nothing again.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Collection, Sequence
from typing import NamedTuple

from weakant.datasets.records import Segment
from weakant.params import Task
from weakant.video.timeline import Window

TOP = 5  # guesses that a prediction has
_SHORTEST_S = 0.001  # a window that ends earlier than this has no frame before its end


class Observation(NamedTuple):
    """A window and its answers. Segments are indices into the dataset's list, or -1 for none."""

    segment: int  # the one it belongs to, which decides its fold
    window: Window | None  # None: the action comes too early for anything to be watched
    current: int  # the action under way, or last begun, when the window ends
    target: int
    history: tuple[int, ...] = ()  # earlier observations that may be used with it, oldest first


def tracks(segments: Sequence[Segment]) -> list[list[int]]:
    """The indices of each subject's segments in each video, in order. No sample spans two tracks."""
    found: dict[tuple[str, str], list[int]] = {}
    for index, segment in enumerate(segments):
        found.setdefault((segment.video, segment.subject), []).append(index)
    return list(found.values())


def observe(
    segments: Sequence[Segment], task: Task, *, history: int = 0, left_out: Collection[int] = ()
) -> list[Observation]:
    """One observation for each segment, in the same order.

    Those of the segments in `left_out`, whose video is damaged, have no window and no target, and are
    in no history. The labels of those segments are still known, so they can be the targets of others.
    """
    found: dict[int, Observation] = {}
    left_out = set(left_out)
    for indices in tracks(segments):
        track = [segments[index] for index in indices]
        starts = [segment.start for segment in track]
        targets = _targets(track, task)
        for i, (index, segment) in enumerate(zip(indices, track, strict=True)):
            window: Window | None
            if task.protocol == "segment":
                later = bisect_right(starts, segment.start)
                window = segment.start, min([segment.stop, *starts[later : later + 1]])
                current, target, begun = i, targets[i], bisect_left(starts, segment.start)
            else:
                end = round(segment.start - task.gap_s, 6)
                window = (round(max(end - task.observe_s, 0), 6), end) if end >= _SHORTEST_S else None
                begun = bisect_left(starts, end)  # even that an action begins in the gap is unknown
                current, target = begun - 1, i
            if index in left_out:
                window, target = None, -1
            found[index] = Observation(
                index,
                window,
                indices[current] if current >= 0 else -1,
                indices[target] if target >= 0 and segment.label else -1,
                tuple(j for j in indices[max(begun - history, 0) : begun] if found[j].window),
            )
    return [found[index] for index in range(len(segments))]


def windows(segments: Sequence[Segment], task: Task) -> dict[str, list[Window]]:
    """All that is extracted: each video's distinct windows, in order."""
    found: dict[str, set[Window]] = {}
    for seen in observe(segments, task):
        if seen.window:
            found.setdefault(segments[seen.segment].video, set()).add(seen.window)
    return {video: sorted(found[video]) for video in sorted(found)}


def _targets(track: list[Segment], task: Task) -> list[int]:
    """For each segment, the first labelled one that starts strictly later (and has another label), or -1."""
    places = [i for i, segment in enumerate(track) if segment.label]
    labels, starts, count = [track[i].label for i in places], [track[i].start for i in places], len(places)
    other = [count] * count  # the first after j whose label differs from j's
    for j in reversed(range(count - 1)):
        other[j] = j + 1 if labels[j + 1] != labels[j] else other[j + 1]
    targets = []
    for segment in track:
        j = bisect_right(starts, segment.start)
        if task.target == "next_different" and j < count and labels[j] == segment.label:
            j = other[j]
        targets.append(places[j] if j < count else -1)
    return targets

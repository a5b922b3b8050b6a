"""The stretches of time that damaged or missing packets spoil."""

import numpy as np

from weakant.video.packets import Packets, usual_step

_MOST_OVERHEAD_BYTES = 128  # a container's own bytes between two packets
_REORDERED = 16  # how far from its place in time a packet may lie


def after_lost_packets(packets: Packets, times_s: np.ndarray) -> list[tuple[int, float]]:
    """Where FFmpeg had to skip bytes and frames are missing: the next packet, and when the hole starts.

    A hole in time alone is no damage, since many cameras vary their rate.
    """
    steps_s = np.diff(times_s)
    if not len(steps_s):
        return []
    usual_s, lost = np.median(steps_s), []
    holes = np.flatnonzero(steps_s > 1.5 * usual_s)
    overhead = max(_MOST_OVERHEAD_BYTES, 10 * np.median(packets.skipped_bytes))
    for row in np.flatnonzero(packets.skipped_bytes > overhead):
        near = holes[np.abs(holes - row) <= _REORDERED]
        if len(near):
            lost.append((int(row), float(times_s[near[0]] + usual_s)))
    return lost


def in_transport_stream(packets: Packets) -> np.ndarray:
    """Which packets are incomplete. FFmpeg flags the packet before the one in which a counter skips.

    The counter also skips where segments were joined, just before a keyframe. That is no damage if no
    frame is missing there.
    """
    flagged, steps = packets.flagged.copy(), np.diff(packets.dts)
    regular = steps < 1.5 * usual_step(packets.dts)
    flagged[:-2] &= ~(packets.key[2:] & ~packets.key[1:-1] & regular[:-1] & regular[1:])
    return np.asarray(flagged | np.append(False, flagged[:-1]))


def spoiled(
    bad: np.ndarray, keys: np.ndarray, earliest_s: np.ndarray, key_times_s: np.ndarray
) -> list[tuple[float, float]]:
    """From each `bad` packet to the next keyframe, since the frames between may depend on it.

    `keys` are the rows of the keyframes, and `key_times_s` their times and then the video's end.
    `earliest_s` is, for each packet, the earliest time at which it or a later one is shown.
    """
    ends_s = key_times_s[np.searchsorted(keys, bad, "right")]
    return list(zip(earliest_s[bad].tolist(), ends_s.tolist(), strict=True))


def merged(stretches: list[tuple[float, float]]) -> np.ndarray:
    """float64[n, 2], in order and apart from each other."""
    apart: list[list[float]] = []
    for start_s, end_s in sorted(stretches):
        if apart and start_s <= apart[-1][1] + 1e-6:
            apart[-1][1] = max(apart[-1][1], end_s)
        elif end_s > start_s:
            apart.append([start_s, end_s])
    return np.array(apart, float).reshape(-1, 2)

"""Join the pieces of a broadcast stream whose clock jumps, as players do."""

import numpy as np

from weakant.video.packets import NONE, Packets, usual_step

JUMPING_FORMATS = {"mpegts", "mpeg"}
JUMP_S = 10  # as in FFmpeg, a longer step forwards is a new clock and not a pause
BACK_S = 0.1


def join(packets: Packets, other_ends_s: np.ndarray, tick_s: float) -> np.ndarray:
    """Shift the times of `packets` so that they run on across each jump.

    Returns int64[n, 2]: the byte at which each later piece starts, and the ticks added to its times.
    """
    timed = np.flatnonzero((packets.dts != NONE) & (packets.pts != NONE) & (packets.byte >= 0))
    step = usual_step(packets.dts)
    times_s = packets.dts[timed] * tick_s
    steps_s = np.diff(times_s)
    usual_s = float(np.median(steps_s)) if len(steps_s) else 0
    starts = []
    for at in np.flatnonzero((steps_s < -BACK_S) | (steps_s > max(JUMP_S, 2 * usual_s))):
        middle_s = (times_s[at] + times_s[at + 1]) / 2
        sound_goes_on = steps_s[at] > 0 and (np.abs(other_ends_s - middle_s) < 1).any()
        if not sound_goes_on:
            starts.append(int(timed[at + 1]))

    shifts = []
    for start, stop in zip(starts, [*starts[1:], len(packets)], strict=False):
        pts, dts = packets.pts[start:stop], packets.dts[start:stop]
        shift = packets.pts[:start].max() + round(step) - pts[pts != NONE].min()
        pts[pts != NONE] += shift
        dts[dts != NONE] += shift
        packets.flagged[max(start - 2, 0) : start] = False  # the packet counter jumps too
        shifts.append((packets.byte[start], shift))
    return np.array(shifts, np.int64).reshape(-1, 2)

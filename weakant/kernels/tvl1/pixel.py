"""The arithmetic of TV-L1 (Zach, Pock and Bischof, 2007) at one pixel, for every device.

`s` is the flat state of one frame pair at one scale: the planes below, each `plane` floats long, in
rows of `pitch` floats with zeros around the image. `i` is a pixel's index within a plane. A GPU
thread calls these with a plain array, the CPU with `lanes.widen(array)` for several pixels at once.
"""

import math
from typing import Any, NamedTuple

from numpy import float32 as f32

from weakant.kernels.lanes import WIDTH, highest, inlined, lowest

# OpenCV's defaults, which Kinetics I3D was trained on.
TAU, LAMBDA, THETA, EPSILON = 0.25, 0.15, 0.3, 0.01
SCALES, SCALE_STEP, WARPS, MAX_ITERATIONS, MEDIAN_EVERY = 5, 0.8, 5, 300, 30

U, V, PUX, PUY, PVX, PVY = range(6)  # the flow, and the dual variables of its two gradients
GX, GY, RHO = range(6, 9)  # the second frame's warped gradient, and the residual at zero flow
FIRST, SECOND, SECOND_X, SECOND_Y = range(9, 13)  # the frames, and the second one's gradient
COPY, INSIDE = 13, 14  # the median's input; 1 in the columns of the image (first row only)
PLANES = 15
MARGIN = 5  # rows above and below the image

ZERO, ONE, TWO = f32(0), f32(1), f32(2)
Value = Any  # a float32, or `WIDTH` of them


class Layout(NamedTuple):
    """The layout of one scale."""

    height: int
    width: int
    pitch: int
    plane: int


@inlined
def index(g: Layout, y: int, x: int) -> int:
    return (y + MARGIN) * g.pitch + x


@inlined
def tolerance(g: Layout) -> float:
    """A scale has converged when one iteration's squared change of the flow is no more than this."""
    return EPSILON * EPSILON * g.height * g.width


@inlined
def _cubic(distance: Value) -> Value:
    """Keys' interpolation kernel with a = -0.75, without branches."""
    t = abs(distance)
    near, far = min(t, ONE), min(max(t, ONE), TWO) - TWO
    inner = (near * f32(1.25) - f32(2.25)) * near * near + ONE
    return inner - (far * f32(0.75) + f32(0.75)) * far * far


@inlined
def _column(s: Any, i: int, pitch: int, w: tuple[Value, ...]) -> Value:
    upper = s[i] * w[0] + s[i + pitch] * w[1] + s[i + 2 * pitch] * w[2]
    return upper + s[i + 3 * pitch] * w[3] + s[i + 4 * pitch] * w[4]


@inlined
def warp(s: Any, g: Layout, y: int, x: int) -> None:
    """Sample the second frame and its gradient where the flow points, and linearise there.

    Neighbours move alike, so in place of a gather the taps run over every offset that any of the
    lanes needs, five rows at a time. The kernel is zero for those that a lane does not need.
    """
    i, n = index(g, y, x), g.plane
    u, v = s[i + U * n], s[i + V * n]
    left = max(math.floor(lowest(u)) - 1, 1 - WIDTH - x)
    right = min(math.floor(highest(u)) + 2, g.width - 1 - x)
    top = max(math.floor(lowest(v)) - 1, -y)
    bottom = min(math.floor(highest(v)) + 2, g.height - 1 - y)
    value = gx = gy = u * ZERO
    for dy in range(int(top), int(bottom) + 1, 5):
        d = v - f32(dy)
        wy = _cubic(d), _cubic(d - ONE), _cubic(d - TWO), _cubic(d - f32(3)), _cubic(d - f32(4))
        for dx in range(int(left), int(right) + 1):
            wx, tap = _cubic(u - f32(dx)), i + dy * g.pitch + dx
            value = value + wx * _column(s, tap + SECOND * n, g.pitch, wy)
            gx = gx + wx * _column(s, tap + SECOND_X * n, g.pitch, wy)
            gy = gy + wx * _column(s, tap + SECOND_Y * n, g.pitch, wy)
    inside = s[x + INSIDE * n]
    s[i + GX * n], s[i + GY * n] = gx * inside, gy * inside
    s[i + RHO * n] = value - gx * u - gy * v - s[i + FIRST * n]


@inlined
def primal(s: Any, g: Layout, y: int, x: int) -> Value:
    """Move the flow towards the data, then smooth it. Returns its squared change."""
    i, n = index(g, y, x), g.plane
    u, v, gx, gy = s[i + U * n], s[i + V * n], s[i + GX * n], s[i + GY * n]
    rho = s[i + RHO * n] + gx * u + gy * v
    step = min(max(rho / (gx * gx + gy * gy + f32(1e-7)), f32(-LAMBDA * THETA)), f32(LAMBDA * THETA))
    du = f32(THETA) * _divergence(s, i + PUX * n, i + PUY * n, g.pitch) - step * gx
    dv = f32(THETA) * _divergence(s, i + PVX * n, i + PVY * n, g.pitch) - step * gy
    s[i + U * n], s[i + V * n] = u + du, v + dv
    return du * du + dv * dv


@inlined
def _divergence(s: Any, px: int, py: int, pitch: int) -> Value:
    return (s[px] - s[px - 1]) + (s[py] - s[py - pitch])


@inlined
def dual(s: Any, g: Layout, y: int, x: int) -> None:
    """Ascend along the flow's gradient, which is zero across the image's edge, and project."""
    i, n = index(g, y, x), g.plane
    below = i + g.pitch if y + 1 < g.height else i
    step = f32(TAU / THETA)
    step_x = s[x + 1 + INSIDE * n] * step
    u, v = s[i + U * n], s[i + V * n]
    ux, uy = (s[i + 1 + U * n] - u) * step_x, (s[below + U * n] - u) * step
    vx, vy = (s[i + 1 + V * n] - v) * step_x, (s[below + V * n] - v) * step
    norm_u, norm_v = math.sqrt(ux * ux + uy * uy) + ONE, math.sqrt(vx * vx + vy * vy) + ONE
    both = ONE / (norm_u * norm_v)  # one division serves the two projections
    over_u, over_v = both * norm_v, both * norm_u
    pux, puy, pvx, pvy = s[i + PUX * n], s[i + PUY * n], s[i + PVX * n], s[i + PVY * n]
    s[i + PUX * n], s[i + PUY * n] = (pux + ux) * over_u, (puy + uy) * over_u
    s[i + PVX * n], s[i + PVY * n] = (pvx + vx) * over_v, (pvy + vy) * over_v


@inlined
def copy(s: Any, g: Layout, y: int, x: int, plane: int) -> None:
    i = index(g, y, x)
    s[i + COPY * g.plane] = s[i + plane * g.plane]


@inlined
def repeat_edges(s: Any, g: Layout, y: int) -> None:
    """Extend a row of the COPY plane by two pixels at each end. Takes a plain array."""
    first = index(g, y, 0) + COPY * g.plane
    last = first + g.width - 1
    s[first - 2] = s[first - 1] = s[first]
    s[last + 2] = s[last + 1] = s[last]


@inlined
def _sorted(a: Value, b: Value, c: Value, d: Value, e: Value) -> tuple[Value, ...]:
    a, b, d, e = min(a, b), max(a, b), min(d, e), max(d, e)
    c, e = min(c, e), max(c, e)
    c, d, b, e = min(c, d), max(c, d), min(b, e), max(b, e)
    a, d = min(a, d), max(a, d)
    a, c, b, d = min(a, c), max(a, c), min(b, d), max(b, d)
    return a, min(b, c), max(b, c), d, e


@inlined
def _sorted_row(s: Any, g: Layout, y: int, x: int) -> tuple[Value, ...]:
    i = index(g, min(max(y, 0), g.height - 1), x) + COPY * g.plane
    return _sorted(s[i - 2], s[i - 1], s[i], s[i + 1], s[i + 2])


@inlined
def median(s: Any, g: Layout, top: int, bottom: int, x: int, target: int) -> None:
    """Write the 5x5 median of the COPY plane into `target`, walking down one column.

    With the rows and then the columns of a 5x5 block sorted, its median is the middle one of three
    values from the central anti-diagonals. Each row is sorted once and serves five blocks.
    """
    a, b = _sorted_row(s, g, top - 2, x), _sorted_row(s, g, top - 1, x)
    c, d = _sorted_row(s, g, top, x), _sorted_row(s, g, top + 1, x)
    for y in range(top, bottom):
        e = _sorted_row(s, g, y + 2, x)
        c0, c1 = _sorted(a[0], b[0], c[0], d[0], e[0]), _sorted(a[1], b[1], c[1], d[1], e[1])
        c2, c3 = _sorted(a[2], b[2], c[2], d[2], e[2]), _sorted(a[3], b[3], c[3], d[3], e[3])
        c4 = _sorted(a[4], b[4], c[4], d[4], e[4])
        low = max(max(c0[3], c1[2]), max(c2[1], c3[0]))
        middle = _sorted(c0[4], c1[3], c2[2], c3[1], c4[0])[2]
        high = min(min(c1[4], c2[3]), min(c3[2], c4[1]))
        value = max(min(low, middle), min(max(low, middle), high))
        s[index(g, y, x) + target * g.plane] = value * s[x + INSIDE * g.plane]
        a, b, c, d = b, c, d, e

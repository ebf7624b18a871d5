"""From the tracer's depths to places on the ground, and from those to colours."""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sim.compiled import compiled, inlined, uncounted
from geoloc_ros.sim.tracer import MESH_PX, SPAN

_GRAZING = 0.2  # a ray that descends less is filtered as if it descended this much, or a hillside would be a blur
_HUGE = np.float32(1e30)


@compiled
def locate(mesh: Array, inverse: Array, north_m: float, east_m: float) -> tuple[Array, Array]:
    """→ places (2, rows, columns): each sample's metres south and east of a point near them, as float32.

    And blocks (5, rows, columns), one for each cell of the mesh: the least south and east, the most south and east,
    and the metres of level ground that its farthest pixel spans. That is 0 if it is all sky.
    """
    rows, columns = inverse.shape
    places = np.empty((2, rows, columns), np.float32)
    blocks = np.empty((5, rows // SPAN, columns // SPAN), np.float32)
    above, below = np.empty((4, columns), np.float32), np.empty((4, columns), np.float32)
    extremes, depths = np.empty((5, columns), np.float32), np.empty(columns, np.float32)
    _spread(mesh[0], north_m, east_m, below)
    for j in range(rows // SPAN):
        above, below = below, above
        _spread(mesh[j + 1], north_m, east_m, below)
        extremes[:2], extremes[2:4], extremes[4] = _HUGE, -_HUGE, 0
        for line in range(SPAN + 1):
            _place(
                inverse[j * SPAN + line],
                above,
                below,
                np.float32(line / SPAN),
                depths,
                extremes,
                places,
                j * SPAN + line,
            )
        for i in range(columns // SPAN):
            for part in range(5):
                value = extremes[part, np.uint64(i * SPAN)]
                for x in range(1, SPAN + 1):
                    other = extremes[part, np.uint64(i * SPAN + x)]
                    value = min(value, other) if part < 2 else max(value, other)
                blocks[part, j, i] = value
            blocks[4, j, i] *= math.sqrt(max(_stride(mesh, j, i, j, i + 1), _stride(mesh, j, i, j + 1, i))) / MESH_PX
    return places, blocks


@uncounted
def _place(
    inverse: Array, above: Array, below: Array, v: float, depths: Array, extremes: Array, places: Array, row: int
) -> None:
    """One row of samples, `v` of the way from one row of the mesh to the next."""
    for x in range(len(depths)):
        depths[x] = np.float32(1) / inverse[x] if inverse[x] > 0 else np.float32(0)
        extremes[4, x] = max(extremes[4, x], depths[x])
    for axis in range(2):
        place, least, most = places[axis, row], extremes[axis], extremes[axis + 2]
        start, end, first, last = above[axis], below[axis], above[axis + 2], below[axis + 2]
        for x in range(len(depths)):
            place[x] = start[x] + (end[x] - start[x]) * v + (first[x] + (last[x] - first[x]) * v) * depths[x]
        for x in range(len(depths)):
            least[x] = min(least[x], place[x] if depths[x] > 0 else _HUGE)
            most[x] = max(most[x], place[x] if depths[x] > 0 else -_HUGE)


@uncounted
def _spread(nodes: Array, north_m: float, east_m: float, out: Array) -> None:
    """One row of the mesh → the south and east of each sample's origin, and of its direction."""
    for part, source, sign, zero in ((0, 0, -1, north_m), (1, 1, 1, east_m), (2, 3, -1, 0.0), (3, 4, 1, 0.0)):
        for i in range(len(nodes) - 1):
            start, step = sign * (nodes[i, source] - zero), sign * (nodes[i + 1, source] - nodes[i, source]) / SPAN
            for x in range(SPAN + 1):
                out[part, np.uint64(i * SPAN + x)] = start + step * x


@uncounted
def _stride(mesh: Array, j: int, i: int, to_j: int, to_i: int) -> float:
    """The squared distance between two rays' hits on level ground, at a depth of 1."""
    north, east, down = mesh[j, i, 3], mesh[j, i, 4], mesh[j, i, 5]
    nearer = (mesh[to_j, to_i, 5] - down) / max(down, _GRAZING * math.sqrt(north**2 + east**2))
    return (mesh[to_j, to_i, 3] - north * (1 + nearer)) ** 2 + (mesh[to_j, to_i, 4] - east * (1 + nearer)) ** 2


@compiled
def drape(
    image: Array, places: Array, chosen: Array, texels: Array, width: int, shape: tuple[int, int], fit: tuple
) -> None:
    """Colour the `chosen` blocks from a texture of this shape, whose rows start `width` apart in `texels`.

    Both hold RGBA packed in uint32. `fit` is its texels per metre, the row and the column of place (0, 0), and the
    metres between two samples that mean a silhouette.
    """
    work, nodes = np.empty((7, image.shape[1]), np.uint32), np.empty((2, places.shape[2]), np.float32)
    for j in range(chosen.shape[0]):
        start = 0
        for end in range(chosen.shape[1] + 1):
            if end == chosen.shape[1] or not chosen[j, end]:
                if end > start:
                    _run(image, places, j, start * SPAN, (end - start) * SPAN, texels, width, shape, fit, work, nodes)
                start = end + 1


@uncounted
def _run(
    image: Array,
    places: Array,
    j: int,
    first: int,
    samples: int,
    texels: Array,
    width: int,
    shape: tuple[int, int],
    fit: tuple[float, ...],
    work: Array,
    nodes: Array,
) -> None:
    """Blocks that lie side by side, at two pixels to a sample. Each step is its own loop, so that it is vectorised."""
    ys, xs, at, nw, ne, sw, se = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    one, eight, fraction, stride = np.uint32(1), np.uint32(8), np.uint32(255), np.uint32(width)
    scale, top, left = np.float32(fit[0] * 256), np.float32(fit[1] * 256 + 0.5), np.float32(fit[2] * 256 + 0.5)
    bottom, right, zero = np.float32(shape[0] * 256 - 320), np.float32(shape[1] * 256 - 320), np.float32(0)
    rows, columns, jump_m, jump = nodes[0], nodes[1], np.float32(fit[3]), np.float32(fit[3]) * scale
    for line in range(j * MESH_PX, (j + 1) * MESH_PX):
        south, east = places[0, line // 2, first:], places[1, line // 2, first:]
        next_south, next_east = places[0, (line + 1) // 2, first:], places[1, (line + 1) // 2, first:]
        for k in range(samples + 1):  # in 256ths of a texel
            y, x = _midway(south[k], east[k], next_south[k], next_east[k], jump_m)
            rows[k], columns[k] = min(max(y * scale + top, zero), bottom), min(max(x * scale + left, zero), right)
        for k in range(samples):
            y, x = _midway(rows[k], columns[k], rows[k + 1], columns[k + 1], jump)
            ys[2 * k], ys[2 * k + 1] = np.int32(rows[k]), np.int32(y)
            xs[2 * k], xs[2 * k + 1] = np.int32(columns[k]), np.int32(x)
        for k in range(2 * samples):
            at[k] = (ys[k] >> eight) * stride + (xs[k] >> eight)
        for k in range(2 * samples):
            here, under = np.uint64(at[k]), np.uint64(at[k]) + stride
            nw[k], ne[k], sw[k], se[k] = texels[here], texels[here + one], texels[under], texels[under + one]
        out = image[line, 2 * first :]
        for k in range(2 * samples):
            u = np.uint32(xs[k] & fraction)
            out[k] = _blend(_blend(nw[k], ne[k], u), _blend(sw[k], se[k], u), np.uint32(ys[k] & fraction))


@inlined
def _midway(y: float, x: float, to_y: float, to_x: float, jump: float) -> tuple:
    """Or the first place, across a silhouette: midway would be the ground that it hides."""
    share = np.float32(0.5) if max(abs(to_y - y), abs(to_x - x)) < jump else np.float32(0)
    return y + (to_y - y) * share, x + (to_x - x) * share


@inlined
def _blend(first: np.uint32, second: np.uint32, share: np.uint32) -> np.uint32:
    """Two packed colours, mixed two channels at a time. `share` is in 256ths."""
    lanes, half, rest = np.uint32(0x00FF00FF), np.uint32(0x00800080), np.uint32(np.uint32(256) - share)
    even = np.uint32((first & lanes) * rest + (second & lanes) * share + half)
    odd = np.uint32(((first >> np.uint32(8)) & lanes) * rest + ((second >> np.uint32(8)) & lanes) * share + half)
    return np.uint32(((even >> np.uint32(8)) & lanes) | (odd & np.uint32(0xFF00FF00)))

"""From the tracer's depths to places on the ground, and from those to colours."""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sim.compiled import compiled, inlined
from geoloc_ros.sim.tracer import MESH_PX

_GRAZING = 0.2  # a ray that descends less is filtered as if it descended this much, or a hillside would be a blur
_HUGE = np.float32(1e30)


@compiled
def locate(mesh: Array, inverse: Array, north_m: float, east_m: float) -> tuple[Array, Array]:
    """→ places (2, rows, columns): each pixel's metres south and east of a point near them, as float32.

    And blocks (5, rows, columns), one for each cell of the mesh: the least south and east, the most south and east,
    and the metres of level ground that its farthest pixel spans. That is 0 if it is all sky.
    """
    rows, columns = inverse.shape[0] - 1, inverse.shape[1] - 1
    places = np.empty((2, rows, columns), np.float32)
    blocks = np.empty((5, rows // MESH_PX, columns // MESH_PX), np.float32)
    above, below = np.empty((4, columns), np.float32), np.empty((4, columns), np.float32)
    extremes, depths = np.empty((5, columns), np.float32), np.empty(columns, np.float32)
    _spread(mesh[0], north_m, east_m, below)
    for j in range(rows // MESH_PX):
        above, below = below, above
        _spread(mesh[j + 1], north_m, east_m, below)
        extremes[:2], extremes[2:4], extremes[4] = _HUGE, -_HUGE, 0
        for line in range(MESH_PX):
            row, v = j * MESH_PX + line, np.float32(line / MESH_PX)
            for x in range(columns):
                depths[x] = np.float32(1) / inverse[row, x] if inverse[row, x] > 0 else np.float32(0)
                extremes[4, x] = max(extremes[4, x], depths[x])
            for axis in range(2):
                place, least, most = places[axis, row], extremes[axis], extremes[axis + 2]
                start, end, first, last = above[axis], below[axis], above[axis + 2], below[axis + 2]
                for x in range(columns):
                    place[x] = start[x] + (end[x] - start[x]) * v + (first[x] + (last[x] - first[x]) * v) * depths[x]
                for x in range(columns):
                    least[x] = min(least[x], place[x] if depths[x] > 0 else _HUGE)
                    most[x] = max(most[x], place[x] if depths[x] > 0 else -_HUGE)
        for i in range(columns // MESH_PX):
            for part in range(5):
                value = extremes[part, i * MESH_PX]
                for x in range(i * MESH_PX + 1, (i + 1) * MESH_PX):
                    value = min(value, extremes[part, x]) if part < 2 else max(value, extremes[part, x])
                blocks[part, j, i] = value
            blocks[4, j, i] *= math.sqrt(max(_stride(mesh, j, i, j, i + 1), _stride(mesh, j, i, j + 1, i))) / MESH_PX
    return places, blocks


@inlined
def _spread(nodes: Array, north_m: float, east_m: float, out: Array) -> None:
    """One row of the mesh → the south and east of each pixel's origin, and of its direction."""
    for part, source, sign, zero in ((0, 0, -1, north_m), (1, 1, 1, east_m), (2, 3, -1, 0.0), (3, 4, 1, 0.0)):
        for i in range(len(nodes) - 1):
            start, step = sign * (nodes[i, source] - zero), sign * (nodes[i + 1, source] - nodes[i, source]) / MESH_PX
            for x in range(MESH_PX):
                out[part, np.uint64(i * MESH_PX + x)] = start + step * x


@inlined
def _stride(mesh: Array, j: int, i: int, to_j: int, to_i: int) -> float:
    """The squared distance between two rays' hits on level ground, at a depth of 1."""
    north, east, down = mesh[j, i, 3], mesh[j, i, 4], mesh[j, i, 5]
    nearer = (mesh[to_j, to_i, 5] - down) / max(down, _GRAZING * math.sqrt(north**2 + east**2))
    return (mesh[to_j, to_i, 3] - north * (1 + nearer)) ** 2 + (mesh[to_j, to_i, 4] - east * (1 + nearer)) ** 2


@compiled
def drape(
    image: Array,
    places: Array,
    chosen: Array,
    texels: Array,
    width: int,
    shape: tuple[int, int],
    per_m: float,
    row: float,
    column: float,
) -> None:
    """Colour the `chosen` blocks from a texture of this shape, whose rows start `width` apart in `texels`.

    Both hold RGBA packed in uint32. Place (0, 0) is at this row and column of the texture.
    """
    scale, top, left = np.float32(per_m * 256), np.float32(row * 256 + 0.5), np.float32(column * 256 + 0.5)
    bottom, right = np.float32(shape[0] * 256 - 320), np.float32(shape[1] * 256 - 320)
    # Three short loops over a run of pixels, of which the compiler vectorises the first and the last.
    work = np.empty((7, image.shape[1]), np.uint32)
    at, us, vs, nw, ne, sw, se = work[0], work[1], work[2], work[3], work[4], work[5], work[6]
    for j in range(chosen.shape[0]):
        start = 0
        for end in range(chosen.shape[1] + 1):
            if end < chosen.shape[1] and chosen[j, end]:
                continue
            first, count, start = start * MESH_PX, (end - start) * MESH_PX, end + 1
            for line in range(j * MESH_PX, (j + 1) * MESH_PX if count else 0):
                south, east, out = places[0, line, first:], places[1, line, first:], image[line, first:]
                for k in range(count):
                    y = np.int32(min(max(south[k] * scale + top, np.float32(0)), bottom))
                    x = np.int32(min(max(east[k] * scale + left, np.float32(0)), right))
                    at[k], us[k], vs[k] = (y >> 8) * width + (x >> 8), x & 255, y & 255
                for k in range(count):
                    here, under, one = np.uint64(at[k]), np.uint64(at[k]) + np.uint64(width), np.uint64(1)
                    nw[k], ne[k], sw[k], se[k] = texels[here], texels[here + one], texels[under], texels[under + one]
                for k in range(count):
                    out[k] = _blend(_blend(nw[k], ne[k], us[k]), _blend(sw[k], se[k], us[k]), vs[k])


@inlined
def _blend(first: np.uint32, second: np.uint32, share: np.uint32) -> np.uint32:
    """Two packed colours, mixed two channels at a time. `share` is in 256ths."""
    lanes, half, rest = np.uint32(0x00FF00FF), np.uint32(0x00800080), np.uint32(np.uint32(256) - share)
    even = np.uint32((first & lanes) * rest + (second & lanes) * share + half)
    odd = np.uint32(((first >> np.uint32(8)) & lanes) * rest + ((second >> np.uint32(8)) & lanes) * share + half)
    return np.uint32(((even >> np.uint32(8)) & lanes) | (odd & np.uint32(0xFF00FF00)))

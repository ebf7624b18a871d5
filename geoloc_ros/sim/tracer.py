"""Where rays first meet a height field.

An image is traced at a lattice of samples. A mesh holds the ray of every `SPAN`th sample, as (rows, columns, 6): its
origin, then its direction, in NED. The rays between are interpolated. A hit is given as inverse depth, 1/t of
origin + t × direction, which on a plane is linear in the direction. So only samples near an edge or a crease need a
ray of their own.
"""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sim.compiled import inlined, uncounted
from geoloc_ros.sim.heights import BLOCK, HeightField

SPAN = 4
SAMPLE_PX = 2  # in a camera's image. A sample at every pixel would take twice as long
MESH_PX = SPAN * SAMPLE_PX
_NEVER = 1e18
_SLACK = 1e-6  # metres or cells, so that rounding cannot hold a ray on a boundary
_BULGE = 2.0  # cells by which a surface is expected to come nearer between two samples than at either

_Vector = tuple[float, float, float]


def mesh_pixels(rows: int, columns: int, apart_px: int = MESH_PX) -> list[Array]:
    """The x and y of the nodes of a mesh that covers an image."""
    return list(np.meshgrid(*(np.arange(-(-side // apart_px) + 1.0) * apart_px for side in (columns, rows))))


def trace(
    mesh: Array, near: HeightField | None, far: HeightField, reach: float, tolerance: float, step: int = SPAN
) -> Array:
    """→ float32 inverse depth at each sample from the first node to the last, and 0 where nothing is within `reach`.

    `near` stands in for `far` within its own edges, where all rays must start. Every `step`th sample is traced. One
    between is too, if the second differences of inverse depth on both its sides exceed `tolerance`, as a share of it.
    """
    inverse = np.empty((np.array(mesh.shape[:2]) - 1) * SPAN + 1, np.float32)
    work = np.empty(inverse.shape[1], np.int64), np.empty(inverse.shape[1]), np.empty(mesh.shape[1] * 6)
    _fill(inverse, (mesh.reshape(len(mesh), -1), near or far, far, near is not None, reach), work, tolerance, step)
    return inverse


@uncounted
def _fill(inverse: Array, job: tuple, work: tuple[Array, Array, Array], tolerance: float, step: int) -> None:
    rows, columns = inverse.shape
    wanted, nearest, _ = work
    for row in range(0, rows, step):
        count = (columns - 1) // step + 1
        for index in range(count):
            wanted[index], nearest[index] = index * step, _NEVER
        _cast(inverse, row, count, job, work)
    while step > 1:
        half = step // 2
        for row in range(0, rows, step):
            count, line = 0, inverse[row]
            for column in range(half, columns, step):
                first, second = line[column - half], line[column + half]
                before = line[column - 3 * half] if column > step else first
                after = line[column + 3 * half] if column + step < columns else second
                line[column], wanted[count], nearest[count] = (first + second) / 2, column, max(first, second)
                count += _bends(before, first, second, after, tolerance)
            _cast(inverse, row, count, job, work)
        for row in range(half, rows, step):
            count, line, above, below = 0, inverse[row], inverse[row - half], inverse[row + half]
            higher = inverse[row - 3 * half] if row > step else above
            lower = inverse[row + 3 * half] if row + step < rows else below
            for index in range((columns - 1) // half + 1):
                at = np.uint64(index * half)
                line[at], wanted[count], nearest[count] = (above[at] + below[at]) / 2, at, max(above[at], below[at])
                count += _bends(higher[at], above[at], below[at], lower[at], tolerance)
            _cast(inverse, row, count, job, work)
        step = half


@inlined
def _bends(before: float, first: float, second: float, after: float, tolerance: float) -> bool:
    """Whether there is an edge or a crease between the middle two of four values."""
    rise = second - first
    return 2 * min(abs(first - before - rise), abs(after - second - rise)) > tolerance * (first + second)


@uncounted
def _cast(inverse: Array, row: int, count: int, job: tuple, work: tuple[Array, Array, Array]) -> None:
    """Trace the first `count` wanted columns of one row, each from just short of the nearest of its neighbours."""
    mesh, near, far, both, reach = job
    wanted, nearest, rays = work
    j = min(row // SPAN, len(mesh) - 2)
    for k in range(len(rays) if count else 0):
        rays[k] = mesh[j, k] + (mesh[j + 1, k] - mesh[j, k]) * (row / SPAN - j)
    for index in range(count):
        column = wanted[index]
        i = min(column // SPAN, len(rays) // 6 - 2)
        u = column / SPAN - i
        origin, along = _between(rays, 6 * i, u), _between(rays, 6 * i + 3, u)
        start = max(1 / max(nearest[index], 1 / reach) - _BULGE * near.cell_m, 0.0)
        while True:
            t, hit = _march(near, origin, along, start, reach, both)
            if both and not hit:
                t, hit = _march(far, origin, along, max(t, start), reach, False)
            if t > start or start == 0:
                break
            start = 0.0  # it began underground
        inverse[row, column] = 1 / max(t, _SLACK) if hit else 0


@inlined
def _between(rays: Array, at: int, u: float) -> _Vector:
    x, y, z = rays[np.uint64(at)], rays[np.uint64(at + 1)], rays[np.uint64(at + 2)]
    to_x, to_y, to_z = rays[np.uint64(at + 6)], rays[np.uint64(at + 7)], rays[np.uint64(at + 8)]
    return x + (to_x - x) * u, y + (to_y - y) * u, z + (to_z - z) * u


@inlined
def _march(
    field: HeightField, origin: _Vector, along: _Vector, t: float, end: float, bounded: bool
) -> tuple[float, bool]:
    """From `t` on → the t of the first hit and True, or the t at which the ray leaves the field and False."""
    heights, peaks, per_m = field.heights, field.peaks, 1 / field.cell_m
    last_j, last_i = heights.shape[0] - 2, heights.shape[1] - 2
    x, y, z = (origin[1] - field.east_m) * per_m, (field.north_m - origin[0]) * per_m, -origin[2]
    dx, dy, dz = along[1] * per_m, -along[0] * per_m, -along[2]
    dx, dy = dx if abs(dx) > 1e-12 else 1e-12, dy if abs(dy) > 1e-12 else 1e-12
    per_x, per_y, per_fall = 1 / dx, 1 / dy, 1 / max(-dz, 1e-12)
    right, down = int(dx > 0), int(dy > 0)
    if bounded:
        end = min(end, (right * (last_i + 1) - x) * per_x, (down * (last_j + 1) - y) * per_y)
    t = max(t, (z - field.top_m) * per_fall) if z > field.top_m else t
    while t < end:
        i = int(min(max(x + dx * t + (2 * right - 1) * _SLACK, 0.0), last_i))
        j = int(min(max(y + dy * t + (2 * down - 1) * _SLACK, 0.0), last_j))
        peak = peaks[np.uint64(j // BLOCK), np.uint64(i // BLOCK)]
        leave_x = _crossing((i // BLOCK + right) * BLOCK, last_i, x, per_x)
        leave = min(leave_x, _crossing((j // BLOCK + down) * BLOCK, last_j, y, per_y), end)
        if z + dz * leave > peak and z + dz * t > peak:
            t = leave
            continue
        if z + dz * t > peak:
            t = (z - peak) * per_fall
            i = int(min(max(x + dx * t + (2 * right - 1) * _SLACK, 0.0), last_i))
            j = int(min(max(y + dy * t + (2 * down - 1) * _SLACK, 0.0), last_j))
        while True:
            out_x, out_y = _crossing(i + right, last_i, x, per_x), _crossing(j + down, last_j, y, per_y)
            out = min(out_x, out_y, end)
            row, column, one = np.uint64(j), np.uint64(i), np.uint64(1)
            nw, ne = np.float64(heights[row, column]), np.float64(heights[row, column + one])
            sw, se = np.float64(heights[row + one, column]), np.float64(heights[row + one, column + one])
            if min(z + dz * t, z + dz * out) <= max(nw, ne, sw, se) + _SLACK:
                # Within a cell the ray's clearance is a quadratic in t.
                u, v, twist = x + dx * t - i, y + dy * t - j, nw - ne - sw + se
                clearance = z + dz * t - (nw + (ne - nw) * u + (sw - nw + twist * u) * v)
                closing = (ne - nw + twist * v) * dx + (sw - nw + twist * u) * dy - dz
                if clearance <= _SLACK:
                    return t, True
                square = closing * closing + 4 * twist * dx * dy * clearance
                rate = closing + math.sqrt(abs(square))
                if square >= 0 and 2 * clearance <= rate * (out - t):
                    return t + float(2 * clearance / rate), True
            t = out
            if out >= leave - _SLACK:
                break
            i += (2 * right - 1) * (out_x <= out_y)
            j += (2 * down - 1) * (out_x > out_y)
    return end, False


@inlined
def _crossing(line: int, last: int, start: float, per_cell: float) -> float:
    """The t at which a ray crosses a line of nodes. The outermost cells have no outer side."""
    return (line - start) * per_cell if np.uint64(line - 1) < np.uint64(last) else _NEVER

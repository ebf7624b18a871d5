"""Where rays first meet a height field.

A mesh holds a ray at every `MESH_PX`th pixel, as (rows, columns, 6): its origin, then its direction, in NED. The rays
between are interpolated. A hit is given as inverse depth, 1/t of origin + t × direction, which on a plane is linear
in the direction. So only pixels near an edge or a crease need a ray of their own.
"""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sim.compiled import compiled, inlined
from geoloc_ros.sim.heights import BLOCK, HeightField

MESH_PX = 8
_NEVER = 1e18
_SLACK = 1e-6  # metres or cells, so that rounding cannot hold a ray on a boundary


def mesh_pixels(rows: int, columns: int) -> list[Array]:
    """The x and y of the nodes of a mesh that covers an image."""
    return list(np.meshgrid(*(np.arange(-(-side // MESH_PX) + 1.0) * MESH_PX for side in (columns, rows))))


def trace(mesh: Array, near: HeightField | None, far: HeightField, reach: float, tolerance: float) -> Array:
    """→ float32 inverse depth at each pixel from the first node to the last, and 0 where nothing is within `reach`.

    `near` stands in for `far` within its own edges, where all rays must start. A pixel is interpolated unless the
    second differences of inverse depth on both its sides exceed `tolerance`, as a share of it.
    """
    inverse = np.empty((np.array(mesh.shape[:2]) - 1) * MESH_PX + 1, np.float32)
    # A tree can hide between two nodes of the mesh, where a hill cannot.
    _fill(inverse, mesh, near or far, far, near is not None, reach, tolerance, MESH_PX // 2 if near else MESH_PX)
    return inverse


@compiled
def _fill(
    inverse: Array,
    mesh: Array,
    near: HeightField,
    far: HeightField,
    both: bool,
    reach: float,
    tolerance: float,
    step: int,
) -> None:
    rows, columns = inverse.shape
    flat, wanted = inverse.reshape(-1), np.empty(columns, np.int64)
    for row in range(0, rows, step):
        count = (columns - 1) // step + 1
        for index in range(count):
            wanted[index] = index * step
        _cast(inverse, row, wanted, count, mesh, near, far, both, reach)
    while step > 1:
        half = step // 2
        for row in range(0, rows, step):
            count = 0
            for column in range(half, columns, step):
                wanted[count] = column
                count += _halve(flat, row * columns + column, half, column > step, column + step < columns, tolerance)
            _cast(inverse, row, wanted, count, mesh, near, far, both, reach)
        for row in range(half, rows, step):
            count = 0
            for column in range(0, columns, half):
                wanted[count] = column
                count += _halve(flat, row * columns + column, half * columns, row > step, row + step < rows, tolerance)
            _cast(inverse, row, wanted, count, mesh, near, far, both, reach)
        step = half


@inlined
def _halve(flat: Array, at: int, apart: int, has_before: bool, has_after: bool, tolerance: float) -> bool:
    """Set a pixel to the mean of those `apart` on either side, and say whether that is in doubt."""
    first, second = flat[np.uint64(at - apart)], flat[np.uint64(at + apart)]
    flat[np.uint64(at)] = (first + second) * np.float32(0.5)
    rise, limit = second - first, np.float32(tolerance) * (first + second) * np.float32(0.5)
    before = abs(first - flat[np.uint64(at - 3 * apart)] - rise) if has_before else abs(rise)
    after = abs(flat[np.uint64(at + 3 * apart)] - second - rise) if has_after else abs(rise)
    return min(before, after) > limit


@compiled
def _cast(
    inverse: Array,
    row: int,
    columns: Array,
    count: int,
    mesh: Array,
    near: HeightField,
    far: HeightField,
    both: bool,
    reach: float,
) -> None:
    """Trace the first `count` of these columns in one row."""
    j = min(row // MESH_PX, mesh.shape[0] - 2)
    v = row / MESH_PX - j
    for index in range(count):
        column = columns[index]
        i = min(column // MESH_PX, mesh.shape[1] - 2)
        u = column / MESH_PX - i
        origin = _mixed(mesh, j, i, 0, u, v), _mixed(mesh, j, i, 1, u, v), _mixed(mesh, j, i, 2, u, v)
        along = _mixed(mesh, j, i, 3, u, v), _mixed(mesh, j, i, 4, u, v), _mixed(mesh, j, i, 5, u, v)
        t, hit = _march(near, origin, along, 0.0, reach, both)
        if both and not hit:
            t, hit = _march(far, origin, along, t, reach, False)
        inverse[row, column] = 1 / max(t, _SLACK) if hit else 0


@inlined
def _mixed(mesh: Array, row: int, column: int, part: int, u: float, v: float) -> float:
    j, i, k, one = np.uint64(row), np.uint64(column), np.uint64(part), np.uint64(1)
    above = mesh[j, i, k] + (mesh[j, i + one, k] - mesh[j, i, k]) * u
    return above + (mesh[j + one, i, k] + (mesh[j + one, i + one, k] - mesh[j + one, i, k]) * u - above) * v


@inlined
def _march(
    field: HeightField, origin: tuple[float, ...], along: tuple[float, ...], t: float, end: float, bounded: bool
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
                    return t + 2 * clearance / rate, True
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

"""Water whose waves and foam travel."""

import math
from functools import cache

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.sim.compiled import compiled
from geoloc_ros.sim.noise import fractal
from geoloc_ros.sim.tracer import MESH_PX

_TILE_PX = 1024
_TEXEL_M = 0.25
_LEVELS = 7
_DEEP_RGB = (52, 78, 92)
_WAVE_CONTRAST = 11.0  # grey levels
_FOAM_GREY = 110.0  # above the water's own
_OTHER_DAY_M = 7013.0, -9127.0  # how far the waves in a map lie from those at the flight's start
_SWELL_SCALE = 5.3  # a second copy of the tile is this much larger, so the pattern shows from high up and never repeats


class Water:
    """`squares` (N, 3) are north, east and half the side: first the water, and then any islands in it."""

    def __init__(self, squares: Array, current: tuple[float, float]) -> None:
        self._squares, self._current = np.array(squares, float), np.array(current)

    def touches(self, low: Array, high: Array) -> bool:
        """Whether it reaches into the box between two (north, east)."""
        centre, half_m = self._squares[0, :2], self._squares[0, 2]
        return bool(((low < centre + half_m) & (high > centre - half_m)).all())

    def paint(self, image: Array, places: Array, origin: Array, spans_m: Array, t_s: float) -> None:
        """Onto RGB or RGBA. `places` (2, rows, columns) are south and east of `origin`, which is (north, east).

        `spans_m` is the size of a pixel, for each block of `MESH_PX` by `MESH_PX`.
        """
        self._draw(image, places, origin, spans_m, self._current * t_s)

    def paint_still(self, image: Array, grid: Grid) -> None:
        """Onto a map, with the waves of another day."""
        half = np.array(grid.shape) * grid.gsd_m / 2
        if self.touches(grid.centre - half, grid.centre + half):
            places = np.indices(grid.shape, np.float32) * np.float32(grid.gsd_m)
            spans_m = np.full(-(-np.array(grid.shape) // MESH_PX), grid.gsd_m, np.float32)
            self._draw(image, places, grid.to_ground(np.zeros(2)), spans_m, np.array(_OTHER_DAY_M))

    def _draw(self, image: Array, places: Array, origin: Array, spans_m: Array, travelled: Array) -> None:
        squares = (self._squares - (*origin, 0)) * (-1, 1, 1)
        south, east = (origin - travelled) * (-1, 1)
        _paint(image, places, squares.astype(np.float32), spans_m, _waves(), south, east)


@cache
def _waves() -> Array:
    """(levels, side, side) grey levels about 0. Each level is blurred for pixels twice as large as the last."""
    rng = np.random.default_rng(3)
    crests = cv2.resize(fractal(rng, _TILE_PX, 12, slope=2)[:, : _TILE_PX // 2], (_TILE_PX, _TILE_PX))
    foam = np.clip(fractal(rng, _TILE_PX, 60, slope=1.2) - 1.8, 0, 1)
    waves = crests * _WAVE_CONTRAST + (foam - foam.mean()) * _FOAM_GREY
    sides = (_TILE_PX >> level for level in range(_LEVELS))
    shrunk = (cv2.resize(waves, (side, side), interpolation=cv2.INTER_AREA) for side in sides)
    return np.stack([cv2.resize(level, waves.shape) for level in shrunk])


@compiled
def _paint(
    image: Array, places: Array, squares: Array, spans_m: Array, waves: Array, south: float, east: float
) -> None:
    for j, i in np.ndindex(spans_m.shape):
        octave = math.log2(max(spans_m[j, i] / _TEXEL_M, 1.0))
        levels = (
            min(int(octave + 0.5), _LEVELS - 1),
            min(max(int(octave + 0.5 - math.log2(_SWELL_SCALE)), 0), _LEVELS - 1),
        )
        for row in range(j * MESH_PX, min((j + 1) * MESH_PX, image.shape[0])):
            for column in range(i * MESH_PX, min((i + 1) * MESH_PX, image.shape[1])):
                y, x, wet = places[0, row, column], places[1, row, column], True
                for k in range(len(squares)):
                    wet &= (max(abs(y - squares[k, 0]), abs(x - squares[k, 1])) < squares[k, 2]) == (k == 0)
                if not wet:
                    continue
                grey = 0.0
                for level, scale, weight in (
                    (levels[0], 1 / _TEXEL_M, 1.0),
                    (levels[1], 1 / _TEXEL_M / _SWELL_SCALE, 0.5),
                ):
                    v, u = (y + south) * scale, (x + east) * scale
                    top, left = math.floor(v), math.floor(u)
                    v, u = v - top, u - left
                    above, below = np.uint64(top & (_TILE_PX - 1)), np.uint64((top + 1) & (_TILE_PX - 1))
                    before, after = np.uint64(left & (_TILE_PX - 1)), np.uint64((left + 1) & (_TILE_PX - 1))
                    upper = waves[level, above, before] * (1 - u) + waves[level, above, after] * u
                    lower = waves[level, below, before] * (1 - u) + waves[level, below, after] * u
                    grey += weight * (upper + (lower - upper) * v)
                for channel in range(3):
                    image[row, column, channel] = min(max(_DEEP_RGB[channel] + grey, 0.0), 255.0)

"""Water whose waves and foam travel."""

import math
from functools import cache

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.sim.compiled import inlined, uncounted
from geoloc_ros.sim.noise import fractal
from geoloc_ros.sim.tracer import MESH_PX, SAMPLE_PX

_TILE_PX = 1024
_TEXEL_M = 0.25
_LEVELS = 7
_DEEP_RGB = (52, 78, 92)
_WAVE_CONTRAST = 11.0  # grey levels
_FOAM_GREY = 110.0  # above the water's own
_FLIGHT_DAY, _MAP_DAY = 3, 4  # seeds. The tile repeats, so a shifted copy of it would still match the map somewhere
_SWELL_SCALE = 5.3  # a second copy of the tile is this much larger, so the pattern shows from high up and never repeats


class Water:
    """It lies where `wet`, a bool for each pixel of `grid`, is true."""

    def __init__(self, grid: Grid, wet: Array, current: tuple[float, float]) -> None:
        self._grid, self._wet, self._current = grid, wet, np.array(current)

    def paint(self, image: Array, places: Array, blocks: Array, origin: Array, t_s: float) -> None:
        """Onto a camera's RGBA. `places` and `blocks` are as `locate` gives them about `origin`, as (north, east)."""
        top, left, bottom, right = self._bounds(origin)
        near = (blocks[0] < bottom) & (blocks[1] < right) & (blocks[2] > top) & (blocks[3] > left)
        if near.any():
            self._draw(image, places, SAMPLE_PX - 1, blocks[4] * near, origin, self._current * t_s, _FLIGHT_DAY)

    def paint_still(self, image: Array, grid: Grid) -> None:
        """Onto a map's RGBA, with the waves of another day."""
        origin = grid.to_ground(np.zeros(2))
        top, left, bottom, right = self._bounds(origin)
        if min(bottom, right) > 0 and top < grid.rows * grid.gsd_m and left < grid.columns * grid.gsd_m:
            places = np.indices(grid.shape, np.float32) * np.float32(grid.gsd_m)
            spans_m = np.full(-(-np.array(grid.shape) // MESH_PX), grid.gsd_m, np.float32)
            self._draw(image, places, 0, spans_m, origin, np.zeros(2), _MAP_DAY)

    def _bounds(self, origin: Array) -> tuple[float, float, float, float]:
        """Its top, left, bottom and right, in metres south and east of a place."""
        grid = self._grid
        top, left = float(origin[0] - grid.north_m), float(grid.east_m - origin[1])
        return top, left, top + grid.rows * grid.gsd_m, left + grid.columns * grid.gsd_m

    def _draw(
        self, image: Array, places: Array, halved: int, spans_m: Array, origin: Array, travelled: Array, day: int
    ) -> None:
        south, east = (origin - travelled) * (-1, 1)
        shore = *self._bounds(origin)[:2], 1 / self._grid.gsd_m
        _paint(image, places, halved, spans_m, self._wet, shore, _waves(day), (south, east))


@cache
def _waves(day: int) -> Array:
    """(levels, side, side) grey levels about 0. Each level is blurred for pixels twice as large as the last."""
    rng = np.random.default_rng(day)
    crests = cv2.resize(fractal(rng, _TILE_PX, 12, slope=2)[:, : _TILE_PX // 2], (_TILE_PX, _TILE_PX))
    foam = np.clip(fractal(rng, _TILE_PX, 60, slope=1.2) - 1.8, 0, 1)
    waves = crests * _WAVE_CONTRAST + (foam - foam.mean()) * _FOAM_GREY
    sides = (_TILE_PX >> level for level in range(_LEVELS))
    shrunk = (cv2.resize(waves, (side, side), interpolation=cv2.INTER_AREA) for side in sides)
    return np.stack([cv2.resize(level, waves.shape) for level in shrunk])


@uncounted
def _paint(
    image: Array, places: Array, halved: int, spans_m: Array, wet: Array, shore: tuple, waves: Array, shift: tuple
) -> None:
    """`places` are at every pixel, or if `halved` is 1 at every other. A block whose pixels span 0 m is left dry.

    `shore` is the place of the top left corner of `wet`, and its pixels per metre.
    """
    for j, i in np.ndindex(spans_m.shape):
        if spans_m[j, i] <= 0:
            continue
        octave = np.log2(spans_m[j, i] / _TEXEL_M) + 0.5
        ripples = waves[min(max(int(octave), 0), _LEVELS - 1)]
        swell = waves[min(max(int(octave - np.log2(_SWELL_SCALE)), 0), _LEVELS - 1)]
        for row in range(j * MESH_PX, min((j + 1) * MESH_PX, image.shape[0])):
            above, below = np.uint64(row >> halved), np.uint64((row + halved) >> halved)
            for column in range(i * MESH_PX, min((i + 1) * MESH_PX, image.shape[1])):
                left, right = np.uint64(column >> halved), np.uint64((column + halved) >> halved)
                y = (places[0, above, left] + places[0, below, right]) / 2
                x = (places[1, above, left] + places[1, below, right]) / 2
                v, u = (y - shore[0]) * shore[2], (x - shore[1]) * shore[2]
                if 0 <= v < wet.shape[0] and 0 <= u < wet.shape[1] and wet[int(v), int(u)]:
                    y, x = (y + shift[0]) / _TEXEL_M, (x + shift[1]) / _TEXEL_M
                    grey = int(
                        _wrapped(ripples, y, x) + _wrapped(swell, y / _SWELL_SCALE, x / _SWELL_SCALE) / 2 + 256.5
                    )
                    for channel in range(3):
                        image[np.uint64(row), np.uint64(column), channel] = min(
                            max(_DEEP_RGB[channel] + grey - 256, 0), 255
                        )


@inlined
def _wrapped(tile: Array, y: float, x: float) -> float:
    top, left = math.floor(y), math.floor(x)
    above, below = np.uint64(top & (_TILE_PX - 1)), np.uint64((top + 1) & (_TILE_PX - 1))
    before, after = np.uint64(left & (_TILE_PX - 1)), np.uint64((left + 1) & (_TILE_PX - 1))
    upper = tile[above, before] + (tile[above, after] - tile[above, before]) * (x - left)
    lower = tile[below, before] + (tile[below, after] - tile[below, before]) * (x - left)
    return upper + (lower - upper) * (y - top)

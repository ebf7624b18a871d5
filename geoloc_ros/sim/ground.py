"""The ground that a simulated camera sees: imagery as a pyramid, read by tile and kept in memory."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import FLAT, Terrain
from geoloc_ros.sim.heights import HeightField
from geoloc_ros.sim.noise import fractal, tiled
from geoloc_ros.sim.tiles import Tiles, Window

if TYPE_CHECKING:
    from geoloc_ros.maps.imagery import Imagery
    from geoloc_ros.sim.water import Water

PLAIN_LEVEL = -2  # down to here a level is the imagery enlarged, with nothing made up
_KEPT_TILES = 512  # 130 MB
_SMALL_PX = 1024**2  # the levels above one this small are shrunk from it, since each would read all the imagery
_SPARE_PX = 64  # round a view, so that a window serves for several frames
_NOISE_PX = 1024
_SCRUB_RGB = (112, 116, 88)
_SCRUB_CONTRAST = 16.0  # grey levels
_GRAIN_CONTRAST = 6.0  # grey levels an octave, about that of mown grass


class Ground:
    """Level 0 is the imagery's own pixels, and each level above halves them. Share one among many flights.

    Two things are made up, both fixed to the ground, so that odometry has what it would have in life: scrub wherever
    there is no imagery, and close up a grain that is finer than the imagery.
    """

    water: "Water | None" = None

    def __init__(
        self, frame: LocalFrame, grid: Grid, read: Callable[[Grid], tuple[Array, Array]], terrain: Terrain = FLAT
    ) -> None:
        """`read` gives the RGB pixels and the mask of a window of `grid`, or of a coarser grid with its corner."""
        self.frame, self.grid, self.read, self.terrain = frame, grid, read, terrain
        self._tiles = Tiles(_KEPT_TILES)
        self._kept: dict[int, tuple[Window, Array]] = {}
        self._earth: tuple[Terrain, HeightField] | None = None

    @classmethod
    def of(cls, imagery: "Imagery", terrain: Terrain = FLAT) -> "Ground":
        return cls(imagery.frame, imagery.grid(imagery.gsd_m), imagery.read, terrain)

    @classmethod
    def of_picture(
        cls, rgb: Array, frame: LocalFrame, gsd_m: float, terrain: Terrain = FLAT, mask: Array | None = None
    ) -> "Ground":
        """A north-up (rows, columns, 3) picture whose centre is the frame's origin. `mask` is true on imagery."""
        whole = Grid.around(0, 0, gsd_m, *rgb.shape[:2])
        valid = None if mask is None else (mask != 0) * np.uint8(255)

        def part(picture: Array, grid: Grid) -> Array:
            factor = round(grid.gsd_m / gsd_m)
            row, column = round((whole.north_m - grid.north_m) / gsd_m), round((grid.east_m - whole.east_m) / gsd_m)
            cut = picture[row : row + grid.rows * factor, column : column + grid.columns * factor]
            short = grid.rows * factor - cut.shape[0], grid.columns * factor - cut.shape[1]
            cut = cv2.copyMakeBorder(cut, 0, short[0], 0, short[1], cv2.BORDER_REPLICATE)
            return np.asarray(cv2.resize(cut, grid.shape[::-1], interpolation=cv2.INTER_AREA))

        def read(grid: Grid) -> tuple[Array, Array]:
            return part(rgb, grid), np.ones(grid.shape, bool) if valid is None else part(valid, grid) > 230

        return cls(frame, whole, read, terrain)

    @property
    def earth(self) -> HeightField:
        """The terrain, for the tracer."""
        if self._earth is None or self._earth[0] is not self.terrain:
            self._earth = self.terrain, HeightField.of_terrain(self.terrain)
        return self._earth[1]

    def surface(self, low: Array, high: Array, cell_m: float) -> HeightField | None:
        """Roofs, trees and earth from (north, east) `low` to `high`, no finer than `cell_m`. None if all is bare."""
        return None

    def top_m(self, places: Array) -> Array:
        """(N, 2) as (north, east) → (N,) elevations of the highest surface there."""
        return self.earth.at(np.asarray(places, float))

    def holds(self, places: Array) -> Array:
        """(..., 2) as (north, east) → whether each lies within the imagery's extent."""
        return np.asarray(
            (np.abs(places - self.grid.centre) <= np.array(self.grid.shape) * self.grid.gsd_m / 2).all(-1)
        )

    def level_grid(self, level: int) -> Grid:
        """The imagery's extent in a level's pixels."""
        if level >= 0:
            return self.grid.coarser(2**level)
        grid, factor = self.grid, 2**-level
        return Grid(grid.north_m, grid.east_m, grid.gsd_m / factor, grid.rows * factor, grid.columns * factor)

    def around(self, level: int, needed: Window) -> tuple[Window, Array]:
        """A window that holds `needed`, and its RGBA pixels. It is put together only if the last one will not do."""
        if level not in self._kept or not self._kept[level][0].holds(needed):
            window = needed.grown(_SPARE_PX)
            self._kept[level] = window, self.rgba(level, window)
        return self._kept[level]

    def rgba(self, level: int, window: Window) -> Array:
        """A new (rows, columns, 4) array, whose alpha is 255 on imagery and 0 on scrub."""
        return self._tiles.read(level, window, self._read if level >= 0 else self._magnify)

    def pixels(self, level: int, window: Window) -> Array:
        """Exactly this window, (rows, columns, 3) RGB."""
        return np.asarray(cv2.cvtColor(self.rgba(level, window), cv2.COLOR_RGBA2RGB))

    def _read(self, level: int, window: Window) -> Array:
        grid, rgba = self.level_grid(level), tiled(_scrub(level), *window)
        real = window.shared(Window(0, 0, *grid.shape))
        if not (real.rows and real.columns):
            return rgba
        if level and 4 * grid.rows * grid.columns <= _SMALL_PX:
            finer = self.rgba(level - 1, Window(*(2 * side for side in real)))
            rgba[real.within(window)] = cv2.resize(finer, (real.columns, real.rows), interpolation=cv2.INTER_AREA)
        else:
            rgb, mask = self.read(grid.window(*real))
            cv2.copyTo(cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), mask.astype(np.uint8), rgba[real.within(window)])
        return rgba

    def _magnify(self, level: int, window: Window) -> Array:
        above = Window(*(side // 2 for side in window)).grown(1)
        rgba = cv2.resize(self.rgba(level + 1, above), None, fx=2, fy=2)[2:-2, 2:-2]
        if level >= PLAIN_LEVEL:
            return np.ascontiguousarray(rgba)
        grain = tiled(_grain(), window.row + 389 * level, window.column + 157 * level, window.rows, window.columns)
        return np.asarray(cv2.addWeighted(rgba, 1, grain, 1, -128))


@cache
def _scrub(level: int) -> Array:
    if level > 0:
        side = max(_NOISE_PX >> level, 1)
        return np.asarray(cv2.resize(_scrub(0), (side, side), interpolation=cv2.INTER_AREA))
    shade = fractal(np.random.default_rng(1), _NOISE_PX, 256)[..., None] * _SCRUB_CONTRAST
    return np.pad(np.clip(shade + _SCRUB_RGB, 0, 255).astype(np.uint8), ((0, 0), (0, 0), (0, 1)))


@cache
def _grain() -> Array:
    """One octave, with features about 3 pixels wide, centred on 128."""
    fine = np.rint(fractal(np.random.default_rng(2), _NOISE_PX, 6, slope=3) * _GRAIN_CONTRAST + 128).astype(np.uint8)
    return np.dstack([fine, fine, fine, np.full_like(fine, 128)])

"""The ground that a simulated camera sees: imagery as a pyramid, read by window and kept in memory."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import FLAT, Terrain
from geoloc_ros.sim.noise import fractal, tiled

if TYPE_CHECKING:
    from geoloc_ros.maps.imagery import Imagery

PLAIN_LEVEL = -2  # down to here a level is the imagery enlarged, with nothing made up
_TILE_PX = 1024
_WHOLE_PX = 4096**2  # a level up to this size is read in one piece
_SPARE_PX = 384  # read beyond the view, so that a window serves for hundreds of frames
_SCRUB_RGB = (112, 116, 88)
_SCRUB_CONTRAST = 16.0  # grey levels
_GRAIN_CONTRAST = 6.0  # grey levels an octave, about that of mown grass


class Window(NamedTuple):
    """Pixels of one level, counted from the imagery's top left corner."""

    row: int
    column: int
    rows: int
    columns: int

    def holds(self, other: "Window") -> bool:
        return self.joined(other) == self

    def joined(self, other: "Window") -> "Window":
        row, column = min(self.row, other.row), min(self.column, other.column)
        bottom = max(self.row + self.rows, other.row + other.rows)
        right = max(self.column + self.columns, other.column + other.columns)
        return Window(row, column, bottom - row, right - column)

    def grown(self, margin: int) -> "Window":
        return Window(self.row - margin, self.column - margin, self.rows + 2 * margin, self.columns + 2 * margin)


class Ground:
    """Level 0 is the imagery's own pixels, and each level above halves them. Share one among many flights.

    Two things are made up, both fixed to the ground, so that odometry has what it would have in life: scrub wherever
    there is no imagery, and close up a grain that is finer than the imagery.
    """

    def __init__(
        self, frame: LocalFrame, grid: Grid, read: Callable[[Grid], tuple[Array, Array]], terrain: Terrain = FLAT
    ) -> None:
        """`read` gives the RGB pixels and the mask of a window of `grid`, or of a coarser grid with its corner."""
        self.frame, self.grid, self.terrain = frame, grid, terrain
        self._source = read
        self._kept: dict[int, tuple[Window, Array]] = {}

    @classmethod
    def of(cls, imagery: "Imagery", terrain: Terrain = FLAT) -> "Ground":
        return cls(imagery.frame, imagery.grid(imagery.gsd_m), imagery.read, terrain)

    @classmethod
    def of_picture(cls, rgb: Array, frame: LocalFrame, gsd_m: float, terrain: Terrain = FLAT) -> "Ground":
        """A north-up (rows, columns, 3) picture whose centre is the frame's origin."""
        whole = Grid.around(0, 0, gsd_m, *rgb.shape[:2])

        def read(grid: Grid) -> tuple[Array, Array]:
            factor = round(grid.gsd_m / gsd_m)
            row, column = round((whole.north_m - grid.north_m) / gsd_m), round((grid.east_m - whole.east_m) / gsd_m)
            part = rgb[row : row + grid.rows * factor, column : column + grid.columns * factor]
            short = grid.rows * factor - part.shape[0], grid.columns * factor - part.shape[1]
            part = cv2.copyMakeBorder(part, 0, short[0], 0, short[1], cv2.BORDER_REPLICATE)
            return cv2.resize(part, grid.shape[::-1], interpolation=cv2.INTER_AREA), np.ones(grid.shape, bool)

        return cls(frame, whole, read, terrain)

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
        """A window that holds `needed`, and its RGB pixels. It is read only if the last one will not do."""
        if level not in self._kept or not self._kept[level][0].holds(needed):
            window, whole = needed.grown(_SPARE_PX), Window(0, 0, *self.level_grid(level).shape).grown(_SPARE_PX)
            joined = window.joined(whole)
            if level >= 0 and joined.rows * joined.columns <= _WHOLE_PX:
                window = joined
            self._kept[level] = window, self._read(level, window) if level >= 0 else self._magnify(level, window)
        return self._kept[level]

    def pixels(self, level: int, window: Window) -> Array:
        """Exactly this window, (rows, columns, 3) RGB."""
        kept, rgb = self.around(level, window)
        row, column = window.row - kept.row, window.column - kept.column
        return rgb[row : row + window.rows, column : column + window.columns]

    def _read(self, level: int, window: Window) -> Array:
        grid, rgb = self.level_grid(level), tiled(_scrub(level), *window)
        top, left = max(window.row, 0), max(window.column, 0)
        rows = min(window.row + window.rows, grid.rows) - top
        columns = min(window.column + window.columns, grid.columns) - left
        if rows > 0 and columns > 0:
            real, mask = self._source(grid.window(top, left, rows, columns))
            np.copyto(rgb[top - window.row :, left - window.column :][:rows, :columns], real, where=mask[..., None])
        return rgb

    def _magnify(self, level: int, window: Window) -> Array:
        above = Window(window.row // 2, window.column // 2, window.rows // 2, window.columns // 2).grown(2)
        doubled = cv2.resize(self.pixels(level + 1, above), None, fx=2, fy=2)
        rgb = doubled[window.row - 2 * above.row :, window.column - 2 * above.column :][: window.rows, : window.columns]
        if level >= PLAIN_LEVEL:
            return np.ascontiguousarray(rgb)
        grain = tiled(_grain(), window.row + 389 * level, window.column + 157 * level, window.rows, window.columns)
        return np.asarray(cv2.addWeighted(rgb, 1, grain, 1, -128))


@cache
def _scrub(level: int) -> Array:
    if level > 0:
        side = max(_TILE_PX >> level, 1)
        return np.asarray(cv2.resize(_scrub(0), (side, side), interpolation=cv2.INTER_AREA))
    shade = fractal(np.random.default_rng(1), _TILE_PX, 256)[..., None] * _SCRUB_CONTRAST
    return np.asarray(np.clip(shade + _SCRUB_RGB, 0, 255), np.uint8)


@cache
def _grain() -> Array:
    """One octave, with features about 3 pixels wide, centred on 128."""
    fine = fractal(np.random.default_rng(2), _TILE_PX, 6, slope=3) * _GRAIN_CONTRAST
    return np.repeat(np.rint(fine + 128).astype(np.uint8)[..., None], 3, 2)

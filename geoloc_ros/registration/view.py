"""A picture as dense features on the map's grid, at the level that suits its footprint."""

import math
from dataclasses import dataclass
from typing import Protocol

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import Picture, Pose, rectify
from geoloc_ros.geometry.terrain import Terrain
from geoloc_ros.registration.features import STRIDE

PATCH = 8  # cells along a side of the squares that are matched one by one
_MAX_CELLS = 256  # along a side: a view from far above the map's planned height is cut to this


class FeatureMap(Protocol):
    """What registration needs of a map."""

    @property
    def grid(self) -> Grid: ...
    @property
    def levels(self) -> int: ...
    @property
    def terrain(self) -> Terrain: ...
    def describe(self, grey: Array, mask: Array, /) -> Array: ...
    def features(self, level: int, row: int, column: int, rows: int, columns: int, /) -> Array: ...


def cell_grid(area: FeatureMap, level: int) -> Grid:
    return area.grid.coarser(STRIDE << level)


def level_for(area: FeatureMap, footprint_m2: float, most_cells: int) -> int:
    """The finest level at which a footprint has at most this many cells."""
    cells = footprint_m2 / cell_grid(area, 0).gsd_m ** 2
    return min(max(math.ceil(math.log(max(cells, 1) / most_cells, 4)), 0), area.levels - 1)


@dataclass(frozen=True)
class View:
    """`cells` (rows, columns, CHANNELS) on `grid`, whose corner is the map's cell (`row`, `column`)."""

    cells: Array
    grid: Grid
    row: int
    column: int


def describe(area: FeatureMap, picture: Picture, pose: Pose, terrain: Terrain, outline: Array, level: int) -> View:
    """The whole patches that cover `outline` (N, 2), as the picture shows them from `pose`."""
    whole = cell_grid(area, level)
    corners = whole.to_pixels(outline)
    low, high = corners.min(0), corners.max(0)
    columns, rows = (min(max(round(side / PATCH), 1) * PATCH, _MAX_CELLS) for side in (high - low).tolist())
    x, y = ((low + high + 1) / 2).tolist()
    row, column = round(y - rows / 2), round(x - columns / 2)
    grid = whole.window(row, column, rows, columns)
    pixels = Grid(grid.north_m, grid.east_m, grid.gsd_m / STRIDE, rows * STRIDE, columns * STRIDE)
    return View(area.describe(*rectify(picture, pose, terrain, pixels)), grid, row, column)

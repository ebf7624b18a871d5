"""How much a view of the ground gives a match to hold on to.

What lasts from one date to the next is mostly straight edges: roads, roofs and the borders of fields. Water has none,
a forest's are short and change, and a beach or a lone road holds the view in one direction only. So a view's strength
is the share of it that lies on clear, straight edges, in the direction in which it has fewest.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import REACH
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.localizer import MIN_CELLS as MIN_CELLS
from geoloc_ros.registration.view import cell_grid

# Chosen on the places of `python -m benchmarks.check --design`. The ranges are over two sets of 21 routes.
BLIND = 0.02  # below this, 29% to 74% of the frames went without a match
WEAK = 0.10  # 76% to 94% of the failures lay below this

_VIEW_PX = 80  # along a view's side
_EDGE_PX = 9  # an edge must be straight for this long
_NOISE = 1.0  # grey levels a pixel: a fainter edge counts for little
_RIM_PX = 5  # that the two filters reach
_USUAL_VIEW_M = 120.0  # from 100 m, where the thresholds were chosen
_STEP_PX = 8  # between the views that `Outlook.over` measures
_TILE_STEPS = 128


@dataclass(frozen=True)
class Outlook:
    """A 4:3 camera that looks straight down on a map. Its heading is unknown, so its view is taken as a square."""

    area: Map
    fov_deg: float

    def __post_init__(self) -> None:
        if not 1 <= self.fov_deg <= 170:
            raise InputError(f"A field of view of {self.fov_deg:g}° is out of range. Give --fov-deg from 1 to 170.")

    def view_m(self, height_m: float) -> float:
        return 2 * height_m * min(math.tan(math.radians(self.fov_deg) / 2), REACH) * math.sqrt(3 / 4)

    @property
    def lowest_m(self) -> float:
        """Below this height the Localizer tries no match."""
        return cell_grid(self.area, 0).gsd_m * math.sqrt(MIN_CELLS) / self.view_m(1)

    def at(self, place: Array, height_m: float) -> float:
        """The strength of the view from `height_m` above the ground at (north, east)."""
        if height_m < self.lowest_m:
            return 0.0
        pixel_m, side, gain = self._scale(height_m)
        rgb, mask = self.area.read(Grid.around(place[0], place[1], pixel_m, *(side + 2 * _RIM_PX,) * 2))
        view = _edges(rgb, mask)[_RIM_PX:-_RIM_PX, _RIM_PX:-_RIM_PX]
        return float(_lesser_eigenvalue(view.mean((0, 1))) * gain)

    def over(
        self, region: Grid, height_m: float, progress: Callable[[int, int], None] = lambda done, total: None
    ) -> tuple[Grid, Array, Array]:
        """A grid that covers `region`, the strength above each of its cells, and which of them hold imagery."""
        pixel_m, side, gain = self._scale(height_m)
        rows, columns = (math.ceil(size * region.gsd_m / pixel_m) for size in region.shape)
        pixels = Grid(region.north_m, region.east_m, pixel_m, rows, columns)
        grid, margin = pixels.coarser(_STEP_PX), side // 2 + _RIM_PX
        strengths, mapped = np.zeros(grid.shape, np.float16), np.zeros(grid.shape, bool)
        tiles = list(np.ndindex(grid.coarser(_TILE_STEPS).shape))
        for done, tile in enumerate(tiles, 1):
            top, left = (number * _TILE_STEPS for number in tile)
            part = np.s_[top : top + _TILE_STEPS, left : left + _TILE_STEPS]
            sides = (size * _STEP_PX + 2 * margin for size in mapped[part].shape)
            rgb, mask = self.area.read(pixels.window(top * _STEP_PX - margin, left * _STEP_PX - margin, *sides))
            middles = (slice(margin + _STEP_PX // 2, -margin, _STEP_PX),) * 2
            if mask.any():
                strengths[part] = _lesser_eigenvalue(cv2.blur(_edges(rgb, mask), (side, side))[middles]) * gain
                mapped[part] = mask[middles]
            progress(done, len(tiles))
        return grid, strengths, mapped

    def _scale(self, height_m: float) -> tuple[float, int, float]:
        """A pixel, never finer than the cells that are matched; how many span the view; and a factor for its strength.

        A view of fewer cells stands less far above chance. In a wider one, what changes between dates is smaller.
        """
        view_m = self.view_m(height_m)
        pixel_m = max(view_m / _VIEW_PX, cell_grid(self.area, 0).gsd_m)
        side = round(view_m / pixel_m)
        return pixel_m, side, side / _VIEW_PX * math.sqrt(min(max(view_m / _USUAL_VIEW_M, 1), 2))


def _edges(rgb: Array, mask: Array) -> Array:
    """(H, W, 3): the structure tensor's xx, xy and yy, with a trace near 1 on a clear, straight edge and 0 off one."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    inside = cv2.erode(mask.astype(np.uint8), np.ones((3, 3), np.uint8))  # the imagery's end is no edge on the ground
    x, y = (cv2.Sobel(grey, cv2.CV_32F, *order, scale=1 / 8) * inside for order in ((1, 0), (0, 1)))
    xx, xy, yy = (cv2.blur(product, (_EDGE_PX, _EDGE_PX)) for product in (x * x, x * y, y * y))
    weight = ((xx - yy) ** 2 + 4 * xy**2) / ((xx + yy + _NOISE**2) ** 2 * (xx + yy + 1e-3))
    return np.asarray(cv2.merge([xx * weight, xy * weight, yy * weight]))


def _lesser_eigenvalue(tensors: Array) -> Array:
    """Of (..., 3) as xx, xy and yy."""
    xx, xy, yy = np.moveaxis(tensors, -1, 0)
    return np.asarray((xx + yy) / 2 - np.hypot((xx - yy) / 2, xy))

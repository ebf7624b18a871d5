"""What is where in a scene: on the date of its map, or on the date of its flight."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import product

import cv2
import numpy as np
from scipy.spatial import KDTree

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.sim.heights import HeightField
from geoloc_ros.sim.scenery import Scenery
from geoloc_ros.sim.siting import PLOT_M, Plot
from geoloc_ros.sim.things import LAWN, PANEL, REACH_M, TALLEST_M, THING, TREE, Light, paint, stand, things_at
from geoloc_ros.sim.water import Water

PAD_M = 15.0  # kept clear round a pad
_KEPT_PLOTS = 256
_COARSEST_M = 12.0  # in larger pixels nothing generated shows, and siting it all for the horizon would take long
_SHORE_M, _SHORE_PX = 0.25, 4096  # the pixel in which water's edge is drawn, and the most along a side
_ONE = np.zeros((1, 2))
# One of the things in the rows, their spacing north and east, and the colour of the ground under them.
_PANELS = (
    things_at(_ONE, PANEL, bearing=math.pi / 2, half=(9, 2.1), height=2.6, rise=1.8, rgb=(38, 50, 84)),
    (8.0, 20.0),
    (138, 134, 104),
)
_ORCHARD = things_at(_ONE, TREE, half=2.6, height=6, rise=3, rgb=(62, 94, 48)), (6.0, 8.0), (136, 124, 90)


@dataclass(frozen=True)
class Square:
    centre: Array  # north, east
    side_m: float

    def holds(self, places: Array, margin_m: float | Array = 0.0) -> Array:
        return np.asarray(np.abs(places - self.centre).max(-1) < self.side_m / 2 + margin_m)

    def on(self, grid: Grid) -> tuple[slice, slice]:
        """The index of the pixels whose centres it holds."""
        x, y = grid.to_pixels(self.centre)
        half = self.side_m / 2 / grid.gsd_m
        top, bottom, left, right = (max(math.ceil(edge), 0) for edge in (y - half, y + half, x - half, x + half))
        return slice(top, bottom), slice(left, right)


class Layout:
    """`sited` gives a plot's trees and buildings, with plots counted from the corner of `grid`.

    `model` is a surface model above the earth. The twin shows what lies `twin_from` (north, east) away.
    """

    def __init__(
        self,
        grid: Grid,
        scenery: Scenery,
        centre: Array,
        pads: Array,
        sited: Callable[[Plot], Array] | None,
        model: HeightField | None,
        light: Light,
        twin_from: Array | None = None,
    ) -> None:
        self._plots, self._pads = replace(grid, gsd_m=PLOT_M), KDTree(pads)
        self._sited, self._model, self._light = sited, model, light
        self.twin, self.twin_from = Square(centre, scenery.twin_m), twin_from
        sides = [(scenery.water_m, None), (scenery.panels_m, _PANELS), (scenery.orchard_m, _ORCHARD)]
        self._squares = [(Square(centre, side), rows) for side, rows in sorted(sides, key=lambda x: -x[0]) if side]
        lawns = [(square, rows) for square, rows in self._squares if rows]
        self._lawns = [things_at(centre[None], LAWN, half=square.side_m / 2, rgb=rows[2]) for square, rows in lawns]
        self.generated = bool(sited or lawns)
        self.tall = self.generated or model is not None
        self.tallest_m = max(TALLEST_M, float(np.abs(model.heights).max()) if model else 0)
        islands = [square for square, _ in lawns if square.side_m <= scenery.water_m]
        lake = Square(centre, scenery.water_m)
        self.water = Water(*_shore(lake, islands, pads), scenery.current) if scenery.water_m else None
        self._kept: dict[Plot, Array] = {}

    def heights(self, grid: Grid) -> Array:
        """Float32 metres above the earth."""
        heights = self._model.on(grid) if self._model else np.zeros(grid.shape, np.float32)
        if self._model and self.twin_from is not None:
            north, east = self.twin_from
            source = replace(grid, north_m=grid.north_m + north, east_m=grid.east_m + east)
            heights[self.twin.on(grid)] = self._model.on(source)[self.twin.on(grid)]
        for square, _ in self._squares:
            heights[square.on(grid)] = 0
        stand(heights, grid, self._things(grid))
        return heights

    def paint(self, image: Array, grid: Grid) -> None:
        """The generated things, but not the water."""
        if self.generated:
            paint(image, grid, np.concatenate([*self._lawns, self._things(grid)]), self._light)

    def _things(self, grid: Grid) -> Array:
        """Those that stand on a grid, or may shade it."""
        if not self.generated or grid.gsd_m > _COARSEST_M:
            return np.zeros(0, THING)
        reach = np.array(grid.shape) * grid.gsd_m / 2 + REACH_M
        near = (self._plot(plot) for plot in self._touched(grid.centre, reach))
        return np.concatenate([things[(np.abs(things["place"] - grid.centre) < reach).all(1)] for things in near])

    def _touched(self, centre: Array, reach: Array | float) -> list[Plot]:
        x, y = np.floor(self._plots.to_pixels(centre + np.array([[1, -1], [-1, 1]]) * reach) + 0.5).astype(int).T
        return list(product(range(y[0], y[1] + 1), range(x[0], x[1] + 1)))

    def _plot(self, plot: Plot) -> Array:
        if plot not in self._kept:
            if len(self._kept) >= _KEPT_PLOTS:
                del self._kept[next(iter(self._kept))]
            self._kept[plot] = self._laid_out(plot)
        return self._kept[plot]

    def _laid_out(self, plot: Plot) -> Array:
        bounds = Square(self._plots.to_ground(np.array(plot[::-1])), PLOT_M)
        things = self._sited(plot) if self._sited else np.zeros(0, THING)
        if self._sited and self.twin_from is not None and self.twin.holds(bounds.centre, PLOT_M / 2):
            copies = np.concatenate(list(map(self._sited, self._touched(bounds.centre + self.twin_from, PLOT_M / 2))))
            copies["place"] -= self.twin_from
            copies = copies[self.twin.holds(copies["place"]) & bounds.holds(copies["place"])]
            things = np.concatenate([things[~self.twin.holds(things["place"])], copies])
        for square, rows in self._squares:
            things = things[~square.holds(things["place"], _radii(things))]
            if rows:
                things = np.concatenate([things, _rows(square, bounds, *rows[:2])])
        apart_m = self._pads.query(things["place"], distance_upper_bound=PAD_M + REACH_M)[0]
        return np.asarray(things[apart_m > PAD_M + _radii(things)])


def _shore(lake: Square, islands: list[Square], pads: Array) -> tuple[Grid, Array]:
    """A grid over the lake, and where on it there is water."""
    side = min(math.ceil(lake.side_m / _SHORE_M), _SHORE_PX)
    grid = Grid.around(lake.centre[0], lake.centre[1], lake.side_m / side, side, side)
    wet = np.ones(grid.shape, np.uint8)
    for island in islands:
        wet[island.on(grid)] = 0
    for pad in np.rint(grid.to_pixels(pads[lake.holds(pads, PAD_M)])).astype(int).tolist():
        cv2.circle(wet, pad, math.ceil(min(PAD_M / grid.gsd_m, _SHORE_PX)), 0, -1)
    return grid, wet.view(bool)


def _radii(things: Array) -> Array:
    return np.where(things["kind"] == TREE, things["half"][:, 0], np.hypot(*things["half"].T))


def _rows(square: Square, bounds: Square, one: Array, spacing: tuple[float, float]) -> Array:
    """Copies of a thing on a lattice that fills a square, as far as their middles lie within `bounds`."""
    lines = []
    for middle, other, step in zip(square.centre, bounds.centre, spacing, strict=True):
        count = int(square.side_m / step)
        line = middle + (np.arange(count) - (count - 1) / 2) * step
        lines.append(line[(line >= other - bounds.side_m / 2) & (line < other + bounds.side_m / 2)])
    things = np.repeat(one, len(lines[0]) * len(lines[1]))
    things["place"] = np.stack(np.meshgrid(*lines), -1).reshape(-1, 2)
    return things

"""A place to fly over, made of imagery and `Scenery`: the ground as the camera finds it, and its map."""

import math
from functools import lru_cache
from pathlib import Path

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import Terrain
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.heights import HeightField
from geoloc_ros.sim.layout import Layout, Square
from geoloc_ros.sim.orthophoto import write_orthophoto
from geoloc_ros.sim.scenery import Scenery
from geoloc_ros.sim.siting import Siting
from geoloc_ros.sim.surface import FINEST_M, read_surface
from geoloc_ros.sim.things import Light
from geoloc_ros.sim.tiles import TILE_PX, Tiles, Window

_PAINTED_M = 0.45  # coarser imagery is enlarged before things are painted on it
_KEPT_TILES = 256  # 65 MB of heights
_TWIN_M = 250.0, 500.0  # how far the twin's original lies, unless the twin is larger
_TWIN_TRIES = 64
_TWIN_STEP_M = 16.0  # the copy moves by whole pixels at every level up to about this size


class Scene:
    """`centre` is that of the squares, and (N, 2) `pads` stay clear, all as (north, east) on the frame of `flown`.

    `crs` is for a surface model that names none. That model's bare earth becomes the terrain, if `flown` has none.
    """

    def __init__(
        self, flown: Ground, scenery: Scenery, centre: Array, pads: Array, seed: int, crs: str | None = None
    ) -> None:
        centre, pads = np.asarray(centre, float), np.asarray(pads, float).reshape(-1, 2)
        rng = np.random.default_rng([seed, 43])
        terrain, model = read_surface(scenery.surface, flown, crs) if scenery.surface else (flown.terrain, None)
        sown = scenery.buildings or scenery.trees
        sited = lru_cache(64)(Siting(flown, scenery.buildings, scenery.trees, seed)) if sown else None
        common, bearing = (flown.grid, scenery, centre, pads, sited, model), rng.uniform(0, math.tau)
        self._mapped, self._hole = Layout(*common, Light.drawn(rng)), Square(centre, scenery.hole_m)
        self._lean = math.tan(math.radians(scenery.lean_deg)) * np.array([math.cos(bearing), math.sin(bearing)])
        light = Light.drawn(rng)
        self.twin_from = _twin_from(flown, Square(centre, scenery.twin_m), rng) if scenery.twin_m else None
        layout = Layout(*common, light, self.twin_from)
        changed = layout.tall or layout.water or scenery.twin_m
        self.ground = _SceneGround(flown, terrain, layout) if changed else flown
        self.changes_map = bool(layout.generated or layout.water or scenery.hole_m or (model and scenery.lean_deg))

    def write_map(self, path: Path, mapped: Ground) -> None:
        """Write the GeoTIFF to build the map from. `mapped` is imagery of the same area, on any frame."""
        write_orthophoto(path, mapped, self.ground.frame, self._mapped, self._hole, self._lean)


class _SceneGround(Ground):
    """Each level is the same level of the imagery, with the layout painted on at that size."""

    def __init__(self, flown: Ground, terrain: Terrain, layout: Layout) -> None:
        self._base = min(math.floor(math.log2(_PAINTED_M / flown.grid.gsd_m)), 0) if layout.generated else 0
        super().__init__(flown.frame, flown.level_grid(self._base), flown.read, terrain)
        self._flown, self._layout, self.water = flown, layout, layout.water
        self._heights = Tiles(_KEPT_TILES)
        self._last: tuple[tuple[int, Window], HeightField] | None = None

    def surface(self, low: Array, high: Array, cell_m: float) -> HeightField | None:
        if not self._layout.tall:
            return None
        level = math.ceil(math.log2(max(cell_m / FINEST_M, 1)))
        corners = self._cells(level).to_pixels(np.array([low, high]))
        # Rounded out, so that it serves for many frames and yet does not depend on which came before.
        key = level, Window.spanning(corners.min(0), corners.max(0)).aligned(TILE_PX // 4)
        if self._last is None or self._last[0] != key:
            self._last = key, self._field(*key)
        return self._last[1]

    def top_m(self, places: Array) -> Array:
        places = np.asarray(places, float)
        tops = super().top_m(places)
        if self._layout.tall:
            tiles = (self._cells(0).to_pixels(places) // TILE_PX).astype(int)
            for tile in np.unique(tiles.reshape(-1, 2), axis=0):
                field = self._field(0, Window.spanning(tile * TILE_PX, (tile + 1) * TILE_PX - 1))
                here = (tiles == tile).all(-1)
                tops[here] = field.at(places[here])
        return tops

    def _cells(self, level: int) -> Grid:
        return Grid(self.grid.north_m, self.grid.east_m, FINEST_M * 2**level, 0, 0)

    def _field(self, level: int, window: Window) -> HeightField:
        return HeightField.of(self._cells(level).window(*window), self._heights.read(level, window, self._elevations))

    def _elevations(self, level: int, window: Window) -> Array:
        grid = self._cells(level).window(*window)
        return np.asarray(self.earth.on(grid) + self._layout.heights(grid))

    def _read(self, level: int, window: Window) -> Array:
        grid, rgba = self.level_grid(level).window(*window), self._flown.rgba(level + self._base, window)
        twin = self._layout.twin.on(grid)
        if self._layout.twin_from is not None and rgba[twin].size:
            up, right = np.rint(self._layout.twin_from / grid.gsd_m).astype(int).tolist()
            source = window._replace(row=window.row - up, column=window.column + right)
            rgba[twin] = self._flown.rgba(level + self._base, source)[twin]
        self._layout.paint(rgba, grid)
        return rgba


def _twin_from(ground: Ground, twin: Square, rng: np.random.Generator) -> Array:
    """(north, east) from the twin to its original: of some random places, the first with the most imagery."""
    level = max(round(math.log2(_TWIN_STEP_M / ground.grid.gsd_m)), 0)
    grid, bearings = ground.level_grid(level), rng.uniform(0, math.tau, _TWIN_TRIES)
    offsets = np.column_stack([np.cos(bearings), np.sin(bearings)])
    # Clear of the twin itself, unless the imagery is too small for that.
    reach = np.array(ground.grid.shape) * ground.grid.gsd_m / 2
    apart_m = np.maximum(rng.uniform(*_TWIN_M, (_TWIN_TRIES, 1)), twin.side_m / np.abs(offsets).max(1, keepdims=True))
    room = np.maximum(reach - twin.side_m / 2, reach / 2)
    places = np.clip(twin.centre + offsets * apart_m, ground.grid.centre - room, ground.grid.centre + room)
    offsets = np.rint((places - twin.centre) / grid.gsd_m) * grid.gsd_m

    def merit(offset: Array) -> float:
        middle, half = grid.to_pixels(twin.centre + offset), twin.side_m / 2 / grid.gsd_m
        real = ground.rgba(level, Window.spanning(middle - half, middle + half))[..., 3].mean() / 255
        return float(
            round(real, 1) * min(np.abs(offset).max() / twin.side_m, 1) * min(np.hypot(*offset) / _TWIN_M[0], 1)
        )

    return np.asarray(max(offsets, key=merit))

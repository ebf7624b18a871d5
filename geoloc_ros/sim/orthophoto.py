"""A scene's map: imagery with the generated things put in, leaning as a satellite sees them."""

import math
from pathlib import Path

import cv2
import numpy as np
import rasterio
import rasterio.windows

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.sim.drape import locate
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.heights import HeightField
from geoloc_ros.sim.layout import Layout, Square
from geoloc_ros.sim.tiles import Window
from geoloc_ros.sim.tracer import SPAN, mesh_pixels, trace

_BLOCK_PX = 1024
_ORBIT_M = 10_000.0  # the rays are parallel, so they need only start far above all else
_STEP_M = 4.0  # no tree hides between rays this far apart
_CACHE_BYTES = 64 << 20


def transform(grid: Grid) -> rasterio.Affine:
    """A grid's place, as a GeoTIFF on its frame states it."""
    return rasterio.Affine(grid.gsd_m, 0, grid.east_m, 0, -grid.gsd_m, grid.north_m)


def write_orthophoto(path: Path, mapped: Ground, frame: LocalFrame, layout: Layout, hole: Square, lean: Array) -> None:
    """A GeoTIFF on the grid of `mapped`. The rest is on `frame`, and a top lies `lean` (north, east) out per metre."""
    grid, whole = mapped.grid, Window(0, 0, *mapped.grid.shape)
    place = {"crs": mapped.frame.crs, "transform": transform(grid)}
    form = {"dtype": "uint8", "tiled": True, "photometric": "RGB", "bigtiff": "IF_SAFER"}
    with (
        rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True, GDAL_CACHEMAX=_CACHE_BYTES),
        rasterio.open(path, "w", "GTiff", grid.columns, grid.rows, 3, **place, **form) as raster,
    ):
        for window in (whole.shared(block) for block in whole.split(_BLOCK_PX)):
            # Over one block the two frames differ by a shift: it errs by 0.1 px for each kilometre between them.
            north, east = frame.to_local(*mapped.frame.to_geodetic(*grid.window(*window).centre))
            block = Grid.around(north, east, grid.gsd_m, window.rows, window.columns)
            rgba = _seen(mapped, window, block, layout, lean)
            rgba[hole.on(block)] = 0
            *colours, alpha = cv2.split(rgba)
            where = rasterio.windows.Window(window.column, window.row, window.columns, window.rows)
            raster.write(np.stack(colours), window=where)
            raster.write_mask(alpha == 255, window=where)


def _seen(mapped: Ground, window: Window, block: Grid, layout: Layout, lean: Array) -> Array:
    """RGBA of a window of `mapped`, which lies at `block` in the layout."""
    leaning = layout.tall and lean.any()
    margin = math.ceil(layout.tallest_m * np.abs(lean).max() / block.gsd_m) + 2 if leaning else 0
    grown = block.window(*Window(0, 0, *block.shape).grown(margin))
    rgba = mapped.rgba(0, window.grown(margin))
    layout.paint(rgba, grown)
    if layout.water:
        layout.water.paint_still(rgba, grown)
    if not leaning:
        return rgba
    field = HeightField.of(grown, layout.heights(grown))
    nodes = np.dstack(mesh_pixels(*block.shape, SPAN))
    mesh = np.empty((*nodes.shape[:2], 6))
    mesh[..., :2] = block.to_ground(nodes) - lean * _ORBIT_M
    mesh[..., 2:] = -_ORBIT_M, *lean, 1
    tolerance, step = 3 * block.gsd_m / math.hypot(*lean) / _ORBIT_M, SPAN if SPAN * block.gsd_m <= _STEP_M else 2
    inverse = trace(mesh, None, field, 2 * _ORBIT_M, tolerance, step)
    y, x = locate(mesh, inverse, field.north_m, field.east_m)[0][:, : block.rows, : block.columns] / block.gsd_m
    seen = cv2.remap(rgba, x, y, cv2.INTER_LINEAR)
    seen[..., 3] &= rgba[margin:-margin, margin:-margin, 3]
    return np.asarray(seen)

"""A surface model, split into the bare earth and what stands on it."""

from pathlib import Path

import numpy as np
from scipy.ndimage import grey_opening, uniform_filter

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import Terrain
from geoloc_ros.maps.elevation import read_terrain
from geoloc_ros.maps.georeference import parse_crs
from geoloc_ros.maps.raster import georeferenced, place_of, reading
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.heights import HeightField

FINEST_M = 0.5  # the cell of the finest heights that are rendered
_WIDEST_M = 40.0  # anything wider that stands up is taken for a hill


def read_surface(path: Path, ground: Ground, crs: str | None) -> tuple[Terrain, HeightField]:
    """The bare earth, which is the ground's own if it has one, and the heights above it: 0 beyond the model."""
    given = parse_crs(crs) if crs else None
    with reading(path), georeferenced(path, given) as dataset:
        outline = place_of(path, dataset, given).outline(ground.frame)
    half = np.array(ground.grid.shape) * ground.grid.gsd_m / 2
    low = np.maximum(outline.min(0), ground.grid.centre - half)
    high = np.minimum(outline.max(0), ground.grid.centre + half)
    if not (high - low > 2 * FINEST_M).all():
        raise InputError(f"{path} covers none of the imagery. Give a surface model of this area.")
    rows, columns = ((high - low) / FINEST_M).astype(int).tolist()
    try:
        grid = Grid(float(high[0]), float(low[1]), FINEST_M, rows, columns)
        model = read_terrain(path, ground.frame, grid, outline.mean(0, keepdims=True), given)
    except InputError as error:
        raise InputError(str(error).replace("--dem", "--surface")) from None
    assert model.grid is not None and model.heights is not None
    terrain = ground.terrain if ground.terrain.known else Terrain(model.grid, _bare(model.heights, model.grid.gsd_m))
    above = model.heights - HeightField.of_terrain(terrain).on(model.grid)
    return terrain, HeightField.of(model.grid.window(-1, -1, *np.add(above.shape, 2)), np.pad(above, 1))


def _bare(heights: Array, cell_m: float) -> Array:
    """A morphological opening, smoothed. It keeps a slope, and takes off a hilltop's last metres."""
    side = round(_WIDEST_M / cell_m / 2) * 2 + 1
    opened = grey_opening(np.pad(heights, side, "edge"), side)
    return np.asarray(uniform_filter(opened, side // 4 * 2 + 1)[side:-side, side:-side])

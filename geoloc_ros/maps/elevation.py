"""An elevation model, in any format, units and coordinate system, as heights above sea level on the local plane."""

from pathlib import Path

import cv2
import numpy as np
import pyproj
import rasterio
from rasterio.enums import ColorInterp
from rasterio.fill import fillnodata
from rasterio.windows import Window
from scipy.ndimage import distance_transform_edt, map_coordinates, uniform_filter

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.geoid import undulation_m
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import Terrain
from geoloc_ros.maps.georeference import Georeference, lattice
from geoloc_ros.maps.raster import georeferenced, place_of, reading

_MAX_SIDE = 2048  # cells: 16 MB in flight, and 5 m apart on 100 km²
_LAND_M = (-450, 8900)  # the Dead Sea's shore and Everest; anything else is nodata that was not declared
_MIN_COVER = 0.8  # of the imagery. The edge's heights carry on over a margin, but cannot stand in for more
_FILL_CELLS = 50  # holes are interpolated this far in, and level beyond
_GEOID_KNOTS = 64  # each way: the geoid changes by centimetres between them
_METRES_PER = {
    **dict.fromkeys(("m", "metre", "metres", "meter", "meters"), 1.0),
    **dict.fromkeys(("ft", "foot", "feet", "international foot"), 0.3048),
    **dict.fromkeys(("us survey foot", "us survey feet", "ftus", "us-ft", "foot_us"), 1200 / 3937),
    "cm": 0.01,
}


def read_terrain(
    path: Path, frame: LocalFrame, grid: Grid, needed: Array | None = None, crs: pyproj.CRS | None = None
) -> Terrain:
    """The terrain under `grid`, as finely as the model has it, but no finer than `grid`.

    `needed` (N, 2), as (north, east), samples the ground that must be covered, if not all of the grid.
    `crs` is for a file that names none.
    """
    with reading(path), georeferenced(path, crs) as dataset:
        if len(set(dataset.indexes)) - (ColorInterp.alpha in dataset.colorinterp) != 1 or dataset.dtypes[0] == "uint8":
            raise InputError(
                f"{path} is a picture, not an elevation model. Give --dem a raster with one band of heights."
            )
        place = place_of(path, dataset, crs)
        coarse = grid.coarser(max(int(place.pixel_m.min() / grid.gsd_m / 2), -(-max(grid.shape) // _MAX_SIDE), 1))
        ground = lattice(coarse, np.arange(coarse.rows), np.arange(coarse.columns))
        pixels = place.to_pixels(ground, frame)
        wanted = pixels if needed is None else place.to_pixels(needed, frame)
        cover = ((wanted >= 0) & (wanted <= place.shape[::-1])).all(-1).mean()
        if cover < _MIN_COVER:
            raise InputError(f"{path} covers {cover:.0%} of the imagery. Give an elevation model of the whole area.")
        heights = _sample(dataset, pixels, coarse.gsd_m / place.pixel_m.max(), _metres_per_unit(dataset, place))
    return Terrain(coarse, (heights - _sea_level_m(place, frame, ground)).astype(np.float32))


def _sample(dataset: rasterio.DatasetReader, pixels: Array, ratio: float, unit_m: float) -> Array:
    """Metres at (rows, columns, 2) pixels that lie `ratio` apart."""
    size = np.array(dataset.shape[::-1])
    low = np.clip(np.floor(pixels.min((0, 1))) - 2, 0, size - 1).astype(int)
    span = np.clip(np.ceil(pixels.max((0, 1))) + 2, low + 1, size).astype(int) - low
    # Sampled, then averaged here, since GDAL would average undeclared nodata into its neighbours.
    step = max(int(ratio), 1)
    count = -(-span // step)
    values = dataset.read(1, window=Window(*low, *span), out_shape=tuple(count[::-1]), masked=True)
    heights = (values.astype(np.float32).filled(np.nan) * dataset.scales[0] + dataset.offsets[0]) * unit_m
    known = (heights > _LAND_M[0]) & (heights < _LAND_M[1])
    if not known.any():
        raise InputError(f"{dataset.name} has no heights under the imagery. Give an elevation model of this area.")
    if not known.all():
        heights = fillnodata(np.where(known, heights, np.nan), known, _FILL_CELLS)
        heights = heights[tuple(distance_transform_edt(np.isnan(heights), return_distances=False, return_indices=True))]
    if step > 1:
        heights = uniform_filter(heights, 3, mode="nearest")
    at = (pixels - low) * count / span - 0.5
    return np.asarray(map_coordinates(heights, [at[..., 1], at[..., 0]], order=1, mode="nearest"))


def _metres_per_unit(dataset: rasterio.DatasetReader, place: Georeference) -> float:
    axes, unit = place.crs.axis_info, (dataset.units[0] or "").strip().lower()
    if unit in _METRES_PER:
        return _METRES_PER[unit]
    if len(axes) == 3:
        return axes[2].unit_conversion_factor
    if unit or (place.crs.is_projected and axes[0].unit_conversion_factor != 1):
        raise InputError(
            f"{place.name} does not say whether its heights are in metres or feet. "
            "Say which, with gdal_edit -units m or gdal_edit -units ft."
        )
    return 1.0


def _sea_level_m(place: Georeference, frame: LocalFrame, ground: Array) -> Array | float:
    """Sea level in the model's heights. National datums and other geoids are within about 2 m of EGM96."""
    if len(place.crs.axis_info) < 3 or "ellipsoidal" not in place.crs.axis_info[2].name.lower():
        return 0.0
    knots = ground[:: len(ground) // _GEOID_KNOTS + 1, :: ground.shape[1] // _GEOID_KNOTS + 1]
    undulations = np.vectorize(undulation_m)(*frame.to_geodetic(knots[..., 0], knots[..., 1]))
    if np.isnan(undulations).any():
        raise InputError(
            f"{place.name} has heights above the ellipsoid, and the EGM96 geoid is missing. Install proj-data."
        )
    return np.asarray(cv2.resize(undulations, ground.shape[1::-1]))

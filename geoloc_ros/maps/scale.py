"""The scale of a map for a planned height, and the imagery that cannot serve there."""

import math
from dataclasses import replace

from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.imagery import Imagery

LEVELS = 5
HEIGHT_RANGE_M = (10.0, 20_000.0)
MAX_PIXELS = 8e9  # of imagery at level 0: 2,000 km² at 0.5 m
_PIXELS_PER_HEIGHT = 200  # matching uses no finer detail
_MIN_PIXELS_PER_HEIGHT = 50  # a 70° lens then spans 70 map pixels, about what one feature cell draws on


def check_height(height_m: float) -> None:
    low, high = HEIGHT_RANGE_M
    if not low <= height_m <= high:
        raise InputError(f"A height of {height_m:g} m is out of range. Give --height from {low:.0f} to {high:.0f} m.")


def finest_useful_m(height_m: float) -> float:
    return height_m / _PIXELS_PER_HEIGHT


def plan_grid(imagery: Imagery, height_m: float) -> Grid:
    """Level 0. The checks that read no pixels come first."""
    coarsest = max(imagery.sources, key=lambda source: source.place.pixel_m.max())
    lowest_m = math.ceil(imagery.coarsest_gsd_m * _MIN_PIXELS_PER_HEIGHT * 0.999)  # projections stretch a round size
    if height_m < lowest_m:
        higher = f", or fly higher and give --height {lowest_m} or more" if lowest_m <= HEIGHT_RANGE_M[1] else ""
        raise InputError(
            f"{coarsest.place.name} is too coarse for a height of {height_m:g} m: its pixels are "
            f"{imagery.coarsest_gsd_m:,.2f} m wide. Use imagery of {height_m / _MIN_PIXELS_PER_HEIGHT:.2f} m "
            f"or finer{higher}."
        )
    grid = imagery.grid(max(round(imagery.gsd_m, 6), finest_useful_m(height_m)))
    if imagery.pixels(grid.gsd_m) > MAX_PIXELS:
        raise InputError(
            f"The map would have {imagery.pixels(grid.gsd_m) / 1e9:.0f} billion pixels, and the limit is "
            f"{MAX_PIXELS / 1e9:.0f} billion. Give a smaller area, or a greater --height."
        )
    if imagery.area_m2 == 0:
        raise InputError("The imagery is all masked or blank. Check it in a GIS, and export it again.")
    across_m = min(grid.shape) * grid.gsd_m
    if across_m < height_m or imagery.area_m2 < height_m**2 / 2:
        raise InputError(
            f"The imagery is {min(across_m, math.sqrt(imagery.area_m2)):.0f} m across, smaller than one view from "
            f"{height_m:g} m. Use imagery that covers the whole route with a margin, or give a lower --height."
        )
    whole = 2**LEVELS
    return replace(grid, rows=-(-grid.rows // whole) * whole, columns=-(-grid.columns // whole) * whole)

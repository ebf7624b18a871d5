"""MAVLink's heights are above sea level, and a NavSatFix's are above the ellipsoid."""

import math
from functools import cache
from pathlib import Path

import pyproj

GRID = Path("/usr/share/proj/egm96_15.gtx")  # EGM96, as MAVROS uses, from the system's proj-data package


@cache
def _lookup(grid: Path) -> pyproj.Transformer | None:
    return pyproj.Transformer.from_pipeline(f"+proj=vgridshift +grids={grid} +multiplier=1") if grid.is_file() else None


def undulation_m(lat: float, lon: float, grid: Path = GRID) -> float:
    """Sea level's height above the WGS84 ellipsoid. NaN without the grid, since 0 would be up to 106 m wrong."""
    lookup = _lookup(grid)
    return math.nan if lookup is None else float(lookup.transform(lon, lat, 0.0)[2])

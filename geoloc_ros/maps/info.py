"""A map in words."""

import numpy as np

from geoloc_ros.maps.manifest import Manifest
from geoloc_ros.maps.map import Map

_NAMED_SOURCES = 3


def summary(area: Map) -> str:
    manifest, grid = area.manifest, area.grid
    north, west = area.frame.to_geodetic(grid.north_m, grid.east_m)
    south, east = area.frame.to_geodetic(grid.north_m - grid.rows * grid.gsd_m, grid.east_m + grid.columns * grid.gsd_m)
    terrain = "none: the ground is taken as flat"
    if area.terrain.grid and area.terrain.heights is not None:
        low, high = np.min(area.terrain.heights), np.max(area.terrain.heights)
        terrain = f"{low:.0f} to {high:.0f} m above sea level, in cells of {area.terrain.grid.gsd_m:.3g} m"
    rows = {
        "Map": f"{area.path} ({sum(entry.size for entry in manifest.files.values()) / 1e6:,.0f} MB, id {area.id})",
        "Centre": f"{area.frame.lat:.6f},{area.frame.lon:.6f}",
        "Corners": f"{north:.6f},{west:.6f} to {south:.6f},{east:.6f}",
        "Extent": f"{grid.columns * grid.gsd_m / 1000:.2f} km east by {grid.rows * grid.gsd_m / 1000:.2f} km north, "
        f"with {manifest.area_m2 / 1e6:,.2f} km² of imagery",
        "Height": f"built for {area.height_m:g} m above the ground",
        "Pixels": f"{grid.gsd_m:.3g} m, from imagery of {area.source_gsd_m:.3g} m",
        "Terrain": terrain,
        "Sources": _sources(manifest),
        "Credit": "; ".join(manifest.credits),
    }
    return "\n".join(f"{name:<8} {_printable(text)}" for name, text in rows.items() if text)


def _sources(manifest: Manifest) -> str:
    more = len(manifest.sources) - _NAMED_SOURCES
    return ", ".join(manifest.sources[:_NAMED_SOURCES]) + (f" and {more:,} more" if more > 0 else "")


def _printable(text: str) -> str:
    """A map may come from anyone, and its names must not steer the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)

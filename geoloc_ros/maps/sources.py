from collections.abc import Sequence
from pathlib import Path

from geoloc_ros.maps.georeference import parse_crs
from geoloc_ros.maps.raster import Raster, Source


def find_sources(paths: Sequence[Path], crs: str | None) -> list[Source]:
    return [Raster(Path(path), parse_crs(crs) if crs else None) for path in paths]

"""The openly licensed imagery that the shipped dense network learns from, split by place."""

from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.vrt import WarpedVRT

from geoloc_ros.arrays import Array
from geoloc_ros.training.dense.fit import Source
from geoloc_ros.training.dense.pairs import Place

_HELD_OUT_CITY = "riverside"
# Each map's weight, and the factor that brings it to about 0.6 m a pixel.
_SINGLE_DATES = {"namie": (1.0, 2.5), "mashiki": (0.7, 4.0), "landquart": (1.3, 1.5), "birgisch": (0.8, 1.5)}


def _read(path: Path, shrink: float = 1.0, grid_of: Path | None = None) -> Array:
    """RGB, black where masked."""
    with (
        rasterio.open(path) as raster,
        rasterio.open(grid_of or path) as grid,
        WarpedVRT(raster, transform=grid.transform, width=grid.width, height=grid.height) as warped,
    ):
        image = np.moveaxis(warped.read([1, 2, 3]), 0, -1).copy()
    return cv2.resize(image, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)


def open_sources(data: Path) -> tuple[list[Source], list[Source]]:
    """Sources to train on, and held-out ones: one city, and the prairie's eastern third."""
    sites = defaultdict(list)
    for path in sorted((data / "imagery" / "naip-years").glob("*.jpg")):
        sites[path.stem.rpartition("_")[0]].append(cv2.imread(str(path))[..., ::-1].copy())
    towns = {site: Place(dates, (0.75, 2.2)) for site, dates in sites.items() if len(dates) > 1}
    paths = sorted((data / "maps").glob("prairie-*.tif"))
    prairie = [_read(path, grid_of=paths[0]) for path in paths]
    split = prairie[0].shape[1] * 2 // 3
    training = [
        Source([place for site, place in towns.items() if not site.startswith(_HELD_OUT_CITY)], 4.5),
        Source([Place([date[:, :split].copy() for date in prairie], (0.5, 2.5))], 1.7),
    ]
    for name, (weight, shrink) in _SINGLE_DATES.items():
        training.append(Source([Place([_read(data / "maps" / f"{name}.tif", shrink)], (0.7, 3.3))], weight))
    held_out = [
        Source([place for site, place in towns.items() if site.startswith(_HELD_OUT_CITY)], 1),
        Source([Place([date[:, split:].copy() for date in prairie], (0.7, 2.0))], 1),
    ]
    return training, held_out

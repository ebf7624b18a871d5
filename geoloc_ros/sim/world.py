"""The built-in world: 800 m of generated countryside, in summer and in winter."""

from functools import cache
from pathlib import Path
from typing import Literal

import rasterio

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.landscape import SIDE_M, landscape
from geoloc_ros.sim.orthophoto import transform
from geoloc_ros.sim.painter import SIDE_PX, Look, Painter

Season = Literal["summer", "winter"]

FRAME = LocalFrame(47.397971, 8.546164)  # where PX4's simulator starts; the land is made up
GSD_M = SIDE_M / SIDE_PX

_LOOKS = {
    "summer": Look(
        seed=1,
        shadow=(-0.4, -0.55),
        crops=[
            (186, 168, 112),
            (172, 152, 104),
            (84, 116, 62),
            (104, 130, 70),
            (66, 98, 58),
            (146, 146, 82),
            (146, 122, 96),
        ],
        grass=(104, 126, 72),
        leaves=(64, 94, 50),
        water=(48, 72, 72),
        wintry=False,
    ),
    "winter": Look(
        seed=2,
        shadow=(0.85, -1.25),
        crops=[(104, 86, 70), (122, 102, 82), (88, 76, 66), (150, 136, 106), (100, 112, 76)],
        grass=(130, 124, 92),
        leaves=(92, 78, 66),
        water=(64, 80, 98),
        wintry=True,
    ),
}


@cache
def paint(season: Season) -> Array:
    """North-up RGB, centred on `FRAME`."""
    return Painter(landscape(), _LOOKS[season]).paint()


def world_ground(season: Season) -> Ground:
    return Ground.of_picture(paint(season), FRAME, GSD_M)


def write_geotiff(path: Path, season: Season) -> None:
    place = {"crs": FRAME.crs, "transform": transform(Grid.around(0, 0, GSD_M, SIDE_PX, SIDE_PX))}
    with rasterio.open(path, "w", "GTiff", SIDE_PX, SIDE_PX, 3, dtype="uint8", tiled=True, **place) as raster:
        raster.write(paint(season).transpose(2, 0, 1))

"""The outside data as maps, grounds and views. Maps are kept under runs/maps, and built again when the code changes."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import rasterio

from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.open import open_flight
from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LatLon, LocalFrame
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import footprint
from geoloc_ros.jobs import write_whole
from geoloc_ros.maps.build import build_map
from geoloc_ros.maps.imagery import Imagery, open_imagery
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.orthophoto import transform
from geoloc_ros.sim.render import Renderer
from geoloc_ros.sim.sensors import Errors, Instruments

RUNS = Path(__file__).resolve().parents[1] / "runs"
SEASON_GSD_M = 0.75  # the pairs have no georeference, and are described as 0.5 to 1 m a pixel
GAP_M = 410.0  # 30 s at 10 m/s, and one view
VIEW_130_M = Camera(640, 480, 492.3, 492.3, 319.5, 239.5)  # from 100 m


def data() -> Path:
    folder = os.environ.get("GEOLOC_DATA")
    if not folder or not Path(folder).is_dir():
        print("Skipped: this benchmark needs the outside data. Set GEOLOC_DATA.")
        sys.exit(0)
    return Path(folder).resolve()


def season_pairs() -> list[str]:
    return sorted(f"season-{path.name[:2]}" for path in (data() / "imagery" / "season-pairs").glob("*_a.jpg"))


def raster(name: str) -> Path:
    """A file under maps/, or one side of a season pair such as season-03-a, and after a + what to do to it."""
    if "+" in name:
        return _altered(*name.split("+"))
    if not name.startswith("season-"):
        return data() / "maps" / f"{name}.tif"
    _, number, side = name.split("-")
    path, folder = RUNS / "seasons" / f"{name}.tif", data() / "imagery" / "season-pairs"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        rgb = cv2.imread(str(folder / f"{number}_{side}.jpg"))[..., ::-1]
        mask = (cv2.imread(str(folder / f"{number}_mask.png"), cv2.IMREAD_GRAYSCALE) > 127) | (side == "a")
        _write(path, rgb, mask, LocalFrame(45, 10), Grid.around(0, 0, SEASON_GSD_M, *mask.shape))
    return path


def _altered(name: str, how: str) -> Path:
    """`gap` blanks a north-south band, `west` keeps the western half, and a number repeats a square that wide."""
    path = RUNS / "altered" / f"{name}+{how}.tif"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        source = imagery(name)
        grid = source.grid(source.gsd_m)
        rgb, mask = source.read(grid)
        east_m = (np.arange(grid.columns) - grid.columns / 2) * grid.gsd_m
        if how.isdigit():
            side, row, column = round(int(how) / grid.gsd_m), grid.rows // 8, grid.columns // 2
            rgb = rgb[row + np.arange(grid.rows) % side][:, column + np.arange(grid.columns) % side]
        else:
            mask = mask & (np.abs(east_m) > GAP_M / 2 if how == "gap" else east_m < 0)
        _write(path, rgb, mask, source.frame, grid)
    return path


def _write(path: Path, rgb: np.ndarray, mask: np.ndarray, frame: LocalFrame, grid: Grid) -> None:
    with rasterio.MemoryFile() as memory:
        with memory.open("GTiff", grid.columns, grid.rows, 3, frame.crs, transform(grid), "uint8") as file:
            file.write(np.moveaxis(rgb, -1, 0))
            file.write_mask(mask)
        write_whole(path, memory.read())  # as several processes may ask for it at once


def area(name: str) -> Map:
    """Built with defaults, but for the planned height where the flights are far from 100 m."""
    height_m = 900 if name.startswith("prairie") else 4800 if name == "mountains" else 100
    dem = data() / "maps" / "mountains-dem.tif" if name == "mountains" else None
    build_map([raster(name)], RUNS / "maps" / name, height_m, dem)
    return Map.open(RUNS / "maps" / name)


@cache
def imagery(name: str) -> Imagery:
    return open_imagery([raster(name)])


def ground(name: str) -> Ground:
    return Ground.of(imagery(name))


def part(whole: Flight, frames: slice) -> Flight:
    indices = range(len(whole.records))[frames]
    return replace(
        whole, records=whole.records[frames], read_images=lambda some: whole.read_images([indices[i] for i in some])
    )


def flight(name: str) -> Flight:
    return open_flight(data() / "flights" / name)


def middle_third(whole: Flight, height_too: bool = True) -> Flight:
    """The same flight with each frame cut to the middle third of its width, and perhaps of its height."""
    camera = whole.camera
    x, y = camera.width // 3, camera.height // 3 * height_too
    cut = replace(camera, width=x, height=y or camera.height, cx=camera.cx - x, cy=camera.cy - y)

    def images(indices):
        return (frame.image[y : y + cut.height, x : 2 * x].copy() for _, frame in whole.frames(indices))

    return Flight(whole.path, cut, whole.records, read_images=images, truth=whole.truth)


def views(name: str, count: int, seed: int = 0) -> Iterator[tuple[Frame, LatLon]]:
    """Stills 130 m wide, at random wherever the imagery holds the whole view, with the simulator's sensor errors."""
    source, rng = imagery(name), np.random.default_rng(seed)
    grid = source.grid(4.0)
    valid = np.pad(source.read(grid)[1], 100)
    render = Renderer(ground(name), VIEW_130_M)
    while count:
        place = grid.to_ground(rng.uniform(0, grid.shape[::-1]))
        attitude = rotation(rng.uniform(0, 360), *rng.normal(0, 3, 2))
        x, y = np.rint(grid.to_pixels(place + footprint(VIEW_130_M, attitude) * 100)).astype(int).T + 100
        if valid[y, x].all():
            count -= 1
            instruments = Instruments(Errors(), int(rng.integers(1 << 30)))
            image = render(np.append(place, -100), attitude)
            frame = Frame(0.0, image, instruments.height(0.0, 100), *instruments.attitude(0.0, attitude))
            yield frame, source.frame.to_geodetic(*place)

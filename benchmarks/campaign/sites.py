"""Where a flight takes place: a square of imagery, turned and mirrored, as it is flown and as it was mapped."""

import os
from collections import defaultdict
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import rasterio
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT

from benchmarks import places
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.sim import world
from geoloc_ros.sim.noise import fractal
from geoloc_ros.sim.orthophoto import transform

FRAME = LocalFrame(45.0, 10.0)  # every site is moved here, as no turned or mirrored one exists anywhere
_SIDE_HEIGHTS, _LEAST_SIDE_M = 8.0, 800.0
_PIXELS_PER_HEIGHT = 250  # a map keeps 200
_PATCHWORK_CROPS, _CROP_GSD_M = 7, 0.6


@dataclass(frozen=True)
class Source:
    """Imagery of one place. With one date, the map's is made up by changing its colours, which is far easier."""

    name: str
    dates: tuple[str, ...]
    lowest_m: float  # of the flights that it suits, by its pixels
    highest_m: float  # and by its extent
    weight: float
    surface: str | None = None


BUILT_IN = Source("world", ("winter", "summer"), 40, 200, 1)


@cache
def sources(built_in: bool) -> list[Source]:
    if built_in:
        return [BUILT_IN]
    prairie = tuple(sorted(path.stem for path in (places.data() / "maps").glob("prairie-*.tif")))
    one_date = {"namie": 350, "mashiki": 200, "landquart": 900, "birgisch": 400, "campus": 350, "town": 150}
    one_date |= {"farm": 150, "paddies": 160, "seneca": 120}
    return [
        BUILT_IN,
        Source("joplin", ("joplin-before", "joplin-after"), 40, 240, 4),
        *(Source(name, (f"{name}-a", f"{name}-b"), 45, 190, 0.5) for name in places.season_pairs()),
        Source("arroio", ("arroio-january", "arroio-march"), 40, 300, 2),
        Source("naip-years", ("first", "last"), 40, 260, 2),
        Source("prairie", prairie, 260, 2000, 4),
        *(Source(name, (name,), 40, highest_m, 0.4) for name, highest_m in one_date.items()),
        Source("hamlet", ("hamlet",), 40, 80, 5, "hamlet-dsm"),
        Source("mountains", ("mountains",), 600, 2000, 1),
    ]


def has_data() -> bool:
    return Path(os.environ.get("GEOLOC_DATA") or "/nonexistent").is_dir()


@dataclass(frozen=True)
class Picture:
    rgb: np.ndarray
    mask: np.ndarray


@dataclass(frozen=True)
class Site:
    """Its pictures lie on `grid`, which is centred on `FRAME`."""

    source: Source
    grid: Grid
    flown: Picture
    mapped: Picture
    surface: np.ndarray | None  # elevations with roofs and trees, NaN where unknown


def draw_site(rng: np.random.Generator, source: Source, height_m: float, side_m: float = 0.0) -> Site:
    dates = [source.dates[index] for index in rng.permutation(len(source.dates))[:2]]
    side_m = max(_SIDE_HEIGHTS * height_m, _LEAST_SIDE_M, side_m)
    grid, layers = _cut(rng, source, dates, side_m, height_m / _PIXELS_PER_HEIGHT)
    turn = _turn(rng, grid.shape)
    pictures = [Picture(turn(rgb), turn(mask.astype(np.uint8) * 255) == 255) for rgb, mask in layers]
    mapped = pictures[1] if len(pictures) > 1 else Picture(_other_date(pictures[0].rgb, rng), pictures[0].mask)
    surface = None
    if source.surface:
        elevations = _read_elevations(places.raster(source.surface), places.imagery(dates[0]).frame, grid)
        surface = np.where(pictures[0].mask, turn(elevations), np.nan)
    return Site(source, Grid.around(0, 0, grid.gsd_m, *mapped.mask.shape), pictures[0], mapped, surface)


def _cut(rng: np.random.Generator, source: Source, dates: list[str], side_m: float, gsd_m: float) -> tuple[Grid, list]:
    """A square of at most this side, and its pixels and mask on each date."""
    if source is BUILT_IN or source.name == "naip-years":
        whole = [world.paint(date) for date in dates] if source is BUILT_IN else _patchwork(rng, dates)
        grid = Grid.around(0, 0, world.GSD_M if source is BUILT_IN else _CROP_GSD_M, *whole[0].shape[:2])
        return grid, [(rgb, np.ones(grid.shape, bool)) for rgb in whole]
    first = places.imagery(dates[0])
    gsd_m, extent = max(gsd_m, first.gsd_m), first.grid(side_m / 40)
    covered = cv2.blur(first.read(extent)[1].astype(np.float32), (40, 40), borderType=cv2.BORDER_CONSTANT)
    centre = extent.to_ground(rng.choice(np.argwhere(covered >= 0.97 * covered.max()))[::-1])
    shape = np.minimum(side_m, np.array(extent.shape) * extent.gsd_m) // gsd_m
    place, grids = first.frame.to_geodetic(*centre), []
    for date in dates:
        grids.append(Grid.around(*places.imagery(date).frame.to_local(*place), gsd_m, *shape.astype(int).tolist()))
    return grids[0], [places.imagery(date).read(grid) for date, grid in zip(dates, grids, strict=True)]


def _patchwork(rng: np.random.Generator, dates: list[str]) -> list[np.ndarray]:
    """Crops of different towns side by side, each in its first year and in its last."""
    years = defaultdict(list)
    for path in sorted((places.data() / "imagery" / "naip-years").glob("*.jpg")):
        years[path.stem.rpartition("_")[0]].append(path)
    dated = [paths for paths in years.values() if len(paths) > 1]
    chosen = rng.permutation(len(dated))[: _PATCHWORK_CROPS**2].reshape(_PATCHWORK_CROPS, -1)
    return [
        np.vstack(
            [
                np.hstack([cv2.imread(str(dated[index][-(date == "last")]))[..., ::-1] for index in row])
                for row in chosen
            ]
        )
        for date in dates
    ]


def _turn(rng: np.random.Generator, shape: tuple[int, int]):
    """A function that turns a picture by one random angle, perhaps mirrored, onto a canvas that holds all of it."""
    angle = rng.uniform(0, 2 * np.pi)
    axes = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * (1, rng.choice([-1, 1]))
    size = np.ceil(np.abs(axes) @ shape[::-1]).astype(int)
    matrix = np.column_stack([axes, (size - 1) / 2 - axes @ (np.array(shape[::-1]) - 1) / 2])

    def turned(image: np.ndarray) -> np.ndarray:
        if image.ndim == 2 and image.dtype == np.uint8:
            return cv2.warpAffine(image, matrix, size.tolist())
        return cv2.warpAffine(image, matrix, size.tolist(), borderMode=cv2.BORDER_REPLICATE)

    return turned


def _other_date(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another camera and season: plants change their brightness, each colour its curve, and patches their light."""
    plants = np.outer(rng.normal(0, 0.8) + rng.normal(0, 0.3, 3), (-0.5, 1, -0.5))
    image = cv2.transform(cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.4, 1.2)), np.eye(3) + plants)
    curves = 255 * (np.arange(256)[:, None] / 255) ** np.exp(rng.normal(0, 0.25) + rng.normal(0, 0.08, 3))
    image = cv2.LUT(image, curves.astype(np.uint8)[None])
    light = cv2.resize((128 + 14 * fractal(rng, 512, 32)).clip(0, 255).astype(np.uint8), rgb.shape[1::-1])
    return cv2.multiply(image, cv2.merge([light] * 3), scale=1 / 128)


def _read_elevations(path: Path, frame: LocalFrame, grid: Grid) -> np.ndarray:
    """NaN where the model has none."""
    place = {"crs": frame.crs, "transform": transform(grid), "width": grid.columns, "height": grid.rows}
    with rasterio.open(path) as file, WarpedVRT(file, resampling=Resampling.bilinear, **place) as warped:
        return warped.read(1, masked=True).astype(np.float32).filled(np.nan)


def write_elevations(path: Path, grid: Grid, heights: np.ndarray) -> Path:
    place = FRAME.crs, transform(grid)
    with rasterio.open(path, "w", "GTiff", grid.columns, grid.rows, 1, *place, "float32", np.nan) as file:
        file.write(heights.astype(np.float32), 1)
    return path

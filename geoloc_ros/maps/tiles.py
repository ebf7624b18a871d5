"""A z/x/y folder of tiles as one source of imagery."""

import math
import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, Literal

import numpy as np
from affine import Affine
from PIL import Image
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat, PositiveInt, ValidationError
from rasterio.windows import Window

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.maps import resample
from geoloc_ros.maps.georeference import EARTH_RADIUS_M, Georeference, parse_crs

DESCRIPTION = "geoloc-tiles.json"
ELEVATION = "elevation.tif"
MAX_TILE_PX = 4096
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF")
_TILE_NAME = re.compile(r"(\d{1,2})/(-?\d{1,10})/(-?\d{1,10})(@2x)?\.(jpe?g|png|webp|tiff?)", re.IGNORECASE)
_CACHED_TILES = 32
_SEAMS = 48  # compared to tell how a folder is numbered
_CLEARLY_SMOOTHER = 0.8  # a true seam differs by about a third as much as a false one

Tiles = dict[tuple[int, int], Path]  # by (column, row)


class Tiling(BaseModel):
    """Tile (0, 0) has its outer corner at (`left`, `top`). Lengths are in the units of `crs`."""

    model_config = ConfigDict(frozen=True)

    crs: str
    left: FiniteFloat
    top: FiniteFloat
    width: FiniteFloat = Field(gt=0)
    height: FiniteFloat = Field(gt=0)
    wrap: PositiveInt | None = None  # columns round the world, if it goes round

    @classmethod
    def web_mercator(cls, zoom: int) -> "Tiling":
        half = math.pi * EARTH_RADIUS_M
        side = 2 * half / 2**zoom
        return cls(crs="EPSG:3857", left=-half, top=half, width=side, height=side, wrap=2**zoom)

    def transform(self, column: float, row: float, size: tuple[int, ...]) -> Affine:
        """Of a raster that starts at this tile, where a tile has `size` pixels as (width, height)."""
        left, top = self.left + column * self.width, self.top - row * self.height
        return Affine(self.width / size[0], 0, left, 0, -self.height / size[1], top)

    def unwrapped(self, tiles: Tiles) -> tuple[Tiles, Array, Array]:
        """The tiles numbered on across the antimeridian, their first (column, row), and how many they span."""
        columns = [column for column, _ in tiles]
        if self.wrap and max(columns) - min(columns) > self.wrap / 2:
            tiles = {(x + self.wrap * (x < self.wrap / 2), y): path for (x, y), path in tiles.items()}
        numbers = np.array(list(tiles))
        return tiles, numbers.min(0), np.ptp(numbers, axis=0) + 1


class Description(BaseModel):
    """What `map fetch` leaves beside its tiles. `source` is a digest of the address, which may hold a key."""

    version: Literal[1] = 1
    source: str
    zoom: int
    tiling: Tiling
    credit: str

    @classmethod
    def read(cls, folder: Path) -> "Description | None":
        path = folder / DESCRIPTION
        try:
            return cls.model_validate_json(path.read_bytes()) if path.is_file() else None
        except ValidationError:
            raise InputError(f"{path} is damaged or of another version. Fetch again into a new folder.") from None


def decode_tile(file: Path | BinaryIO) -> Array | None:
    """uint8 (H, W, 4) with plain alpha, or None if it is no whole image."""
    try:
        with Image.open(file, formats=_FORMATS) as image:
            return np.asarray(image.convert("RGBA")) if max(image.size) <= MAX_TILE_PX else None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None


def find_tiles(folder: Path, zoom: int | None = None) -> tuple[int, Tiles]:
    """The tiles of this zoom, or else of the finest that has any."""
    zooms = sorted((int(path.name) for path in folder.glob("*") if re.fullmatch(r"\d{1,2}", path.name)), reverse=True)
    for level in zooms if zoom is None else [zoom]:
        paths = sorted(path for name in {f"{level}", f"{level:02}"} for path in folder.glob(f"{name}/*/*"))
        names = ((_TILE_NAME.fullmatch("/".join(path.parts[-3:])), path) for path in paths)
        if tiles := {(int(name[2]), int(name[3])): path for name, path in names if name}:
            return level, tiles
    return 0, {}


class TileFolder:
    def __init__(self, folder: Path, zoom: int, tiles: Tiles, description: Description | None) -> None:
        self.files = list(tiles.values())
        self.credit = description.credit if description else ""
        self._load = lru_cache(_CACHED_TILES)(_load)
        self._shape = self._load(self.files[0]).shape[:2]
        tiling = description.tiling if description else Tiling.web_mercator(zoom)
        tiles, first, span = tiling.unwrapped(tiles if description else _renumbered(folder, zoom, tiles))
        self._tiles = {(x - int(first[0]), y - int(first[1])): path for (x, y), path in tiles.items()}
        self.pixels = len(tiles) * math.prod(self._shape)
        rows, columns = (span[::-1] * self._shape).tolist()
        transform = tiling.transform(first[0], first[1], self._shape[::-1])
        self.place = Georeference(str(folder), parse_crs(tiling.crs), transform, (rows, columns))

    def holds(self, window: Window) -> bool:
        return bool(self._within(window))

    def read(self, window: Window, shape: tuple[int, int], sample: bool = False) -> tuple[Array, Array]:
        """Tile by tile, since the window may be far larger than memory."""
        starts, sizes = (window.row_off, window.col_off), (window.height, window.width)
        total: Array = np.zeros((*shape, 4), np.uint8 if shape == sizes else np.float32)
        for column, row in self._within(window):
            rgba, place = self._tile(column, row), []
            for axis, number in enumerate((row, column)):
                at = number * self._shape[axis] - starts[axis]
                low, high = max(-at, 0), min(self._shape[axis], sizes[axis] - at)
                rgba = rgba[:, low:high] if axis else rgba[low:high]
                cells = np.arange(at + low, at + high) * shape[axis] // sizes[axis]
                place.append(slice(cells[0], cells[-1] + 1))
                if shape != sizes:
                    rgba = np.add.reduceat(rgba, np.unique(cells, return_index=True)[1], axis, np.float32)
            total[tuple(place)] += rgba
        if shape == sizes:
            return resample.split(total)
        down, across = (
            np.diff(-(-np.arange(count + 1) * size // count)) for count, size in zip(shape, sizes, strict=True)
        )
        return resample.split(total / np.outer(down, across).astype(np.float32)[..., None])

    def _within(self, window: Window) -> list[tuple[int, int]]:
        spans = zip(window.toranges(), self._shape, strict=True)
        rows, columns = (range(int(first // side), math.ceil(last / side)) for (first, last), side in spans)
        if len(rows) * len(columns) > len(self._tiles):
            return [(column, row) for column, row in self._tiles if column in columns and row in rows]
        return [(column, row) for row in rows for column in columns if (column, row) in self._tiles]

    def _tile(self, column: int, row: int) -> Array:
        rgba = self._load(self._tiles[column, row])
        if rgba.shape[:2] != self._shape:
            raise InputError(f"{self._tiles[column, row]} differs in size from {self.files[0]}. Remove the odd one.")
        return rgba


def _load(path: Path) -> Array:
    rgba = decode_tile(path)
    if rgba is None:
        raise InputError(f"{path} is damaged or is not an image. Delete it, and fetch or export it again.")
    return resample.join(rgba[..., :3].copy(), rgba[..., 3] > 127)


def _renumbered(folder: Path, zoom: int, tiles: Tiles) -> Tiles:
    """As XYZ numbers them. Nothing in a folder says which of three orders it uses, so see which fits together."""
    count = 2**zoom
    settings = folder / "tilemapresource.xml"  # gdal2tiles writes it
    other_profile = settings.is_file() and re.search(rb'profile="(geodetic|raster)"', settings.read_bytes())
    if other_profile or not all(0 <= number < count for place in tiles for number in place):
        raise InputError(f"{folder} is not tiled in Web Mercator. Give the raster that the tiles were cut from.")
    orders: list[Callable[[int, int], tuple[int, int]]] = [
        lambda a, b: (a, b),
        lambda a, b: (a, count - 1 - b),  # TMS, the default of gdal2tiles, counts rows from the south
        lambda a, b: (b, a),  # z/y/x, as ArcGIS and WMTS addresses have it
    ]
    pairs = [(path, tiles[a, b + 1]) for (a, b), path in tiles.items() if (a, b + 1) in tiles]
    steps = np.zeros(len(orders))
    for pair in pairs[:: len(pairs) // _SEAMS + 1]:
        one, after = (_load(path).astype(np.int16) for path in pair)
        if one.shape == after.shape:
            seams = [one[-1] - after[0], one[0] - after[-1], one[:, -1] - after[:, 0]]
            steps += [np.abs(seam).mean() for seam in seams]
    best, second = np.argsort(steps)[:2]
    if not steps[best] < _CLEARLY_SMOOTHER * steps[second]:
        raise InputError(
            f"The tiles in {folder} are too few or too plain to show whether they are numbered as XYZ, TMS or z/y/x. "
            "Give a larger area, or export it as MBTiles or a GeoTIFF."
        )
    return {orders[best](*place): path for place, path in tiles.items()}

"""One georeferenced image, in any format that GDAL reads."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
import pyproj
import rasterio
from affine import Affine
from rasterio._err import CPLE_BaseError
from rasterio.enums import ColorInterp, MaskFlags, Resampling
from rasterio.errors import RasterioError
from rasterio.vrt import WarpedVRT
from rasterio.windows import Window, intersect

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.maps.georeference import Georeference

_GDAL_CACHE_BYTES = 128 << 20  # its default, a twentieth of the machine's memory, fills as the area grows
_OPEN_FILES = 32
_CLEAR = 15  # alpha up to this is transparent. It is low because a near-infrared band is often marked as alpha
_SMOOTH = 0.1  # curvature over spread, in a thumbnail: 0.05 to 0.07 in four terrain models, over 0.2 in eight photos
_RGB = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


class Source(Protocol):
    """A raster or a folder of tiles."""

    place: Georeference
    files: list[Path]
    credit: str
    pixels: int  # that it stores

    def holds(self, window: Window) -> bool:
        """False if it surely has no imagery in a window, which may reach past it. Nothing is read to tell."""

    def read(self, window: Window, shape: tuple[int, int], sample: bool = False) -> tuple[Array, Array]:
        """A window inside it, averaged or sampled down to `shape`: (*shape, 3) of any type, and a bool mask."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Bounds GDAL's cache, and turns its failures into words."""
    try:
        with (
            rasterio.Env(GDAL_CACHEMAX=_GDAL_CACHE_BYTES, GDAL_ERROR_ON_LIBJPEG_WARNING=True),
            warnings.catch_warnings(),
        ):
            warnings.simplefilter("ignore")  # rasterio warns of what is checked here, such as a missing georeference
            yield
    except (RasterioError, CPLE_BaseError, UnicodeError) as error:
        cause = " ".join(str(error.__cause__ or error).split())
        raise InputError(f"{path} is damaged or is not a raster ({cause}). Copy or export it again.") from None


def georeferenced(path: Path, crs: pyproj.CRS | None = None) -> rasterio.DatasetReader | WarpedVRT:
    """The dataset, laid on a regular grid if it has only control points."""
    dataset = rasterio.open(path)
    points, points_crs = dataset.gcps
    if points and dataset.transform.is_identity and (points_crs or crs):
        alpha = ColorInterp.alpha in dataset.colorinterp or dataset.nodata is not None
        paletted = dataset.colorinterp[0] == ColorInterp.palette
        resampling = Resampling.nearest if paletted else Resampling.cubic
        return WarpedVRT(dataset, src_crs=points_crs or crs, resampling=resampling, add_alpha=not alpha, tolerance=0.01)
    return dataset


def place_of(path: Path, dataset: rasterio.DatasetReader, crs: pyproj.CRS | None) -> Georeference:
    """`crs` is for a file that names none."""
    if dataset.transform.is_identity:
        raise InputError(f"{path} has no georeference. Export it as a GeoTIFF, or put its world file beside it.")
    crs = pyproj.CRS(dataset.crs.to_wkt()) if dataset.crs else crs
    if crs is None:
        raise InputError(f"{path} does not name its coordinate system. Give it, for example with --crs EPSG:32633.")
    return Georeference(str(path), crs, dataset.transform, dataset.shape)


class Raster:
    """`corners`, as (north lat, west lon, south lat, east lon), places an image that has no georeference."""

    def __init__(self, path: Path, crs: pyproj.CRS | None = None, corners: tuple[float, ...] | None = None) -> None:
        self.path, self.crs = path, crs
        with reading(path):
            dataset = _dataset(self)
            if not dataset.count:
                raise InputError(f"{path} holds several rasters or none. Export the imagery as a GeoTIFF.")
            if corners:
                north, west, south, east = corners
                scale = ((east - west) % 360 / dataset.width, (south - north) / dataset.height)
                transform = Affine(scale[0], 0, west, 0, scale[1], north)
                self.place = Georeference(str(path), pyproj.CRS("EPSG:4326"), transform, dataset.shape)
            else:
                self.place = place_of(path, dataset, crs)
            self.files = [path, *map(Path, dataset.files)]
            self.pixels: int = dataset.width * dataset.height
            tags = dataset.tags()
            self.credit: str = tags.get("TIFFTAG_COPYRIGHT") or tags.get("attribution", "")
            self._bands = _colour_bands(path, dataset)
            self._palette = _palette(dataset)

    def holds(self, window: Window) -> bool:
        return bool(intersect(window, Window(0, 0, *self.place.shape[::-1])))

    def read(self, window: Window, shape: tuple[int, int], sample: bool = False) -> tuple[Array, Array]:
        with reading(self.path):
            dataset = _dataset(self)
            how = Resampling.nearest if sample or self._palette is not None else Resampling.average
            size = (len(self._bands), *shape)
            bands = dataset.read(self._bands, window=window, out_shape=size, resampling=how)
            mask = np.ones(shape, bool)
            if not {MaskFlags.all_valid, MaskFlags.alpha} & set(dataset.mask_flag_enums[self._bands[0] - 1]):
                # Nodata hides a pixel only if all its bands have it: a shadow may well have no red.
                mask = dataset.read_masks(self._bands, window=window, out_shape=size, resampling=how).max(0) > 127
            if ColorInterp.alpha in dataset.colorinterp:
                alpha = dataset.colorinterp.index(ColorInterp.alpha) + 1
                mask &= dataset.read(alpha, window=window, out_shape=shape) > _CLEAR
        if self._palette is not None:
            rgba = self._palette[bands[0]]
            return np.ascontiguousarray(rgba[..., :3]), mask & (rgba[..., 3] > 0)
        if bands.dtype.kind == "f":
            mask &= np.isfinite(bands).all(0)
            bands = np.where(mask, bands, 0)
        return np.stack([bands[index % len(bands)] for index in range(3)], -1), mask


@lru_cache(_OPEN_FILES)
def _dataset(raster: Raster) -> rasterio.DatasetReader:
    """A folder may hold more rasters than a process may open."""
    return georeferenced(raster.path, raster.crs)


def _colour_bands(path: Path, dataset: rasterio.DatasetReader) -> list[int]:
    meanings = list(dataset.colorinterp)
    if all(colour in meanings for colour in _RGB):
        return [meanings.index(colour) + 1 for colour in _RGB]
    bands = [band for band, meaning in enumerate(meanings, 1) if meaning != ColorInterp.alpha]
    if len(bands) >= 3:
        return bands[:3]
    if dataset.dtypes[0] != "uint8" and (dataset.dtypes[0] != "uint16" or dataset.units[0] or _smooth(dataset)):
        raise InputError(
            f"{path} is an elevation model, to judge by its one band of {dataset.dtypes[0]}. Give it with --dem, "
            "beside an orthophoto. If it is a photograph, convert it with gdal_translate -ot Byte -scale."
        )
    return bands[:1]


def _smooth(dataset: rasterio.DatasetReader) -> bool:
    """16 bits hold both panchromatic photographs and heights."""
    values = dataset.read(1, out_shape=tuple(np.minimum(dataset.shape, 256)), masked=True).astype(float)
    return values.count() > 0 and bool(np.abs(np.ma.diff(values, 2)).mean() < _SMOOTH * values.std())


def _palette(dataset: rasterio.DatasetReader) -> Array | None:
    if dataset.colorinterp[0] != ColorInterp.palette:
        return None
    colours = dataset.colormap(1)
    palette = np.zeros((np.iinfo(dataset.dtypes[0]).max + 1, 4), np.uint8)
    palette[list(colours)] = list(colours.values())
    return palette

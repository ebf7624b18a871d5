"""Finds the imagery in the files and folders that a user names."""

from collections.abc import Sequence
from pathlib import Path

import pyproj

from geoloc_ros.errors import InputError
from geoloc_ros.maps.georeference import parse_crs
from geoloc_ros.maps.raster import Raster, Source
from geoloc_ros.maps.tiles import ELEVATION, Description, TileFolder, find_tiles
from geoloc_ros.tables import Table

MAX_RASTERS = 20_000
_SUFFIXES = {".tif", ".tiff", ".jp2", ".j2k", ".jpg", ".jpeg", ".png", ".webp", ".img", ".vrt", ".mbtiles"}
_CORNERS = ("top_left_lat", "top_left_lon", "bottom_right_lat")
_EAST = ("bottom_right_long", "bottom_right_lon")  # wildnav spells it the first way


def find_sources(paths: Sequence[Path], crs: str | None, dem: Path | None = None) -> list[Source]:
    """`crs` is for files that name none. `dem` is passed over in folders."""
    assumed = parse_crs(crs) if crs else None
    sources: list[Source] = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(f"There is no file or folder {path}. Check the name.")
        if path.is_dir():
            sources += _in_folder(path, assumed, dem)
        else:
            sources += _in_table(path) if path.suffix.lower() == ".csv" else [Raster(path, assumed)]
    if not sources:
        raise InputError("No imagery was given. Name a raster, or a folder of rasters or tiles.")
    if assumed and not any(source.place.crs.to_2d().equals(assumed, ignore_axis_order=True) for source in sources):
        place = sources[0].place
        raise InputError(
            f"{place.name} says that it is in {place.crs.name!r}, and --crs says {assumed.name!r}. "
            "Leave --crs out, or correct the file with gdal_edit -a_srs."
        )
    return sources


def fetched_elevation(paths: Sequence[Path]) -> Path | None:
    """The elevation model that `map fetch` left in one of these folders."""
    models = (Path(path, ELEVATION) for path in paths if Description.read(Path(path)))
    return next(filter(Path.is_file, models), None)


def _in_folder(folder: Path, crs: pyproj.CRS | None, dem: Path | None) -> Sequence[Source]:
    description = Description.read(folder)
    zoom, tiles = find_tiles(folder, description.zoom if description else None)
    if tiles:
        return [TileFolder(folder, zoom, tiles, description)]
    for table in sorted(folder.glob("[!.]*.[cC][sS][vV]")):
        with table.open("rb") as file:
            if b"bottom_right_lat" in file.read(4096).lower().replace(b" ", b"_"):
                return _in_table(table)

    paths: list[Path] = []
    for path in folder.rglob("[!.]*"):
        if path.suffix.lower() in _SUFFIXES and path.is_file() and not (dem and path.samefile(dem)):
            paths.append(path)
            _check_count(folder, len(paths))
    if not paths:
        raise InputError(f"{folder} holds no rasters or z/x/y tiles. Name the folder that does, or a GeoTIFF.")
    mosaics = [Raster(path, crs) for path in sorted(paths) if path.suffix.lower() == ".vrt"]
    listed = {path.resolve() for mosaic in mosaics for path in mosaic.files}
    return mosaics + [Raster(path, crs) for path in sorted(paths) if path.resolve() not in listed]


def _in_table(path: Path) -> list[Source]:
    """wildnav's table of images, each with its north-west and south-east corners."""
    table = Table(path, ("filename", *_CORNERS), _EAST)
    _check_count(path, len(table.lines))
    columns = [table.numbers(name) for name in (*_CORNERS, _EAST[_EAST[0] in table.missing])]
    sources: list[Source] = []
    for row, (name, north, west, south, east) in enumerate(zip(table.texts("filename"), *columns, strict=True)):
        if None in (north, west, south, east) or not (-90 < south < north < 90 and 0 < (east - west) % 360 < 180):
            raise table.fault(row, "give the latitude and longitude of the north-west corner, then the south-east.")
        image = path.parent / name.replace("\\", "/")
        if not image.is_file():
            raise table.fault(row, f"there is no image {name!r}. Put it beside the table.")
        sources.append(Raster(image, corners=(north, west, south, east)))
    if not sources:
        raise InputError(f"{path} lists no images. Add a row for each.")
    return sources


def _check_count(where: Path, count: int) -> None:
    if count > MAX_RASTERS:
        raise InputError(f"{where} holds more than the limit of {MAX_RASTERS:,} rasters. Give only the flight's area.")

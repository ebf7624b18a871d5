"""Fills a folder with tiles and an elevation model, ready for `map build`."""

import hashlib
import io
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import rasterio
from PIL import Image
from rasterio.windows import Window

from geoloc_ros.errors import InputError
from geoloc_ros.jobs import write_whole
from geoloc_ros.maps.fetch.client import Client, host
from geoloc_ros.maps.fetch.presets import Provider
from geoloc_ros.maps.fetch.region import Region
from geoloc_ros.maps.fetch.services import Level, levels
from geoloc_ros.maps.tiles import DESCRIPTION, ELEVATION, Description, decode_tile, find_tiles

_CONNECTIONS = 4
_COARSER = 1.25  # a level this much coarser than asked for will do, since the next costs four times as much
_ELEVATION_M = 20.0  # worldwide models hold nothing finer
_ELEVATION_PER_PIXEL = 4
_JPEG_BYTES_PER_PIXEL = 0.35
_GIVE_UP = 200  # tiles outward from the middle, after which a service that has sent none has none
_DEEPEST_M = -11_100  # the ocean's floor: lower values are another encoding
_SUFFIXES = {"JPEG": "jpg", "MPO": "jpg", "PNG": "png", "WEBP": "webp", "TIFF": "tif"}


@dataclass(frozen=True)
class _Layer:
    """One service's tiles, and the folder that they go to."""

    provider: Provider
    level: Level
    tiles: list[tuple[int, int]]
    folder: Path

    def missing(self) -> list[tuple[int, int]]:
        there = find_tiles(self.folder, self.level.zoom)[1]
        return [tile for tile in self.tiles if tile not in there]


class Download:
    """Plans a download. Nothing is written, and no tile is asked for, before `run`."""

    def __init__(
        self, region: Region, gsd_m: float, imagery: Provider, elevation: Provider | None, out: Path, client: Client
    ) -> None:
        self._out, self._client = out, client
        self._imagery = self._layer(region, gsd_m, imagery, out)
        level = self._imagery.level
        self.gsd_m = region.pixel_m(level)
        credit = "; ".join(provider.credit for provider in (imagery, elevation) if provider and provider.credit)
        self._description = Description(source=_digest(imagery), zoom=level.zoom, tiling=level.tiling, credit=credit)
        self._check_folder()
        self._elevation = None
        if elevation:
            # Whole tiles of imagery reach past the region.
            wider = replace(region, reach_m=region.reach_m + self.gsd_m * math.hypot(*level.size))
            cell_m = max(_ELEVATION_M, _ELEVATION_PER_PIXEL * self.gsd_m)
            self._elevation = self._layer(wider, cell_m, elevation, out / f"elevation-{_digest(elevation)}")

    def __str__(self) -> str:
        lines, count = [], 0
        for name, layer in self._layers().items():
            missing = len(layer.missing())
            size_mb = missing * math.prod(layer.level.size) * _JPEG_BYTES_PER_PIXEL / 1e6
            what = f"about {size_mb:,.1f} MB at {self.gsd_m:.2f} m a pixel" if layer is self._imagery else "a few MB"
            lines.append(f"{name}: {missing:,} of {len(layer.tiles):,} tiles from {host(layer.provider.url)}, {what}")
            count += missing
        lines.append(f"Time: at least {count / self._client.rate_hz / 60:,.1f} minutes")
        return "\n".join(lines + [f"Credit: {self._description.credit}"] * bool(self._description.credit))

    def run(self, progress: Callable[[str, int, int], None]) -> int:
        """Fetch what is not there yet. Returns how many tiles of imagery the service does not have."""
        self._out.mkdir(parents=True, exist_ok=True)
        write_whole(self._out / DESCRIPTION, self._description.model_dump_json(indent=1).encode())
        for name, layer in self._layers().items():
            self._fetch(layer, partial(progress, name))
        if self._elevation:
            _write_elevation(self._elevation, self._out / ELEVATION)
        return len(self._imagery.missing())

    def _layers(self) -> dict[str, _Layer]:
        return {"Imagery": self._imagery} | ({"Elevation": self._elevation} if self._elevation else {})

    def _layer(self, region: Region, gsd_m: float, provider: Provider, folder: Path) -> _Layer:
        offered = sorted(levels(provider, self._client), key=lambda level: -level.tiling.width / level.size[0])
        if not offered:
            raise InputError(f"{host(provider.url)} serves that layer at no scale. Choose another with --layer.")
        wanted_m = _COARSER * max(gsd_m, provider.finest_m)
        unit_m = region.pixel_m(offered[-1]) * offered[-1].size[0] / offered[-1].tiling.width
        level = next((each for each in offered if each.tiling.width / each.size[0] * unit_m <= wanted_m), offered[-1])
        return _Layer(provider, level, region.tiles(level), folder)

    def _check_folder(self) -> None:
        earlier = Description.read(self._out)
        if earlier is None and (self._out.is_file() or any(self._out.glob("[!.]*"))):
            raise InputError(f"{self._out} exists and is not a download, so it was left alone. Give -o a new folder.")
        same = earlier and (earlier.source, earlier.tiling) == (self._description.source, self._description.tiling)
        if earlier and not same and find_tiles(self._out)[1]:
            raise InputError(f"{self._out} holds tiles of another source or scale. Give -o a new folder.")

    def _fetch(self, layer: _Layer, progress: Callable[[int, int], None]) -> None:
        missing, total = layer.missing(), len(layer.tiles)
        found = before = total - len(missing)
        with ThreadPoolExecutor(_CONNECTIONS) as pool:
            try:
                for asked, got in enumerate(pool.map(partial(self._fetch_tile, layer), missing), 1):
                    found += got
                    progress(before + asked, total)
                    if asked >= _GIVE_UP and not found:
                        break
                if not found:
                    raise InputError(
                        f"{host(layer.provider.url)} has no tiles of this area at zoom {layer.level.zoom}. Check the "
                        "address and that latitude comes first, or ask for coarser tiles with --resolution."
                    )
            except BaseException:
                self._client.stopped.set()
                pool.shutdown(cancel_futures=True)
                raise

    def _fetch_tile(self, layer: _Layer, tile: tuple[int, int]) -> bool:
        body = self._client.get(layer.level.url(*tile))
        if not body:
            return False
        if decode_tile(io.BytesIO(body)) is None:  # its text is not shown, since servers repeat the key in it
            raise InputError(f"{host(layer.provider.url)} sent something other than an image. Check the layer and key.")
        suffix = _SUFFIXES[str(Image.open(io.BytesIO(body)).format)]
        path = layer.folder / str(layer.level.zoom) / str(tile[0]) / f"{tile[1]}.{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, body)
        return True


def _digest(provider: Provider) -> str:
    """Tells sources apart without showing a key. A password could be guessed from a digest, so it is left out."""
    parts = urlsplit(provider.url)
    return hashlib.sha256(f"{host(provider.url)}{parts.path}{parts.query}{provider.layer}".encode()).hexdigest()[:12]


def _write_elevation(layer: _Layer, path: Path) -> None:
    """Join Terrarium tiles, whose colours are metres above sea level, into one GeoTIFF."""
    tiling = layer.level.tiling
    tiles, first, span = tiling.unwrapped(find_tiles(layer.folder, layer.level.zoom)[1])
    size = Image.open(io.BytesIO(next(iter(tiles.values())).read_bytes())).size
    width, height = (span * size).tolist()
    profile = {"width": width, "height": height, "count": 1, "dtype": "float32", "nodata": np.nan, "crs": tiling.crs}
    profile |= {"transform": tiling.transform(first[0], first[1], size), "tiled": True, "compress": "deflate"}
    with rasterio.MemoryFile() as file:
        with file.open(driver="GTiff", **profile) as model:
            model.units = ["metre"]
            for place, tile in tiles.items():
                rgba = decode_tile(tile) if tile.suffix != ".jpg" else None
                heights = None if rgba is None else rgba[..., :3] @ np.array([256, 1, 1 / 256], np.float32) - 32768
                if heights is None or heights.shape[::-1] != size or not _DEEPEST_M < np.median(heights) < 9000:
                    raise InputError(f"{tile} is not a Terrarium tile. Give --elevation a source in that encoding.")
                model.write(heights, 1, window=Window(*(place - first) * size, *size))
        write_whole(path, file.read())

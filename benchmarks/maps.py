"""What building a map costs at two sizes, and whether the imagery's format moves a position.

    python -m benchmarks.maps scale [--km2 1]
    GEOLOC_DATA=... python -m benchmarks.maps formats

Times are CPU time, summed over threads, with the models' exports already cached.
"""

import argparse
import itertools
import math
import os
import platform
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import cv2
import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform, transform_bounds

from benchmarks.places import data
from geoloc_ros.arrays import Array
from geoloc_ros.flights.open import open_flight
from geoloc_ros.flights.replay import replay
from geoloc_ros.geometry.geodesy import offset_m
from geoloc_ros.maps.build import build_map
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.localizer import Localizer
from geoloc_ros.sim.world import paint

GSD_M = 0.5
ZOOM, TILES = 19, 6  # 360 m across at Namie, with the source's own pixels
WORLD_M = 40075016.68557849


def write_area(path: Path, km2: float) -> Path:
    """The built-in landscape, mirrored on until it fills a square."""
    ground, side = paint("summer").transpose(2, 0, 1), round(math.sqrt(km2) * 1000 / GSD_M)
    rows, columns = (np.pad(np.arange(size), (0, side), "symmetric")[:side] for size in ground.shape[1:])
    place = {"crs": "EPSG:32632", "transform": Affine(GSD_M, 0, 460_000, 0, -GSD_M, 5_250_000)}
    with rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint8", tiled=True, compress="JPEG", **place) as file:
        for top in range(0, side, 256):
            strip = ground[:, rows[top : top + 256]][..., columns]
            file.write(strip, window=((top, top + strip.shape[1]), (0, side)))
    return path


def cost(*arguments: object) -> tuple[float, float]:
    """(CPU seconds, peak MB) of one geoloc command."""
    # The child reads its own peak, since the one that wait4 reports starts from this process's.
    code = "import atexit; atexit.register(lambda: print(open('/proc/self/status').read()))\n"
    code += "from geoloc_ros.cli.main import main; main()"
    before = os.times()
    said = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, check=True
    )
    return sum(os.times()[2:4]) - sum(before[2:4]), int(said.stdout.split("VmHWM:")[1].split()[0]) / 1000


def scale(folder: Path, km2: float) -> None:
    print(f"{platform.processor() or platform.machine()}, Python {platform.python_version()}\n")
    print("| km² | Build, s | Build, peak MB | Map, MB | Info, s | Open, ms | 150 × 150 cached features, µs |")
    print("|---" * 7 + "|")
    build_map([write_area(folder / "warm.tif", 0.02)], folder / "warm")
    for size in (km2, 10 * km2):
        out = folder / f"map-{size}"
        build_s, peak_mb = cost("map", "build", write_area(folder / "area.tif", size), "-o", out)
        area = Map.open(out)
        open_s = min(timeit.repeat("Map.open(out)", number=1, repeat=5, globals={"Map": Map, "out": out}))
        read_s = min(
            timeit.repeat("area.features(0, 100, 100, 150, 150)", number=1, repeat=200, globals={"area": area})
        )
        disk_mb, info_s = sum(entry.size for entry in area.manifest.files.values()) / 1e6, cost("map", "info", out)[0]
        cells = (
            f"{build_s:.1f} | {peak_mb:.0f} | {disk_mb:.0f} | {info_s:.2f} | {open_s * 1e3:.1f} | {read_s * 1e6:.0f}"
        )
        print(f"| {size:g} | {cells} |")


def save_in_formats(source: Path, lat: float, lon: float, folder: Path) -> dict[str, tuple[Path, str | None]]:
    """The ground round a place, as (path, --crs) by format. GDAL and OpenCV write them, in three coordinate systems."""
    tile_m, side = WORLD_M / 2**ZOOM, TILES * 256
    (x,), (y,) = transform("EPSG:4326", "EPSG:3857", [lon], [lat])
    column, row = (round(at / tile_m + 2**ZOOM / 2 - TILES / 2) for at in (x, -y))
    left, top = column * tile_m - WORLD_M / 2, WORLD_M / 2 - row * tile_m
    utm = f"EPSG:{32601 + int((lon + 180) // 6)}"

    def save(name: str, driver: str, crs: str, **options: object) -> tuple[Array, tuple[float, ...]]:
        west, south, east, north = transform_bounds(
            "EPSG:3857", crs, left, top - TILES * tile_m, left + TILES * tile_m, top
        )
        place = Affine((east - west) / side, 0, west, 0, (south - north) / side, north)
        shape = {"crs": crs, "transform": place, "width": side, "height": side}
        with rasterio.open(source) as file, WarpedVRT(file, resampling=Resampling.bilinear, **shape) as warped:
            bands = warped.read([1, 2, 3])
        with rasterio.Env(GDAL_PAM_ENABLED=False), rasterio.MemoryFile() as memory:
            with memory.open(driver="GTiff", count=3, dtype="uint8", **shape) as plain:
                plain.write(bands)
            rasterio.shutil.copy(memory.name, folder / name, driver=driver, **options)
        return np.ascontiguousarray(bands[::-1].transpose(1, 2, 0)), (north, west, south, east)

    save("utm.tif", "COG", utm, compress="JPEG")
    save("world.jpg", "JPEG", utm, worldfile="YES")
    mercator, _ = save("area.mbtiles", "MBTiles", "EPSG:3857", tile_format="JPEG")
    for down, across in np.ndindex(TILES, TILES):
        path = folder / "tiles" / str(ZOOM) / str(column + across) / f"{row + down}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), mercator[down * 256 :, across * 256 :][:256, :256])
    degrees, corners = save("degrees.jp2", "JP2OpenJPEG", "EPSG:4326")
    cv2.imwrite(str(folder / "sat.png"), degrees)
    header = "Filename,Top_left_lat,Top_left_lon,Bottom_right_lat,Bottom_right_long"
    (folder / "map.csv").write_text(f"{header}\nsat.png,{','.join(map(str, corners))}\n")
    return {
        "COG": (folder / "utm.tif", None),
        "JPEG and world file": (folder / "world.jpg", utm),
        "JPEG 2000": (folder / "degrees.jp2", None),
        "MBTiles": (folder / "area.mbtiles", None),
        "Tile folder": (folder / "tiles", None),
        "wildnav table": (folder / "map.csv", None),
    }


def formats(outside: Path, folder: Path) -> float:
    """The farthest apart, in metres, that two formats put one frame of `axes`. Infinite if one is not placed."""
    flight, tracks = open_flight(outside / "flights/axes"), []
    truth = np.array([flight.truth[record.name] for record in flight.records])
    print("| Format | Placed | Worst error, m |\n|---|---|---|")
    for name, (path, crs) in save_in_formats(outside / "maps/namie.tif", *truth.mean(0), folder).items():
        build_map([path], folder / "map", crs=crs)
        results = replay(flight, Localizer(Map.open(folder / "map"), flight.camera), cold=True, previews=False)
        pairs = zip(truth, (result.estimate.position for result in results), strict=True)
        tracks.append(np.array([offset_m(*at, seen.lat, seen.lon) if seen else (np.nan,) * 2 for at, seen in pairs]))
        errors = np.hypot(*tracks[-1].T)
        print(f"| {name} | {np.isfinite(errors).sum()} of {len(errors)} | {errors.max():.2f} |")
    apart = np.max([np.hypot(*(one - other).T) for one, other in itertools.combinations(tracks, 2)])
    return float(apart) if np.isfinite(apart) else math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["scale", "formats"])
    parser.add_argument("--km2", type=float, default=1, help="the smaller area")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "scale":
            scale(Path(folder), arguments.km2)
        else:
            print(f"\nFarthest apart: {formats(data(), Path(folder)):.2f} m")


if __name__ == "__main__":
    main()

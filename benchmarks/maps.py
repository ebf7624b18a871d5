"""What the map commands cost at two sizes, whether the imagery's format moves a position, and flight on 100 km².

    python -m benchmarks.maps scale [--km2 1]
    GEOLOC_DATA=... python -m benchmarks.maps formats
    GEOLOC_DATA=... python -m benchmarks.maps elsewhere
    GEOLOC_DATA=... python -m benchmarks.maps large [--km2 100]

Times are CPU time, summed over threads, with the models' exports already cached. `large` builds its map under
runs/large, which takes 1.5 GB, and uses it again until the models change.
"""

import argparse
import itertools
import math
import os
import subprocess
import sys
import tempfile
import time
import timeit
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.warp import transform, transform_bounds

from benchmarks import places
from benchmarks.stills import TOWN_FALSE_M
from benchmarks.table import hardware, met, one_thread, show
from geoloc_ros.arrays import Array
from geoloc_ros.flights.open import open_flight
from geoloc_ros.flights.replay import replay
from geoloc_ros.flights.score import score
from geoloc_ros.geometry.geodesy import offset_m
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.build import build_map
from geoloc_ros.maps.manifest import MANIFEST
from geoloc_ros.maps.map import Map
from geoloc_ros.onboard.companion import Companion, Setup
from geoloc_ros.resources import resource
from geoloc_ros.sim import orthophoto
from geoloc_ros.sim.world import paint

GSD_M = 0.5
ZOOM, TILES = 19, 6  # 360 m across at Namie, with the source's own pixels
SQUARE_PX = 640
FILLERS = ("namie", "mashiki", "landquart", "birgisch", "joplin-before", "joplin-after", "campus")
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
    return sum(os.times()[2:4]) - sum(before[2:4]), peak_mb(said.stdout)


def peak_mb(status: str) -> float:
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def scale(folder: Path, km2: float) -> None:
    build_map([write_area(folder / "warm.tif", 0.02)], folder / "warm")
    table = []
    for size in (km2, 10 * km2):
        out = folder / f"map-{size}"
        build = cost("map", "build", write_area(folder / "area.tif", size), "-o", out)
        check, info = cost("map", "check", out, "-o", folder / "check.png"), cost("map", "info", out)
        disk_mb = sum(entry.size for entry in Map.open(out).manifest.files.values()) / 1e6
        open_s = min(timeit.repeat(partial(Map.open, out), timer=time.process_time, number=1, repeat=5))
        costs = ("{:.1f} s, {:.0f} MB".format(*each) for each in (build, check, info))
        table.append((f"{size:g}", *costs, f"{disk_mb:.0f} MB", f"{open_s * 1e3:.1f} ms"))
    show(("km²", "`map build`", "`map check`", "`map info`", "On disk", "Opening"), table)
    print(f"\n`geoloc --help`: {cost('--help')[0]:.2f} s")


def write_patchwork(path: Path, km2: float) -> Path:
    """Squares of real imagery, turned and mirrored at random, round the town and with it well off their centre.

    The town is not among them, since a copy of its own bridge would be a second right answer.
    """
    rng, side = np.random.default_rng(0), round(math.sqrt(km2) * 1000 / GSD_M)
    pieces = []
    for name in (*FILLERS, *(f"{pair}-a" for pair in places.season_pairs())):
        rgb, mask = places.imagery(name).read(places.imagery(name).grid(GSD_M))
        room = cv2.distanceTransform(np.pad(mask[::8, ::8], 1).astype(np.uint8), cv2.DIST_L2, 3)[1:-1, 1:-1] * 8
        pieces.append((rgb, np.argwhere(room >= min(SQUARE_PX / math.sqrt(2), room.max()))[:, ::-1] * 8))
    odds = np.sqrt([len(middles) for _, middles in pieces])  # by area, most of it would be one Swiss valley
    grid = Grid.around(0.23 * side * GSD_M, -0.31 * side * GSD_M, GSD_M, side, side)
    place = {"crs": places.imagery("town").frame.crs, "transform": orthophoto.transform(grid)}
    form = {"dtype": "uint8", "tiled": True, "blockxsize": 128, "blockysize": 128, "compress": "JPEG"}
    with rasterio.open(
        path, "w", "GTiff", side, side, 3, jpeg_quality=90, photometric="YCbCr", **form, **place
    ) as file:
        for top, left in itertools.product(range(0, side, SQUARE_PX), repeat=2):
            rgb, middles = pieces[rng.choice(len(pieces), p=odds / odds.sum())]
            middle = rng.choice(middles)
            matrix = cv2.getRotationMatrix2D(middle.tolist(), rng.uniform(0, 360), 1)
            matrix[:, 2] += SQUARE_PX / 2 - middle
            square = cv2.warpAffine(rgb, matrix, (SQUARE_PX, SQUARE_PX), borderMode=cv2.BORDER_REFLECT)
            if rng.random() < 0.5:
                square = square[:, ::-1]
            square = square[: side - top, : side - left].transpose(2, 0, 1)
            file.write(square, window=((top, top + square.shape[1]), (left, left + square.shape[2])))
    return path


def cold_starts(path: Path) -> tuple[float, np.ndarray, np.ndarray, float]:
    """CPU seconds to load a map; each town frame's seconds and error, placed by itself; and this process's peak MB."""
    seconds, errors_m = [], []
    began = time.process_time()
    area = Map.open(path)
    _ = area.describe, area.retriever
    load_s = time.process_time() - began
    for flight in map(places.flight, ("town-a", "town-b")):
        companion = Companion(area, flight.camera, Setup(cold=True))
        for name, frame in flight.frames():
            began = time.process_time()
            seen = next(companion.fly([frame])).estimate.position
            seconds.append(time.process_time() - began)
            errors_m.append(math.hypot(*offset_m(*flight.truth[name], seen.lat, seen.lon)) if seen else math.nan)
    return load_s, np.array(seconds), np.array(errors_m), peak_mb(Path("/proc/self/status").read_text())


def large(km2: float) -> None:
    models = b"".join(resource("models", f"{name}.safetensors").read_bytes() for name in ("dense", "encoder"))
    folder = places.RUNS / "large" / f"{km2:g}"
    out, patchwork = folder / f"map-{zlib.crc32(models):08x}", folder / "patchwork.tif"
    if not (out / MANIFEST).exists():
        folder.mkdir(parents=True, exist_ok=True)
        if not patchwork.exists():
            write_patchwork(folder / "unfinished.tif", km2).rename(patchwork)
        print(
            "Built in {:.0f} s, with {:.0f} MB.".format(
                *cost("map", "build", places.raster("town"), patchwork, "-o", out)
            )
        )
    table, means_s = [], []
    for label, path in (("town", places.area("town").path), (f"{km2:g} km²", out)):
        with ProcessPoolExecutor(1, get_context("spawn"), one_thread) as fresh:
            load_s, seconds, errors_m, used_mb = fresh.submit(cold_starts, path).result()
        placed, false = (errors_m <= TOWN_FALSE_M).sum(), (errors_m > TOWN_FALSE_M).sum()
        times = (f"{value * 1000:.0f}" for value in (load_s, np.median(seconds), seconds.mean()))
        table.append((label, *times, f"{placed} of {len(seconds)}", false, f"{used_mb:.0f}"))
        means_s.append(seconds.mean())
    show(("Map", "Loading, ms", "Cold start, median ms", "Mean ms", "Placed", "False", "Peak MB"), table)
    ratio = means_s[1] / means_s[0]
    print(f"\nMean cold start at most 3 times the town's: {ratio:.1f}, {met(ratio <= 3)}")
    print(f"90% placed and none false: {met(placed >= 0.9 * len(seconds) and not false)}")
    print(f"Under 1 GB: {met(used_mb < 1000)}")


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
        results = replay(flight, Map.open(folder / "map"), Setup(cold=True), previews=False)
        pairs = zip(truth, (result.estimate.position for result in results), strict=True)
        tracks.append(np.array([offset_m(*at, seen.lat, seen.lon) if seen else (np.nan,) * 2 for at, seen in pairs]))
        errors = np.hypot(*tracks[-1].T)
        print(f"| {name} | {np.isfinite(errors).sum()} of {len(errors)} | {errors.max():.2f} |")
    apart = np.max([np.hypot(*(one - other).T) for one, other in itertools.combinations(tracks, 2)])
    return float(apart) if np.isfinite(apart) else math.inf


def elsewhere() -> None:
    """The senseFly photos are on none of the maps. A test tries them on `beach`, and those left out are too coarse."""
    flight, table = open_flight(places.data() / "files/photos-sensefly"), []
    for name in (*FILLERS, "town", "farm", "paddies"):
        placed = score(replay(flight, places.area(name), previews=False), flight).placed
        table.append((name, f"{placed} of {len(flight.records)}", met(not placed)))
    show(("Map", "Placed", ""), table)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["scale", "formats", "elsewhere", "large"])
    parser.add_argument("--km2", type=float, help="the smaller area for scale (1), or the area for large (100)")
    arguments = parser.parse_args()
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        if arguments.what == "scale":
            scale(Path(folder), arguments.km2 or 1)
        elif arguments.what == "elsewhere":
            elsewhere()
        elif arguments.what == "large":
            large(arguments.km2 or 100)
        else:
            print(f"\nFarthest apart: {formats(places.data(), Path(folder)):.2f} m")


if __name__ == "__main__":
    main()

"""Imagery in, map out."""

import hashlib
import math
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from geoloc_ros.cache import cached
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import FLAT, Terrain
from geoloc_ros.jobs import make_files, rank, wait_for
from geoloc_ros.maps import staging
from geoloc_ros.maps.blocks import write_blocks
from geoloc_ros.maps.elevation import read_terrain
from geoloc_ros.maps.georeference import parse_crs
from geoloc_ros.maps.imagery import Imagery, open_imagery
from geoloc_ros.maps.manifest import BUILD_PREFIX, Entry, Manifest
from geoloc_ros.maps.map import FEATURES, GALLERY, IMAGERY, NETWORK, TERRAIN, Map
from geoloc_ros.maps.pyramid import LEVELS, Pyramid
from geoloc_ros.registration import features
from geoloc_ros.resources import resource
from geoloc_ros.retrieval.gallery import build_gallery

Progress = Callable[[str, int, int], None]  # (stage, done, total)

HEIGHT_RANGE_M = (10.0, 20_000.0)
PIXELS_PER_HEIGHT = 200  # level 0 holds no finer detail than this, since matching uses none
MIN_PIXELS_PER_HEIGHT = 50  # a 70° lens then spans 70 map pixels, twice what one feature cell draws on
MAX_PIXELS = 8e9  # of imagery at level 0: 2,000 km² at 0.5 m
_DISK_BYTES_PER_PIXEL = 12  # at the peak: lossless chunks, finished parts, and the map


def build_map(
    imagery_paths: Sequence[Path],
    out: Path,
    height_m: float = 100,
    dem: Path | None = None,
    encoder: Path | None = None,
    crs: str | None = None,
    progress: Progress = lambda stage, done, total: None,
) -> None:
    """Build a map in the folder `out`, skipping whatever an earlier build from the same input has done.

    Under torchrun every process calls this, and the map is whole when rank 0 returns.
    """
    check_height(height_m)
    out = Path(out)
    staging.check_destination(out)
    for path in filter(None, (dem, encoder)):
        if not path.exists():
            raise InputError(f"There is no file {path}. Check the name.")
    imagery = open_imagery(imagery_paths, crs)
    grid = _plan_grid(imagery, height_m)
    terrain = read_terrain(dem, imagery.frame, grid, imagery.places(), parse_crs(crs) if crs else None) if dem else FLAT
    build = _Build(out, imagery, grid, float(height_m), terrain, encoder, dense_model())

    if rank() == 0:
        with staging.locked(out):
            build.lead(progress)
        return
    try:
        build.share(progress)
    except Exception:
        if not build.finished():  # else rank 0 had no need of this process, and has cleared the work away
            raise


def check_height(height_m: float) -> None:
    low, high = HEIGHT_RANGE_M
    if not low <= height_m <= high:
        raise InputError(f"A height of {height_m:g} m is out of range. Give --height from {low:.0f} to {high:.0f} m.")


def dense_model() -> bytes:
    """The shipped dense network as ONNX. Only the first call on a machine imports torch."""
    weights = resource("models", "dense.safetensors")

    def export() -> bytes:
        from geoloc_ros.registration.network import export

        return export(weights)

    return cached(
        "dense.onnx", [weights.read_bytes(), Path(features.__file__).with_name("network.py").read_bytes()], export
    )


def _plan_grid(imagery: Imagery, height_m: float) -> Grid:
    """Level 0, or the reason why this imagery cannot serve at this height."""
    coarsest = max(imagery.sources, key=lambda source: source.place.pixel_m.max())
    lowest_m = imagery.coarsest_gsd_m * MIN_PIXELS_PER_HEIGHT
    if height_m < lowest_m:
        higher = (
            f", or fly higher and give --height {math.ceil(lowest_m)} or more" if lowest_m < HEIGHT_RANGE_M[1] else ""
        )
        raise InputError(
            f"{coarsest.place.name} is too coarse for a height of {height_m:g} m: its pixels are "
            f"{imagery.coarsest_gsd_m:,.2f} m wide. Use imagery of {height_m / MIN_PIXELS_PER_HEIGHT:.2f} m or finer{higher}."
        )
    grid = imagery.grid(max(round(imagery.gsd_m, 6), height_m / PIXELS_PER_HEIGHT))
    across_m = min(grid.shape) * grid.gsd_m
    if imagery.pixels(grid.gsd_m) > MAX_PIXELS:
        raise InputError(
            f"The map would have {imagery.pixels(grid.gsd_m) / 1e9:.0f} billion pixels, and the limit is "
            f"{MAX_PIXELS / 1e9:.0f} billion. Give a smaller area, or a greater --height."
        )
    if imagery.area_m2 == 0:
        raise InputError("The imagery is all masked or blank. Check it in a GIS, and export it again.")
    if across_m < height_m or imagery.area_m2 < height_m**2 / 2:
        across_m = min(across_m, math.sqrt(imagery.area_m2))
        raise InputError(
            f"The imagery is {across_m:.0f} m across, smaller than one view from {height_m:g} m. "
            "Use imagery that covers the whole route with a margin, or give a lower --height."
        )
    whole = 2**LEVELS
    return replace(grid, rows=-(-grid.rows // whole) * whole, columns=-(-grid.columns // whole) * whole)


@dataclass
class _Build:
    out: Path
    imagery: Imagery
    grid: Grid
    height_m: float
    terrain: Terrain
    encoder: Path | None
    network: bytes

    def __post_init__(self) -> None:
        self.name = BUILD_PREFIX + self._fingerprint()
        self.work = self.out / f"{self.name}.work"
        self.files = self.work / "map"
        self.pyramid = Pyramid(self.work, self.imagery, self.grid)

    def finished(self) -> bool:
        try:
            area = Map.open(self.out)
            if area.manifest.build != self.name:
                return False
            area.verify()
        except InputError:
            return False
        return True

    def lead(self, progress: Progress) -> None:
        if not self.finished():
            shutil.rmtree(self.out / self.name, ignore_errors=True)
            staging.clear(self.out, self.work, "*.work")
            self._check_disk()
            (self.files / GALLERY).mkdir(parents=True, exist_ok=True)
            wait_for(self.share(progress))
            staging.publish(self.out, self.files, self._assemble())
        staging.clear(self.out, self.out / self.name)

    def share(self, progress: Progress) -> list[Path]:
        """Do this process's share, and return the parts that all of them are making."""
        wait_for([self.files / GALLERY], unless=self.finished)
        chunks, parts = self.pyramid.chunk_jobs(), self.pyramid.part_jobs(features.DenseFeatures(self.network))
        make_files(chunks, partial(progress, "Imagery"))
        wait_for(list(chunks), unless=self.finished)
        make_files(parts, partial(progress, "Features"))
        gallery = self.files / GALLERY
        build_gallery(gallery, self.grid, self.pyramid.read, self.height_m, self.encoder, partial(progress, "Gallery"))
        return list(parts)

    def _check_disk(self) -> None:
        need = self.imagery.area_m2 / self.grid.gsd_m**2 * _DISK_BYTES_PER_PIXEL
        free = shutil.disk_usage(self.out).free + sum(path.stat().st_size for path in self.work.rglob("[!.]*"))
        if need > free:
            raise InputError(
                f"The build needs {need / 1e9:.1f} GB of disk, and {self.out} has {free / 1e9:.1f} GB. "
                "Free some, or give -o a folder on another disk."
            )

    def _assemble(self) -> Manifest:
        shutil.rmtree(self.files / GALLERY / "parts", ignore_errors=True)
        for store in (IMAGERY, FEATURES):
            write_blocks(self.files / store, self.pyramid.blocks(store))
        (self.files / NETWORK).write_bytes(self.network)
        if self.terrain.heights is not None:
            self.terrain.heights.astype("<f4").tofile(self.files / TERRAIN)
        paths = sorted(path for path in self.files.rglob("[!.]*") if path.is_file())
        files = {path.relative_to(self.files).as_posix(): Entry.of(path) for path in paths}
        sources = self.imagery.sources
        return Manifest(
            id=hashlib.sha256(f"{self.imagery.frame}{self.grid}{files[IMAGERY].sha256}".encode()).hexdigest()[:16],
            frame=self.imagery.frame,
            grid=self.grid,
            levels=LEVELS,
            height_m=self.height_m,
            source_gsd_m=self.imagery.coarsest_gsd_m,
            area_m2=self.imagery.area_m2,
            terrain_grid=self.terrain.grid,
            sources=[Path(source.place.name).name for source in sources],
            credits=sorted({source.credit for source in sources} - {""}),
            build=self.name,
            files=files,
        )

    def _fingerprint(self) -> str:
        """Of all that the map depends on, this package's code included, so that stale work is never resumed."""
        digest = hashlib.sha256(f"{self.imagery.frame}{self.grid}{self.height_m}".encode() + self.network)
        digest.update(np.asarray(self.terrain.heights if self.terrain.known else 0).tobytes())
        for source in self.imagery.sources:
            digest.update(f"{source.place.crs}{source.place.transform!r}{source.credit}".encode())
            for path in filter(Path.exists, source.files):
                digest.update(f"{path.name!r}{path.stat().st_size} {path.stat().st_mtime_ns}".encode())
        package = Path(__file__).parents[1]
        code = [*package.glob("maps/*.py"), *package.glob("retrieval/*.py"), Path(features.__file__)]
        encoder = self.encoder or resource("models")
        for path in [*sorted(code), *sorted(encoder.glob("*") if encoder.is_dir() else [encoder])]:
            if path.is_file():
                digest.update(Entry.of(path).sha256.encode())
        return digest.hexdigest()[:16]

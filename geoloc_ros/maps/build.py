"""Imagery in, map out."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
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
from geoloc_ros.maps.imagery import Imagery
from geoloc_ros.maps.manifest import BUILD_PREFIX, Entry, Manifest
from geoloc_ros.maps.map import FEATURES, GALLERY, IMAGERY, NETWORK, TERRAIN, Map
from geoloc_ros.maps.pyramid import Pyramid
from geoloc_ros.maps.scale import LEVELS, check_height, plan_grid
from geoloc_ros.maps.sources import fetched_elevation, find_sources
from geoloc_ros.registration import features
from geoloc_ros.resources import resource
from geoloc_ros.retrieval.gallery import build_gallery
from geoloc_ros.retrieval.spec import read_checkpoint, shipped_checkpoint

Progress = Callable[[str, int, int], None]  # (stage, done, total)

_DISK_BYTES_PER_PIXEL = 12  # at the peak: lossless chunks, finished parts, and the map


def build_map(
    imagery_paths: Sequence[Path],
    out: Path,
    height_m: float = 100,
    dem: Path | None = None,
    encoder: Path | None = None,
    crs: str | None = None,
    progress: Progress = lambda stage, done, total: None,
    dense: Path | None = None,
) -> None:
    """Build a map in the folder `out`, skipping whatever an earlier build from the same input has done.

    Under torchrun every process calls this, and the map is whole when rank 0 returns.
    """
    check_height(height_m)
    out = Path(out)
    staging.check_destination(out)
    for path in filter(None, (dem, encoder, dense)):
        if not path.is_file():
            raise InputError(f"There is no file {path}. Check the name.")
    if encoder:
        read_checkpoint(encoder)
    network = dense_model(dense or resource("models", "dense.safetensors"))
    dem = dem or fetched_elevation(imagery_paths)
    imagery = Imagery(find_sources(imagery_paths, crs, dem))
    grid = plan_grid(imagery, height_m)
    terrain = read_terrain(dem, imagery.frame, grid, imagery.places(), parse_crs(crs) if crs else None) if dem else FLAT
    build = _Build(out, imagery, grid, float(height_m), terrain, encoder, network)

    if rank() == 0:
        if len(list(out.glob(f"{BUILD_PREFIX}*"))) == 1 and build.finished():
            return  # with nothing to write it needs no lock, so any number of callers may ask at once
        with staging.locked(out):
            build.lead(progress)
        return
    try:
        build.share(progress)
    except Exception:
        if not build.finished():  # else rank 0 had no need of this process, and has cleared the work away
            raise


def dense_model(weights: Path) -> bytes:
    """The dense network as ONNX. Only the first call on a machine imports torch."""

    def export() -> bytes:
        from geoloc_ros.registration.network import export

        return export(weights)

    return cached(
        "dense.onnx", [weights.read_bytes(), Path(features.__file__).with_name("network.py").read_bytes()], export
    )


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
        for path in [*sorted(code), self.encoder or shipped_checkpoint()]:
            digest.update(Entry.of(path).sha256.encode())
        return digest.hexdigest()[:16]

"""The gallery's speed and memory, the choice of its index, and the search at 1,000 km².

The ground is Riverside's held-out sheet, in the corner of as many other naip-years crops, turned and mirrored, as
the area needs. A pixel is 0.6 m, so lengths here are in pixels, and 100 m is 167.
"""

import re
import tempfile
import time
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import cv2
import faiss
import numpy as np

from benchmarks import places, retrieval_places
from benchmarks.table import in_parallel, met, show
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.resample import from_blocks
from geoloc_ros.retrieval import gallery
from geoloc_ros.retrieval.manifest import MANIFEST, PLACES, Manifest, index_path
from geoloc_ros.retrieval.retriever import Retriever
from geoloc_ros.retrieval.spec import read_checkpoint
from geoloc_ros.training.sources import read_array

_CROP_PX, _PIXEL_M, _HEIGHT_PX, _ASKED = 256, 0.6, 167, 60


@lru_cache
def _paths() -> tuple[list[Path], list[Path]]:
    paths = sorted((places.data() / "imagery" / "naip-years").glob("*.jpg"))
    return [path for path in paths if path.match("riverside*2020.jpg")], [p for p in paths if not p.match("riverside*")]


def _crop(row: int, column: int) -> np.ndarray | None:
    riverside, others = _paths()
    if min(row, column) < 0:
        return None
    if row < 9 and column < 10:
        return cv2.imread(str(riverside[column * 9 + row]))[..., ::-1]
    way, number = divmod(row * 66 + column, len(others))
    image = cv2.imread(str(others[number]))[..., ::-1]
    return np.rot90(image[::-1] if way % 2 else image, way // 2)


def _read(grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    top, left = round(-grid.north_m), round(grid.east_m)
    rows, columns = (round(side * grid.gsd_m) for side in grid.shape)
    image = from_blocks(_crop, _CROP_PX, top, left, rows, columns)
    return read_array(image, replace(grid, north_m=0, east_m=0))


def _square(km2: float) -> Grid:
    side = round(1000 * km2**0.5 / _PIXEL_M)
    return Grid(0, 0, 1, side, side)


def _megabytes(field: str) -> float:
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def _build(job: tuple[Path, float, Path]) -> tuple[float, float]:
    """CPU seconds, and the peak of memory above what the process held before."""
    folder, km2, checkpoint = job
    Path("/proc/self/clear_refs").write_text("5")  # forget the peak so far
    before, start = _megabytes("VmRSS"), time.process_time()
    gallery.build_gallery(folder, _square(km2), _read, _HEIGHT_PX, checkpoint)
    return time.process_time() - start, _megabytes("VmHWM") - before


def _tile_by_tile_s(retriever: Retriever, centres: np.ndarray) -> float:
    """For each tile: the same int8 encoder, on pictures that are read already."""
    grids = (Grid.around(*at, retriever.view_gsd_m, retriever.view_px, retriever.view_px) for at in centres)
    pictures, start = list(map(_read, grids)), time.process_time()
    for picture in pictures:
        retriever.runtime(*picture, retriever.colour)
    return (time.process_time() - start) / len(pictures)


def _search(retriever: Retriever, encoded: list[np.ndarray]) -> tuple[list[np.ndarray], str]:
    start = time.process_time()
    answers = [retriever.search(cells, _ASKED)[0] for cells in encoded]
    return answers, f"{1000 * (time.process_time() - start) / len(encoded):.1f}"


def _indexes(folder: Path, retriever: Retriever, trial: retrieval_places.Trial, encoded: list[np.ndarray]) -> None:
    parts = sorted((folder / "parts").glob("*.npy"), key=lambda path: int(path.stem))
    vectors = np.concatenate([gallery.part_vectors(retriever.tiling, np.load(path)) for path in parts])
    width = vectors.shape[1]
    built = f"PQ{width // 2}x4fs"

    def row(label: str, size: int) -> tuple[str, ...]:
        answers, ms = _search(retriever, encoded)
        return label, *(f"{share:.3f}" for share in retrieval_places.recalls(trial, answers)), ms, f"{size / 1e6:.0f}"

    rows = [row(f"`{built}`, as built", sum(path.stat().st_size for path in folder.glob("*.faiss")))]
    for kind in ("Flat", f"PQ{width // 4}x4fs", f"PQ{width // 8}x4fs", f"IVF256,{built}"):
        retriever._index = index = faiss.index_factory(width, kind, faiss.METRIC_INNER_PRODUCT)
        index.train(vectors[:: 16 if "IVF" in kind else 80].copy())
        index.add(vectors)
        size = len(faiss.serialize_index(index))
        if "IVF" in kind:
            for lists in (8, 64):
                index.nprobe = lists
                rows.append(row(f"`{kind}`, {lists} lists", size))
        else:
            rows.append(row(f"`{kind}`", size))
    show(("Index on 100 km²", "Top 1", "Top 10", "ms", "MB"), rows)


def _tenfold(folder: Path, encoded: list[np.ndarray]) -> None:
    """Ten copies of the 100 km², side by side. Every file is scanned by itself, so copies cost what new ones would."""
    manifest, centres = Manifest.read(folder), np.load(folder / PLACES)
    files = manifest.index_files
    for number in range(files, 10 * files):
        index_path(folder, number).symlink_to(index_path(folder, number % files))
    np.save(folder / PLACES, np.concatenate([centres + np.float32((0, 20_000 * copy)) for copy in range(10)]))
    (folder / MANIFEST).write_text(manifest.model_copy(update={"index_files": 10 * files}).model_dump_json())
    size = sum(path.stat().st_size for path in folder.glob("*.faiss")) / 1e6
    _, ms = _search(Retriever(folder), encoded[:30])
    print(f"\n1,000 km²: {10 * len(centres):,} tiles, {size:.0f} MB, {ms} ms a search")


def run(checkpoint: Path) -> None:
    trial = next(retrieval_places.held_out(read_checkpoint(checkpoint).spec.image_px, 300))
    with tempfile.TemporaryDirectory() as scratch:
        gallery.build_gallery(Path(scratch, "warm"), _square(0.05), _read, _HEIGHT_PX, checkpoint)  # exports, once
        rows = []
        for km2 in (4, 25, 100):
            folder = Path(scratch, str(km2))
            ((seconds, megabytes),) = in_parallel(_build, [(folder, km2, checkpoint)])
            retriever, centres = Retriever(folder), np.load(folder / PLACES)
            alone_s = len(centres) * _tile_by_tile_s(retriever, centres[:: len(centres) // 300])
            ratio = f"{alone_s / seconds:.1f}×: {met(alone_s >= 10 * seconds)}"
            rows.append((km2, f"{len(centres):,}", f"{alone_s:.0f}", f"{seconds:.1f}", ratio, f"{megabytes:.0f}"))
        show(("km²", "Tiles", "Tile by tile, s (from 300)", "Gallery, s", "Target 10×", "Peak MB added"), rows)
        encoded = [retriever.runtime(*view, retriever.colour)[0] for view, _ in trial.views]
        _indexes(folder, retriever, trial, encoded)
        _tenfold(folder, encoded)

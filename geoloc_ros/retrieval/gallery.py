"""Builds a map's gallery: its colour statistics, its encoder, and a FAISS index of its tiles."""

import io
import itertools
import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import faiss
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.jobs import make_files, rank, wait_for
from geoloc_ros.retrieval.flight_files import half_weights, int8_model
from geoloc_ros.retrieval.index import TRAINING_TILES, empty_index
from geoloc_ros.retrieval.manifest import MANIFEST, MODEL, PLACES, WEIGHTS, Manifest, index_path
from geoloc_ros.retrieval.runtime import Runner, Runtime
from geoloc_ros.retrieval.spec import read_checkpoint, shipped_checkpoint
from geoloc_ros.retrieval.tiling import Tiling

Read = Callable[[Grid], tuple[Array, Array]]

_PART_WINDOWS = 16  # along a part's side: about two seconds of work, which is all that a kill can lose
_FILE_TILES = 32768  # an index file is closed at this size, so that memory does not grow with the map
_COLOUR_SAMPLES = 24


def colour_statistics(run: Runner, tiling: Tiling, grid: Grid, read: Read) -> Array:
    """(2, 3) ℓαβ means and deviations of a typical tile. The whole map's spread would be too wide for one view."""
    side = tiling.spec.image_px
    rows, columns = (math.ceil(size * grid.gsd_m / tiling.gsd_m / side) for size in grid.shape)
    whole = Grid(grid.north_m, grid.east_m, tiling.gsd_m, rows * side, columns * side)
    order = np.random.default_rng(0).permutation(rows * columns).tolist()
    pictures = (read(whole.window(i // columns * side, i % columns * side, side, side)) for i in order)
    samples = list(itertools.islice((picture for picture in pictures if picture[1].any()), _COLOUR_SAMPLES))
    if not samples:
        raise InputError("All of the imagery is masked. Check its alpha band and its nodata value.")
    statistics = [run(rgb, mask, np.ones((2, 3), np.float32))[1] for rgb, mask in samples]
    return np.asarray(np.average(statistics, 0, [mask.mean() for _, mask in samples]), np.float32)


def encode_mosaic(run: Runner, tiling: Tiling, rgb: Array, mask: Array, colour: Array) -> Array:
    """The (R, C, dimensions) cells of a picture that is a whole number of windows wide. Masked cells are 0."""
    side, step, kept = tiling.spec.image_px, tiling.kept * tiling.spacing_px, tiling.kept
    rows, columns = ((size - side) // step + 1 for size in mask.shape)
    mosaic = np.zeros((rows, kept, columns, kept, tiling.spec.dimensions), np.float16)
    for row, column in np.ndindex(rows, columns):
        window = np.s_[row * step : row * step + side, column * step : column * step + side]
        if mask[window].any():
            mosaic[row, :, column] = tiling.keep(run(rgb[window], mask[window], colour)[0])
    return mosaic.reshape(rows * kept, columns * kept, -1)


def _parts(tiling: Tiling, grid: Grid) -> list[Grid]:
    """The pictures whose tiles, taken together, have centres all over `grid`."""
    spec, spacing, kept = tiling.spec, tiling.spacing_px, tiling.kept
    reach_m = tiling.first_tile_px * tiling.gsd_m - tiling.spacing_m / 2
    whole = Grid(grid.north_m + reach_m, grid.east_m - reach_m, tiling.gsd_m, 0, 0)
    per_part = _PART_WINDOWS * kept - spec.grid + 1

    def spans(pixels: int) -> Iterator[tuple[int, int]]:
        tiles = math.ceil(pixels * grid.gsd_m / tiling.spacing_m)
        for first in range(0, tiles, per_part):
            windows = math.ceil((min(per_part, tiles - first) + spec.grid - 1) / kept)
            yield first * spacing, (windows - 1) * kept * spacing + spec.image_px

    return [
        whole.window(row, column, rows, columns)
        for (row, rows), (column, columns) in itertools.product(spans(grid.rows), spans(grid.columns))
    ]


def _encode_part(run: Runner, tiling: Tiling, read: Read, part: Grid, colour: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, encode_mosaic(run, tiling, *read(part), colour))
    return file.getvalue()


def _wanted(tiling: Tiling, mosaic: Array) -> Array:
    """(N, 2) rows and columns of the tiles that have ground near their centre."""
    seen, rim = tiling.tiles(mosaic.any(-1, keepdims=True)), (tiling.spec.grid - 1) // 4
    return np.argwhere(seen[:, :, rim : -rim or None, rim : -rim or None].any((2, 3, 4)))


def part_vectors(tiling: Tiling, mosaic: Array, every: int = 1) -> Array:
    """A part's tiles, as the index takes them."""
    tiles = tiling.tiles(mosaic)[tuple(_wanted(tiling, mosaic)[::every].T)]
    return tiles.reshape(-1, tiling.spec.grid**2 * tiling.spec.dimensions).astype(np.float32)


def _write_index(folder: Path, tiling: Tiling, parts: dict[Path, Grid]) -> int:
    """Index the tiles, a part at a time. Returns the number of index files."""

    def centres(path: Path) -> Array:
        pixels = _wanted(tiling, np.load(path))[:, ::-1] * tiling.spacing_px + tiling.first_tile_px - 0.5
        return parts[path].to_ground(pixels).astype(np.float32)

    places = np.concatenate([centres(path) for path in parts])
    np.save(folder / PLACES, places)
    every = max(len(places) // TRAINING_TILES, 1)
    sample = np.concatenate([part_vectors(tiling, np.load(path), every) for path in parts])
    index = empty_index(sample, len(places), tiling.spec.normalise)
    files = 0
    for done, path in enumerate(parts, 1):
        index.add(part_vectors(tiling, np.load(path)))
        if index.ntotal >= _FILE_TILES or (index.ntotal and done == len(parts)):
            faiss.serialize_index(index).tofile(index_path(folder, files))
            index.reset()
            files += 1
    return files


def build_gallery(
    folder: Path,
    grid: Grid,
    read: Read,
    height_m: float,
    checkpoint: Path | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> None:
    """Write all that `Retriever` needs into `folder`.

    `read` gives the (rows, columns, 3) uint8 picture and the bool mask of any grid, which may reach past `grid`.
    Work in hand is kept in `folder / "parts"`, for the same call to go on from after a kill; the caller removes it.
    Under torchrun every rank makes this call, and the gallery is whole when rank 0 returns.
    """
    checkpoint = checkpoint or shipped_checkpoint()
    spec = read_checkpoint(checkpoint).spec
    tiling = Tiling(spec, height_m)
    parts = {folder / "parts" / f"{number}.npy": part for number, part in enumerate(_parts(tiling, grid))}
    if rank() >= len(parts):
        return
    (folder / "parts").mkdir(parents=True, exist_ok=True)
    run = Runtime(int8_model(checkpoint, spec, "satellite"), checkpoint, "satellite")
    colour = colour_statistics(run, tiling, grid, read)
    make_files({path: partial(_encode_part, run, tiling, read, part, colour) for path, part in parts.items()}, progress)
    if rank() == 0:
        wait_for(list(parts))
        files = _write_index(folder, tiling, parts)
        (folder / MODEL).write_bytes(int8_model(checkpoint, spec, "drone"))
        (folder / WEIGHTS).write_bytes(half_weights(checkpoint))
        manifest = Manifest(encoder=spec, height_m=height_m, colour=colour.tolist(), index_files=files)
        (folder / MANIFEST).write_text(manifest.model_dump_json(indent=1))

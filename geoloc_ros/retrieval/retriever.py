"""Finds the places on a map that look like a view."""

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import faiss
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.retrieval.manifest import MODEL, PLACES, WEIGHTS, Manifest, index_path
from geoloc_ros.retrieval.runtime import Runtime
from geoloc_ros.retrieval.tiling import Tiling

if TYPE_CHECKING:
    from geoloc_ros.retrieval.gpu import ExactIndex

_TILES_PER_PLACE = 9
# Answers lie on a lattice of half the tiles' spacing. Those within 1.5 spacings of each other, which are up to two
# nodes apart each way, show mostly the same ground, and are no second candidate.
_REACH = 2
_NEAR_ROWS, _NEAR_COLUMNS = range(-_REACH, _REACH + 1), 2 ** (2 * _REACH + 1) - 1


def lattice_nodes(places: Array, spacing_m: float) -> Array:
    """(N, 2) places → their (2, N) rows and columns, counted from 0."""
    return np.rint((places - places.min(0)).T / (spacing_m / 2)).astype(np.int32, order="C")


def distinct(nodes: Array, scores: Array, count: int) -> list[int]:
    """Non-maximum suppression: up to `count` indices of (2, N) `nodes`, best first, each apart from all better ones."""
    chosen: list[int] = []
    # A row's columns are the bits of an integer. In NumPy, this loop took longer than the encoder does on a GPU.
    suppressed: dict[int, int] = defaultdict(int)
    rows, columns = nodes[0].data, nodes[1].data
    for index in np.argsort(-scores).data:
        row, column = rows[index], columns[index]
        if not suppressed[row] >> (column + _REACH) & 1:
            if len(chosen) == count:
                break
            chosen.append(index)
            near = _NEAR_COLUMNS << column
            for step in _NEAR_ROWS:
                suppressed[row + step] |= near
    return chosen


class Retriever:
    """A gallery and its encoder, loaded. It wants a north-up square of `view_px` pixels, each `view_gsd_m` wide."""

    def __init__(self, folder: Path) -> None:
        manifest = Manifest.read(folder)
        self.tiling = tiling = Tiling(manifest.encoder, manifest.height_m)
        self.view_px, self.view_gsd_m, self.spacing_m = tiling.spec.image_px, tiling.gsd_m, tiling.spacing_m
        self.colour = np.array(manifest.colour, np.float32)
        self.runtime = Runtime(folder / MODEL, folder / WEIGHTS, "drone")
        self._places = np.load(folder / PLACES)
        self._tile_nodes = lattice_nodes(self._places, self.spacing_m)
        self._query_nodes = lattice_nodes(tiling.offsets, self.spacing_m)
        files = [index_path(folder, number) for number in range(manifest.index_files)]
        indexes = [faiss.deserialize_index(np.fromfile(path, np.uint8)) for path in files]
        self._index = faiss.IndexShards(indexes[0].d)
        for index in indexes:
            self._index.add_shard(index)
        self._gpu_index: ExactIndex | None = None
        if self.runtime.name == "cuda" and isinstance(indexes[0], faiss.IndexFlat):  # 4-bit codes stay on the CPU
            self._gpu_index = self.runtime.on_gpu(lambda _: self._copy_to_gpu(indexes))

    def _copy_to_gpu(self, indexes: list[Any]) -> "ExactIndex":
        from geoloc_ros.retrieval import gpu

        tiles = np.concatenate([index.reconstruct_n() for index in indexes])
        return gpu.ExactIndex(tiles, len(self.tiling.offsets), self.tiling.spec.normalise)

    @property
    def gpu_error(self) -> str | None:
        """Why a GPU was given up for the CPU, if one was."""
        return self.runtime.gpu_error

    def locate(self, rgb: Array, mask: Array, count: int) -> tuple[Array, Array]:
        """A (view_px, view_px, 3) uint8 view, or a grey one with no last axis, and its bool mask
        → (count, 2) places of its centre as (north, east), and (count,) scores, best first.

        Places are at least 1.5 `spacing_m` apart, so a tiny map gives fewer, and an empty mask gives none.
        """
        if not mask.any():
            return np.zeros((0, 2)), np.zeros(0, np.float32)
        colours = rgb if rgb.ndim == 3 else np.dstack([rgb] * 3)
        return self.search(self.runtime(colours, mask, self.colour)[0], count)

    def search(self, cells: Array, count: int) -> tuple[Array, Array]:
        """`locate`, for a view that is encoded already."""
        scores, tiles = self._nearest(self.tiling.queries(cells), min(count * _TILES_PER_PLACE, len(self._places)))
        found = tiles >= 0
        counts, tiles = found.sum(1), tiles[found]
        scores = scores[found] if self.tiling.spec.normalise else -scores[found]
        best = distinct(self._tile_nodes.take(tiles, 1) + self._query_nodes.repeat(counts, 1), scores, count)
        return self._places[tiles[best]] + self.tiling.offsets.repeat(counts, 0)[best], scores[best]

    def _nearest(self, queries: Array, count: int) -> tuple[Array, Array]:
        index = self._gpu_index
        if index is not None and (found := self.runtime.on_gpu(lambda _: index.search(queries, count))):
            return found
        faiss.omp_set_num_threads(1)  # it holds for the calling thread only
        scores, tiles = self._index.search(queries, count)
        return scores, tiles

"""Finds the places on a map that look like a view."""

from pathlib import Path

import faiss
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.retrieval.manifest import MODEL, PLACES, WEIGHTS, Manifest, index_path
from geoloc_ros.retrieval.runtime import Runtime
from geoloc_ros.retrieval.tiling import Tiling

_SAME_PLACE_SPACINGS = 1.5  # a tile's eight neighbours show mostly the same ground, and are no second candidate
_TILES_PER_PLACE = 9


def distinct(places: Array, scores: Array, apart_m: float, count: int) -> tuple[Array, Array]:
    """Up to `count` of the (N, 2) places and their scores, best first, each far enough from all better ones."""
    north, east = np.ascontiguousarray(places.T)
    left, chosen = scores.copy(), list[int]()
    while len(chosen) < count and len(left) and left[best := int(left.argmax())] > -np.inf:
        chosen.append(best)
        left[(north - north[best]) ** 2 + (east - east[best]) ** 2 < apart_m**2] = -np.inf
    return places[chosen], scores[chosen]


class Retriever:
    """A gallery and its encoder, loaded. It wants a north-up square of `view_px` pixels, each `view_gsd_m` wide."""

    def __init__(self, folder: Path) -> None:
        manifest = Manifest.read(folder)
        self.tiling = tiling = Tiling(manifest.encoder, manifest.height_m)
        self.view_px, self.view_gsd_m, self.spacing_m = tiling.spec.image_px, tiling.gsd_m, tiling.spacing_m
        self.colour = np.array(manifest.colour, np.float32)
        self.runtime = Runtime(folder / MODEL, folder / WEIGHTS, "drone")
        self._places = np.load(folder / PLACES)
        files = [index_path(folder, number) for number in range(manifest.index_files)]
        indexes = [faiss.deserialize_index(np.fromfile(path, np.uint8)) for path in files]
        self._index = faiss.IndexShards(indexes[0].d)
        for index in indexes:
            self._index.add_shard(index)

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
        queries, offsets = self.tiling.queries(cells)
        faiss.omp_set_num_threads(1)  # it holds for the calling thread only
        scores, tiles = self._index.search(queries, min(count * _TILES_PER_PLACE, len(self._places)))
        places = self._places[tiles] + offsets[:, None]
        scores = scores if self.tiling.spec.normalise else -scores
        return distinct(places[tiles >= 0], scores[tiles >= 0], _SAME_PLACE_SPACINGS * self.spacing_m, count)

"""The FAISS index that suits a gallery's size."""

from typing import Any

import faiss
import numpy as np

from geoloc_ros.arrays import Array

EXACT_TILES = 4096  # up to here, about 2.5 km² from 100 m, an exact search takes less than the encoder
TRAINING_TILES = 1024  # 64 for each of a 4-bit code's centroids
_ITERATIONS = 8  # of k-means in two dimensions; FAISS's 25 take a quarter of a small gallery's time


def empty_index(sample: Array, tiles: int, cosine: bool) -> Any:
    """An index for `tiles` vectors like the (N, D) float32 `sample`.

    A large gallery is scanned whole, in 4-bit codes. Shorter codes and inverted lists are faster, but find fewer
    views: `python -m benchmarks.retrieval scale` measures it.
    """
    width = sample.shape[1]
    kind = "Flat" if tiles <= EXACT_TILES else f"PQ{width // 2 if width % 2 == 0 else width}x4fs"
    index: Any = faiss.index_factory(width, kind, faiss.METRIC_INNER_PRODUCT if cosine else faiss.METRIC_L2)
    if tiles > EXACT_TILES:
        index.pq.cp.niter = _ITERATIONS
    index.train(np.ascontiguousarray(sample))
    return index

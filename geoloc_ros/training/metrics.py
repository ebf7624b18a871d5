"""University-1652's measures."""

from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.training.data import apart

_SAME_PLACE = 0.25  # view widths, 34 m from 100 m: a tile this close to the right one is neither right nor wrong
_SCORES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Recall:
    """Shares of the queries, from 0 to 1."""

    at_1: float
    at_5: float
    at_10: float
    at_1_percent: float
    average_precision: float


def average_precision(ranks: Array) -> float:
    """By trapezoids, from the rising ranks of a query's right answers, counted from 0."""
    found = np.arange(len(ranks))
    before = np.where(ranks == 0, 1, found / np.maximum(ranks, 1))
    return float(np.mean((before + (found + 1) / (ranks + 1)) / 2))


def _ranks(scores: Array, distances: Array) -> Array:
    """A wrong answer that ties with a right one comes first, so a model that collapses scores nothing."""
    right, wrong = np.sort(scores[distances == 0])[::-1], scores[distances >= _SAME_PLACE]
    return np.asarray(np.arange(len(right)) + (~(wrong < right[:, None])).sum(1))


def recall(queries: Array, query_positions: Array, gallery: Array, gallery_positions: Array, cosine: bool) -> Recall:
    """Ranks (M, D) `gallery` for each of (N, D) `queries`, by dot product or else by distance."""
    known = ~np.isnan(query_positions[:, 0])
    queries, query_positions = queries[known], query_positions[known]
    offsets = 0 if cosine else (gallery * gallery).sum(1) / 2
    step, ranks = max(_SCORES_AT_ONCE // len(gallery), 1), list[Array]()
    for start in range(0, len(queries), step):
        scores = queries[start : start + step] @ gallery.T - offsets
        ranks += map(_ranks, scores, apart(query_positions[start : start + step], gallery_positions))
    first = np.array([each[0] for each in ranks])
    # The data set's own script reads its top 1% at this rank counted from 0: the 11th of 951.
    limits = (1, 5, 10, round(len(gallery) / 100) + 1)
    at_1, at_5, at_10, at_1_percent = (float(np.mean(first < limit)) for limit in limits)
    return Recall(at_1, at_5, at_10, at_1_percent, float(np.mean([average_precision(each) for each in ranks])))

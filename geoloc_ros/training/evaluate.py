"""Scores an encoder on a data set's tasks."""

import time
from dataclasses import dataclass
from functools import cache

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.retrieval.encoder import Encoder
from geoloc_ros.training import ranks
from geoloc_ros.training.data import Pictures, Task
from geoloc_ros.training.describe import describe
from geoloc_ros.training.metrics import Recall, recall
from geoloc_ros.training.workers import Progress

_OTHER = {"drone": "satellite", "satellite": "drone"}


@dataclass(frozen=True)
class Result:
    task: str
    queries: int
    gallery: int
    recall: Recall
    ms_per_query: float  # to read, encode and search, in batches


def evaluate(encoder: Encoder, tasks: list[Task], progress: Progress, mixed: bool = True) -> list[Result]:
    """Each task on its whole gallery, and again without the classes that no query shows, if there are any.

    Views are recoloured toward the encoder's own statistics, never toward the tile that they should find.
    """
    encoder.to(ranks.device()).train(False)

    @cache
    def described(side: str, pictures: Pictures) -> tuple[Array, float]:
        start, stage = time.perf_counter(), f"Encoding {len(pictures.positions):,} {side} pictures"
        vectors = describe(getattr(encoder, side), encoder.colour_target, pictures, progress, stage, mixed)
        return vectors, time.perf_counter() - start

    results = []
    for task in tasks:
        queries, encoding_s = described(task.asking, task.queries)
        gallery, _ = described(_OTHER[task.asking], task.gallery)
        name, positions = f"{task.asking} → {_OTHER[task.asking]}", task.gallery.positions
        galleries = {name: np.ones(len(gallery), bool)}
        asked = np.isin(positions[:, 0], task.queries.positions[:, 0]) | np.isnan(positions[:, 0])
        if not asked.all() and not positions[:, 1:].any():  # classes, not places in a scene
            galleries[f"{name}, no distractors"] = asked
        for title, kept in galleries.items():
            start = time.perf_counter()
            figures = recall(queries, task.queries.positions, gallery[kept], positions[kept], encoder.spec.normalise)
            ms = 1000 * (encoding_s + time.perf_counter() - start) / len(queries)
            results.append(Result(title, len(queries), int(kept.sum()), figures, ms))
    return results

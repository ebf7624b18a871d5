"""What all kinds of training data look like to the trainer.

A position is three numbers: a class or a scene, and a place in that scene in view widths. Equal positions match.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from geoloc_ros.arrays import Array


class Picture(NamedTuple):
    rgb: Array  # (S, S, 3) uint8
    mask: Array  # (S, S) bool


@dataclass(frozen=True, eq=False)
class Pairs:
    """`pair(i, rng)` gives the drone and the satellite picture of `positions[i]`."""

    positions: Array
    pair: Callable[[int, np.random.Generator], tuple[Picture, Picture]]
    origin: str = ""  # tells this data from other data with the same positions, when a run resumes
    forkable: bool = False  # `pair` may run in a forked process


@dataclass(frozen=True, eq=False)
class Pictures:
    """One side of a test. A position of NaN is ignored."""

    positions: Array
    picture: Callable[[int], Picture]
    forkable: bool = False  # `picture` may run in a forked process


class Task(NamedTuple):
    """Find each of `queries`, which are of the side `asking`, in a `gallery` of the other side."""

    asking: str
    queries: Pictures
    gallery: Pictures


@dataclass(frozen=True)
class Dataset:
    training: Pairs
    tasks: list[Task]


def apart(these: Array, those: Array) -> Array:
    """(N, 3) and (M, 3) positions → (N, M) distances, which are at least 1 between classes or scenes."""
    distances = np.abs(these[:, None, 0] - those[:, 0])
    for axis in (1, 2):
        np.maximum(distances, np.abs(these[:, None, axis] - those[:, axis]), out=distances)
    return np.asarray(distances)

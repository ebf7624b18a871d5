"""Pairs rendered from one or more dates of imagery, with no labels."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.retrieval.gallery import Read
from geoloc_ros.training.data import Dataset, Pairs, Picture, Pictures, Task
from geoloc_ros.training.recipe import Views
from geoloc_ros.training.seasons import another_season

_MARGIN = 0.1  # of the view's width, on each side: room for the errors of heading, scale and place
_OFFSET = 0.05  # of the view's width: the nearest tile is half a token away at most
_PARALLAX = 0.015  # of the view's width: roofs and hills that a flat warp puts in the wrong place
_COVERED = 0.3  # a date with less of a place than this is not a view of it
_reading = threading.Lock()  # rasters and maps are not thread-safe


@dataclass(frozen=True)
class Scene:
    """Aligned `dates`, (N, 2) `centres` with imagery, the range of a view's width, and how often it is drawn."""

    dates: Sequence[Read]
    centres: Array
    view_m: tuple[float, float]
    weight: float = 1.0


def _footprint(side: int, rng: np.random.Generator) -> Array:
    """The mask of a camera's view, from low or high, level or oblique, at any heading."""
    width = side * rng.uniform(0.65, 1.6)
    length, taper, turn = width / rng.uniform(1.25, 1.8), rng.uniform(0.5, 1) ** 0.5, rng.uniform(0, 2 * np.pi)
    corners = (np.array([-1, 1, taper, -taper]) * width + 1j * np.array([-1, -1, 1, 1]) * length) / 2
    corners = corners * np.exp(1j * turn) + (1 + 1j) * side / 2
    outline = np.column_stack([corners.real, corners.imag]).astype(np.int32)
    return cv2.fillConvexPoly(np.zeros((side, side), np.uint8), outline, 1) > 0


def drone_view(patch: Picture, side: int, views: Views, rng: np.random.Generator) -> Picture:
    """The middle of a patch as a drone's rectified frame shows it."""
    steps = np.arange(side) - (side - 1) / 2
    error = np.exp(rng.normal(0, views.scale_sigma) + 1j * np.radians(rng.normal(0, views.heading_sigma_deg)))
    spots = (steps + 1j * steps[:, None]) * error
    where = np.dstack([spots.real, spots.imag]) + (len(patch.rgb) - 1) / 2 + rng.uniform(-1, 1, 2) * _OFFSET * side
    where += cv2.resize(rng.normal(0, rng.uniform(0, _PARALLAX) * side, (8, 8, 2)), (side, side))
    where = where.astype(np.float32)
    seen = cv2.remap(patch.mask.astype(np.uint8), where, None, cv2.INTER_NEAREST) > 0
    rgb = cv2.remap(patch.rgb, where, None, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
    return Picture(rgb, seen & _footprint(side, rng))


def _two_dates(scene: Scene, grid: Grid, rng: np.random.Generator) -> tuple[Picture, Picture]:
    """Two dates that cover the grid, or one of them twice."""
    found: list[Picture] = []
    for date in rng.permutation(len(scene.dates)):
        with _reading:
            found.append(Picture(*scene.dates[date](grid)))
        found = sorted(found, key=lambda picture: -min(picture.mask.mean(), _COVERED))[:2]
        if len(found) == 2 and found[1].mask.mean() >= _COVERED:
            return found[0], found[1]
    return found[0], found[0]


def _pairs(scenes: Sequence[Scene], first_scene: int, count: int, side: int, views: Views, seed: int) -> Pairs:
    rng = np.random.default_rng([seed, first_scene])
    weights = np.array([scene.weight for scene in scenes])
    numbers = rng.choice(len(scenes), count, p=weights / weights.sum())
    margin = round(side * _MARGIN)
    grids, positions = [], []
    for number in numbers:
        scene = scenes[number]
        width_m = float(np.exp(rng.uniform(*np.log(scene.view_m))))
        centre = rng.choice(scene.centres) + rng.uniform(-1, 1, 2) * _OFFSET * width_m
        grids.append(Grid.around(centre[0], centre[1], width_m / side, side + 2 * margin, side + 2 * margin))
        positions.append((first_scene + number, *(centre / scene.view_m[1])))

    def pair(index: int, rng: np.random.Generator) -> tuple[Picture, Picture]:
        flown, mapped = _two_dates(scenes[numbers[index]], grids[index], rng)
        return drone_view(flown, side, views, rng), Picture(*(part[margin:-margin, margin:-margin] for part in mapped))

    return Pairs(np.array(positions, np.float32), pair)


def render(training: Sequence[Scene], held_out: Sequence[Scene], side: int, views: Views, seed: int) -> Dataset:
    """The test is the same for every seed: views of `held_out`, in another season, are looked for among their own
    tiles and as many of `training`."""
    own = _pairs(held_out, len(training), views.held_out, side, views, 0)
    others = _pairs(training, 0, views.held_out, side, views, 0)

    def view(index: int) -> Picture:
        rng = np.random.default_rng(index)
        rgb, mask = own.pair(index, rng)[0]
        return Picture(another_season(rgb, rng), mask)

    def tile(index: int) -> Picture:
        pairs = own if index < views.held_out else others
        return pairs.pair(index % views.held_out, np.random.default_rng(index))[1]

    task = Task("drone", Pictures(own.positions, view), Pictures(np.vstack([own.positions, others.positions]), tile))
    return Dataset(_pairs(training, 0, views.pairs, side, views, seed + 1), [task])


def split(scene: Scene, share: float) -> tuple[Scene, Scene]:
    """The scene without, and with only, a strip at one end. A gap keeps their views from sharing ground."""
    along = scene.centres[:, np.ptp(scene.centres, axis=0).argmax()]
    edge = np.quantile(along, 1 - share)
    gap_m = scene.view_m[1] * (1 + 2 * _MARGIN)
    return replace(scene, centres=scene.centres[along < edge - gap_m]), replace(
        scene, centres=scene.centres[along >= edge]
    )

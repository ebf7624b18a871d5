"""Where generated trees and buildings stand: first where the imagery looks most like them."""

import math
from dataclasses import replace
from itertools import product

import cv2
import numpy as np
from scipy.spatial import KDTree

from geoloc_ros.arrays import Array
from geoloc_ros.maps.georeference import lattice
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.things import BUILDING, TALLEST_M, THING, TREE, things_at
from geoloc_ros.sim.tiles import Window

PLOT_M = 512.0  # things are sited a plot at a time, when it is first seen
Plot = tuple[int, int]  # row and column, from the imagery's top left corner

_LOOK_M = 2.5  # the pixel at which the imagery is judged
_SAMPLES = 4  # plots each way, over which the shares are met
_TREES, _LOTS = 80, 20  # along a plot's side: 6.4 m and 25.6 m apart
_CROWN_M = 3.2, 5.4  # radii
_HALF_M = (6.0, 4.0), (12.0, 7.0)  # the least and the most half length and half width of a building
_LOT_COVER = 4 * math.prod(np.mean(_HALF_M, 0)) / (PLOT_M / _LOTS) ** 2
_TREE_SPREAD = 1.2  # the share that crowns cover, over the share of sites with a tree, where trees are sparse
_LEAF_RGB = (58, 84, 46)
_ROOFS_RGB = np.array([(158, 88, 66), (132, 78, 64), (96, 96, 102), (140, 140, 142), (188, 186, 180), (84, 98, 116)])


class Siting:
    def __init__(self, ground: Ground, buildings: float, trees: float, seed: int) -> None:
        self._ground, self._seed = ground, seed
        self._plots = [math.ceil(side * ground.grid.gsd_m / PLOT_M) for side in ground.grid.shape]
        self._enlarged = math.sqrt(max(buildings / _LOT_COVER, 1))
        spread = (np.unique(np.linspace(0, count - 1, _SAMPLES).round().astype(int)).tolist() for count in self._plots)
        self._sampled = {(row, column): self._candidates((row, column)) for row, column in product(*spread)}
        _, lot_scores, _, tree_scores = map(np.concatenate, zip(*self._sampled.values(), strict=True))
        self._lot_bar = _bar(lot_scores, buildings / _LOT_COVER)
        self._tree_bar = _bar(tree_scores, trees / (_TREE_SPREAD + (1 - _TREE_SPREAD) * trees))

    def __call__(self, plot: Plot) -> Array:
        """The things whose middles lie in a plot. There are none off the imagery."""
        if not (0 <= plot[0] < self._plots[0] and 0 <= plot[1] < self._plots[1]):
            return np.zeros(0, THING)
        buildings, lot_scores, trees, tree_scores = self._sampled.get(plot) or self._candidates(plot)
        buildings, trees = buildings[lot_scores > self._lot_bar], trees[tree_scores > self._tree_bar]
        if len(buildings):
            apart_m, nearest = KDTree(buildings["place"]).query(trees["place"])
            trees = trees[apart_m > buildings["half"][nearest, 0] + trees["half"][:, 0] / 2]
        return np.concatenate([buildings, trees])

    def _candidates(self, plot: Plot) -> tuple[Array, Array, Array, Array]:
        """Buildings and their scores, then trees and theirs."""
        rng = np.random.default_rng([self._seed, 42, *plot])
        level = max(round(math.log2(_LOOK_M / self._ground.grid.gsd_m)), 0)
        grid, corner = self._ground.level_grid(level), np.array(plot[::-1]) * PLOT_M
        window = Window.spanning(corner / grid.gsd_m, (corner + PLOT_M) / grid.gsd_m).grown(8)
        rgba, grid = self._ground.rgba(level, window), grid.window(*window)
        rgb, grey = rgba[..., :3].astype(np.float32), cv2.cvtColor(rgba, cv2.COLOR_RGBA2GRAY).astype(np.float32)

        def smooth(image: Array, sigma_m: float) -> Array:
            return np.asarray(cv2.GaussianBlur(image, (0, 0), max(sigma_m / grid.gsd_m, 0.5)))

        def sites(count: int, jitter: float) -> tuple[Array, tuple[Array, Array]]:
            plots = replace(self._ground.grid, gsd_m=PLOT_M / count)
            places = lattice(plots, *(np.arange(count) + first * count for first in plot)).reshape(-1, 2)
            places += rng.uniform(-jitter, jitter, places.shape) * plots.gsd_m
            x, y = np.rint(grid.to_pixels(places)).astype(int).T
            real = rgba[y, x, 3] > 250
            return places[real], (y[real], x[real])

        east, south = cv2.Sobel(grey, -1, 1, 0), cv2.Sobel(grey, -1, 0, 1)
        rough = np.log(smooth(np.hypot(east, south), 6) + 4)
        green = smooth((2 * rgb[..., 1] - rgb[..., 0] - rgb[..., 2]) / (grey + 20), 3)
        bright = np.log(smooth(grey, 3) + 20)

        places, at = sites(_LOTS, 0.15)
        # Four times the angle makes edges that are square to each other agree, as those of streets and walls are.
        edges = (east * 1j - south) ** 4 / (east**2 + south**2 + 1) ** 1.5
        bearing = np.arctan2(smooth(edges.imag, 12)[at], smooth(edges.real, 12)[at]) / 4
        lots = (1.5 * rough + bright - 5 * green)[at] + rng.normal(0, 0.2, len(places))
        buildings = _buildings(rng, places, bearing, self._enlarged)
        places, at = sites(_TREES, 0.4)
        woods = (0.8 * rough - 2.5 * bright + 4 * green)[at] + rng.normal(0, 0.15, len(places))
        return buildings, lots, _trees(rng, places, rgb[at]), woods


def _bar(scores: Array, share: float) -> float:
    """The score that this share of them exceed."""
    if not (share and len(scores)):
        return math.inf
    return float(np.quantile(scores, 1 - share)) if share < 1 else -math.inf


def _buildings(rng: np.random.Generator, places: Array, bearing: Array, enlarged: float) -> Array:
    """Mostly houses with pitched roofs, and some blocks with flat ones."""
    count = len(places)
    half, block = rng.uniform(*_HALF_M, (count, 2)) * enlarged, rng.random(count) < 0.25
    rise = np.where(block, 0, half[:, 1] * rng.uniform(0.35, 0.7, count))
    return things_at(
        places,
        BUILDING,
        bearing=bearing + rng.integers(2, size=count) * math.pi / 2,
        half=half,
        height=np.where(block, rng.uniform(8, TALLEST_M, count), rng.uniform(3, 8, count) + rise),
        rise=rise,
        rgb=_ROOFS_RGB[rng.integers(2 * block, len(_ROOFS_RGB))] * rng.uniform(0.85, 1.15, (count, 1)),
        pattern=rng.uniform(0, 100, count),
    )


def _trees(rng: np.random.Generator, places: Array, under_rgb: Array) -> Array:
    count = len(places)
    radius = rng.uniform(*_CROWN_M, count)
    height = radius / _CROWN_M[1] * rng.uniform(0.55, 1, count) * TALLEST_M
    rgb = (0.7 * np.array(_LEAF_RGB) + 0.25 * under_rgb) * rng.uniform(0.8, 1.2, (count, 1))
    rgb[:, 0] *= rng.uniform(0.85, 1.2, count)
    pattern = rng.uniform(0, 100, count)
    return things_at(places, TREE, half=radius[:, None], height=height, rise=height * 0.4, rgb=rgb, pattern=pattern)

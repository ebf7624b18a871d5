"""Elevations in the form that the tracer reads."""

from typing import NamedTuple

import cv2
import numpy as np
from scipy.ndimage import map_coordinates

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import Terrain

BLOCK = 8  # cells along the side of a block, which a ray above its peak crosses in one step


class HeightField(NamedTuple):
    """A surface that is bilinear between nodes `cell_m` apart. The first node is the north-west one."""

    north_m: float
    east_m: float
    cell_m: float
    heights: Array  # (rows, columns) float32
    peaks: Array  # the highest node of each block
    top_m: float

    @classmethod
    def of(cls, grid: Grid, heights: Array) -> "HeightField":
        """With a node at the centre of each of the grid's pixels."""
        heights = np.ascontiguousarray(heights, np.float32)
        rows = heights[::BLOCK].copy()
        for step in range(1, BLOCK + 1):
            below = heights[step::BLOCK]
            np.maximum(rows[: len(below)], below, out=rows[: len(below)])
        peaks = cv2.dilate(rows, np.ones((1, BLOCK + 1), np.uint8), anchor=(0, 0))[:, ::BLOCK].copy()
        cell = float(grid.gsd_m)
        return cls(grid.north_m - cell / 2, grid.east_m + cell / 2, cell, heights, peaks, float(peaks.max()))

    @classmethod
    def of_terrain(cls, terrain: Terrain) -> "HeightField":
        """With a level rim, as the tracer takes the outermost cells to go on for ever."""
        grid = terrain.grid or Grid(0, 0, 1, 1, 1)
        heights = np.zeros((1, 1)) if terrain.heights is None else terrain.heights
        return cls.of(grid.window(-1, -1, grid.rows + 2, grid.columns + 2), np.pad(heights, 1, "edge"))

    def at(self, places: Array) -> Array:
        """(..., 2) as (north, east) → (...) metres."""
        nodes = (places.reshape(-1, 2) - (self.north_m, self.east_m)) / (-self.cell_m, self.cell_m)
        return np.asarray(map_coordinates(self.heights, nodes.T, float, 1, "nearest")).reshape(places.shape[:-1])

    def on(self, grid: Grid) -> Array:
        """`at` the centres of a grid's pixels, as float32, and many times faster."""
        rows = (self.north_m - grid.north_m + (np.arange(grid.rows) + 0.5) * grid.gsd_m) / self.cell_m
        columns = (grid.east_m - self.east_m + (np.arange(grid.columns) + 0.5) * grid.gsd_m) / self.cell_m
        return _between(_between(self.heights, rows).T, columns).T.copy()


def _between(rows: Array, at: Array) -> Array:
    first = np.clip(at, 0, len(rows) - 2).astype(int)
    share = np.clip(at - first, 0, 1).astype(np.float32)[:, None]
    return np.asarray(rows[first] + (rows[first + 1] - rows[first]) * share)

"""The ground's elevation, and where rays meet it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import map_coordinates

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid

_MIN_DESCENT = 0.02  # a ray nearer the horizon than this meets the ground as if it were this steep


@dataclass(frozen=True)
class Terrain:
    """`heights` (rows, columns) above sea level on `grid`, with no holes. With neither, the ground is flat at 0."""

    grid: Grid | None = None
    heights: Array | None = None

    @property
    def known(self) -> bool:
        return self.heights is not None

    def elevation(self, ground: Array) -> Array:
        """(..., 2) as (north, east) → (...) metres. The edge's heights carry on outward."""
        if self.grid is None:
            return np.zeros(ground.shape[:-1])
        pixels = self.grid.to_pixels(ground).reshape(-1, 2)
        heights = map_coordinates(self.heights, pixels.T[::-1], float, order=1, mode="nearest")
        return np.asarray(heights.reshape(ground.shape[:-1]))

    def intersect(self, origin_ned: Array, rays_ned: Array) -> Array:
        """Where (N, 3) rays from one point meet the ground: (N, 3) as (north, east, down)."""
        per_metre = rays_ned / np.maximum(rays_ned[:, 2:], _MIN_DESCENT)
        per_metre[:, 2] = 1
        drop = np.full((len(rays_ned), 1), -origin_ned[2] - self.elevation(origin_ned[:2]))
        for _ in range(10 if self.known else 0):  # damped, so that it settles on slopes that face the camera
            points = origin_ned + per_metre * drop
            drop -= 0.7 * (points[:, 2] + self.elevation(points[:, :2]))[:, None]
        return np.asarray(origin_ned + per_metre * drop)


FLAT = Terrain()

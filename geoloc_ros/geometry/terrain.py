"""The ground's elevation, and where rays meet it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.ndimage import map_coordinates

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid

_MIN_DESCENT = 0.02  # a ray nearer the horizon than this meets the ground as if it were this steep
_NEAREST, _MARCH, _REFINEMENTS = 0.1, np.linspace(0, 1, 40), 3  # the first is in heights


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
        """Where (N, 3) rays from one point first meet the ground: (N, 3) as (north, east, down)."""
        per_metre = rays_ned / np.maximum(rays_ned[:, 2:], _MIN_DESCENT)
        per_metre[:, 2] = 1
        height_m = float(-origin_ned[2] - self.elevation(origin_ned[:2]))
        if self.heights is None or height_m <= 0:
            return np.asarray(origin_ned + per_metre * height_m)

        def clearance(drops: Array) -> Array:
            return np.asarray(
                -origin_ned[2] - drops - self.elevation(origin_ned[:2] + per_metre[:, None, :2] * drops[..., None])
            )

        # March down each ray to the lowest ground, and close in on the first crossing by false position.
        deepest = (-origin_ned[2] - self._lowest_m + 1) / height_m
        steps = np.append(0, height_m * _NEAREST * (deepest / _NEAREST) ** _MARCH)
        clearances = clearance(np.broadcast_to(steps, (len(per_metre), len(steps))))
        first, each = np.argmax(clearances <= 0, 1), np.arange(len(per_metre))
        near, far, above, below = steps[first - 1], steps[first], clearances[each, first - 1], clearances[each, first]
        for _ in range(_REFINEMENTS):
            drop = near + (far - near) * above / (above - below + 1e-12)
            left = clearance(drop[:, None])[:, 0]
            near, above, far, below = np.where(left > 0, (drop, left, far, below), (near, above, drop, left))
        return np.asarray(origin_ned + per_metre * (near + (far - near) * above / (above - below + 1e-12))[:, None])

    @cached_property
    def _lowest_m(self) -> float:
        return 0.0 if self.heights is None else float(self.heights.min())


FLAT = Terrain()

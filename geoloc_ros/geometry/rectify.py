"""From a camera's image to a north-up view of the ground."""

import math
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import Terrain

# Ground further out than this many heights (66 degrees from straight down) is mostly walls and the sides of trees.
REACH = 2.2
_KNOT_PX = 8  # the warp is exact every so many pixels, and linear between: within 0.1 pixel at 50 degrees


@dataclass(frozen=True)
class Pose:
    """A camera at (north, east, down) metres, with down counted from the terrain's zero."""

    position: Array
    ned_from_body: Array

    def height_m(self, terrain: Terrain) -> float:
        """Above the ground straight below."""
        return float(-self.position[2] - terrain.elevation(self.position[:2]))


class Picture:
    """One (H, W, 3) RGB or (H, W) grey image, and the halved copies of it that have been asked for."""

    def __init__(self, image: Array, camera: Camera) -> None:
        self.camera = camera
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        self._pyramids = {False: [grey], True: [image]}

    def halved(self, times: int, colour: bool = False) -> Array:
        pyramid = self._pyramids[colour]
        while len(pyramid) <= times:
            rows, columns = (max(side // 2, 1) for side in pyramid[-1].shape[:2])
            even = pyramid[-1][: rows * 2, : columns * 2]
            pyramid.append(cv2.resize(even, (columns, rows), interpolation=cv2.INTER_AREA))
        return pyramid[times]


def footprint(camera: Camera, ned_from_body: Array) -> Array:
    """(16, 2) as (north, east): the outline of the usable flat ground, for a camera one metre above (0, 0)."""
    rays = camera.outline @ ned_from_body.T
    sideways = np.hypot(rays[:, 0], rays[:, 1])
    return np.asarray(rays[:, :2] / np.maximum(rays[:, 2], sideways / REACH + 1e-9)[:, None])


def area(outline: Array) -> float:
    """Of a polygon (N, 2)."""
    return float(cv2.contourArea(outline.astype(np.float32)))


def rectify(picture: Picture, pose: Pose, terrain: Terrain, grid: Grid, colour: bool = False) -> tuple[Array, Array]:
    """The ground on `grid` as the picture shows it, grey or RGB, and the bool mask of what it shows."""
    camera = picture.camera
    rows, columns = -(-grid.rows // _KNOT_PX) + 2, -(-grid.columns // _KNOT_PX) + 2
    ground = _knots(rows, columns) * grid.gsd_m + (grid.north_m, grid.east_m, 0)
    if terrain.known:
        ground[:, 2] = -terrain.elevation(ground[:, :2])
    rays = ground - pose.position
    pixels = camera.project(rays @ pose.ned_from_body)
    beyond = np.hypot(rays[:, 0], rays[:, 1]) > REACH * rays[:, 2] + _KNOT_PX * grid.gsd_m
    pixels[beyond] = np.nan
    # Sample the copy whose pixels are between 0.9 and 1.8 to one of the grid's, at the grid's centre.
    distance_m = math.hypot(*rays[rows // 2 * columns + columns // 2].tolist())
    times = max(int(math.log2(camera.fx * grid.gsd_m / max(distance_m, 1e-6) / 0.9 + 1e-9)), 0)
    source = picture.halved(times, colour)
    knots = ((pixels + 0.5) / 2**times - 0.5).astype(np.float32).reshape(rows, columns, 2)
    where = cv2.resize(knots, None, fx=_KNOT_PX, fy=_KNOT_PX)[_KNOT_PX:, _KNOT_PX:][: grid.rows, : grid.columns]
    where = cv2.patchNaNs(np.ascontiguousarray(where), -9)
    mask = cv2.inRange(where, (-0.5, -0.5), (source.shape[1] - 0.5, source.shape[0] - 0.5)) > 0
    view = cv2.remap(source, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return cv2.cvtColor(view, cv2.COLOR_GRAY2RGB) if colour and view.ndim == 2 else view, mask


@lru_cache(maxsize=256)
def _knots(rows: int, columns: int) -> Array:
    """(rows * columns, 3) offsets in pixels from a grid's corner, starting one knot outside it."""
    down, right = np.mgrid[:rows, :columns].reshape(2, -1)
    return np.column_stack([0.5 - down, right - 0.5, np.zeros(len(down))]) * _KNOT_PX

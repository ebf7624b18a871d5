"""A camera's pose → its image."""

import math

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.sim.ground import PLAIN_LEVEL, Ground, Window

_MESH_PX = 8  # rays are traced this far apart: between them the error is 0.01 px at 10° of tilt and 0.1 px at 45°
_ONE_LEVEL = 0.7  # octaves either way that a level may be stretched, to serve a whole frame in one warp
_FINEST_M = 0.0005
_HORIZON = 0.02  # the descent of a ray under which it sees sky
_SKY_RGB = (190, 208, 230)


class Renderer:
    """Each pixel samples the level of the ground whose pixels are its own size, so nothing aliases."""

    def __init__(self, ground: Ground, camera: Camera) -> None:
        self.ground, self.camera = ground, camera
        # One node in the middle of each block, and a ring of blocks outside: what cv2.resize takes its input to be.
        x, y = (
            (np.arange(-1, -(-side // _MESH_PX) + 1) + 0.5) * _MESH_PX - 0.5 for side in (camera.width, camera.height)
        )
        self._shape = len(y), len(x)
        self._rays = camera.rays(np.stack(np.meshgrid(x, y), -1)).T.copy()

    def __call__(self, position_ned: Array, ned_from_camera: Array) -> Array:
        """→ (H, W, 3) RGB. The position is on the ground's frame, with down from sea level (0 on flat ground)."""
        north, east, sky = self._hits(position_ned, ned_from_camera)
        grid = self.ground.grid
        x, y = (east - grid.east_m) / grid.gsd_m, (grid.north_m - north) / grid.gsd_m
        levels = self._levels(x, y)
        if isinstance(levels, int):
            image = self._warp(levels, x, y, np.s_[:, :])
        else:
            image = np.empty((*(np.subtract(self._shape, 2) * _MESH_PX), 3), np.uint8)
            for level in np.unique(levels[1:-1, 1:-1]):
                chosen = levels == level
                left, top, columns, rows = cv2.boundingRect(chosen[1:-1, 1:-1].astype(np.uint8))
                box = np.s_[top : top + rows + 2, left : left + columns + 2]
                part = self._warp(int(level), x[box], y[box], chosen[box])
                target = image[top * _MESH_PX :, left * _MESH_PX :][: rows * _MESH_PX, : columns * _MESH_PX]
                cv2.copyTo(part, _spread(chosen[box].astype(np.uint8), cv2.INTER_NEAREST), target)
        image = np.ascontiguousarray(image[: self.camera.height, : self.camera.width])
        if sky.any():
            image[self.spread(sky.astype(np.float32)) > 0.5] = _SKY_RGB
        return image

    def rays_ned(self, ned_from_camera: Array) -> Array:
        """(3, rows, columns): the mesh of rays."""
        return np.asarray(ned_from_camera @ self._rays).reshape(3, *self._shape)

    def spread(self, mesh: Array) -> Array:
        """A float32 at each ray of the mesh → one at each pixel."""
        return _spread(mesh)[: self.camera.height, : self.camera.width]

    def _hits(self, position_ned: Array, ned_from_camera: Array) -> tuple[Array, Array, Array]:
        rays = self.rays_ned(ned_from_camera)
        points = self.ground.terrain.intersect(np.asarray(position_ned, float), rays.reshape(3, -1).T)
        return points[:, 0].reshape(self._shape), points[:, 1].reshape(self._shape), rays[2] < _HORIZON

    def _levels(self, x: Array, y: Array) -> int | Array:
        """One level for the whole frame if that will do, or else one for each node."""
        across = (x[:-1, 1:] - x[:-1, :-1]) ** 2 + (y[:-1, 1:] - y[:-1, :-1]) ** 2
        down = (x[1:, :-1] - x[:-1, :-1]) ** 2 + (y[1:, :-1] - y[:-1, :-1]) ** 2
        squared = np.maximum(np.maximum(across, down) / _MESH_PX**2, (_FINEST_M / self.ground.grid.gsd_m) ** 2)
        low, high = (_octave(math.log2(extreme) / 2) for extreme in (squared.min(), squared.max()))
        level = round((low + high) / 2)
        if max(high - level, level - low) <= _ONE_LEVEL:
            return level
        levels = np.pad(np.rint(np.log2(squared) / 2).astype(int), ((0, 1), (0, 1)), "edge")
        return np.where((levels >= PLAIN_LEVEL) & (levels < 0), 0, levels)

    def _warp(self, level: int, x: Array, y: Array, chosen: Array | tuple[slice, slice]) -> Array:
        x, y = x * 2.0**-level - 0.5, y * 2.0**-level - 0.5
        left, top = math.floor(x[chosen].min()), math.floor(y[chosen].min())
        needed = Window(top, left, math.ceil(y[chosen].max()) - top, math.ceil(x[chosen].max()) - left)
        window, rgb = self.ground.around(level, needed.grown(2 * _MESH_PX))
        columns, rows = (_spread(along.astype(np.float32)) for along in (x - window.column, y - window.row))
        return np.asarray(cv2.remap(rgb, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE))


def _spread(mesh: Array, interpolation: int = cv2.INTER_LINEAR) -> Array:
    """Nodes → the pixels of all blocks but the outer ring."""
    full = cv2.resize(mesh, None, fx=_MESH_PX, fy=_MESH_PX, interpolation=interpolation)
    return np.asarray(full[_MESH_PX:-_MESH_PX, _MESH_PX:-_MESH_PX])


def _octave(octave: float) -> float:
    """A plain level is level 0 enlarged, so the warp may as well take level 0."""
    return 0.0 if PLAIN_LEVEL - 0.5 < octave < 0 else octave

"""A camera's pose → its image.

No ray or lens geometry here is shared with the localiser, so that an error in either cannot cancel.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.sim.drape import drape, locate
from geoloc_ros.sim.ground import PLAIN_LEVEL, Ground
from geoloc_ros.sim.heights import HeightField
from geoloc_ros.sim.lens import directions
from geoloc_ros.sim.tiles import Window
from geoloc_ros.sim.tracer import MESH_PX, SAMPLE_PX, SPAN, mesh_pixels, trace

Pose = tuple[Array, Array]  # position_ned, ned_from_camera

_ONE_LEVEL = 0.7  # octaves either way that a level may be stretched, to serve a whole frame with no seam
_FINEST_M = 0.0005
_BEND_PX = 3.0  # of parallax between neighbouring rays: less is interpolated, and errs by under a pixel
_SIGHT = 50.0, 5000.0  # beyond both so many heights and so many metres there is only sky
_SURFACE_SIGHT = 3.5, 250.0  # and beyond these, 74° off nadir, buildings and trees lie flat
_CELLS_PER_HEIGHT = 240  # makes the surface's cells 2 to 4 pixels wide in a 640 pixel view of 70°
_NARROWEST_M = 6.0  # of the things that must not hide between two nodes of the mesh
_SILHOUETTE_PX = 4.0 * SAMPLE_PX  # of level ground: two samples that land farther apart are on different things
_SCOUT_NODES = 10  # apart, the rays that find which part of the surface is in view
_SKY_RGB = (190, 208, 230)


class View(NamedTuple):
    image: Array  # (H, W, 3) RGB
    mesh: Array  # the rays, as the tracer takes them
    inverse_depth: Array  # at each node of the mesh


class Renderer:
    """Each pixel samples the level of the ground whose pixels are its own size, so level ground does not alias."""

    def __init__(self, ground: Ground, camera: Camera) -> None:
        self.ground, self.camera = ground, camera
        self._x, self._y = mesh_pixels(camera.height, camera.width)
        self._lens = 1.0, directions(camera, self._x, self._y)
        self.row_shares = self._y[:, 0] / max(camera.height - 1, 1)  # how far down the image each row of rays is

    def __call__(self, position_ned: Array, ned_from_camera: Array) -> Array:
        """→ (H, W, 3) RGB. The position is on the ground's frame, with down from sea level (0 on flat ground)."""
        return self.view([(position_ned, ned_from_camera)]).image

    def view(self, poses: Sequence[Pose], zoom: float = 1.0, t_s: float = 0.0, jolts: Array | None = None) -> View:
        """`poses` is one pose, or for a rolling shutter several, evenly spread from the top row to the bottom row.

        `jolts` is (N, 3, 3): a further turn of the camera at each of `row_shares`.
        """
        camera, earth, mesh = self.camera, self.ground.earth, self._mesh(poses, zoom, jolts)
        position = np.asarray(poses[len(poses) // 2][0], float)
        origin, height_m = position[:2], max(-position[2] - float(earth.at(position[:2])), 0.0)
        reach, tolerance = max(_SIGHT[0] * height_m, _SIGHT[1]), _BEND_PX / (camera.fx * zoom)
        surface = self._surface(mesh, height_m)
        hidden = surface is not None and MESH_PX * height_m / (camera.fx * zoom) > _NARROWEST_M
        inverse = trace(mesh, surface, earth, reach, tolerance, SPAN // 2 if hidden else SPAN)
        places, blocks = locate(mesh, inverse, *origin)
        rgba = self._coloured(places, blocks, origin)
        if self.ground.water:
            self.ground.water.paint(rgba, places, blocks, origin, t_s)
        image = cv2.cvtColor(rgba[: camera.height, : camera.width], cv2.COLOR_RGBA2RGB)
        if inverse.min() <= 0:
            _fill_sky(image, inverse)
        return View(image, mesh, inverse[::SPAN, ::SPAN].copy())

    def _mesh(self, poses: Sequence[Pose], zoom: float, jolts: Array | None) -> Array:
        positions, turns = (np.array(part, float) for part in zip(*poses, strict=True))
        if not (np.isfinite(positions).all() and np.isfinite(turns).all() and 0 < zoom < math.inf):
            raise ValueError("A pose must be finite, and a zoom positive.")  # compiled code checks no index
        if len(poses) > 1:
            moment = self.row_shares * (len(poses) - 1)
            first = np.minimum(moment.astype(int), len(poses) - 2)
            share = (moment - first)[:, None, None]
            positions = (positions[first] + np.diff(positions, axis=0)[first] * share[:, 0])[:, None]
            turns = turns[first] + np.diff(turns, axis=0)[first] * share
        if jolts is not None:
            turns = turns @ jolts
        if zoom != self._lens[0]:
            self._lens = zoom, directions(self.camera, self._x, self._y, zoom)
        mesh = np.empty((*self._x.shape, 6))
        mesh[..., :3], mesh[..., 3:] = positions, self._lens[1] @ turns.transpose(0, 2, 1).copy()
        return mesh

    def _surface(self, mesh: Array, height_m: float) -> HeightField | None:
        """From under the camera to a little past where a few of its rays meet the bare earth."""
        rows, columns = (np.r_[0 : side - 1 : _SCOUT_NODES, side - 1] for side in mesh.shape[:2])
        few, sight_m = mesh.take(rows, 0).take(columns, 1), max(_SURFACE_SIGHT[0] * height_m, _SURFACE_SIGHT[1])
        inverse = trace(few, None, self.ground.earth, 10 * sight_m, 1e9)[::SPAN, ::SPAN, None]
        aside = (few[..., 3:5] * (1.1 / np.maximum(inverse, 0.1 / sight_m) + 5)).reshape(-1, 2)
        low, high = np.clip(aside.min(0), -sight_m, 0), np.clip(aside.max(0), 0, sight_m)
        starts = mesh[:, 0, :2]
        return self.ground.surface(starts.min(0) + low, starts.max(0) + high, height_m / _CELLS_PER_HEIGHT)

    def _coloured(self, places: Array, blocks: Array, origin: Array) -> Array:
        packed, seen = np.empty(np.multiply(blocks.shape[1:], MESH_PX), np.uint32), blocks[4] > 0
        levels = self._levels(blocks[4], seen)
        for level in np.unique(levels[seen]).tolist():
            grid, chosen = self.ground.level_grid(level), seen & (levels == level)
            zero, bounds = grid.to_pixels(origin), blocks.reshape(5, -1).compress(chosen.ravel(), 1) / grid.gsd_m
            needed = Window.spanning(zero + bounds[1::-1].min(1), zero + bounds[3:1:-1].max(1)).grown(1)
            window, rgba = self.ground.around(level, needed)
            # Counted from `needed`, so that rounding does not depend on which window an earlier frame left.
            skip = (needed.row - window.row) * window.columns + needed.column - window.column
            texels, (column, row) = rgba.view(np.uint32).reshape(-1)[skip:], zero - (needed.column, needed.row)
            fit = 1 / grid.gsd_m, row, column, float(bounds[4].max()) * grid.gsd_m * _SILHOUETTE_PX
            drape(packed, places, chosen, texels, window.columns, needed[2:], fit)
        return packed.view(np.uint8).reshape(*packed.shape, 4)

    def _levels(self, spans_m: Array, seen: Array) -> Array:
        """For each block: the same for all, if that will do."""
        octaves = np.log2(np.maximum(spans_m, _FINEST_M) / self.ground.grid.gsd_m)
        # A plain level is level 0 enlarged, so level 0 may as well serve.
        octaves[(octaves > PLAIN_LEVEL - 0.5) & (octaves < 0)] = 0
        low, high = (octaves[seen].min(), octaves[seen].max()) if seen.any() else (0, 0)
        level = math.floor((low + high) / 2 + 0.5)
        if max(high - level, level - low) <= _ONE_LEVEL:
            return np.full(seen.shape, level)
        return np.asarray(np.rint(octaves), int)


def _fill_sky(image: Array, inverse: Array) -> None:
    """At each pixel that is next to a sample with no hit."""
    sky = cv2.dilate((inverse <= 0).view(np.uint8), np.ones((2, 2), np.uint8), anchor=(0, 0))
    sky = cv2.resize(sky, None, fx=SAMPLE_PX, fy=SAMPLE_PX, interpolation=cv2.INTER_NEAREST)
    rows, columns = image.shape[:2]
    blue = np.tile(np.tile(np.array(_SKY_RGB, np.uint8), (columns, 1)), (rows, 1, 1))
    cv2.copyTo(blue, sky[:rows, :columns], image)

"""What comes between the ground and the pixels: motion blur, cloud, exposure and noise."""

import math
from collections.abc import Callable

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.sim.noise import Wander, fractal
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.render import Renderer

Pose = tuple[Array, Array]  # position_ned, ned_from_camera

_MAX_SHOTS = 16  # renders that are averaged for the longest blur
_EXPOSURE_PERIOD_S = 8.0
_GAMMA = 2.2
_CLOUD_GREY = 235
_CLOUD_TILE_PX = 512
_CLOUD_PX_PER_HEIGHT = 100  # makes a cloud about as wide as the view
_CLOUD_EDGE = 0.6  # deviations of the cloud's density from clear to opaque
_CLOUD_DRIFT_M_S = (1.5, 2.5)
_NOISE_SPARE = 1 << 16


class Chip:
    """An image sensor's noise, and its changes of exposure."""

    def __init__(self, camera: Camera, errors: Errors, seed: int = 0) -> None:
        self._errors = errors
        self._rng = np.random.default_rng([seed, 2])
        self._exposure = Wander(self._rng, _EXPOSURE_PERIOD_S)
        # Fresh noise costs more than the whole render, so each frame takes a random slice of one long draw.
        draws = self._rng.standard_normal(camera.width * camera.height * 3 + _NOISE_SPARE, np.float32)
        self._noise = np.rint(draws * errors.pixel_noise + 128).clip(0, 255).astype(np.uint8)

    def __call__(self, t_s: float, image: Array) -> Array:
        gain = 2 ** (self._exposure(t_s)[0] * self._errors.exposure_stops / _GAMMA)
        start = self._rng.integers(_NOISE_SPARE)
        noise = self._noise[start : start + image.size].reshape(image.shape)
        return np.asarray(cv2.addWeighted(image, gain, noise, 1, -128))


class Optics:
    """A `Renderer` with a real camera's faults. Cloud drifts in a layer halfway up to `ceiling_m` above `floor_m`."""

    def __init__(self, renderer: Renderer, errors: Errors, floor_m: float, ceiling_m: float, seed: int = 0) -> None:
        self._render, self._errors = renderer, errors
        self._chip = Chip(renderer.camera, errors, seed)
        self._cloud_down, self._cloud_gsd_m = -floor_m - ceiling_m / 2, max(ceiling_m, 1) / _CLOUD_PX_PER_HEIGHT
        if errors.cloud:
            density = fractal(np.random.default_rng([seed, 4]), _CLOUD_TILE_PX, _CLOUD_PX_PER_HEIGHT * 2, slope=1.8)
            self._cloud = np.clip((np.quantile(density, errors.cloud) - density) / _CLOUD_EDGE + 0.5, 0, 1)
            self._cloud = np.maximum(self._cloud, errors.cloud >= 1, dtype=np.float32)

    def expose(self, t_s: float, pose: Callable[[float], Pose]) -> Array:
        """The image whose shutter is half-way through at `t_s`."""
        middle = pose(t_s)
        shots = self._shots(middle, pose(t_s + self._errors.shutter_s / 2)) if self._errors.shutter_s else 1
        if shots == 1:
            image = self._render(*middle)
        else:
            moments = t_s + ((np.arange(shots) + 0.5) / shots - 0.5) * self._errors.shutter_s
            total = sum(self._render(*pose(moment)).astype(np.uint16) for moment in moments)
            image = cv2.convertScaleAbs(total, alpha=1 / shots)
        if self._errors.cloud and middle[0][2] < self._cloud_down:
            image = self._veiled(image, t_s, *middle)
        return self._chip(t_s, image)

    def _shots(self, middle: Pose, end: Pose) -> int:
        """One render for each pixel that the image moves while the shutter is open."""
        height = -middle[0][2] - self._render.ground.terrain.elevation(middle[0][:2])
        half_rad = np.linalg.norm(end[0] - middle[0]) / height + np.linalg.norm(end[1] - middle[1]) / math.sqrt(2)
        return int(np.clip(round(2 * half_rad * self._render.camera.fx), 1, _MAX_SHOTS))

    def _veiled(self, image: Array, t_s: float, position_ned: Array, ned_from_camera: Array) -> Array:
        rays = self._render.rays_ned(ned_from_camera)
        reach = (self._cloud_down - position_ned[2]) / np.maximum(rays[2], 0.1)
        origin = (position_ned[:2] - np.multiply(_CLOUD_DRIFT_M_S, t_s)) / self._cloud_gsd_m % _CLOUD_TILE_PX
        rows, columns = ((origin[axis] + rays[axis] * reach / self._cloud_gsd_m).astype(np.float32) for axis in (0, 1))
        cover = self._render.spread(cv2.remap(self._cloud, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_WRAP))
        return np.asarray(cv2.blendLinear(image, np.full_like(image, _CLOUD_GREY), 1 - cover, cover))

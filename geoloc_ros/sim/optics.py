"""What comes between the ground and the pixels: the shutter, cloud and fog, the lens's dirt, exposure and noise."""

from collections.abc import Callable

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.sim.blur import blurred
from geoloc_ros.sim.dirt import Dirt
from geoloc_ros.sim.noise import Wander
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.render import Pose, Renderer
from geoloc_ros.sim.rotors import Shake
from geoloc_ros.sim.scenery import Visibility
from geoloc_ros.sim.weather import Deck

_EXPOSURE_PERIOD_S = 8.0
_GAMMA = 2.2
_NOISE_SPARE = 1 << 16
_FOG_CLOSES_S = 5.0
_READOUT = (-0.5, -0.25, 0.0, 0.25, 0.5)  # the shares of the readout at which a rolling shutter's pose is taken
_CLEAR = Visibility()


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
    """A `Renderer` with a real camera's faults. The flight rises to `ceiling_m` above the elevation `floor_m`."""

    def __init__(
        self,
        renderer: Renderer,
        errors: Errors,
        floor_m: float,
        ceiling_m: float,
        seed: int = 0,
        visibility: Visibility = _CLEAR,
    ) -> None:
        self._render, self._errors, self._visibility = renderer, errors, visibility
        camera, drift, fog_m = renderer.camera, visibility.drift, ceiling_m * visibility.fog_share
        self._chip = Chip(camera, errors, seed)
        self._cloud = Deck.cloud(errors.cloud, floor_m, ceiling_m, drift, seed) if errors.cloud else None
        self._fog = Deck.fog(visibility, floor_m + fog_m, ceiling_m - fog_m, seed) if visibility.fog else None
        dirty = visibility.drops or visibility.clutter
        self._dirt = Dirt(camera.height, camera.width, visibility.drops, visibility.clutter, seed) if dirty else None

    def expose(self, t_s: float, pose: Callable[[float], Pose], zoom: float = 1.0, shake: Shake | None = None) -> Array:
        """The image whose middle row is half-way through its exposure at `t_s`. `zoom` multiplies the focal length."""
        readout_s, shutter_s = self._visibility.readout_s, self._errors.shutter_s
        poses = [pose(t_s + share * readout_s) for share in _READOUT] if readout_s else [pose(t_s)]
        middle, end, jolts = poses[len(poses) // 2], pose(t_s + shutter_s / 2), None
        if shake:
            jolts = shake(t_s + (self._render.row_shares - 0.5) * readout_s)
            middle, end = (middle[0], middle[1] @ shake(t_s)), (end[0], end[1] @ shake(t_s + shutter_s / 2))
        view = self._render.view(poses, zoom, t_s, jolts)
        image = blurred(view, middle, end) if shutter_s else view.image
        decks = [(deck, share) for deck, share in ((self._cloud, 1.0), (self._fog, self._fog_share(t_s))) if deck]
        for deck, share in sorted(decks, key=lambda pair: pair[0].elevation_m):
            image = deck.over(image, view, t_s, share)
        return self._chip(t_s, self._dirt.over(image) if self._dirt else image)

    def _fog_share(self, t_s: float) -> float:
        """How much of its full opacity the fog has."""
        since_s = t_s - self._visibility.fog_from_s
        return min(max(1 + min(since_s, self._visibility.fog_for_s - since_s) / _FOG_CLOSES_S, 0.0), 1.0)

"""Cloud and fog: level decks between the camera and the ground, which drift."""

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sim.noise import fractal
from geoloc_ros.sim.render import View
from geoloc_ros.sim.scenery import Visibility
from geoloc_ros.sim.tracer import MESH_PX

_TILE_PX = 512
_STEP_PX = 2  # a deck is sampled this far apart in the image
_CLOUD_GREY = 235
_CLOUD_PX_PER_HEIGHT = 100  # makes a cloud about as wide as the view
_CLOUD_EDGE = 0.6  # deviations of the cloud's density from clear to opaque
_FOG_GREY = 205
_FOG_PX_PER_HEIGHT = 150  # makes its finest wisps 3 pixels wide, seen from the ceiling


class Deck:
    """A tile of opacity from 0 to 1 and of grey, repeated at one elevation. It shows only from above."""

    def __init__(self, opacity: Array, grey: Array, elevation_m: float, gsd_m: float, drift: tuple[float, float]):
        self.elevation_m, self._gsd_m, self._drift = elevation_m, gsd_m, np.array(drift)
        tile = np.rint(np.dstack([opacity * 255, opacity * grey])).clip(0, 255).astype(np.uint8)
        self._tile = np.pad(tile, ((0, 1), (0, 1), (0, 0)), "wrap")

    @classmethod
    def cloud(cls, share: float, floor_m: float, ceiling_m: float, drift: tuple[float, float], seed: int) -> "Deck":
        """Halfway up to `ceiling_m` above `floor_m`, hiding this share of the ground."""
        density = fractal(np.random.default_rng([seed, 4]), _TILE_PX, _CLOUD_PX_PER_HEIGHT * 2, slope=1.8)
        opacity = np.clip((np.quantile(density, share) - density) / _CLOUD_EDGE + 0.5, share >= 1, 1)
        gsd_m = max(ceiling_m, 1) / _CLOUD_PX_PER_HEIGHT
        return cls(opacity, np.array(_CLOUD_GREY), floor_m + ceiling_m / 2, gsd_m, drift)

    @classmethod
    def fog(cls, visibility: Visibility, elevation_m: float, below_m: float, seed: int) -> "Deck":
        """With wisps of a size to be tracked from `below_m` above it."""
        wisps = fractal(np.random.default_rng([seed, 40]), _TILE_PX, 60, slope=1.3)
        grey, gsd_m = _FOG_GREY + visibility.fog_contrast * wisps, max(below_m, 2) / _FOG_PX_PER_HEIGHT
        return cls(np.full_like(wisps, visibility.fog), grey, elevation_m, gsd_m, visibility.drift)

    def over(self, image: Array, view: View, t_s: float, strength: float = 1.0) -> Array:
        """The image as it looks through the deck, which ground that rises above it hides."""
        mesh = view.mesh
        drop_m = -self.elevation_m - mesh[..., 2]
        if strength <= 0 or drop_m.min() <= 0:
            return image
        depth = drop_m / np.maximum(mesh[..., 5], 0.05)
        # The ground fades in over the last 2 m, so that no block of the mesh shows round a hill or a roof.
        under_m = mesh[..., 5] / np.maximum(view.inverse_depth, 1e-9) - drop_m
        shown = np.clip(under_m / 2 + 1, 0, 1) * (mesh[..., 5] > 0) * strength
        start = (mesh[0, 0, :2] - self._drift * t_s) / self._gsd_m % _TILE_PX
        texels = start + (mesh[..., :2] - mesh[0, 0, :2] + mesh[..., 3:5] * depth[..., None]) / self._gsd_m
        rows, columns = (_spread(texels[..., axis]) for axis in (0, 1))
        for along in (rows, columns):
            along -= np.floor(along * np.float32(1 / _TILE_PX)) * np.float32(_TILE_PX)
        layers = cv2.split(cv2.remap(self._tile, columns, rows, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE))
        if shown.min() < 1:
            layers = [cv2.multiply(layer, _spread(shown), dtype=cv2.CV_8U) for layer in layers]
        full = (cv2.resize(layer, None, fx=_STEP_PX, fy=_STEP_PX) for layer in (~layers[0], layers[1]))
        clear, light = (cv2.cvtColor(layer[: image.shape[0], : image.shape[1]], cv2.COLOR_GRAY2RGB) for layer in full)
        return np.asarray(cv2.add(cv2.multiply(image, clear, scale=1 / 255), light))


def _spread(nodes: Array) -> Array:
    """A value at each node of the mesh → one in the middle of each square of `_STEP_PX` pixels."""
    share = ((np.arange(MESH_PX // _STEP_PX) + 0.5) * _STEP_PX - 0.5).astype(np.float32)[:, None] / MESH_PX
    values = nodes.astype(np.float32)
    for _ in range(2):
        values = values.T.copy()
        values = (values[:-1, None] + np.diff(values, axis=0)[:, None] * share).reshape(-1, values.shape[1])
    return values

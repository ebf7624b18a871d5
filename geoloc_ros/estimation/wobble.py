"""Vibration that a rolling shutter turns into waves down the image, which features in the same rows share."""

import math
from dataclasses import dataclass, field

import numpy as np

from geoloc_ros.arrays import Array

CYCLES = np.arange(1, 6.1, 0.5)  # in one image: 35 to 200 Hz over a readout of 30 ms. Fewer look like a real turn.
WAVES = len(CYCLES) * 2 * 3  # each has two phases, about three axes
_LEAST_RAD, _MOST_RAD = math.radians(0.001), math.radians(1)
_MEMORY, _MOST_MISFIT = 0.8, 9.0  # for each frame


@dataclass(frozen=True)
class Wobble:
    """The waves' spectrum, which is measured in flight as variance components of the features' residuals."""

    sigmas_rad: Array = field(default_factory=lambda: np.full(len(CYCLES), _LEAST_RAD))

    def jitter(self, by_turn: Array, rows: Array) -> Array:
        """The (2N, 3) Jacobian for a turn of the camera, and (N,) rows → (2N, WAVES), each column one sigma."""
        waves = np.exp(math.tau * 1j * np.outer(rows, CYCLES)) * self.sigmas_rad
        return np.asarray(waves.view(float).repeat(2, 0)[:, :, None] * by_turn[:, None]).reshape(-1, WAVES)

    def learned(self, jitter: Array, residual: Array, information: Array) -> "Wobble":
        """Each wave grows if the residuals hold more of it than was expected, and otherwise shrinks."""
        weighed = information @ jitter
        seen, expected = (
            each.reshape(len(CYCLES), -1).sum(1) for each in ((residual @ weighed) ** 2, (jitter * weighed).sum(0))
        )
        growth = np.sqrt(_MEMORY + (1 - _MEMORY) * np.minimum(seen / expected, _MOST_MISFIT))
        return Wobble((self.sigmas_rad * growth).clip(_LEAST_RAD, _MOST_RAD))

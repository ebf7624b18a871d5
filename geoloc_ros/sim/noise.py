"""Seeded randomness that is smooth in time or in space."""

import math

import numpy as np
from scipy import fft

from geoloc_ros.arrays import Array

_WAVES = 6


class Wander:
    """Smooth signals of time with a root mean square of 1, which swing about once a period."""

    def __init__(self, rng: np.random.Generator, period_s: float, count: int = 1) -> None:
        self._rates = math.tau / period_s * 2 ** rng.uniform(-1.3, 1.3, (count, _WAVES))
        self._phases = rng.uniform(0, math.tau, (count, _WAVES))

    def __call__(self, t_s: float | Array) -> Array:
        """A time, or (N,) times → (count,) or (N, count)."""
        waves = np.sin(np.multiply.outer(t_s, self._rates) + self._phases)
        return np.asarray(waves.sum(-1) * math.sqrt(2 / _WAVES))


def fractal(rng: np.random.Generator, side: int, longest_px: float, slope: float = 1.0) -> Array:
    """A (side, side) float32 tile with mean 0 and deviation 1 that wraps without a seam.

    A slope of 1 gives every octave up to `longest_px` the same contrast, as land has. A larger slope is smoother.
    """
    frequency = np.hypot(fft.fftfreq(side)[:, None], fft.rfftfreq(side), dtype=np.float32)
    strength = np.maximum(frequency, 1 / longest_px) ** -slope
    strength[0, 0] = 0
    tile = fft.irfft2(fft.rfft2(rng.standard_normal((side, side), np.float32)) * strength)
    return np.asarray(tile / tile.std(), np.float32)


def tiled(tile: Array, row: int, column: int, rows: int, columns: int) -> Array:
    """A window of the endless plane that repeats `tile`."""
    down, across = np.arange(row, row + rows) % tile.shape[0], np.arange(column, column + columns) % tile.shape[1]
    if across[-1] - across[0] == columns - 1:  # no seam to cross, and a slice is far faster
        return np.asarray(tile[down, across[0] : across[-1] + 1])
    return tile.take(down, 0).take(across, 1)

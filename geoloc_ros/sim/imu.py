"""What an IMU reads along a motion. The errors are those of three real logs, as `benchmarks/imu.py` measures them."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.spatial.transform import Rotation

from geoloc_ros.arrays import Array
from geoloc_ros.sensors.samples import GRAVITY
from geoloc_ros.sim.motion import Motion
from geoloc_ros.sim.noise import Wander
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.rotors import Tone, draw_throttle


def _axes(gyro: float, accelerometer: float) -> Array:
    return np.repeat([gyro, accelerometer], 3)


# In rad/s and m/s², and for noise per √Hz.
_BIAS = _axes(2.7e-3, 0.087)
_DRIFTING, _DRIFT_PERIOD_S = 0.8, 800.0  # this share of the bias moves, as the sensor warms
_NOISE_AT_REST = _axes(4.7e-5, 1.1e-3)
_NOISE_IN_FLIGHT = _axes(1.7e-3, 0.048)
# The logs cannot show these two: they hold no truth, and are sampled too slowly.
_SCALE_AND_SKEW = 0.003
_ROTOR = _axes(0.02, 1.0)  # the amplitude of the rotors' tone
_BURST = 2.0  # samples that are lost together, on average
_BLOCK = 20_000
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(3)


def imu_samples(
    motion: Motion, attitude: Callable[[Array], Rotation], errors: Errors, rate_hz: float, duration_s: float, seed: int
) -> Iterator[Array]:
    """Blocks of rows as `IMU_COLUMNS`, for a sensor with this `attitude`. Their periods tile the flight from time 0."""
    rng, period_s = np.random.default_rng([seed, 5]), 1 / rate_hz
    constant = rng.standard_normal(6) * math.sqrt(1 - _DRIFTING**2)
    drift, throttle = Wander(rng, _DRIFT_PERIOD_S, 6), draw_throttle(rng)
    skew = np.kron(np.eye(2), np.ones((3, 3))) * rng.normal(0, _SCALE_AND_SKEW, (6, 6))
    tone = Tone(rng, throttle, 6)
    count = math.ceil(duration_s * rate_hz)
    for first in range(0, count, _BLOCK):
        t_s = (np.arange(first, min(first + _BLOCK, count)) + 0.5) * period_s
        true = _exact(motion, attitude, t_s, period_s)
        shaking = motion.airborne(t_s)[:, None] * errors.vibration * _axes(1, motion.shaking)
        density = np.hypot(_NOISE_AT_REST, _NOISE_IN_FLIGHT * shaking)
        error = _BIAS * (constant + _DRIFTING * drift(t_s)) + true @ skew
        error += density * math.sqrt(rate_hz / 2) * rng.standard_normal(true.shape)
        error += _ROTOR * shaking * np.sinc(tone.hz * period_s) * tone(t_s)
        rows = np.column_stack([t_s, true + errors.imu_error * error])
        yield rows[_kept(len(rows), errors.imu_dropouts * min(errors.imu_error, 1), rng)]


def _exact(motion: Motion, attitude: Callable[[Array], Rotation], t_s: Array, period_s: float) -> Array:
    """(N, 6): the mean rate and specific force over the period round each time."""
    rates = (attitude(t_s - period_s / 2).inv() * attitude(t_s + period_s / 2)).as_rotvec() / period_s
    force = np.zeros((len(t_s), 3))
    for node, weight in zip(_NODES, _WEIGHTS, strict=True):
        moment_s = t_s + node * period_s / 2
        force += weight / 2 * attitude(moment_s).apply(motion.acceleration(moment_s) - (0, 0, GRAVITY), inverse=True)
    return np.hstack([rates, force])


def _kept(count: int, lost_share: float, rng: np.random.Generator) -> Array:
    starts = np.flatnonzero(rng.random(count) < lost_share / _BURST)
    until = np.zeros(count, int)
    until[starts] = starts + rng.geometric(1 / _BURST, len(starts))
    return np.asarray(np.maximum.accumulate(until) <= np.arange(count))

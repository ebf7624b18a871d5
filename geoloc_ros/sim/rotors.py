"""The rotors' tone, which vibrates the IMU and shakes the camera."""

import math

import numpy as np
from scipy.spatial.transform import Rotation

from geoloc_ros.arrays import Array
from geoloc_ros.sim.motion import Motion
from geoloc_ros.sim.noise import Wander

_ROTOR_HZ = 70.0, 130.0
_THROTTLE, _THROTTLE_PERIOD_S = 0.05, 3.0  # the share by which the throttle moves the tone's pitch, and how often


class Tone:
    """Sine waves of amplitude 1, each with a phase of its own, whose common pitch follows the throttle."""

    def __init__(self, rng: np.random.Generator, throttle: Wander, count: int) -> None:
        self.hz, self._phases, self._throttle = rng.uniform(*_ROTOR_HZ), rng.uniform(0, math.tau, count), throttle

    def __call__(self, t_s: float | Array) -> Array:
        """A time, or (N,) times → (count,) or (N, count)."""
        ahead_s = _THROTTLE * _THROTTLE_PERIOD_S / math.tau * self._throttle(t_s)
        return np.asarray(np.sin(math.tau * (self.hz * (np.expand_dims(t_s, -1) + ahead_s)) + self._phases))


def draw_throttle(rng: np.random.Generator) -> Wander:
    return Wander(rng, _THROTTLE_PERIOD_S)


class Shake:
    """A camera that pitches and rolls on its mount while the aircraft flies. The IMU does not turn with it."""

    def __init__(self, motion: Motion, amplitude_deg: float, seed: int) -> None:
        rng = np.random.default_rng([seed, 9])
        self._motion, self._amplitude_deg, self._tone = motion, amplitude_deg, Tone(rng, draw_throttle(rng), 3)

    def __call__(self, t_s: float | Array) -> Array:
        """A time, or (N,) times → (3, 3) or (N, 3, 3): the camera at rest from the shaken one."""
        amplitudes_deg = np.multiply.outer(self._motion.airborne(t_s) * self._amplitude_deg, (1, 1, 0))
        return np.asarray(Rotation.from_rotvec(amplitudes_deg * self._tone(t_s), degrees=True).as_matrix())

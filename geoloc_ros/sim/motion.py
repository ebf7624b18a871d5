"""An aircraft's motion as smooth functions of time, from which every instrument's reading is derived."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.sim.noise import Wander

MAX_DURATION_S = 6 * 3600
STEP_S = 0.05  # between the samples that a motion passes through
PAD_S = 3.0  # at rest before take-off and after landing
_GUST_PERIODS_S = (9.0, 2.5)
_GUST_SHARES = (0.9, 0.44)  # of the root mean square, as turbulence weakens with frequency to the power of 5/3
_VERTICAL_GUSTS = 0.5  # of the horizontal ones

Floor = Callable[[Array], Array]  # (N, 2) places → the ground's elevation there


def flat(places: Array) -> Array:
    return np.zeros(len(places))


@dataclass(frozen=True)
class Air:
    """`wind_ne` is the air's mean velocity, and `gusts_m_s` the root mean square of its changes along each axis."""

    wind_ne: tuple[float, float] = (0.0, 0.0)
    gusts_m_s: float = 1.0

    def gusts(self, t_s: Array, seed: int) -> list[Array]:
        """The slow and the quick part, each (N, 3) m/s."""
        rng, axes = np.random.default_rng([seed, 0]), np.array([1, 1, _VERTICAL_GUSTS]) * self.gusts_m_s
        parts = zip(_GUST_PERIODS_S, _GUST_SHARES, strict=True)
        return [Wander(rng, period_s, 3)(t_s) * share * axes for period_s, share in parts]

    def velocity(self, t_s: Array, seed: int) -> Array:
        """(N, 3) as north, east and down."""
        return np.asarray(np.sum(self.gusts(t_s, seed), axis=0) + np.array([*self.wind_ne, 0.0]))


class Motion:
    """On the local plane, which is flat and does not turn, with down from the take-off point.

    Each method takes a time or (N,) times. The path is a quintic spline, so accelerations and rates have no steps.
    """

    takeoff: bool  # it begins and ends on the ground
    duration_s: float
    shaking: float  # the vibration of its kind of airframe, as a multiple of a multicopter's
    carried_s: tuple[float, float] | None = None  # from when to when someone walks with it, before take-off

    def _follow(self, t_s: Array, path_ned: Array) -> None:
        self._t_s, self._path = t_s, make_interp_spline(t_s, path_ned, k=5)

    def _hold(self, angles_rad: Array, airspeed_m_s: Array | None, airborne: Array) -> None:
        """At the times of `_follow`: (N, 3) unwrapped yaw, pitch and roll; a pitot tube's reading; off the ground."""
        self._angles = make_interp_spline(self._t_s, angles_rad, k=5)
        self._airspeed_m_s, self._airborne = airspeed_m_s, airborne.astype(float)

    def position(self, t_s: float | Array) -> Array:
        return np.asarray(self._path(t_s))

    def takeoff_place(self) -> Array:
        """(north, east) of the ground from which heights count."""
        return self.position(self.carried_s[1] if self.carried_s else 0.0)[:2]

    def velocity(self, t_s: float | Array) -> Array:
        return np.asarray(self._path(t_s, 1))

    def acceleration(self, t_s: float | Array) -> Array:
        return np.asarray(self._path(t_s, 2))

    def angles(self, t_s: float | Array) -> Array:
        """Yaw, pitch and roll in radians."""
        return np.asarray(self._angles(t_s))

    def attitude(self, t_s: float | Array) -> Rotation:
        """North-east-down from the forward-right-down body."""
        return Rotation.from_euler("ZYX", self._angles(t_s))

    def airspeed(self, t_s: float) -> float | None:
        """None for an aircraft with no pitot tube."""
        return None if self._airspeed_m_s is None else float(np.interp(t_s, self._t_s, self._airspeed_m_s))

    def airborne(self, t_s: float | Array) -> Array:
        return np.asarray(np.interp(t_s, self._t_s, self._airborne) >= 0.5)


def check_duration(duration_s: float) -> None:
    if not 0 < duration_s <= MAX_DURATION_S:
        raise InputError(
            f"The route takes {duration_s / 3600:.1f} hours. Give one that moves, and takes at most "
            f"{MAX_DURATION_S // 3600}."
        )


def averaged(samples: Array, *widths_s: float) -> Array:
    """After a moving average of each width."""
    for width_s in widths_s:
        samples = uniform_filter1d(samples, math.ceil(width_s / STEP_S) | 1, axis=0, mode="nearest")
    return samples


def eased(share: float | Array) -> Array:
    """From 0 to 1 as `share` goes from 0 to 1, with no step in its first two derivatives."""
    x = np.clip(share, 0, 1)
    return np.asarray(x**3 * (10 - 15 * x + 6 * x**2))

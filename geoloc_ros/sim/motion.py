"""How a multicopter flies a route."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.ndimage import uniform_filter1d

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.sim.noise import Wander

GRAVITY = 9.80665
MAX_DURATION_S = 6 * 3600
_STEP_S = 0.1
_ACCELERATION = 2.5  # m/s² in a square turn: 14° of bank
_JERK_S = 1.5  # the time that an acceleration takes to build
_DRAG = 0.15  # m/s² for each m/s of airspeed: 9° nose-down at 10 m/s
_CLIMB, _DESCENT, _TOUCHDOWN = 3.0, 2.0, 0.7  # m/s
_FLARE_M = 6.0
_PAD_S = 3.0  # at rest before take-off and after landing
_LANDED_M = 0.005
_GUST_M, _GUST_PERIOD_S = 0.25, 9.0  # how far gusts push it off its path, which rocks it by about 1°
_GUST_FULL_M = 10.0  # gusts fade to nothing between this height and the ground


@dataclass(frozen=True)
class State:
    """On the local plane, with down from the take-off point."""

    position_ned: Array
    velocity_ned: Array
    ned_from_body: Array
    landed: bool = False


class Trajectory:
    """Smooth flight along `route`, nose first. It rounds corners, and leans to accelerate and against the wind.

    With `takeoff` it stands under the first waypoint, climbs, flies, and lands under the last. Without, it is already
    at speed. `wind_ne` is the air's velocity in m/s.
    """

    def __init__(
        self,
        route: Array,
        speed_m_s: float = 10.0,
        takeoff: bool = False,
        wind_ne: tuple[float, float] = (0.0, 0.0),
        seed: int = 0,
    ) -> None:
        self.takeoff = takeoff
        self._wind = np.array([*wind_ne, 0.0])
        turn_s = max(math.sqrt(2) * speed_m_s / _ACCELERATION, _JERK_S)
        times, points = _schedule(np.asarray(route, float), speed_m_s, turn_s + _JERK_S if takeoff else None)
        self.duration_s = float(times[-1])
        if not 0 < self.duration_s <= MAX_DURATION_S:
            raise InputError(
                f"The route takes {self.duration_s / 3600:.1f} hours. Give one that moves, and takes at most "
                f"{MAX_DURATION_S // 3600}."
            )
        t = np.arange(-2 * turn_s, self.duration_s + 2 * turn_s, _STEP_S)
        legs = np.clip(np.searchsorted(times, t + _STEP_S / 2) - 1, 0, len(times) - 2)
        velocity = (np.diff(points, axis=0) / np.diff(times)[:, None])[legs]
        path = _smooth(points[legs] + velocity * (t - times[legs])[:, None], turn_s)
        exposure = np.clip(path[:, 2:] / _GUST_FULL_M, 0, 1)
        gusts = Wander(np.random.default_rng([seed, 0]), _GUST_PERIOD_S, 3)(t) * (_GUST_M, _GUST_M, _GUST_M / 3)
        path += gusts * exposure**2 * (3 - 2 * exposure)
        self._path = CubicSpline(t, np.column_stack([path * (1, 1, -1), _smooth(_course(velocity), turn_s)]))

    def at(self, t_s: float) -> State:
        place, velocity, acceleration = (self._path(t_s, order) for order in range(3))
        height = -place[2]
        wind = self._wind * min(max(height / _GUST_FULL_M, 0), 1)
        body = leaning(acceleration[:3] + _DRAG * (velocity[:3] - wind) * (1, 1, 0), place[3])
        return State(place[:3], velocity[:3], body, bool(self.takeoff and height < _LANDED_M))


def leaning(push_ned: Array, yaw_rad: float) -> Array:
    """`ned_from_body` of a multicopter whose rotors hold it up and give it this acceleration besides."""
    north, east, down = -push_ned[0], -push_ned[1], GRAVITY - push_ned[2]
    ahead, right = (
        north * math.cos(yaw_rad) + east * math.sin(yaw_rad),
        east * math.cos(yaw_rad) - north * math.sin(yaw_rad),
    )
    pitch, roll = math.atan2(ahead, down), math.atan2(-right, math.hypot(ahead, down))
    return rotation(*map(math.degrees, (yaw_rad, pitch, roll)))


def _schedule(route: Array, speed_m_s: float, settle_s: float | None) -> tuple[Array, Array]:
    """When each corner is reached. `settle_s`, the length of the smoothing, asks for a take-off and a landing."""
    steps = np.diff(route, axis=0)
    seconds = np.max([np.hypot(*steps.T[:2]) / speed_m_s, steps[:, 2] / _CLIMB, -steps[:, 2] / _DESCENT], axis=0)
    legs = list(zip(seconds, route[1:], strict=True))
    start = route[0]
    if settle_s is not None:
        start, end = route[0] * (1, 1, 0), route[-1] * (1, 1, 0)
        rest, flare = _PAD_S + settle_s / 2, min(_FLARE_M, route[-1, 2])
        legs = [(rest, start), (route[0, 2] / _CLIMB, route[0]), (settle_s / 2, route[0]), *legs]
        legs += [(settle_s / 2, route[-1]), ((route[-1, 2] - flare) / _DESCENT, np.r_[end[:2], flare])]
        legs += [(flare / _TOUCHDOWN, end), (rest, end)]
    legs = [leg for leg in legs if leg[0] > 1e-6]
    return np.cumsum([0, *(leg[0] for leg in legs)]), np.array([start, *(leg[1] for leg in legs)])


def _smooth(samples: Array, turn_s: float) -> Array:
    """Two moving averages: the first bounds the acceleration, and the second its rate of change."""
    for width_s in (turn_s, _JERK_S):
        samples = uniform_filter1d(samples, round(width_s / _STEP_S) | 1, axis=0, mode="nearest")
    return samples


def _course(velocity: Array) -> Array:
    """Unwrapped radians. While it climbs or stands, the nose keeps the nearest leg's direction."""
    moving = np.flatnonzero(np.hypot(*velocity.T[:2]) > 1e-6)
    if not len(moving):
        return np.zeros(len(velocity))
    return np.interp(np.arange(len(velocity)), moving, np.unwrap(np.arctan2(velocity[moving, 1], velocity[moving, 0])))

"""How a fixed wing flies a route: a point mass in coordinated flight, which steers by banking."""

import math
from array import array

import numpy as np
from scipy.spatial.transform import Rotation

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.sensors.samples import GRAVITY
from geoloc_ros.sim.motion import PAD_S, STEP_S, Air, Floor, Motion, averaged, check_duration, eased, flat

MAX_BANK_RAD = math.radians(35)
_ROLL_S, _SPEED_S, _CLIMB_S, _HEIGHT_S = 0.6, 2.5, 1.0, 4.0  # time constants of the airframe and its autopilot
_ROLL_PER_GUST = 0.06  # radians for each m/s of vertical gust, which one wing meets first
_LOOK_AHEAD_RADII = 1.2  # the point that it steers for is this many turning radii along the route
_CLIMB_SLOPE, _GLIDE_SLOPE = 0.2, 0.14
_ATTACK_RAD = math.radians(3)  # in level flight at the planned airspeed. It grows with the load
_LAUNCH, _BRAKING = 5.0, 4.0  # m/s² along the ground
_TOUCHDOWN_M_S = 0.5
_LANDED_M_S = 5.0  # an autopilot takes a wing that is faster than this to be flying
_NEAR_GROUND_M = 8.0  # below this the wings are brought level, and the gusts fade
_LEAD_S = 2.0  # flown before time 0 and after the end, for late stamps and the smoothing
_SMOOTHING_S = (0.4, 0.4)
_MAX_WIND = 0.8  # of the airspeed
_PATIENCE = 3.0  # times as long as the route should take


class Wing(Motion):
    """It holds `speed_m_s` through the air, crabs in a cross wind, and cuts the corners that it cannot turn.

    With `takeoff` it is launched from under the first waypoint toward the second, and climbs as it flies. It glides
    down along the route's end, to the level of the `floor` under the last waypoint.
    """

    shaking = 0.25

    def __init__(
        self,
        route: Array,
        speed_m_s: float = 20.0,
        takeoff: bool = False,
        air: Air = Air(),
        seed: int = 0,
        floor: Floor = flat,
        pad_s: float = PAD_S,
    ) -> None:
        self.takeoff = takeoff
        slowest_m_s = speed_m_s - math.hypot(*air.wind_ne)
        if slowest_m_s < (1 - _MAX_WIND) * speed_m_s:
            raise InputError(f"A wing cannot fly at {speed_m_s:g} m/s in that wind. Give a higher --speed.")
        guide = _Guide(np.asarray(route, float), floor if takeoff else None)
        check_duration(guide.length_m / speed_m_s)
        longest_s = _PATIENCE * (guide.length_m + math.tau * _radius_m(speed_m_s)) / slowest_m_s + pad_s + 60
        t = np.arange(-_LEAD_S, longest_s, STEP_S)
        wind = air.velocity(t, seed)
        flown = _Autopilot(guide, speed_m_s, np.array([*air.wind_ne, 0.0]), pad_s).fly(wind)
        if takeoff and -flown[:, 2].min() < route[:, 2].min() / 2:
            raise InputError("The route is too short for a wing to climb and glide down. Give a longer or a lower one.")
        t, wind = t[: len(flown)], wind[: len(flown)]
        self.duration_s = float(t[-1]) - _LEAD_S
        self._follow(t, averaged(flown[:, :3], *_SMOOTHING_S))

        airborne = flown[:, 3] > 0
        through_air: Array = self.velocity(t) - wind * eased(flown[:, 3:] / _NEAR_GROUND_M)
        angles = np.zeros((len(t), 3))
        angles[airborne] = _coordinated(through_air[airborne], self.acceleration(t[airborne]), speed_m_s)
        angles[:, 0] = np.interp(t, t[airborne], np.unwrap(angles[airborne, 0]))
        rolling = np.linalg.norm(self.velocity(t), axis=1) > _LANDED_M_S
        self._hold(averaged(angles, *_SMOOTHING_S), np.linalg.norm(through_air, axis=1), airborne | rolling)


def _radius_m(speed_m_s: float) -> float:
    return speed_m_s**2 / (GRAVITY * math.tan(MAX_BANK_RAD))


def _coordinated(through_air: Array, acceleration: Array, speed_m_s: float) -> Array:
    """(N, 3) yaw, pitch and roll with no sideslip: the nose into the airflow, and lift across the wings."""
    airspeed = np.linalg.norm(through_air, axis=1, keepdims=True)
    forward, force = through_air / airspeed, acceleration - (0, 0, GRAVITY)
    lift = force - forward * (force * forward).sum(1, keepdims=True)
    load = np.linalg.norm(lift, axis=1, keepdims=True)
    down = -lift / load
    attack = _ATTACK_RAD * np.minimum(load / GRAVITY * (speed_m_s / airspeed) ** 2, 4)
    axes = Rotation.from_matrix(np.stack([forward, np.cross(down, forward), down], axis=2))
    return np.asarray((axes * Rotation.from_rotvec(attack * (0, 1, 0))).as_euler("ZYX"))


class _Guide:
    """The route by the distance along it. Places are complex: north + east·j. With a `floor` it ends on the ground."""

    def __init__(self, route: Array, floor: Floor | None) -> None:
        route = route[np.r_[True, np.hypot(*np.diff(route[:, :2], axis=0).T) > 1e-6]]
        self._places, self._heights_m = route[:, 0] + 1j * route[:, 1], route[:, 2].copy()
        self._along_m = np.r_[0, np.cumsum(np.abs(np.diff(self._places)))]
        self.length_m = float(self._along_m[-1])
        self.landing_m = None if floor is None else float(np.diff(floor(route[[0, -1], :2]))[0])

    def place(self, along_m: float) -> complex:
        """Before its start and past its end, the route carries straight on."""
        leg = min(max(int(self._along_m.searchsorted(along_m)), 1), len(self._places) - 1)
        share = (along_m - self._along_m[leg - 1]) / (self._along_m[leg] - self._along_m[leg - 1])
        return complex(self._places[leg - 1] + (self._places[leg] - self._places[leg - 1]) * share)

    def height_m(self, along_m: float, landing_run_m: float = 0.0) -> float:
        planned_m = float(np.interp(along_m, self._along_m, self._heights_m))
        if self.landing_m is None:
            return planned_m
        return min(planned_m, self.landing_m + _GLIDE_SLOPE * (self.length_m - landing_run_m - along_m))


class _Autopilot:
    """Pure pursuit of a point that runs ahead along the route, with first-order loops for bank, speed and climb."""

    def __init__(self, guide: _Guide, speed_m_s: float, wind_ned: Array, pad_s: float) -> None:
        self._guide, self._speed_m_s = guide, speed_m_s
        self._place, self._along_m = guide.place(0), 0.0
        self._height_m = self._climb = self._bank = 0.0
        self._rows = array("d")
        ahead = guide.place(0) - guide.place(-1)
        if guide.landing_m is None:
            wind = complex(*wind_ned[:2]) / ahead
            self._velocity = ahead * (wind.real + math.sqrt(speed_m_s**2 - wind.imag**2))
            self._place, self._height_m = self._place - self._velocity * _LEAD_S, guide.height_m(0)
        else:
            self._velocity = 0j
            self._roll(0j, _LEAD_S + pad_s)
            self._roll(ahead * _LAUNCH, speed_m_s / _LAUNCH)

    def fly(self, wind_ned: Array) -> Array:
        """(N, 4) at each step: north, east, down, and the height over the runway, which is 0 on it."""
        guide, landing_m, ended = self._guide, self._guide.landing_m, 0
        for north, east, down in wind_ned[len(self._rows) // 4 :].tolist():
            descending = landing_m is not None and self._along_m > guide.length_m / 2
            runway_m = -math.inf if landing_m is None else landing_m if descending else 0.0
            clearance_m = self._height_m - runway_m
            if descending and clearance_m <= 0:
                speed_m_s = abs(self._velocity)
                self._roll(-self._velocity / speed_m_s * _BRAKING, speed_m_s / _BRAKING)
                self._roll(0j, PAD_S + _LEAD_S + sum(_SMOOTHING_S))
                break
            exposure = float(eased(clearance_m / _NEAR_GROUND_M)) if clearance_m < _NEAR_GROUND_M else 1.0
            self._step(complex(north, east) * exposure, down * exposure, exposure, clearance_m)
            ended += landing_m is None and self._along_m - self._reach_m() >= guide.length_m
            if ended * STEP_S > _LEAD_S:
                break
        return np.array(self._rows).reshape(-1, 4)[: len(wind_ned)]

    def _reach_m(self) -> float:
        return _LOOK_AHEAD_RADII * _radius_m(max(abs(self._velocity), self._speed_m_s))

    def _step(self, wind: complex, downdraught: float, exposure: float, clearance_m: float) -> None:
        guide, reach_m, ground_m_s = self._guide, self._reach_m(), abs(self._velocity)
        while abs(toward := guide.place(self._along_m) - self._place) < reach_m:
            self._along_m += max(reach_m - abs(toward), 0.1)
        bearing = toward / self._velocity
        across = bearing.imag / abs(bearing) if bearing.real > 0 else math.copysign(1, bearing.imag)
        wanted = math.atan(2 * ground_m_s**2 * across / (reach_m * GRAVITY)) + _ROLL_PER_GUST * downdraught
        self._bank += (min(max(wanted, -MAX_BANK_RAD), MAX_BANK_RAD) * exposure - self._bank) * STEP_S / _ROLL_S

        landing_run_m = ground_m_s * (_HEIGHT_S + ground_m_s / (2 * _BRAKING))  # the flare, and the roll
        climb = (guide.height_m(self._along_m - reach_m / 2, landing_run_m) - self._height_m) / _HEIGHT_S
        sink = min(_GLIDE_SLOPE * 1.5 * ground_m_s, _TOUCHDOWN_M_S + max(clearance_m, 0) / _HEIGHT_S)
        climb = min(max(climb, -sink), _CLIMB_SLOPE * self._speed_m_s)
        rising = (climb - downdraught - self._climb) / _CLIMB_S

        airflow = self._velocity - wind
        along = (self._speed_m_s - abs(airflow)) / _SPEED_S
        self._climb += rising * STEP_S
        self._height_m += self._climb * STEP_S
        push = airflow / abs(airflow) * complex(along, (GRAVITY + rising) * math.tan(self._bank))
        self._advance(push, min(max(clearance_m, 1e-6), _NEAR_GROUND_M))

    def _roll(self, acceleration: complex, seconds: float) -> None:
        steps = max(round(seconds / STEP_S), 1)
        for _ in range(steps):
            self._advance(acceleration * seconds / (steps * STEP_S), 0.0)

    def _advance(self, acceleration: complex, clearance_m: float) -> None:
        self._rows.extend((self._place.real, self._place.imag, -self._height_m, clearance_m))
        self._place += (self._velocity + acceleration * STEP_S / 2) * STEP_S
        self._velocity += acceleration * STEP_S

"""How a multicopter flies a route."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sensors.samples import GRAVITY
from geoloc_ros.sim.motion import PAD_S, STEP_S, Air, Floor, Motion, averaged, check_duration, eased, flat

_JERK_S = 1.5  # the time that an acceleration takes to build
_SNAP_S = 0.3  # and that a rate of roll does
_DRAG = 0.15  # m/s² in the rotors' plane for each m/s of airspeed: 9° nose-down at 10 m/s
_CLIMB, _DESCENT, _TOUCHDOWN = 3.0, 2.0, 0.7  # m/s
_FLARE_M = 6.0
_LANDED_M = 0.005
_PUSHED_S = (0.2, 0.01)  # metres off its path for each m/s of a slow gust and of a quick one
_GUST_FULL_M = 10.0  # the wind fades to nothing between this height and the ground
_WALK_M_S, _HELD_M, _BOUNCE_M, _STEPS_HZ = 1.4, 1.0, 0.02, 1.8


@dataclass(frozen=True)
class Sortie:
    """What a multicopter does besides following its route."""

    acceleration: float = 2.5  # m/s² in a square turn: 14° of bank
    hover_s: float = 0.0  # at the first waypoint
    stops: Collection[int] = ()  # the waypoints under which it lands, and takes off again
    pad_s: float = PAD_S  # at rest before the first take-off
    carried_m: float = 0.0  # it is switched on this far south of the take-off point, and carried there


class Multicopter(Motion):
    """Smooth flight along `route`, nose first. It rounds corners, and leans to accelerate and against the wind.

    With `takeoff` it stands under the first waypoint, climbs, flies, and lands under the last, on the `floor`.
    Without, it is already at speed.
    """

    shaking = 1.0

    def __init__(
        self,
        route: Array,
        speed_m_s: float = 10.0,
        takeoff: bool = False,
        air: Air = Air(),
        seed: int = 0,
        floor: Floor = flat,
        sortie: Sortie = Sortie(),
    ) -> None:
        self.takeoff = takeoff
        widths_s = max(math.sqrt(2) * speed_m_s / sortie.acceleration, _JERK_S), _JERK_S, _SNAP_S
        settle_s = sum(widths_s) + 6 * STEP_S
        schedule = _Schedule(np.asarray(route, float), speed_m_s, settle_s, floor, sortie, takeoff)
        times, points, self.carried_s = np.array(schedule.times_s), np.array(schedule.points), schedule.carried_s
        self.duration_s = float(times[-1])
        check_duration(self.duration_s)

        t = np.arange(-settle_s - 2, self.duration_s + settle_s + 2, STEP_S)
        legs = np.clip(np.searchsorted(times, t + STEP_S / 2) - 1, 0, len(times) - 2)
        rates = (np.diff(points, axis=0) / np.diff(times)[:, None])[legs]
        smooth = averaged(points[legs] + rates * (t - times[legs])[:, None], *widths_s)
        path, clearance_m = smooth[:, :3] * (1, 1, -1), smooth[:, 3]
        exposure = eased(clearance_m / _GUST_FULL_M)[:, None]
        for pushed_s, gust in zip(_PUSHED_S, air.gusts(t, seed), strict=True):
            path += pushed_s * gust * exposure
        if self.carried_s:
            walking = np.hypot(*np.gradient(path, STEP_S, axis=0).T[:2]) / _WALK_M_S * (t < self.carried_s[1])
            path[:, 2] += _BOUNCE_M * walking * np.sin(math.tau * _STEPS_HZ * t)
        self._follow(t, path)

        yaw = averaged(_course(rates, points[legs, 3] + points[legs + 1, 3] > 0), *widths_s)
        push = self.acceleration(t) + _DRAG * (self.velocity(t) - air.velocity(t, seed) * exposure)
        self._hold(np.column_stack([yaw, *lean(push, yaw)]), None, clearance_m >= _LANDED_M)


def lean(push_ned: Array, yaw_rad: float | Array) -> tuple[Array, Array]:
    """Pitch and roll in radians, at which the rotors hold it up and give it these (..., 3) accelerations besides."""
    north, east, down = -push_ned[..., 0], -push_ned[..., 1], GRAVITY - push_ned[..., 2]
    ahead, right = north * np.cos(yaw_rad) + east * np.sin(yaw_rad), east * np.cos(yaw_rad) - north * np.sin(yaw_rad)
    return np.arctan2(ahead, down), np.arctan2(-right, np.hypot(ahead, down))


class _Schedule:
    """When each corner is reached. A corner is north, east, height above take-off, and height above its own ground.

    Smoothing spreads each corner over `settle_s`, so a rest must last that much longer than it is meant to.
    """

    def __init__(
        self, route: Array, speed_m_s: float, settle_s: float, floor: Floor, sortie: Sortie, takeoff: bool
    ) -> None:
        self._settle_s = settle_s
        ground_m = floor(route[:, :2])
        corners = np.column_stack([route, route[:, 2] - ground_m + ground_m[0]])
        self.times_s, self.points = [0.0], [corners[0]]
        self.carried_s: tuple[float, float] | None = None
        if takeoff:
            pad = corners[0] * (1, 1, 0, 0)
            self.points = [pad - (sortie.carried_m, 0, 0, 0)]
            self.points[0][2] = floor(self.points[0][None, :2])[0] - ground_m[0]
            self._wait(sortie.pad_s + settle_s / 2)
            if sortie.carried_m:
                self._carry(pad)
            self._climb(corners[0])
        self._wait(sortie.hover_s)
        for index, corner in enumerate(corners[1:], 1):
            north, east, up, _ = corner - self.points[-1]
            self._go(max(math.hypot(north, east) / speed_m_s, up / _CLIMB, -up / _DESCENT), corner)
            last = index == len(corners) - 1
            if takeoff if last else index in sortie.stops:
                self._land(corner)
                if not last:
                    self._wait(settle_s / 2)
                    self._climb(corner)

    def _go(self, seconds: float, corner: Array) -> None:
        if seconds > 1e-6:
            self.times_s.append(self.times_s[-1] + seconds)
            self.points.append(corner)

    def _wait(self, seconds: float) -> None:
        self._go(seconds, self.points[-1])

    def _carry(self, pad: Array) -> None:
        began_s, held = self.times_s[-1] - self._settle_s / 2, np.array([0, 0, _HELD_M, 0])
        self._go(1, self.points[-1] + held)
        self._go(math.dist(pad[:2], self.points[-1][:2]) / _WALK_M_S, pad + held)
        self._go(1, pad)
        self.carried_s = began_s, self.times_s[-1] + self._settle_s / 2
        self._wait(PAD_S + self._settle_s)

    def _climb(self, corner: Array) -> None:
        self._go(corner[3] / _CLIMB, corner)
        self._wait(self._settle_s / 2)

    def _land(self, corner: Array) -> None:
        down, flare_m = np.array([0, 0, -1, -1]), min(_FLARE_M, corner[3])
        self._wait(self._settle_s / 2)
        self._go((corner[3] - flare_m) / _DESCENT, corner + down * (corner[3] - flare_m))
        self._go(flare_m / _TOUCHDOWN, corner + down * corner[3])
        self._wait(PAD_S + self._settle_s / 2)


def _course(velocity: Array, flying: Array) -> Array:
    """Unwrapped radians. While it climbs or hovers the nose turns toward the next leg, but never on the ground."""
    moving = np.flatnonzero((np.hypot(*velocity.T[:2]) > 1e-6) & flying)
    if not len(moving):
        return np.zeros(len(velocity))
    flown = np.cumsum(flying)
    return np.interp(flown, flown[moving], np.unwrap(np.arctan2(velocity[moving, 1], velocity[moving, 0])))

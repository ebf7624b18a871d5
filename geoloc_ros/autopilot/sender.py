"""What to tell the autopilot at each tick of a steady timer, given estimates that come when they come."""

import math
from collections import deque
from dataclasses import dataclass, replace

from geoloc_ros.geometry.geodesy import moved, offset_m
from geoloc_ros.navigation.messages import Position

PERIOD_S = 0.1
# A multicopter's hard manoeuvre. The error of carrying an estimate forward grows with it.
_ACCELERATION_M_S2 = 4.0
# By then such a manoeuvre has changed the velocity by more than the error that the autopilot assumes for it.
_CARRY_S = 0.6
# One "no fix" stops PX4's fusion for a second or more, so a shorter gap is better left empty.
_SILENCE_S = 0.9
_SAME_S = 0.001
_EARLY_S = 0.3  # a stamp this far ahead of our clock is still explained by messages overtaking each other
# Slow enough for a filter that also fuses our velocity to follow inside its gate (test_sender.py).
SLEW_M_S = 1.5
_REMEMBERED_S = 5.0  # PX4 dead-reckons for this long, still believing what we last told it
MAX_SIGMA_M = 50.0  # in flight, PX4 1.17 discards a fix whose error is larger, whatever its parameters
_MAX_SLEWED_M = 0.9 * MAX_SIGMA_M  # a correction that would take the stated error past this is made at once


@dataclass(frozen=True)
class Solution:
    """A position fit to fly on, so one with a velocity. The altitude is above sea level."""

    t_s: float
    lat: float
    lon: float
    altitude_m: float
    velocity_ned: tuple[float, float, float]
    sigma_m: float
    sigma_height_m: float
    sigma_velocity: float

    @classmethod
    def of(cls, t_s: float, position: Position, zero_m: float) -> "Solution | None":
        """None without a velocity. With no better altitude, `zero_m`, the take-off's pressure altitude, gives one."""
        if position.velocity_ned is None or position.sigma_velocity is None:
            return None
        altitude_m = zero_m + position.height_m if position.altitude_m is None else position.altitude_m
        sigmas = position.sigma_m, position.sigma_height_m, position.sigma_velocity
        return cls(t_s, position.lat, position.lon, altitude_m, position.velocity_ned, *sigmas)

    @property
    def sound(self) -> bool:
        sigmas = (self.sigma_m, self.sigma_height_m, self.sigma_velocity)
        finite = all(map(math.isfinite, (self.t_s, self.altitude_m, *self.velocity_ned, *sigmas)))
        return finite and abs(self.lat) <= 90 and abs(self.lon) <= 180 and self.sigma_m > 0

    def at(self, t_s: float) -> "Solution":
        """Carried to another instant at its own velocity, with the error that this adds."""
        step_s = t_s - self.t_s
        north, east, down = (speed * step_s for speed in self.velocity_ned)
        drift_m = math.hypot(self.sigma_velocity * step_s, _ACCELERATION_M_S2 * step_s**2 / 2)
        return Solution(
            t_s,
            *moved(self.lat, self.lon, north, east),
            self.altitude_m - down,
            self.velocity_ned,
            math.hypot(self.sigma_m, drift_m),
            math.hypot(self.sigma_height_m, drift_m),
            math.hypot(self.sigma_velocity, _ACCELERATION_M_S2 * step_s),
        )


@dataclass(frozen=True)
class NoFix:
    t_s: float


class Sender:
    """Each message describes the instant `delay_s` ago, as autopilots ignore our stamp and subtract a fixed delay."""

    def __init__(self, delay_s: float) -> None:
        self._delay_s = delay_s
        self._now_s = -math.inf
        self._recent: deque[Solution] = deque(maxlen=64)  # the longest delay, at 200 frames a second
        self._estimates_s: deque[float] = deque(maxlen=64)  # the stamps of all estimates, fit to send or not
        self._sent: Solution | None = None
        self._spoke = self._lost = False

    def update(self, solution: Solution, now_s: float) -> bool:
        """False if its stamp is too far from now for it ever to be sent."""
        self._follow(now_s)
        timely = -_EARLY_S <= now_s - solution.t_s <= self._delay_s + _CARRY_S
        if timely and solution.sound:
            self._recent.append(solution)
        return timely

    def hear_estimate(self, t_s: float) -> None:
        """The localizer has an estimate of this instant. Unless it comes as a solution too, none stands in for it."""
        self._estimates_s.append(t_s)

    def lose(self) -> None:
        """The localizer says that it has no position, so what it said before is void."""
        self._recent.clear()
        self._lost = True

    def solution_at(self, t_s: float) -> Solution | None:
        nearest = min(self._recent, key=lambda solution: abs(solution.t_s - t_s), default=None)
        reach_s = min([_CARRY_S, *(abs(other_s - t_s) + _SAME_S for other_s in self._estimates_s)])
        return nearest.at(t_s) if nearest and abs(nearest.t_s - t_s) <= reach_s else None

    def tick(self, now_s: float, landed: bool) -> Solution | NoFix | None:
        """None is silence: before the first position, and through a brief gap."""
        self._follow(now_s)
        t_s = now_s - self._delay_s
        gap_s = t_s - self._sent.t_s if self._sent else math.inf
        if solution := self.solution_at(t_s):
            self._sent = (
                _eased(solution, self._sent) if self._sent and gap_s <= _REMEMBERED_S and not landed else solution
            )
            self._spoke, self._lost = True, False
            return self._sent
        return NoFix(t_s) if self._spoke and (self._lost or gap_s > _SILENCE_S) else None

    def _follow(self, now_s: float) -> None:
        if now_s < self._now_s:  # or the old estimates would be current again when the clock reached them
            self.lose()
            self._estimates_s.clear()
            self._sent = None
        self._now_s = now_s


def _eased(solution: Solution, before: Solution) -> Solution:
    """A step toward `solution` from where the last message was heading, with an error that covers what is left."""
    step_s = solution.t_s - before.t_s
    north, east, _ = ((a + b) / 2 * step_s for a, b in zip(before.velocity_ned, solution.velocity_ned, strict=True))
    north, east = offset_m(solution.lat, solution.lon, *moved(before.lat, before.lon, north, east))
    apart_m = math.hypot(north, east)
    # Across a gap, a turn explains some of the distance, and the autopilot's IMU has followed that part.
    turned_m = math.dist(before.velocity_ned[:2], solution.velocity_ned[:2]) * step_s / 4
    left_m = apart_m - turned_m - SLEW_M_S * step_s
    sigma_m = math.hypot(solution.sigma_m, left_m)
    if left_m <= 0 or sigma_m > _MAX_SLEWED_M:
        return solution
    lat, lon = moved(solution.lat, solution.lon, north * left_m / apart_m, east * left_m / apart_m)
    return replace(solution, lat=lat, lon=lon, sigma_m=sigma_m)

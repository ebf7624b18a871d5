"""Stands in for the autopilot. It knows where it is from HIL_GPS frames alone, and has a compass and a barometer."""

import math
from dataclasses import dataclass

import numpy as np
from judge import leeway
from vehicle import LAG_S, STEP_S

from geoloc_ros.geometry.attitude import angles, wrap

SPEED, CLIMB, DESCENT, TOUCHDOWN = 10.0, 3.0, 2.0, 0.6  # m/s
FLARE_M = 6.0
ACCELERATION = 1.5  # m/s²
GAIN = 0.7  # m/s for each metre off
MAX_CORRECTION = 3.0  # m/s
DELAY_S = 0.2  # EKF2_GPS_DELAY. Like PX4, it ignores a frame's own time
STALE_S = 0.35  # without a frame for this long, it slows to a hover
ARMING_S = 3.0
SETTLED_M, SETTLED_EPH_M = 1.0, 6.0  # at the usual height


@dataclass(frozen=True)
class Gps:
    """One HIL_GPS frame, on the pad's local plane."""

    arrived_s: float
    t_s: float
    valid: bool
    place: np.ndarray  # (north, east)
    altitude_m: float
    velocity_ned: np.ndarray
    eph_m: float


class Pilot:
    """Its phases are waiting, climb, align, route, descent and done."""

    def __init__(self, route):
        self.phase = "waiting"
        self.share = 0.0  # of the route that is flown
        self._route, self._height_m = route[:, :2], route[0, 2]
        self._along = np.r_[0, np.cumsum(np.linalg.norm(np.diff(self._route, axis=0), axis=1))]
        self._gps, self._first_s = None, math.inf
        self._place, self._velocity, self._hold = np.zeros((3, 2))
        self._speed = 0.0

    def hear(self, gps):
        if gps.valid:
            self._gps, self._first_s = gps, min(self._first_s, gps.arrived_s)

    def steer(self, t_s, ned_from_body, height_m, landed, drifting=False):
        """(velocity in the body frame, yaw rate), or None with the motors off. `drifting` holds no position."""
        fresh = self._gps is not None and t_s - self._gps.arrived_s < STALE_S
        if fresh:
            self._place = self._gps.place + self._gps.velocity_ned[:2] * (t_s - self._gps.arrived_s + DELAY_S)
        else:
            self._place = self._place + self._velocity * STEP_S
        self._advance(t_s, height_m, landed, fresh)
        if self.phase in ("waiting", "done"):
            return None

        ahead, yaw_rate = np.zeros(2), 0.0
        if self.phase in ("align", "route"):
            self._hold, tangent = self._follow(fresh)
            ahead = tangent * self._speed
            yaw_rate = np.clip(wrap(math.atan2(*tangent[::-1]) - math.radians(angles(ned_from_body)[0])), -0.4, 0.4)
        correction = GAIN * (self._hold - self._place) * (fresh and not drifting)
        self._velocity = ahead + correction / max(1, np.linalg.norm(correction) / MAX_CORRECTION)
        if self.phase == "descent":
            up = -DESCENT if height_m > FLARE_M else -TOUCHDOWN
        else:
            up = np.clip(GAIN * (self._height_m - height_m), -DESCENT, CLIMB)
        return ned_from_body.T @ np.r_[self._velocity, -up], yaw_rate

    def _advance(self, t_s, height_m, landed, fresh):
        def over(place):
            scale, apart_m = leeway(self._height_m), np.linalg.norm(self._place - place)
            return fresh and apart_m < SETTLED_M * scale and self._gps.eph_m < SETTLED_EPH_M * scale

        if self.phase == "waiting" and fresh and t_s - self._first_s > ARMING_S:
            self.phase, self._hold = "climb", self._place
        elif self.phase == "climb" and height_m > self._height_m - 1:
            self.phase = "align"
        elif self.phase == "align" and over(self._route[0]):
            self.phase = "route"
        elif self.phase == "route" and self.share > 0.5 and over(self._route[-1]):
            self.phase, self._hold = "descent", self._route[-1]
        elif self.phase == "descent" and landed:
            self.phase = "done"

    def _follow(self, fresh):
        """The nearest point of the route, and its direction where the aircraft will be once it has responded."""
        length_m = self._along[-1]
        if self.phase == "route":
            nearby = self.share * length_m + np.arange(-5, 15, 0.05)
            along_m = min(nearby[np.linalg.norm(self._at(nearby) - self._place, axis=1).argmin()], length_m)
            self.share = max(along_m, 0) / length_m
            left_m = length_m - along_m
            wanted = min(SPEED, math.sqrt(ACCELERATION * left_m), GAIN * left_m) * fresh
            self._speed += np.clip(wanted - self._speed, -ACCELERATION * STEP_S, ACCELERATION * STEP_S)
        along_m = self.share * length_m
        soon_m = min(along_m + self._speed * (LAG_S + STEP_S), length_m - 1)
        tangent = self._at(soon_m + 1) - self._at(soon_m - 1)
        return self._at(along_m), tangent / np.linalg.norm(tangent)

    def _at(self, along_m):
        return np.stack([np.interp(along_m, self._along, axis) for axis in self._route.T], -1)

"""An IMU that goes wrong in flight: it sticks, or it turns where the autopilot's attitude does not."""

import math

from geoloc_ros.arrays import Array
from geoloc_ros.sensors.preintegration import Increment

_MEMORY_S = 1.0
# The autopilot's tilt can be degrees wrong, but over a second it follows its gyro, even through a roll.
_APART_RAD, _APART_OF_TURN = math.radians(6), 0.3
_STUCK_S, _DOUBTED_S = 0.15, 5.0


class ImuMonitor:
    def __init__(self) -> None:
        self._down: Array | None = None  # in the body's axes: turned by the gyro, and drawn toward the logged one
        self._turned_rad = self._stuck_s = self._doubted_s = 0.0

    def pause(self) -> None:
        """Some time has gone by unwatched."""
        self._down = None

    def faulty(self, increments: list[Increment], ned_from_body: Array | None) -> bool:
        """`ned_from_body` is the logged attitude at the end of the increments, if it is known."""
        dt_s = sum(increment.dt_s for increment in increments)
        self._stuck_s = self._stuck_s + dt_s if all(increment.repeats for increment in increments) else 0.0
        wrong = self._stuck_s > _STUCK_S
        if self._down is None or ned_from_body is None:
            self._down = None if ned_from_body is None else ned_from_body[2]
        else:
            down, share = self._down, min(dt_s / _MEMORY_S, 1)
            for increment in increments:
                down = down @ increment.rotation
            self._turned_rad += math.dist(down, self._down) - self._turned_rad * share
            wrong |= math.dist(down, ned_from_body[2]) > _APART_RAD + _APART_OF_TURN * self._turned_rad
            self._down = down + (ned_from_body[2] - down) * share
        self._doubted_s = _DOUBTED_S if wrong else self._doubted_s - dt_s
        return self._doubted_s > 0

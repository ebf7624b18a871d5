"""Samples that come at their own rate, as the rows of an array. The columns are those of imu.csv and gps.csv."""

import math
from array import array
from collections.abc import Iterable
from typing import Any

import numpy as np

from geoloc_ros.arrays import Array

GRAVITY = 9.80665
# rad/s, and m/s² of specific force, about forward, right and down. A row is the mean over a period centred on t_s.
IMU_COLUMNS = ("t_s", "gx", "gy", "gz", "ax", "ay", "az")
# One standard deviation in metres, and m/s toward north, east and down. A velocity that is unknown is NaN.
GPS_COLUMNS = ("t_s", "lat", "lon", "sigma_m", "vn", "ve", "vd")
READING_DECIMALS, IMU_DECIMALS = 4, 6  # that a flight folder keeps
UNSTATED_SIGMA_M = 5.0  # of a receiver that gives no accuracy: a consumer one under an open sky does better

Velocity = tuple[float, float, float]  # m/s toward north, east and down


def no_samples() -> Array:
    return np.zeros((0, 7))


class Playback:
    """Recorded samples, handed out as their time comes. Blocks are drawn only when they are needed."""

    def __init__(self, blocks: Iterable[Array]) -> None:
        self._blocks, self._rest, self._heard_s = iter(blocks), no_samples(), -math.inf

    def until(self, t_s: float) -> Array:
        """The rows stamped up to this instant that have not been handed out yet."""
        due = []
        while self._heard_s < t_s:
            if not len(self._rest):
                if (block := next(self._blocks, None)) is None:
                    break
                self._rest = block
            elif count := int(np.searchsorted(self._rest[:, 0], t_s, side="right")):
                due.append(self._rest[:count])
                self._heard_s, self._rest = self._rest[count - 1, 0], self._rest[count:]
            else:
                break
        return np.concatenate(due) if due else no_samples()


def from_ros_imu(t_s: float, imu: Any) -> tuple[float, ...] | None:
    """A sensor_msgs/Imu, whose axes are forward, left and up (REP 103). None if it lacks either sensor."""
    rate, force = imu.angular_velocity, imu.linear_acceleration
    values = rate.x, -rate.y, -rate.z, force.x, -force.y, -force.z
    absent = -1 in (imu.angular_velocity_covariance[0], imu.linear_acceleration_covariance[0])
    return None if absent or not any(values[3:]) or not math.isfinite(sum(values)) else (t_s, *values)


def from_course(speed_m_s: float, course_deg: float) -> tuple[float, float]:
    """Toward north and east."""
    course = math.radians(course_deg) if math.isfinite(course_deg) else math.nan
    return speed_m_s * math.cos(course), speed_m_s * math.sin(course)


def as_rows(numbers: "array[float]") -> Array:
    """Samples that were gathered end to end, as a million tuples would take ten times the memory."""
    return np.array(numbers).reshape(-1, 7)


def receiver_samples(rows: Array) -> Array:
    """Those rows of `GPS_COLUMNS` that hold a fix, in order of time, each with an accuracy."""
    rows = rows[np.isfinite(rows[:, 0]) & (np.abs(rows[:, 1:3]) <= (90, 180)).all(axis=1) & rows[:, 1:3].any(axis=1)]
    rows[~(rows[:, 3] > 0), 3] = UNSTATED_SIGMA_M
    return np.asarray(rows[np.argsort(rows[:, 0], kind="stable")])

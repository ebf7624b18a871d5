"""A plain GPS and inertial filter of 15 error states, which stands in for PX4's EKF2.

It shares no code with the localiser's estimator, so that an error in either cannot cancel. As in EKF2, it runs one GPS
delay behind, and the noises that `Tuning` does not give are the defaults of PX4's archived EKF.
"""

import math
from collections import deque

import cv2
import numpy as np

from benchmarks.closed_loop.estimator import Fix, Readings, State, Tuning
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.sensors.samples import GRAVITY

_ANGLE, _VELOCITY, _POSITION, _GYRO, _ACCELEROMETER = (slice(first, first + 3) for first in range(0, 15, 3))
_BIASES = slice(9, 15)
_HEADING, _LEVEL_VELOCITY, _SINK, _PLACE, _DOWN = slice(2, 3), slice(3, 5), slice(5, 6), slice(6, 8), slice(8, 9)
# EKF2 states its noises for one step of 10 ms. These are variances a second.
_PROCESS = np.diag(np.repeat([1.5e-2, 0.35, 0, 1e-3, 1e-2], 3) ** 2 * 0.01)
_FIRST_SIGMAS = np.repeat([0.1, 2, 2, 0.1, 0.2], 3)
_BAROMETER_M, _COMPASS_RAD = 2.0, 0.3
_SINK_FACTOR = 1.5
_GATE, _COMPASS_GATE = 5.0, 2.6  # standard deviations
_RESET_S = 7.0
_ACCELEROMETER_LIMIT = 0.4  # m/s²
_SAME_S = 1e-3
_IDENTITY, _WEIGHT = np.eye(15), np.array([0, 0, GRAVITY])


def _exp(angle: np.ndarray) -> np.ndarray:
    return cv2.Rodrigues(angle)[0]


class PlainFilter:
    """An `Estimator`. Its angle error is about north, east and down."""

    def __init__(self, tuning: Tuning) -> None:
        self._tuning = tuning
        self._readings: deque[Readings] = deque()
        self._fixes: deque[Fix] = deque()
        self._plane: LocalFrame | None = None
        self._attitude, self._x, self._p = np.eye(3), np.zeros(15), np.diag(_FIRST_SIGMAS**2)
        self._t_s = self._fused_s = -math.inf
        self._resets = 0

    def hear_readings(self, readings: Readings) -> None:
        """Earlier readings are used now, once every fix that describes their instant has arrived."""
        if self._t_s == -math.inf:
            self._align(readings)
            return
        self._readings.append(readings)
        while self._readings[0].t_s + self._tuning.delay_s < readings.t_s - _SAME_S:
            self._step(self._readings.popleft())

    def hear_fix(self, fix: Fix) -> None:
        if fix.sigma_m <= self._tuning.worst_sigma_m:
            self._fixes.append(fix._replace(t_s=fix.t_s - self._tuning.delay_s))

    def state(self) -> State:
        place = self._plane.to_geodetic(*self._x[_PLACE]) if self._plane else (math.nan, math.nan)
        return State(self._t_s, self._attitude, place, self._x[_BIASES].copy(), self._resets)

    def _align(self, readings: Readings) -> None:
        down = -readings.imu[:, 4:].mean(0)
        east = np.cross(down, readings.field_gauss)
        axes = np.array([np.cross(east, down), east, down])
        self._attitude = axes / np.linalg.norm(axes, axis=1, keepdims=True)
        self._t_s, self._x[_DOWN] = readings.t_s, -readings.height_m

    def _step(self, readings: Readings) -> None:
        self._predict(readings)
        self._x[_ANGLE] = 0
        north, east, _ = self._attitude @ readings.field_gauss
        self._fuse(_HEADING, -math.atan2(east, north), _COMPASS_RAD, _COMPASS_GATE)
        self._fuse(_DOWN, -readings.height_m, _BAROMETER_M)
        while self._fixes and self._fixes[0].t_s <= self._t_s + _SAME_S:
            self._fuse_fix(self._fixes.popleft())
        self._attitude = _exp(self._x[_ANGLE]) @ self._attitude
        self._x[_ACCELEROMETER] = self._x[_ACCELEROMETER].clip(-_ACCELEROMETER_LIMIT, _ACCELEROMETER_LIMIT)

    def _predict(self, readings: Readings) -> None:
        step_s, self._t_s = readings.t_s - self._t_s, readings.t_s
        increments = (readings.imu[:, 1:] - self._x[_BIASES]) * (step_s / len(readings.imu))
        pushed = np.zeros(3)
        for increment in increments:
            half = _exp(increment[:3] / 2)
            midway = self._attitude @ half
            pushed += midway @ increment[3:]
            self._attitude = midway @ half
        change = pushed + _WEIGHT * step_s
        self._x[_POSITION] += (self._x[_VELOCITY] + change / 2) * step_s
        self._x[_VELOCITY] += change

        north, east, down = pushed
        transition = _IDENTITY.copy()
        transition[_VELOCITY, _ANGLE] = (0, down, -east), (-down, 0, north), (east, -north, 0)
        transition[_POSITION, _VELOCITY] = _IDENTITY[:3, :3] * step_s
        transition[_ANGLE, _GYRO] = transition[_VELOCITY, _ACCELEROMETER] = -self._attitude * step_s
        self._p = transition @ self._p @ transition.T + _PROCESS * step_s

    def _fuse_fix(self, fix: Fix) -> None:
        self._plane = self._plane or LocalFrame(fix.lat, fix.lon)
        place = self._plane.to_local(fix.lat, fix.lon) + fix.velocity_ned[:2] * (self._t_s - fix.t_s)
        sigma_m = min(max(fix.sigma_m, self._tuning.least_position_m), self._tuning.most_position_m)
        sigma_m_s = self._tuning.velocity_m_s
        if self._t_s - self._fused_s > _RESET_S:
            self._resets += math.isfinite(self._fused_s)
            self._reset(_VELOCITY, fix.velocity_ned, sigma_m_s)
            self._reset(_PLACE, place, sigma_m)
        self._fuse(_LEVEL_VELOCITY, fix.velocity_ned[:2], sigma_m_s)
        self._fuse(_SINK, fix.velocity_ned[2], _SINK_FACTOR * sigma_m_s)
        if self._fuse(_PLACE, place, sigma_m):
            self._fused_s = self._t_s

    def _fuse(self, states: slice, measured: float | np.ndarray, sigma: float, gate: float = _GATE) -> bool:
        """A direct measurement of these states. If one axis is outside the gate, none is used."""
        innovation = measured - self._x[states]
        variance = self._p[states, states] + _IDENTITY[states, states] * sigma**2
        if (innovation**2 > gate**2 * variance.diagonal()).any():
            return False
        gain = self._p[:, states] @ cv2.invert(variance)[1]
        self._x += gain @ innovation
        shrunk = self._p - gain @ self._p[states]
        self._p = (shrunk + shrunk.T) / 2
        return True

    def _reset(self, states: slice, value: np.ndarray, sigma: float) -> None:
        self._x[states] = value
        self._p[states] = self._p[:, states] = 0
        self._p[states, states] = _IDENTITY[states, states] * sigma**2

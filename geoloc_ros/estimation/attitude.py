"""Where the attitude comes from: the IMU, or the autopilot's log. Each takes over from the other without a step."""

import math

import numpy as np

from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.state import State
from geoloc_ros.geometry.attitude import turn, turn_vector, yaw_between

LOST_TILT_RAD = math.radians(8)  # the sigma beyond which our own tilt starts afresh from the logged one
_MEMORY_S, _DISTRUST_S = 30.0, 2.0


def take_up_imu(state: State) -> None:
    state.body = state.correction @ state.logged.body
    state.derive(at.ATTITUDE, np.eye(3, at.SIZE, at.LOGGED_ATTITUDE.start))


def fall_back(state: State, faulty: bool) -> None:
    """To the logged attitude. An IMU that is `faulty` has already spoiled the tilt and the velocity."""
    assert state.body is not None
    if state.own_tilt:
        state.x[at.YAW] = yaw = yaw_between(state.logged.carrier, state.body)
        state.x[at.DRIFT] = turn_vector(state.body @ (turn((0.0, 0.0, yaw)) @ state.logged.carrier).T)[:2]
        state.derive(at.LOGGED_ATTITUDE, np.eye(3, at.SIZE, at.ATTITUDE.start))
        if faulty or state.sigma(at.TILT) > LOST_TILT_RAD:
            state.widen(at.PLACE, math.hypot(*state.x[at.DRIFT]) * state.above_ground_m)
            state.reset(at.DRIFT, state.noise.first_tilt_rad, 0.0)
    if faulty:
        state.restart_landmarks()
        state.widen(at.VELOCITY, state.noise.climb_m_s)
    state.body = None
    state.reset(at.ATTITUDE, 0.0)
    state.reset(at.ACCELERATION, np.array(state.noise.acceleration_m_s2), 0.0)


class LoggedTilt:
    """How far it wanders. That is learned while we have our own, in case we must fall back on it."""

    def __init__(self, sigma_rad: float) -> None:
        self._rad2, self._distrust = sigma_rad**2, 0.0

    def distrust(self, state: State) -> None:
        self._distrust = 1.0
        state.widen(at.DRIFT, state.noise.mispaired_rad)

    def advance(self, state: State, dt_s: float) -> None:
        self._distrust *= math.exp(-dt_s / _DISTRUST_S)
        if state.body is not None and state.own_tilt and state.logged.tilt_known:
            apart = state.body[2] - state.logged.carrier[2]
            self._rad2 += (apart @ apart / 2 - self._rad2) * min(dt_s / _MEMORY_S, 1)

    def drift(self, state: State) -> tuple[float, float]:
        """Its passing error in radians, and the seconds that it lasts."""
        noise = state.noise
        if state.logged.tilt_known:
            usual2, mispaired2 = max(self._rad2, noise.drift_rad**2), (self._distrust * noise.mispaired_rad) ** 2
            lasts_s = (usual2 + mispaired2) / (usual2 / noise.drift_s + mispaired2 / noise.mispaired_s)
            return math.sqrt(usual2 + mispaired2), lasts_s
        return noise.unknown_tilt_rad, noise.unknown_tilt_s

"""The barometer, which gives the height above take-off and says nothing of the ground."""

import math

import numpy as np

from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.state import Innovation, State

_GATE = 5.0**2
_SPIKE_S = 0.6  # a reading that stays wrong for longer is no spike


class Barometer:
    def __init__(self) -> None:
        self.heard = False
        self._refused_s = 0.0

    def observe(self, state: State, height_m: float, dt_s: float) -> None:
        x, noise = state.x, state.noise
        if not self.heard:
            state.reset(at.DOWN, 1e3, -height_m)
            state.widen(at.TAKEOFF, abs(height_m) / 4 + 1)
            self.heard = True
        jacobian = np.zeros((1, at.SIZE))
        jacobian[0, [at.DOWN, at.HEIGHT_SCALE, at.PRESSURE]] = x[at.HEIGHT_SCALE] - 1, x[at.DOWN], 1
        residual = height_m - (x[at.DOWN] * (x[at.HEIGHT_SCALE] - 1) + x[at.PRESSURE])
        innovation = Innovation(np.array([residual]), jacobian, np.array([[noise.barometer_m**2]]))
        self._refused_s = 0 if state.update(innovation, _GATE) else self._refused_s + dt_s
        if self._refused_s > _SPIKE_S:
            # With an IMU we did not move so far, so the barometer's zero did: all heights go with it.
            doubt = np.zeros(at.SIZE)
            doubt[at.DOWN] = residual
            if state.body is None:
                state.widen(at.VELOCITY.start + 2, noise.climb_m_s)
                state.restart_landmarks()
            else:
                doubt[at.TAKEOFF], doubt[at.LANDMARKS][2::3] = residual, residual * state.active
            state.p += np.outer(doubt, doubt)
            state.update(innovation)
            self._refused_s = 0


def pressure_sigma_m(state: State) -> float:
    return math.hypot(state.noise.pressure_m, state.noise.pressure_m_per_m2_s2 * min(state.speed_m_s, 50) ** 2)

"""Motion through the air: a wing's airspeed, or the drag of a multicopter's rotors, which its accelerometer feels.

While the camera sees, these teach the wind. When it does not, they hold the velocity.
"""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.state import Innovation, State
from geoloc_ros.estimation.step import Step
from geoloc_ros.geometry.attitude import cross_matrices

_EVERY_S = 0.5
_SETTLING_S = 4.0
_MEMORY_S = 15.0  # of the gusts' strength
_FIRST_GUSTS_M_S, _LEAST_GUSTS_M_S = 2.0, 0.5
_FLYING_M_S, _FLYING_M = 8.0, 5.0  # a pitot tube reads poorly below this speed, and the ground disturbs the air
_KNOWN_M_S = 3.0  # the velocity's sigma, above which the model cannot be linearised
_STEADY_RAD_S = 0.5  # in a faster turn or roll, the air no longer meets the aircraft as the models have it
_GATE = 4.0**2


class Air:
    def __init__(self) -> None:
        self._sum, self._summed_s = np.zeros(2), 0.0
        self._winged: bool | None = None
        self._variance = np.zeros(2)  # of the residuals, so a model that does not suit the aircraft counts for little
        self._learned_s = 0.0

    def wing_speed_m_s(self, state: State) -> float:
        """Through the air, free of gusts and of a pitot tube's gaps. It is 0 until one has been used."""
        return math.dist(state.x[at.GROUND_VELOCITY], state.x[at.WIND]) if self._winged else 0.0

    def observe(self, state: State, step: Step) -> None:
        winged = step.airspeed_m_s is not None
        slow = step.airspeed_m_s is not None and step.airspeed_m_s < _FLYING_M_S
        unsure = not winged and state.sigma(at.GROUND_VELOCITY) > _KNOWN_M_S
        if slow or unsure or not step.increments or state.above_ground_m < _FLYING_M or (self._winged and not winged):
            return
        unit = 1.0 if winged else state.noise.drag_per_s
        residual, jacobian = _of_airspeed(state, step) if winged else _of_drag(state, step)
        if winged != self._winged:
            self._winged, self._sum, self._summed_s = winged, np.zeros(2), 0.0
            self._variance, self._learned_s = np.full(2, (_FIRST_GUSTS_M_S * unit) ** 2), 0.0
        self._sum, self._summed_s = self._sum + residual * step.dt_s, self._summed_s + step.dt_s
        if self._summed_s < _EVERY_S and self._learned_s:
            return
        span_s, residual = self._summed_s, self._sum / self._summed_s
        self._sum, self._summed_s, self._learned_s = np.zeros(2), 0.0, self._learned_s + span_s
        # One gust is measured many times over.
        variance = np.maximum(self._variance, (_LEAST_GUSTS_M_S * unit) ** 2) * max(2 * state.noise.gust_s / span_s, 1)
        variance *= 1 + step.gyro @ step.gyro / _STEADY_RAD_S**2
        if not state.update(Innovation(residual, jacobian, np.diag(variance)), _GATE):
            state.widen(at.WIND, state.noise.wind_m_s / 4)
        if self._learned_s > _SETTLING_S:  # until then the residual is the unknown wind's
            self._variance = self._variance + (residual**2 - self._variance) * min(span_s / _MEMORY_S, 1)


def _airflow(state: State) -> tuple[Array, Array]:
    """The velocity through the air in the body's axes, and its Jacobian (3, SIZE)."""
    assert state.body is not None
    through = state.x[at.VELOCITY] - np.append(state.x[at.WIND], 0)
    jacobian = np.zeros((3, at.SIZE))
    jacobian[:, at.VELOCITY], jacobian[:, at.WIND] = state.body.T, -state.body.T[:, :2]
    jacobian[:, at.ATTITUDE] = state.body.T @ cross_matrices(through)
    return through @ state.body, jacobian


def _of_airspeed(state: State, step: Step) -> tuple[Array, Array]:
    """The tube gives the forward part, and a wing flies with the same small sideslip throughout."""
    assert step.airspeed_m_s is not None
    airflow, jacobian = _airflow(state)
    jacobian[0, at.AIRSPEED_SCALE] = jacobian[1, at.SIDESLIP] = -step.airspeed_m_s
    return step.airspeed_m_s * (state.x[[at.AIRSPEED_SCALE, at.SIDESLIP]] + (1, 0)) - airflow[:2], jacobian[:2]


def _of_drag(state: State, step: Step) -> tuple[Array, Array]:
    """Thrust is along the body's down axis, so the force across it is drag."""
    assert step.increments
    airflow, jacobian = _airflow(state)
    force = sum(each.force * each.dt_s for each in step.increments) / sum(each.dt_s for each in step.increments)
    jacobian *= -state.x[at.DRAG]
    jacobian[:, at.DRAG], jacobian[:, at.ACCELEROMETER_BIAS] = -airflow, np.eye(3)
    return (force - state.x[at.ACCELEROMETER_BIAS] + state.x[at.DRAG] * airflow)[:2], jacobian[:2]

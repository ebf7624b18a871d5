"""The logged heading, as a measurement of the IMU's."""

import numpy as np

from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.state import Innovation, State
from geoloc_ros.geometry.attitude import wrap, yaw_between

_GATE = 3.0**2


def observe_heading(state: State, dt_s: float) -> None:
    """One that leaves the gyro behind has jumped, so its error is found afresh."""
    assert state.body is not None
    residual = wrap(state.x[at.YAW] - yaw_between(state.logged.body, state.body))
    jacobian = np.zeros((1, at.SIZE))
    jacobian[0, at.HEADING], jacobian[0, at.YAW] = 1, -1
    innovation = Innovation(np.array([residual]), jacobian, np.array([[state.noise.compass_rad2_s / dt_s]]))
    if not state.update(innovation, _GATE) and state.own_tilt:
        state.x[at.YAW] -= residual
        state.widen(at.YAW, residual)

"""Going forward in time: by the IMU where there is one, and otherwise by a model of how aircraft move."""

import math
from functools import lru_cache

import numpy as np
from scipy.linalg import expm

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.noise import Noise
from geoloc_ros.estimation.state import State
from geoloc_ros.geometry.attitude import cross_matrices, turn
from geoloc_ros.sensors.preintegration import Increment
from geoloc_ros.sensors.samples import GRAVITY

_GRAVITY_NED = np.array([0, 0, GRAVITY])
_KINEMATIC = slice(at.POSITION.start, at.ACCELERATION.stop)
_INERTIAL = slice(at.POSITION.start, at.ACCELEROMETER_BIAS.stop)
_BIASES = slice(at.GYRO_BIAS.start, at.ACCELEROMETER_BIAS.stop)
_EYE = np.eye(3)


class Transition:
    """The linear change of the states that move, over one step, and the covariance that it adds."""

    def __init__(self) -> None:
        self.matrix, self.added = np.eye(at.MOVING.stop), np.zeros((at.MOVING.stop, at.MOVING.stop))

    def walk(self, part: slice | int, variance: float) -> None:
        """A random walk."""
        for index in _each(part):
            self.added[index, index] += variance

    def fade(self, part: slice | int, sigma: float, age: float) -> None:
        """A Gauss-Markov process, after `age` of its time constants."""
        kept = math.exp(-age)
        for index in _each(part):
            self.matrix[index, index], self.added[index, index] = kept, sigma**2 * (1 - kept**2)

    def apply(self, state: State, motion: Array | None = None) -> None:
        """`motion` is the new position and velocity, if they do not follow from the matrix."""
        moving = at.MOVING
        state.x[moving] = self.matrix @ state.x[moving]
        if motion is not None:
            state.x[: at.VELOCITY.stop], state.x[at.ATTITUDE] = motion, 0
        rows = self.matrix @ state.p[moving]
        rows[:, moving] = rows[:, moving] @ self.matrix.T + self.added
        state.p[moving], state.p[:, moving] = rows, rows.T


def _each(part: slice | int) -> range:
    return range(part, part + 1) if isinstance(part, int) else range(part.start, part.stop)


def by_model(transition: Transition, noise: Noise, dt_s: float) -> None:
    transition.matrix[_KINEMATIC, _KINEMATIC], transition.added[_KINEMATIC, _KINEMATIC] = singer(noise, round(dt_s, 6))


@lru_cache(maxsize=256)
def singer(noise: Noise, dt_s: float) -> tuple[Array, Array]:
    """The (9, 9) transition and added covariance of position, velocity and an acceleration that fades."""
    if dt_s > 2 * noise.acceleration_s:  # the exponential below loses precision over long steps
        step, added = singer(noise, dt_s / 2)
        return step @ step, step @ added @ step.T + added
    rates = np.array([[0, 1, 0], [0, 0, 1], [0, 0, -1 / noise.acceleration_s]])
    both = expm(np.block([[-rates, np.diag([0, 0, 2 / noise.acceleration_s])], [np.zeros((3, 3)), rates.T]]) * dt_s)
    step = both[3:, 3:].T
    return np.kron(step, _EYE), np.kron(step @ both[:3, 3:], np.diag(np.square(noise.acceleration_m_s2)))


def by_imu(transition: Transition, state: State, increments: list[Increment]) -> tuple[Array, Array]:
    """The new position and velocity (6,), and the new `State.body`."""
    assert state.body is not None
    motion, body, biases = state.x[: at.VELOCITY.stop], state.body, state.x[_BIASES]
    matrix, added = np.eye(_INERTIAL.stop), np.zeros((_INERTIAL.stop, _INERTIAL.stop))
    for increment in increments:
        dt_s, mean = increment.dt_s, body @ increment.mean_rotation
        gained, travelled = body @ increment.velocity, body @ increment.position
        step = np.eye(_INERTIAL.stop)
        step[at.POSITION, at.VELOCITY] = _EYE * dt_s
        step[: at.VELOCITY.stop, at.ATTITUDE] = cross_matrices(-np.array([travelled, gained])).reshape(6, 3)
        step[at.ATTITUDE, at.GYRO_BIAS] = step[at.VELOCITY, at.ACCELEROMETER_BIAS] = mean * -dt_s
        step[at.POSITION, at.ACCELEROMETER_BIAS] = mean * (-(dt_s**2) / 2)
        step[at.VELOCITY, at.GYRO_BIAS] = step[at.VELOCITY, at.ATTITUDE] @ mean * (-dt_s / 2)
        biased = step[: at.ATTITUDE.stop, _BIASES] @ biases
        travelled += (motion[at.VELOCITY] + _GRAVITY_NED * (dt_s / 2)) * dt_s
        motion = motion + np.concatenate([travelled, gained + _GRAVITY_NED * dt_s]) + biased[: at.VELOCITY.stop]
        body = turn(biased[at.ATTITUDE]) @ body @ increment.rotation
        matrix, added = step @ matrix, np.add(step @ added @ step.T, _imu_noise(state.noise, increment))
    transition.matrix[_INERTIAL, _INERTIAL], transition.added[_INERTIAL, _INERTIAL] = matrix, added
    return motion, body


def _imu_noise(noise: Noise, increment: Increment) -> Array:
    dt_s, rate, force = increment.dt_s, increment.rate, increment.force + _GRAVITY_NED
    angle = increment.angle_variance + (noise.least_gyro**2 + noise.scale_error**2 * (rate @ rate)) * dt_s
    speed = increment.velocity_variance + (noise.least_accelerometer**2 + noise.scale_error**2 * (force @ force)) * dt_s
    variances = speed * dt_s**2 / 3, speed, 0, angle, noise.gyro_walk**2 * dt_s, noise.accelerometer_walk**2 * dt_s
    return np.diag(np.array(variances).repeat(3))

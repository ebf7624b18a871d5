"""A log's path and attitude in hindsight: an error-state Kalman filter, and a Rauch-Tung-Striebel pass back over it.

The path is the IMU's own, integrated, with a correction that changes slowly. So it follows the gyroscope over short
times, and gravity and the receiver over long ones. The logged attitude only starts it. The Earth does not turn.
"""

from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np
from scipy.integrate import cumulative_trapezoid
from scipy.linalg import solve
from scipy.ndimage import uniform_filter1d
from scipy.spatial.transform import Rotation

from geoloc_ros.sensors.samples import GRAVITY

# Each state's size, its sigma at the start, and its random walk in one second. Units are SI.
_STATES = {
    "angle": (3, (0.1, 0.1, 0.4), 1e-3),  # the error, about north, east and down
    "velocity": (3, 2.0, 0.05),
    "position": (3, 10.0, 0.0),
    "gyro_bias": (3, 0.01, 1e-4),
    "accelerometer_bias": (3, 0.15, 3e-3),
    "gyro_skew": (9, 0.004, 0.0),  # the errors of scale and between axes, as a matrix
    "accelerometer_skew": (9, 0.004, 0.0),
    "receiver_error": (3, (1.5, 1.5, 5.0), (0.05, 0.05, 0.4)),
    "barometer_error": (1, 5.0, 0.04),
    "delays": (3, 0.2, 0.0),  # of the receiver's velocity, its position, and the barometer
}
_ENDS = list(accumulate((size for size, _, _ in _STATES.values()), initial=0))
AT = {name: slice(*ends) for name, ends in zip(_STATES, pairwise(_ENDS), strict=True)}
_FIRST, _WALK = (
    np.concatenate([np.broadcast_to(state[column], state[0]) for state in _STATES.values()]) ** 2 for column in (1, 2)
)
_MOVING = slice(0, 6)  # the angle and the velocity
# Of velocity, position and the barometer: about twice the residuals, since one error lasts for several measurements.
_SIGMAS = np.array([0.4, 0.4, 1.0, 0.5, 0.5, 1.0, 0.7])
_SIGMAS_PER_ACCELERATION = np.array([0.06, 0.06, 0.1, 0.05, 0.05, 0.1, 0.3])  # a receiver follows hard turns badly
_OUTLIER = 2.5  # sigmas, past which a measurement's weight falls
_AT_REST_M_S = 0.005
_LOST_PERIODS, _LOST_NOISE = 3, 100.0  # a longer step has lost samples, and the noise across it is so many times more
_MEAN_SAMPLES = 11  # over which the acceleration is taken, to carry a measurement to a nearby instant
_PASSES = 3
_SETTLED_RAD = 0.01  # later passes start this sure of their attitude, as a large correction would not be linear
_WEIGHT, _IDENTITY = np.array([0, 0, GRAVITY]), np.eye(_ENDS[-1])


@dataclass(frozen=True)
class Smoothed:
    t_s: np.ndarray  # (N,) between the IMU's samples
    position_ned: np.ndarray  # (N, 3)
    quaternions: np.ndarray  # (N, 4) of north-east-down from the body, as (x, y, z, w)
    states: np.ndarray  # (M, ...) at each measurement, laid out as `AT`
    residuals: np.ndarray  # (M, 8): the measurement's stamp, and by how much each of its numbers exceeds the path's


def smooth(imu: np.ndarray, measured: np.ndarray, attitude: Rotation, resting_s: float) -> Smoothed:
    """`measured` is (M, 8): a stamp, the receiver's velocity and position as north-east-down, and the barometer's down.

    `attitude` is roughly that of the first sample, and the aircraft is at rest until `resting_s`.
    """
    state = np.zeros(_ENDS[-1])
    state[AT["position"]] = measured[0, 4:7]
    state[AT["barometer_error"]] = measured[0, 7] - measured[0, 6]
    variances = _FIRST.copy()
    for _ in range(_PASSES):
        smoothed = _Pass(imu, state, variances, attitude, resting_s).over(measured)
        attitude, variances[AT["angle"]] = Rotation.from_quat(smoothed.quaternions[0]), _SETTLED_RAD**2
        for name in "delays", "gyro_bias":
            state[AT[name]] = smoothed.states[0, AT[name]]
    return smoothed


def _filled(imu: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With the lost samples interpolated, and which those are."""
    steps_s = np.diff(imu[:, 0])
    counts = np.rint(steps_s / np.median(steps_s)).astype(int)
    counts[counts <= _LOST_PERIODS] = 1
    kept = np.r_[0, np.cumsum(counts)]
    every = np.arange(kept[-1] + 1)
    return np.column_stack([np.interp(every, kept, column) for column in imu.T]), ~np.isin(every, kept)


def _cross(vector: np.ndarray) -> np.ndarray:
    return np.cross(np.eye(3), vector)


class _Pass:
    """Forward and back once. The path is held at `_t_s`, and sample `i` lasts from `_t_s[i]` to `_t_s[i + 1]`."""

    def __init__(
        self, imu: np.ndarray, state: np.ndarray, variances: np.ndarray, attitude: Rotation, resting_s: float
    ) -> None:
        rows, lost = _filled(imu)
        self._t_s, self._samples, self._lost = (rows[1:, 0] + rows[:-1, 0]) / 2, rows[1:-1, 1:], lost[1:-1]
        self._mean_force = uniform_filter1d(self._samples[:, 3:], _MEAN_SAMPLES, axis=0)
        self._x, self._p, self._attitude = state.copy(), np.diag(variances), attitude.as_matrix()
        self._resting_s = resting_s
        self._velocities, self._attitudes = np.empty((len(self._t_s), 3)), np.empty((len(self._t_s), 3, 3))

    def over(self, measured: np.ndarray) -> Smoothed:
        nodes = np.searchsorted(self._t_s, measured[:, 0] - self._x[AT["delays"]][0])
        within = (nodes > 0) & (nodes < len(self._samples)) & (np.diff(nodes, prepend=0) > 0)
        nodes, measured, steps = np.r_[0, nodes[within]], measured[within], []
        for span, row in zip(pairwise(nodes), measured, strict=True):
            before = self._p
            carried = self._predict(*span) @ before
            gain = solve(self._p, carried, assume_a="pos", check_finite=False).T
            steps.append((gain, *self._update(span[1], row), self._x.copy()))
        gains, updates, innovations, jacobians, states = map(np.array, zip(*steps, strict=True))

        # What hindsight adds to the forward path: just after each node's update, and just before the next node's.
        after, before = np.zeros((len(nodes), _ENDS[-1])), np.zeros_like(updates)
        for index in reversed(range(len(updates))):
            before[index] = after[index + 1] + updates[index]
            after[index] = gains[index] @ before[index]
        every = np.arange(nodes[-1])
        span = np.searchsorted(nodes, every, side="right") - 1
        share = ((every - nodes[span]) / np.diff(nodes)[span])[:, None]
        added = after[span, _MOVING] * (1 - share) + before[span, _MOVING] * share
        attitudes = Rotation.from_rotvec(added[:, AT["angle"]]) * Rotation.from_matrix(self._attitudes[every])
        residuals = np.column_stack([measured[:, 0], innovations - np.einsum("kij,kj->ki", jacobians, before)])
        t_s, states = self._t_s[every], states + after[1:]
        path = cumulative_trapezoid(self._velocities[every] + added[:, AT["velocity"]], t_s, axis=0, initial=0)
        return Smoothed(t_s, path - path[nodes[1]] + states[0, AT["position"]], attitudes.as_quat(), states, residuals)

    def _corrected(self, sensor: str, readings: np.ndarray) -> np.ndarray:
        return readings - self._x[AT[f"{sensor}_bias"]] - readings @ self._x[AT[f"{sensor}_skew"]].reshape(3, 3).T

    def _predict(self, first: int, last: int) -> np.ndarray:
        """Gives the errors' transition matrix."""
        steps_s, samples = np.diff(self._t_s[first : last + 1])[:, None], self._samples[first:last]
        halves = Rotation.from_rotvec(self._corrected("gyro", samples[:, :3]) * steps_s / 2).as_matrix()
        for index, half in enumerate(halves, first):
            self._attitudes[index], self._attitude = self._attitude, self._attitude @ half @ half
        turned = self._attitudes[first:last] @ halves * steps_s[..., None]
        pushes = np.einsum("kij,kj->ki", turned, self._corrected("accelerometer", samples[:, 3:]))
        changes = pushes + _WEIGHT * steps_s
        self._velocities[first:last] = self._x[AT["velocity"]] + np.cumsum(changes, axis=0) - changes
        self._x[AT["position"]] += ((self._velocities[first:last] + changes / 2) * steps_s).sum(0)
        self._x[AT["velocity"]] += changes.sum(0)

        rates = np.zeros_like(_IDENTITY)
        rates[AT["velocity"], AT["angle"]] = -_cross(pushes.sum(0))
        rates[AT["position"], AT["velocity"]] = np.eye(3) * steps_s.sum()
        for state, sensor, readings in ("angle", "gyro", samples[:, :3]), ("velocity", "accelerometer", samples[:, 3:]):
            rates[AT[state], AT[f"{sensor}_bias"]] = -turned.sum(0)
            rates[AT[state], AT[f"{sensor}_skew"]] = -np.einsum("kij,kl->ijl", turned, readings).reshape(3, 9)
        transition = _IDENTITY + rates + rates @ rates / 2
        walk = _WALK * steps_s.sum()
        walk[_MOVING] *= 1 + _LOST_NOISE**2 * self._lost[first:last].mean()
        self._p = transition @ self._p @ transition.T + np.diag(walk)
        return transition

    def _update(self, node: int, row: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Gives the change of the state, the innovation, and its Jacobian."""
        x, t_s = self._x, self._t_s[node]
        acceleration = self._attitude @ self._corrected("accelerometer", self._mean_force[node]) + _WEIGHT
        ahead_s = row[0] - x[AT["delays"]] - t_s
        velocities = x[AT["velocity"]] + np.outer(ahead_s, acceleration)
        positions = x[AT["position"]] + (x[AT["velocity"]] + velocities) / 2 * ahead_s[:, None]
        expected = np.r_[
            velocities[0], positions[1] + x[AT["receiver_error"]], positions[2, 2] + x[AT["barometer_error"]]
        ]
        jacobian = np.vstack(
            [
                _IDENTITY[AT["velocity"]],
                _IDENTITY[AT["position"]] + _IDENTITY[AT["receiver_error"]],
                _IDENTITY[AT["position"]][2] + _IDENTITY[AT["barometer_error"]],
            ]
        )
        slopes = np.r_[acceleration, velocities[1], velocities[2, 2]]
        jacobian[:, AT["delays"]] = -slopes[:, None] * np.repeat(np.eye(3), (3, 3, 1), axis=0)
        innovation, sigmas = row[1:] - expected, _SIGMAS + _SIGMAS_PER_ACCELERATION * np.linalg.norm(acceleration)
        if t_s < self._resting_s:
            innovation[:3], sigmas[:3], jacobian[:3] = -x[AT["velocity"]], _AT_REST_M_S, _IDENTITY[AT["velocity"]]

        spread = jacobian @ self._p @ jacobian.T
        excess = np.abs(innovation) / np.sqrt(spread.diagonal() + sigmas**2) / _OUTLIER
        noise = np.diag((sigmas * np.maximum(excess, 1)) ** 2)
        gain = np.linalg.solve(spread + noise, jacobian @ self._p).T
        change, kept = gain @ innovation, _IDENTITY - gain @ jacobian
        self._p = kept @ self._p @ kept.T + gain @ noise @ gain.T
        self._x = x + change
        self._attitude, self._x[AT["angle"]] = Rotation.from_rotvec(change[AT["angle"]]).as_matrix() @ self._attitude, 0
        return change, innovation, jacobian

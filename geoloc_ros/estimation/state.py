"""The filter's state and covariance, and the algebra that every measurement shares.

Positions are north, east and down in metres, with down counted from take-off. Small rotations are about north, east
and down, except the mount's, which is about the carrier's axes.
"""

import copy
import itertools
import math
from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.estimation.noise import Noise
from geoloc_ros.estimation.step import FEATURES, Attitude
from geoloc_ros.geometry.attitude import cross_matrices, turn
from geoloc_ros.geometry.terrain import Terrain

ONSETS = 2  # instants at which the ground may have begun to move, each under test
_next = itertools.count()


def _take(count: int) -> slice:
    indices = list(itertools.islice(_next, count))
    return slice(indices[0], indices[-1] + 1)


POSITION = _take(3)
VELOCITY = _take(3)
ACCELERATION = _take(3)  # with no IMU
ATTITUDE = _take(3)  # the error of `State.body`, into which each correction is folded at once
GYRO_BIAS = _take(3)
ACCELEROMETER_BIAS = _take(3)
DRIFT = _take(2)  # the logged tilt's passing error
YAW = next(_next)  # to add to the logged heading
MOUNT = _take(3)
FOCAL = next(_next)  # the log of the scale on the camera file's focal length
DELAY = next(_next)  # by which an image is older than its stamp
READOUT = next(_next)  # of a rolling shutter
TAKEOFF = next(_next)  # its elevation above the terrain's zero: with no elevation model, above the ground in view
GRADE = _take(2)  # the ground's rise for each metre north and east, beyond the elevation model's
SWELL = next(_next)  # the share by which all landmarks seem to recede, for each height flown
HEIGHT_SCALE = next(_next)  # the share of the height that the barometer misses
PRESSURE = next(_next)  # the barometer's passing error
SHIFT = _take(2)  # errors that all matches over the same ground share
SLOPE = _take(2)
WIND = _take(2)
AIRSPEED_SCALE = next(_next)
SIDESLIP = next(_next)
DRAG = next(_next)
_CURRENT = _take(3)  # the velocity of what the features lie on. It is level, so the last of the three stays 0.
_CARRIED = _take(3)  # how far that has moved all the landmarks
MOVING = slice(0, _CARRIED.stop)  # the states that change with time
ONSET = _take(2 * ONSETS)
LANDMARKS = _take(3 * FEATURES)
SIZE = LANDMARKS.stop

PLACE, DOWN = slice(0, 2), 2
GROUND_VELOCITY, CURRENT, CARRIED = (slice(part.start, part.start + 2) for part in (VELOCITY, _CURRENT, _CARRIED))
TILT, HEADING = slice(ATTITUDE.start, ATTITUDE.start + 2), ATTITUDE.start + 2
MOUNT_TILT = slice(MOUNT.start, MOUNT.start + 2)
LOGGED_ATTITUDE = slice(DRIFT.start, YAW + 1)
MIN_DROP_M = 0.25  # the lens is never nearer the ground than this
_INDICES = np.arange(SIZE)
_VECTORS = np.r_[VELOCITY, ACCELERATION, _CURRENT].reshape(-1, 3)


def worst_sigma(covariance: Array) -> float:
    """Along the longer axis of a (2, 2) covariance."""
    (a, b), (_, c) = covariance.tolist()
    return math.sqrt(max((a + c) / 2 + math.hypot((a - c) / 2, b), 0))


@dataclass(frozen=True)
class Innovation:
    """What a measurement says against the state, with its Jacobian and its own covariance."""

    residual: Array
    jacobian: Array
    covariance: Array

    @classmethod
    def direct(cls, part: slice, residual: Array, sigma: float) -> "Innovation":
        """Of a measurement of part of the state itself."""
        return cls(residual, np.eye(len(residual), SIZE, part.start), np.eye(len(residual)) * sigma**2)


@dataclass(frozen=True)
class Extrinsics:
    """As the user gave them."""

    carrier_from_camera: Array
    lever_arm_m: Array  # from the IMU to the camera, in the airframe's axes


class State:
    def __init__(self, terrain: Terrain, extrinsics: Extrinsics, attitude: Attitude, noise: Noise) -> None:
        self.terrain, self.extrinsics, self.logged, self.noise = terrain, extrinsics, attitude, noise
        self.x, self.p = np.zeros(SIZE), np.zeros((SIZE, SIZE))
        self.body: Array | None = None  # ned_from_body of the IMU, while there is one
        self.ids = np.full(FEATURES, -1)  # of the feature in each landmark's slot
        self._shifted = np.zeros(SIZE)
        self.active = np.zeros(FEATURES, bool)

    def copy(self) -> "State":
        twin = copy.copy(self)
        twin.x, twin.p, twin.ids, twin.active = self.x.copy(), self.p.copy(), self.ids.copy(), self.active.copy()
        return twin

    @property
    def own_tilt(self) -> bool:
        """Whether the camera is fixed to a working IMU."""
        return self.body is not None and self.logged.airframe is None

    @property
    def attitude_errors(self) -> slice:
        """The states that turn the carrier about north, east and down."""
        return ATTITUDE if self.own_tilt else LOGGED_ATTITUDE

    @property
    def correction(self) -> Array:
        """(3, 3) from a logged attitude to the true one."""
        north, east, yaw = self.x[LOGGED_ATTITUDE].tolist()
        return np.asarray(turn((north, east, 0.0)) @ turn((0.0, 0.0, yaw)))

    @property
    def carrier(self) -> Array:
        """ned_from_body of what the camera is fixed to."""
        return self.body if self.body is not None and self.own_tilt else self.correction @ self.logged.carrier

    @property
    def landmarks(self) -> Array:
        """(FEATURES, 3), which can be written to."""
        return self.x[LANDMARKS].reshape(-1, 3)

    @property
    def altitude_m(self) -> float:
        """Above the terrain's zero."""
        return float(self.x[TAKEOFF] - self.x[DOWN])

    @property
    def above_ground_m(self) -> float:
        return max(self.altitude_m - float(self.terrain.elevation(self.x[PLACE])), MIN_DROP_M)

    @property
    def above_ground_sigma_m(self) -> float:
        return math.sqrt(max(self.p[TAKEOFF, TAKEOFF] + self.p[DOWN, DOWN] - 2 * self.p[TAKEOFF, DOWN], 0))

    @property
    def grade(self) -> float:
        return min(math.hypot(*self.x[GRADE].tolist()), 1.0)

    @property
    def speed_m_s(self) -> float:
        return math.hypot(*self.x[GROUND_VELOCITY].tolist())

    def sigma(self, part: slice | int) -> float:
        """Of one state, or along the worst axis of two."""
        return math.sqrt(max(self.p[part, part], 0)) if isinstance(part, int) else worst_sigma(self.p[part, part])

    def reset(self, part: slice | int | Array, sigma: float | Array, value: float | Array | None = None) -> None:
        """Make part of the state independent of the rest, with this sigma and, if given, this value."""
        self.p[part] = self.p[:, part] = 0
        self.widen(part, sigma)
        if value is not None:
            self.x[part] = value

    def widen(self, part: slice | int | Array, sigma: float | Array) -> None:
        """Add an independent error to each of these states."""
        self.p[_INDICES[part], _INDICES[part]] += np.square(sigma)

    def derive(self, part: slice | int | Array, jacobian: Array) -> None:
        """Replace the errors of part of the state by `jacobian` (rows, SIZE) times the errors of the whole."""
        rows = np.atleast_1d(_INDICES[part])
        across = jacobian @ self.p
        across[:, rows] = across @ jacobian.T
        self.p[rows], self.p[:, rows] = across, across.T

    def drop_landmarks(self, which: Array | None = None) -> None:
        """Those where `which` (FEATURES,) holds, or all."""
        which = self.active.copy() if which is None else which & self.active
        if which.any():
            self.reset(_INDICES[LANDMARKS][which.repeat(3)], 0.0)
            self.active[which] = False

    def restart_landmarks(self) -> None:
        """Drop them all, and let their features make new ones."""
        self.drop_landmarks()
        self.ids[:] = -1

    def distance2(self, innovation: Innovation, rows: slice = slice(None)) -> float:
        """The squared Mahalanobis length of some rows of an innovation."""
        jacobian, residual = innovation.jacobian[rows], innovation.residual[rows]
        spread = jacobian @ self.p @ jacobian.T + innovation.covariance[rows, rows]
        return float(residual @ np.linalg.solve(spread, residual))

    def update(self, innovation: Innovation, gate: float = math.inf) -> bool:
        """Correct the state, unless the squared Mahalanobis length is over `gate`."""
        across = self.p @ innovation.jacobian.T
        spread = innovation.jacobian @ across + innovation.covariance
        information = np.linalg.inv(spread)
        if not innovation.residual @ information @ innovation.residual <= gate:
            return False
        self.absorb(innovation.residual, across, spread, information)
        return True

    def absorb(self, residual: Array, across: Array, spread: Array, information: Array, held: slice = slice(0)) -> None:
        """The Kalman update, from P Hᵀ, the innovation's covariance and its inverse.

        The states that are `held` keep their values, as in Schmidt's filter. Joseph's form allows for that.
        """
        gain = across @ information
        gain[held] = 0
        half = gain @ (across.T - spread @ gain.T / 2)
        self.p -= half + half.T
        self.shift(gain @ residual)

    def shift(self, change: Array) -> None:
        """Add a correction to the state."""
        self.x += change
        self._shifted = self._shifted + change
        if self.body is not None:
            self.body = turn(self.x[ATTITUDE]) @ self.body
        self.x[ATTITUDE] = 0

    def transport(self) -> None:
        """Keep the covariance's doubts pointing where a camera cannot see: scale, rotation, focus and depth.

        Those directions depend on the estimate. Left where they were, they would seem to be observed a little more
        at each update, and the filter would grow sure of a scale and a tilt that are wrong. An invariant filter
        does the same by its choice of errors. Call this before landmarks are observed or added.
        """
        change, self._shifted = self._shifted, np.zeros(SIZE)
        if not self.active.any():
            return
        carrier, columns = self.carrier, _INDICES[LANDMARKS].reshape(-1, 3)[self.active]
        axis, own = carrier @ self.extrinsics.carrier_from_camera[:, 2], 5 + np.arange(len(columns))[:, None]
        steps = change[columns] + change[_CARRIED] - change[POSITION]
        arms = self.x[columns] + self.x[_CARRIED] - self.x[POSITION] - steps
        depths_m = np.maximum(arms @ axis, MIN_DROP_M / 4)[:, None]
        # Each row reads one doubt from the state's error: the scale, the rotation, the focus, and each point's depth.
        errors = np.zeros((5 + len(columns), SIZE))
        errors[1:4, self.attitude_errors], errors[1:4, MOUNT], errors[4, FOCAL] = np.eye(3), carrier, 1
        errors[own, columns], errors[5:, CARRIED], errors[5:, POSITION] = axis, axis[:2], -axis
        errors[5:] = (errors[5:] - arms @ cross_matrices(axis) @ errors[1:4]) / depths_m - errors[4]
        errors[0] = errors[5:].mean(0)
        moved = np.zeros((SIZE, len(errors)))
        moved[_VECTORS, 0], moved[columns, own] = change[_VECTORS], steps
        for rows, vectors in ((_VECTORS, change[_VECTORS]), (columns, steps)):
            moved[rows, 1:4], moved[rows, 4] = cross_matrices(-vectors), np.outer(vectors @ axis, axis)
        moved[TAKEOFF, [0, 4]] = change[TAKEOFF] - change[DOWN]
        moved[CURRENT.stop] = 0
        across = errors @ self.p
        half = moved @ (across + across @ errors.T @ moved.T / 2)
        self.p += half + half.T

"""One extended Kalman filter for where the camera is, how it moves, and what its sensors get wrong.

Map matches and optical flow are the same measurement: a ray from the camera meets a point on the ground. For a match
the map gives the point. For flow it is a landmark in the state, made when the odometry takes a new keyframe.
"""

import copy
import math
from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.attitude import turn, turn_vector, wrap, yaw_between
from geoloc_ros.geometry.rectify import Pose
from geoloc_ros.geometry.terrain import Terrain
from geoloc_ros.navigation import noise
from geoloc_ros.registration.pose import Match, corrected

POSITION, VELOCITY, ACCELERATION = slice(0, 3), slice(3, 6), slice(6, 9)  # down is the barometer's, from take-off
PLACE, DOWN = slice(0, 2), 2
LANDMARK, LANDMARK_PLACE, LANDMARK_DOWN = slice(9, 12), slice(9, 11), 11
DRIFT = slice(12, 14)  # the attitude's passing error, about north and east
TAKEOFF = 14  # take-off's elevation above the terrain's zero: with no elevation model, above the ground in view
HEIGHT_SCALE = 15  # the barometer's relative error
YAW = 16  # to add to the heading
MOUNT = slice(17, 19)  # the mount's error about forward and right
SHIFT, SLOPE = slice(19, 21), slice(21, 23)  # errors that all matches over the same ground share
_SIZE = 23
_BIASES = np.r_[LANDMARK_DOWN, TAKEOFF:_SIZE]  # what flow and the barometer cannot tell from motion
_EYE = np.eye(_SIZE)
_MIN_DROP_M = 0.25  # the lens is never nearer the ground than this


def worst_sigma(covariance: Array) -> float:
    """Along the longer axis of a (2, 2) covariance."""
    (a, b), (_, c) = covariance.tolist()
    return math.sqrt(max((a + c) / 2 + math.hypot((a - c) / 2, b), 0))


@dataclass(frozen=True)
class Attitude:
    """`carrier` is ned_from_body of the airframe or gimbal as measured, and `mount` is body_from_camera."""

    carrier: Array
    mount: Array
    tilt_known: bool


@dataclass(frozen=True)
class Innovation:
    """What a measurement says against the state, with its Jacobian and its own covariance."""

    residual: Array
    jacobian: Array
    covariance: Array


class Filter:
    def __init__(self, terrain: Terrain, attitude: Attitude, height_m: float, mount_sigma_rad: float) -> None:
        """Nothing is known of the place yet."""
        self.terrain, self.attitude = terrain, attitude
        self.x, self.p = np.zeros(_SIZE), np.zeros((_SIZE, _SIZE))
        self.x[DOWN] = -height_m
        self._bent = np.zeros((2, len(_BIASES)))  # how the biases moved the landmark when it was last seen
        self._slope_sigma = noise.SLOPE_ON_MODEL_RAD if terrain.known else noise.SLOPE_RAD
        self.forget(POSITION, 1e3)
        self.forget(VELOCITY, np.array([noise.SPEED_M_S, noise.SPEED_M_S, noise.CLIMB_M_S]))
        self.forget(ACCELERATION, noise.ACCELERATION_M_S2)
        self.forget(DRIFT, noise.drift(attitude.tilt_known)[0])
        self.forget(TAKEOFF, 1e3)
        self.forget(HEIGHT_SCALE, noise.HEIGHT_SCALE)
        self.forget(YAW, noise.COMPASS_RAD)
        self.forget(MOUNT, noise.LEARNED_MOUNT * mount_sigma_rad)
        self.forget(SHIFT, noise.SHIFT_HEIGHTS * height_m)
        self.forget(SLOPE, self._slope_sigma)
        self._refresh()

    def copy(self) -> "Filter":
        twin = copy.copy(self)
        twin.x, twin.p = self.x.copy(), self.p.copy()
        return twin

    def forget(self, part: slice | int, sigma: float | Array, value: float | Array | None = None) -> None:
        """Make part of the state independent of the rest, with this sigma and, if given, this value."""
        self.p[part] = self.p[:, part] = 0
        indices = np.arange(_SIZE)[part]
        self.p[indices, indices] = np.square(sigma)
        if value is not None:
            self.x[part] = value
            self._refresh()

    def _refresh(self) -> None:
        """Work out the camera's attitude after a change of state."""
        drift_n, drift_e, _, _, yaw, mount_x, mount_y = self.x[DRIFT.start : MOUNT.stop].tolist()
        self.carrier = turn((drift_n, drift_e, 0.0)) @ turn((0.0, 0.0, yaw)) @ self.attitude.carrier
        self.ned_from_camera = self.carrier @ turn((mount_x, mount_y, 0.0)) @ self.attitude.mount

    @property
    def altitude_m(self) -> float:
        """Above the terrain's zero."""
        return float(self.x[TAKEOFF] - self.x[DOWN] * (1 + self.x[HEIGHT_SCALE]))

    @property
    def above_ground_m(self) -> float:
        return max(self.altitude_m - float(self.terrain.elevation(self.x[PLACE])), _MIN_DROP_M)

    @property
    def pose(self) -> Pose:
        return Pose(np.array([self.x[0], self.x[1], -self.altitude_m]), self.ned_from_camera)

    def expected_pose(self, ray: Array) -> Pose:
        """The pose that a match centred on `ray` should find: the true one, as the errors of this ground bend it."""
        pose = self.pose
        anchor = self.terrain.intersect(pose.position, (self.ned_from_camera @ ray)[None])[0]
        return corrected(pose, anchor, np.concatenate([self.x[SHIFT], [0], self.x[SLOPE], [0]]))

    def predict(self, dt_s: float, attitude: Attitude, yaw_variance: float, ground_moved_m: float) -> None:
        """Go forward in time, over `ground_moved_m` of new ground."""
        if attitude.tilt_known != self.attitude.tilt_known:
            self.forget(DRIFT, noise.drift(attitude.tilt_known)[0], 0.0)
        self.attitude = attitude
        step, added = _EYE.copy(), np.zeros((_SIZE, _SIZE))
        step[:9, :9], added[:9, :9] = noise.motion(round(dt_s, 3))
        height_m = self.above_ground_m
        drift_sigma, drift_s = noise.drift(attitude.tilt_known)
        for part, sigma, age in (
            (DRIFT, drift_sigma, dt_s / drift_s),
            (SHIFT, noise.SHIFT_HEIGHTS * height_m, ground_moved_m / (noise.SHIFT_SPAN_HEIGHTS * height_m)),
            (SLOPE, self._slope_sigma, ground_moved_m / (noise.SLOPE_SPAN_HEIGHTS * height_m)),
        ):
            kept = math.exp(-age)
            for i in range(part.start, part.stop):
                step[i, i], added[i, i] = kept, sigma**2 * (1 - kept**2)
        relief = noise.RELIEF_ON_MODEL_M2_PER_M if self.terrain.known else noise.RELIEF_M2_PER_M
        added[TAKEOFF, TAKEOFF] = relief * ground_moved_m + noise.BAROMETER_M2_PER_S * dt_s
        added[YAW, YAW] = yaw_variance
        self.x, self.p = step @ self.x, step @ self.p @ step.T + added
        self._refresh()

    def distance2(self, innovation: Innovation, rows: slice = slice(None)) -> float:
        """The squared Mahalanobis length of some rows of an innovation."""
        jacobian, residual = innovation.jacobian[rows], innovation.residual[rows]
        spread = jacobian @ self.p @ jacobian.T + innovation.covariance[rows, rows]
        return float(residual @ np.linalg.solve(spread, residual))

    def update(self, innovation: Innovation, widen: Array | None = None, biases: bool = True) -> None:
        """`widen` multiplies each row's sigma. With `biases` off they keep their values (Schmidt's filter)."""
        own = innovation.covariance if widen is None else innovation.covariance * np.outer(widen, widen)
        across = self.p @ innovation.jacobian.T
        spread = innovation.jacobian @ across + own
        gain = across @ np.linalg.inv(spread)
        if not biases:
            gain[_BIASES] = 0
        self.x += gain @ innovation.residual
        half = gain @ (across.T - spread @ gain.T / 2)
        self.p = self.p - (half + half.T)
        self._refresh()

    def observe(self, part: slice, value: float, sigma: float) -> None:
        """A direct measurement: the barometer's height, or standing still."""
        jacobian = _EYE[part]
        self.update(Innovation(value - self.x[part], jacobian, np.eye(len(jacobian)) * sigma**2), biases=False)

    def _sight(self, ray: Array, point_down: float) -> tuple[Array, Array]:
        """Where a unit ray meets the level of `point_down`, counted from take-off, as (north, east, log range).

        The Jacobian has three more rows: the camera's turn about north, east and down.
        """
        n, e, d = (self.ned_from_camera @ ray).tolist()
        north, east, down = self.x[POSITION].tolist()
        stretch = 1 + float(self.x[HEIGHT_SCALE])
        d, drop = max(d, 0.1), max(point_down - down * stretch, _MIN_DROP_M)
        n, e = n / d, e / d
        jacobian = np.zeros((6, _SIZE))
        jacobian[3, DRIFT.start] = jacobian[4, DRIFT.start + 1] = jacobian[5, YAW] = 1
        jacobian[3:, MOUNT] = self.carrier[:, :2]
        by_turn = np.array([[-n * e, 1 + n * n, -e], [-1 - e * e, n * e, n], [-e / drop, n / drop, 0]]) * drop
        jacobian[:3] = by_turn @ jacobian[3:]
        by_drop = np.array([n, e, 1 / drop])
        jacobian[0, 0] = jacobian[1, 1] = 1
        jacobian[:3, DOWN], jacobian[:3, HEIGHT_SCALE] = by_drop * -stretch, by_drop * -down
        jacobian[:3, LANDMARK_DOWN] = by_drop
        return np.array([north + n * drop, east + e * drop, math.log(drop / d)]), jacobian

    def ground_sigma_m(self, ray: Array) -> float:
        """Of the ground along `ray`. It is less than the camera's, much of which is doubt about the tilt."""
        jacobian = self._sight(ray, self.above_ground_m + self.x[DOWN])[1][:2]
        jacobian[:, TAKEOFF], jacobian[:, LANDMARK_DOWN], jacobian[:, SHIFT] = jacobian[:, LANDMARK_DOWN], 0, np.eye(2)
        return worst_sigma(jacobian @ self.p @ jacobian.T)

    def mark(self, ray: Array) -> None:
        """Take the ground along `ray` as the landmark."""
        ground = self.terrain.intersect(self.pose.position, (self.ned_from_camera @ ray)[None])[0]
        self.x[LANDMARK_DOWN] = ground[2] + self.x[TAKEOFF]
        hit, jacobian = self._sight(ray, float(self.x[LANDMARK_DOWN]))
        self.x[LANDMARK_PLACE], self._bent = hit[:2], jacobian[:2, _BIASES]
        by_depth = np.append(jacobian[:2, LANDMARK_DOWN], 1)
        step = _EYE.copy()
        step[LANDMARK_PLACE] = jacobian[:2]
        step[LANDMARK, LANDMARK_DOWN], step[LANDMARK, TAKEOFF] = 0, by_depth
        self.p = step @ self.p @ step.T
        depth_sigma = noise.LANDMARK_DEPTH_HEIGHTS * self.above_ground_m + noise.BAROMETER_M
        self.p[LANDMARK, LANDMARK] += np.outer(by_depth, by_depth) * depth_sigma**2

    def of_flow(self, ray: Array, sigma_rad: float) -> Innovation:
        """The landmark is now seen along `ray`."""
        hit, jacobian = self._sight(ray, float(self.x[LANDMARK_DOWN]))
        jacobian[0, LANDMARK.start] = jacobian[1, LANDMARK.start + 1] = -1
        sigma_m = math.hypot(sigma_rad * math.exp(hit[2]), noise.FLOW_FLOOR_M)
        return Innovation(self.x[LANDMARK_PLACE] - hit[:2], jacobian[:2], np.eye(2) * sigma_m**2)

    def follow(self, flow: Innovation) -> None:
        """Call this before using flow. As the aircraft moves and turns, its biases bend the flow in changing ways.

        Without an IMU that cannot be told from motion, so the place follows the flow and inherits the error.
        """
        bent = flow.jacobian[:, _BIASES]
        change, self._bent = self._bent - bent, bent
        self.p[PLACE] += change @ self.p[_BIASES]
        self.p[:, PLACE] += self.p[:, _BIASES] @ change.T

    def of_match(self, match: Match) -> Innovation:
        """Its six rows are the corrections of `registration.pose`."""
        arm, range_m = match.anchor - match.pose.position, match.range_m
        hit, jacobian = self._sight(arm @ match.pose.ned_from_body / range_m, match.anchor[2] + self.x[TAKEOFF])
        jacobian[:, TAKEOFF], jacobian[:, LANDMARK_DOWN] = jacobian[:, LANDMARK_DOWN], 0
        jacobian[:2, SHIFT] = jacobian[3:5, SLOPE] = np.eye(2)
        turned = turn_vector(match.pose.ned_from_body @ self.ned_from_camera.T)
        residual = np.concatenate([match.anchor[:2] - hit[:2] - self.x[SHIFT], [math.log(range_m) - hit[2]], turned])
        residual[3:5] -= self.x[SLOPE]
        return Innovation(residual, jacobian, noise.of_match(match))

    def relocate(self, match: Match) -> None:
        """Forget the place, keep what is known of the sensors, and start again where `match` says."""
        drop_m = float(match.anchor[2] - match.pose.position[2])
        self.forget(YAW, 1.0, wrap(self.x[YAW] + yaw_between(self.ned_from_camera, match.pose.ned_from_body)))
        self.forget(TAKEOFF, drop_m, self.x[TAKEOFF] - match.pose.position[2] - self.altitude_m)
        self.forget(PLACE, 10 * drop_m, match.pose.position[:2])
        for part, sigma in ((VELOCITY, noise.SPEED_M_S), (ACCELERATION, noise.ACCELERATION_M_S2[0])):
            self.forget(slice(part.start, part.start + 2), sigma, 0.0)
        self.forget(SHIFT, noise.SHIFT_HEIGHTS * drop_m, 0.0)

    def correct_mount(self, error_rad: Array, doubt: float, innovation: Innovation) -> None:
        """Turn the mount by `error_rad`, give or take a share `doubt`, and undo what had made up for the error."""
        direction = np.zeros(_SIZE)
        direction[MOUNT] = error_rad
        seen = innovation.jacobian @ direction
        direction[PLACE], direction[SLOPE] = -seen[:2], -seen[3:5]
        direction[TAKEOFF] = -seen[2] / innovation.jacobian[2, TAKEOFF]
        direction[PLACE] -= innovation.jacobian[:2, TAKEOFF] * direction[TAKEOFF]
        direction[LANDMARK_DOWN], direction[YAW] = direction[TAKEOFF], -seen[5]
        self.x += direction
        self.p += np.outer(direction, direction) * doubt**2
        self._refresh()

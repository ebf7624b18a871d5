"""Map matches: a ray from the camera meets a point that the map gives, with the camera at a certain attitude."""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.camera import Exposure
from geoloc_ros.estimation.state import Innovation, State, worst_sigma
from geoloc_ros.geometry.attitude import turn, turn_vector, wrap, yaw_between
from geoloc_ros.geometry.rectify import Pose
from geoloc_ros.registration.pose import Match, corrected

# The rows of a match's innovation, as `registration.pose` has its corrections.
SHIFT_ROWS, RANGE_ROW, TILT_ROWS, YAW_ROW = slice(0, 2), slice(2, 3), slice(3, 5), slice(5, 6)
_FLOOR = np.array([0.3, 0.3, 0.008, math.radians(1.5), math.radians(1.5), math.radians(0.3)])  # the shift in cells
FAINT_EVIDENCE, _FAINT_SHIFT_RANGES = 14.0, 0.03  # in nats: the floor is then about twice as high
_INFLATION = 3.0  # neighbouring patches share their errors
_FORESHORTENED = 0.75  # the tangent of a tilt that foreshortening and perspective show alike, fitted to rendered views
_SAME_SCALE = 0.15  # the log of a change in height that landmarks can follow
_NORTHS = np.arange(at.LANDMARKS.start, at.LANDMARKS.stop, 3)
_TURNING = (
    at.VELOCITY,
    at.ACCELERATION,
    at.TILT,
    at.DRIFT,
    at.WIND,
    at.GRADE,
    at.CURRENT,
    at.CARRIED,
)  # north, then east


def pose_on_map(state: State, exposure: Exposure) -> Pose:
    return Pose(exposure.position - (0, 0, state.x[at.TAKEOFF]), exposure.ned_from_camera)


def expected_pose(state: State, exposure: Exposure, ray: Array) -> Pose:
    """The pose that a match centred on `ray` should find: the true one, as the errors of this ground bend it."""
    pose = pose_on_map(state, exposure)
    anchor = state.terrain.intersect(pose.position, (pose.ned_from_body @ ray)[None])[0]
    bend = np.concatenate([state.x[at.SHIFT], [-math.log(exposure.zoom)], state.x[at.SLOPE], [0]])
    return corrected(pose, anchor, bend)


def ground_sigma_m(state: State, exposure: Exposure, ray: Array) -> float:
    """Of the ground along `ray`. It is less than the camera's, much of which is doubt about the tilt."""
    jacobian = _sight(state, exposure, ray, state.above_ground_m)[1][SHIFT_ROWS]
    return worst_sigma(jacobian @ state.p @ jacobian.T)


def _sight(state: State, exposure: Exposure, ray: Array, drop_m: float) -> tuple[Array, Array, Array]:
    """Where a unit ray meets the level `drop_m` below, as (north, east, log range), and how that changes.

    The Jacobian (6, SIZE) and the jitter (6, 4) have three more rows: the camera's turn about north, east and down.
    """
    true_ray = ray * (1, 1, exposure.zoom)
    true_ray /= math.hypot(*true_ray.tolist())
    n, e, d = (exposure.ned_from_camera @ true_ray).tolist()
    d, drop = max(d, 0.1), max(drop_m, at.MIN_DROP_M)
    n, e = n / d, e / d
    by_pose = np.eye(6)
    by_pose[:3, 2] = -n, -e, -1 / drop
    by_pose[:3, 3:] = np.array([[-n * e, 1 + n * n, -e], [-1 - e * e, n * e, n], [-e / drop, n / drop, 0]]) * drop
    jacobian = by_pose @ exposure.jacobian
    jacobian[:3, at.TAKEOFF] = -by_pose[:3, 2]
    jacobian[SHIFT_ROWS, at.SHIFT] = jacobian[TILT_ROWS, at.SLOPE] = np.eye(2)
    # A longer lens turns the ray toward the optical axis, and makes the ground seem nearer.
    inward = exposure.ned_from_camera @ (true_ray[1], -true_ray[0], 0) * true_ray[2]
    jacobian[:3, at.FOCAL] = by_pose[:3, 3:] @ inward - (0, 0, 1)
    # It also weakens an oblique view's perspective, which registration then takes for less tilt.
    jacobian[TILT_ROWS, at.FOCAL] = np.array([e, -n]) * d**2 / (1 + (n * n + e * e) / _FORESHORTENED**2)
    north, east, _ = exposure.position.tolist()
    hit = np.array([north + n * drop, east + e * drop, math.log(drop / d / exposure.zoom)])
    return hit, jacobian, by_pose @ exposure.jitter


def of_match(state: State, exposure: Exposure, match: Match) -> Innovation:
    ray = (match.anchor - match.pose.position) @ match.pose.ned_from_body / match.range_m
    hit, jacobian, jitter = _sight(state, exposure, ray, match.anchor[2] + state.x[at.TAKEOFF] - exposure.position[2])
    turned = turn_vector(match.pose.ned_from_body @ exposure.ned_from_camera.T)
    residual = np.concatenate([match.anchor[:2] - state.x[at.SHIFT], [math.log(match.range_m)], turned])
    residual[:3] -= hit
    residual[TILT_ROWS] -= state.x[at.SLOPE] + jacobian[TILT_ROWS, at.FOCAL] * math.log(exposure.zoom)
    narrow = max(match.range_m / match.span_m, 1) ** 2  # a strip fixes no scale or angle
    faint = (FAINT_EVIDENCE / max(match.evidence, FAINT_EVIDENCE / 3)) ** 2
    shift_m = match.grid.gsd_m + faint * _FAINT_SHIFT_RANGES * match.range_m
    floor = _FLOOR * (shift_m, shift_m, *[narrow * (1 + faint)] * 4)
    # A rolling shutter stretches and shears the view, and registration takes that for scale and angle.
    sweep_rad_s = math.hypot(*exposure.rate.tolist()) + state.speed_m_s / match.range_m
    floor[2:] = np.hypot(floor[2:], sweep_rad_s * state.x[at.READOUT] / 2)
    return Innovation(residual, jacobian, match.covariance * _INFLATION + np.diag(floor**2) + jitter @ jitter.T)


def is_clear(match: Match) -> bool:
    return match.evidence >= FAINT_EVIDENCE


def sliding_share(match: Match) -> float:
    """Of a match's error in place, what the next one will repeat. A faint match slides along a road or a hedge."""
    return max(1 - match.evidence / FAINT_EVIDENCE, 0) * 0.7


def relocate(state: State, exposure: Exposure, match: Match) -> None:
    """Forget the place and the heading, keep the motion and what is known of the sensors, and go where `match` says."""
    x, noise, drop_m = state.x, state.noise, float(match.anchor[2] - match.pose.position[2])
    stretch = match.pose.height_m(state.terrain) * exposure.zoom / state.above_ground_m
    if state.body is None or abs(math.log(max(stretch, 1e-3))) > _SAME_SCALE:
        state.widen(at.GROUND_VELOCITY, state.speed_m_s * abs(stretch - 1))
        state.restart_landmarks()
    _turn(state, yaw_between(exposure.ned_from_camera, match.pose.ned_from_body))
    height_m, step = state.above_ground_m, match.pose.position[:2] - x[at.PLACE]
    for axis in range(2):
        grounded = np.append(at.POSITION.start, _NORTHS[state.active]) + axis
        x[grounded] += step[axis]
        state.p[np.ix_(grounded, grounded)] += (10 * drop_m) ** 2
    if state.active.any():
        x[at.TAKEOFF] = x[at.DOWN] + state.terrain.elevation(x[at.PLACE]) + height_m
        state.widen(at.TAKEOFF, _SAME_SCALE * drop_m / 3)
    else:
        state.reset(at.TAKEOFF, drop_m, x[at.DOWN] + state.terrain.elevation(x[at.PLACE]) + height_m * stretch)
    if state.body is None:
        state.reset(at.CURRENT, 0.0, 0.0)
        state.reset(at.GROUND_VELOCITY, noise.speed_m_s, 0.0)
        state.reset(slice(at.ACCELERATION.start, at.ACCELERATION.start + 2), noise.acceleration_m_s2[0], 0.0)
    state.reset(at.SHIFT, noise.shift_heights * drop_m, 0.0)


def _turn(state: State, angle_rad: float) -> None:
    """Turn the world about the camera, by an angle that is then unknown to a radian."""
    x, (cos, sin) = state.x, (math.cos(angle_rad), math.sin(angle_rad))
    landmarks = _NORTHS[state.active]
    norths = np.r_[landmarks, [part.start for part in _TURNING]]
    matrix = np.eye(at.SIZE)
    matrix[norths, norths] = matrix[norths + 1, norths + 1] = cos
    matrix[norths, norths + 1], matrix[norths + 1, norths] = -sin, sin
    matrix[landmarks, at.PLACE], matrix[landmarks + 1, at.PLACE] = (1 - cos, sin), (-sin, 1 - cos)
    x[:], state.p = matrix @ x, matrix @ state.p @ matrix.T
    x[at.YAW] = wrap(x[at.YAW] + angle_rad)
    doubt, arms = np.zeros(at.SIZE), x.copy()
    arms[landmarks], arms[landmarks + 1] = x[landmarks] - x[0], x[landmarks + 1] - x[1]
    doubt[norths], doubt[norths + 1] = -arms[norths + 1], arms[norths]
    doubt[at.YAW] = 1
    if state.body is not None:
        state.body, doubt[at.HEADING] = turn((0.0, 0.0, angle_rad)) @ state.body, 1
    state.p += np.outer(doubt, doubt)


def unseen(state: State, exposure: Exposure, change: Array) -> Array:
    """A change of the camera's calibration, with the changes elsewhere that would hide it from the last match."""
    jacobian = _sight(state, exposure, np.array([0.0, 0, 1]), state.above_ground_m)[1]
    change = change.copy()
    change[state.attitude_errors.stop - 1] -= jacobian[5] @ change
    change[at.TAKEOFF] -= jacobian[2] @ change / jacobian[2, at.TAKEOFF]
    change[at.PLACE] -= jacobian[SHIFT_ROWS] @ change
    return change


def correct_mount(state: State, exposure: Exposure, error_rad: Array, doubt: float) -> None:
    """Tilt the mount by `error_rad`, give or take a share `doubt`, and undo what had made up for the error."""
    change = np.zeros(at.SIZE)
    change[at.MOUNT_TILT] = error_rad
    change = unseen(state, exposure, change)
    change[at.SLOPE] = -exposure.jacobian[3:5] @ change
    state.restart_landmarks()
    state.shift(change)
    state.p += np.outer(change, change) * doubt**2

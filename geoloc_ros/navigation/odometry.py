"""What happened between two frames, told in a way that holds wherever on the map they were taken."""

import math
from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import Refusal
from geoloc_ros.geometry.attitude import rotation, turn, turn_vector, wrap
from geoloc_ros.geometry.rectify import Picture, Pose
from geoloc_ros.navigation import noise
from geoloc_ros.navigation.filter import Attitude
from geoloc_ros.navigation.flow import Fit, Keyframe
from geoloc_ros.navigation.health import is_blurred
from geoloc_ros.navigation.messages import Frame

STILL_S = 2.5
_MAX_GAP_S = 3.0  # a keyframe older than this since it was last seen is not looked for
_RENEW_SHIFT, _RENEW_LOG_SCALE, _RENEW_SHARE = 0.2, 0.15, 0.5  # the shift is in heights
_COMPASS_JUMP_RAD = math.radians(5)  # in one frame, against the flow
_TURN_STEP_RAD = math.radians(5)  # phase correlation bears half of this
_MAX_TURN_RAD_S = math.radians(50)
_FLOW_YAW_RAD2_PER_HEIGHT = math.radians(1.5) ** 2  # a cross slope shears the flow, which reads as a turn


@dataclass
class Step:
    """Rays are unit vectors in the camera's frame."""

    t_s: float
    dt_s: float
    height_m: float | None
    landed: bool
    attitude: Attitude
    yaw_variance: float = 0.0  # added to the heading since the last step
    turned_rad: float = 0.0
    compass_slip_rad: float | None = None  # the attitude's heading less the compass's; None without a compass
    ray: Array | None = None  # to the landmark, if flow found it
    ray_sigma_rad: float = 0.0
    new_ray: Array | None = None  # to the landmark of a keyframe taken here
    broken: bool = False  # a sharp frame that shows nothing of the last one
    refusal: Refusal | None = None

    @property
    def alone(self) -> bool:
        """A still: so long after the last frame that it must be placed by itself."""
        return self.dt_s >= STILL_S


class Odometry:
    """It keeps the heading too: the compass's without its jumps, or with no compass the flow's."""

    def __init__(self, mount: Array) -> None:
        self._mount = mount
        self._key: Keyframe | None = None
        self._seen_s = -math.inf
        self._place = np.zeros(3)  # (north, east, log height) in the keyframe's world, when it was last seen
        self._rates = np.zeros(3)
        self._yaw, self._yaw_rate = 0.0, 0.0
        self._slip: float | None = 0.0
        self._carrier: Array = np.eye(3)

    def step(self, frame: Frame, dt_s: float, picture: Picture | None, mount_error: Array) -> Step:
        """`picture` is None for a frame that is not to be trusted. `mount_error` (2,) only steadies the views."""
        tilt_known = frame.pitch_deg is not None and frame.roll_deg is not None
        tilt = rotation(0, frame.pitch_deg or 0, frame.roll_deg or 0)
        recent = frame.t_s - self._seen_s <= _MAX_GAP_S
        yaw, variance = self._heading(frame.yaw_deg, dt_s, recent)
        step = Step(frame.t_s, dt_s, frame.height_m, frame.landed, Attitude(tilt, self._mount, tilt_known))
        level_from_camera = tilt @ turn((*mount_error, 0.0)) @ self._mount
        fit = None
        if picture is not None and self._key is not None and recent:
            fit = self._follow(self._key, picture, frame.t_s - self._seen_s, yaw, level_from_camera)
        if fit is not None:
            yaw, variance = self._take(fit, step, yaw, variance)
        carrier = turn((0.0, 0.0, yaw)) @ tilt
        if picture is not None and (fit is None or self._stale(fit)):
            self._renew(picture, turn((0.0, 0.0, yaw)) @ level_from_camera, step)
        if step.ray is not None:  # how fast the aircraft's turning sweeps this ray: a yaw hardly moves the nadir
            rate = math.hypot(*((carrier - self._carrier) @ self._mount @ step.ray).tolist()) / dt_s
            step.ray_sigma_rad = math.hypot(step.ray_sigma_rad, noise.FLOW_RAD, rate * noise.STAMP_S)
        step.turned_rad = wrap(yaw - self._yaw)
        self._yaw, self._carrier = yaw, carrier
        self._yaw_rate = step.turned_rad / dt_s if fit is not None else 0.0
        step.attitude = Attitude(carrier, self._mount, tilt_known)
        step.yaw_variance, step.compass_slip_rad = variance, self._slip
        return step

    def _heading(self, compass_deg: float | None, dt_s: float, recent: bool) -> tuple[float, float]:
        """The heading before flow has its say, and the variance that this adds."""
        carried = self._yaw + self._yaw_rate * dt_s, min(noise.FREE_TURN_RAD_S * dt_s, math.pi) ** 2
        if compass_deg is None:
            self._slip = None
            return carried
        if self._slip is None:  # the compass is back
            self._slip = wrap(carried[0] - math.radians(compass_deg)) if recent else 0.0
            return math.radians(compass_deg) + self._slip, carried[1]
        yaw = math.radians(compass_deg) + self._slip
        return yaw, noise.COMPASS_RAD2_PER_S * dt_s + noise.COMPASS_RAD2_PER_RAD * abs(wrap(yaw - self._yaw))

    def _follow(
        self, key: Keyframe, picture: Picture, gap_s: float, yaw: float, level_from_camera: Array
    ) -> Fit | None:
        north, east, log_height = (self._place + self._rates * gap_s).tolist()
        position = np.array([north, east, -math.exp(min(max(log_height, -1), 1))])

        def guess(heading: float) -> Pose:
            return Pose(position, turn((0.0, 0.0, heading)) @ level_from_camera)

        fit = key.follow(picture, guess(yaw))
        if fit is not None and fit.share >= _RENEW_SHARE:
            return fit
        if self._slip is None:
            reach = min(math.ceil(_MAX_TURN_RAD_S * gap_s / _TURN_STEP_RAD), 9)
            headings = [(yaw + self._yaw) / 2 + i * _TURN_STEP_RAD for i in range(-reach, reach + 1)]
        else:  # either the compass is right, or it has jumped
            headings = [yaw] if abs(wrap(yaw - self._yaw)) < _COMPASS_JUMP_RAD else [yaw, self._yaw]
        found = key.recover(picture, map(guess, headings))
        again = None if found is None else key.follow(picture, found)
        if again is None or (fit is not None and fit.share >= again.share):
            return fit
        turned = turn_vector(again.pose.ned_from_body @ guess(yaw).ned_from_body.T)[2]
        return Fit(again.pose, float(turned), again.share, again.sigma)

    def _take(self, fit: Fit, step: Step, yaw: float, variance: float) -> tuple[float, float]:
        """Note what the flow found, and give the heading and its added variance in the light of it."""
        assert self._key is not None
        north, east, down = fit.pose.position.tolist()
        place = np.array([north, east, math.log(-down)])
        moved = math.dist(place[:2], self._place[:2])
        self._rates, self._place, self._seen_s = (place - self._place) / (step.t_s - self._seen_s), place, step.t_s
        step.ray, step.ray_sigma_rad = self._key.ray(fit.pose), fit.sigma
        if self._slip is None:
            return yaw + fit.yaw_rad, noise.COMPASS_RAD2_PER_S * step.dt_s + _FLOW_YAW_RAD2_PER_HEIGHT * moved
        if abs(fit.yaw_rad) > _COMPASS_JUMP_RAD:
            self._slip = wrap(self._slip + fit.yaw_rad)
            return yaw + fit.yaw_rad, (_COMPASS_JUMP_RAD / 2) ** 2
        return yaw, variance

    def _stale(self, fit: Fit) -> bool:
        north, east, log_height = self._place.tolist()
        return math.hypot(north, east) > _RENEW_SHIFT or abs(log_height) > _RENEW_LOG_SCALE or fit.share < _RENEW_SHARE

    def _renew(self, picture: Picture, ned_from_camera: Array, step: Step) -> None:
        """Take this frame as the keyframe, if it is fit to be one."""
        key, followed = Keyframe(picture, ned_from_camera), step.ray is not None
        if not followed and (not key.usable or is_blurred(picture)):
            step.refusal = Refusal.BLURRED_FRAME if is_blurred(picture) else Refusal.BLANK_FRAME
        elif key.usable:
            if followed:
                self._rates[:2] /= math.exp(self._place[2])
            else:
                self._rates[:] = 0
            self._key, self._seen_s, self._place = key, step.t_s, np.zeros(3)
            step.new_ray, step.broken = key.ray(key.pose), not followed

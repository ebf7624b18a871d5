"""Features followed from frame to frame, and the heading that they keep free of the compass's jumps."""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import Refusal
from geoloc_ros.estimation.flow import MIN_CORNERS, Fit, Keyframe
from geoloc_ros.estimation.health import is_blurred, off_the_lens
from geoloc_ros.estimation.noise import NOISE
from geoloc_ros.estimation.step import FEATURES, Features, Step
from geoloc_ros.geometry.attitude import turn, turn_vector, wrap
from geoloc_ros.geometry.rectify import Picture, Pose

_WAITING, _REFUSED = -1, -2  # in place of a slot
_MAX_GAP_S = 3.0  # a keyframe older than this since it was last seen is not looked for
_RENEW_SHIFT, _RENEW_LOG_SCALE, _RENEW_SHARE = 0.15, 0.15, 0.5  # the shift is in heights
_SOUND_SHARE = 0.6  # of the corners, below which a better guess is sought
_VET_AFTER_S = 0.25  # the first keyframe has no earlier image to show what is on the lens
_COMPASS_JUMP_RAD = math.radians(5)  # in one frame, against the flow
_SWING_RAD = math.radians(8)  # about a course. The compass's error follows the heading, so swings add none.
_TURN_STEP_RAD = math.radians(5)  # phase correlation bears half of this
_MAX_TURN_RAD_S = math.radians(50)
_FLOW_YAW_RAD2_PER_HEIGHT = math.radians(1.5) ** 2  # a cross slope shears the flow, which reads as a turn


class Tracker:
    def __init__(self) -> None:
        self._key: Keyframe | None = None
        self._key_picture: Picture | None = None
        self._seen_s, self._vet_s = -math.inf, math.inf
        self._place = np.zeros(3)  # (north, east, log height) in the keyframe's world, when it was last seen
        self._rates = np.zeros(3)
        self.yaw = self._yaw_rate = self._course = 0.0
        self._slip: float | None = 0.0
        self._slots, self._ids, self._next_id = np.zeros(0, int), np.zeros(0, int), 0  # of the keyframe's corners
        self._rays = np.zeros((0, 3))  # to them, when they were last seen
        self._focal_px = 1.0  # with which those are measured

    def track(
        self, step: Step, picture: Picture | None, level_from_camera: Array, compass_deg: float | None, hovering: bool
    ) -> None:
        """Fill in what the picture adds to `step`. With `hovering`, what stays put in the image may be the ground."""
        recent = step.t_s - self._seen_s <= _MAX_GAP_S
        yaw, variance = self._heading(compass_deg, step.dt_s, recent)
        fit = None
        if picture is not None:  # a new focal length is no motion
            self._rays[:, :2] *= self._focal_px / picture.camera.fx
            self._focal_px = picture.camera.fx
        if picture is not None and self._key is not None and recent:
            fit = self._follow(self._key, picture, step.t_s - self._seen_s, yaw, level_from_camera)
        if fit is not None:
            yaw, variance = self._take(fit, step, yaw, variance)
        renewed = False
        if picture is not None and (fit is None or self._stale(step.t_s)):
            renewed = self._renew(picture, turn((0.0, 0.0, yaw)) @ level_from_camera, step, hovering)
        if picture is not None and self._key is not None and (renewed or fit is not None):
            alive, camera = self._slotted(self._key.alive), picture.camera
            rays = self._rays[alive]
            rows = ((camera.cy - camera.fy * rays[:, 0]) / camera.height - 0.5).clip(-0.5, 0.5)
            step.features = Features(self._slots[alive], self._ids[alive], rays, rows, self._key.gsd)
        step.turned_rad, self.yaw = wrap(yaw - self.yaw), yaw
        self._yaw_rate = step.turned_rad / step.dt_s if fit is not None and step.dt_s else 0.0
        step.yaw_variance, step.compass_slip_rad = variance, self._slip

    def forget(self, ids: Array) -> None:
        """Take these features' slots away, for others to have."""
        self._slots[(self._ids[:, None] == ids).any(1)] = _REFUSED

    def _slotted(self, alive: Array) -> Array:
        """Give free slots to corners that have none, the newest first, as they will last. Says which now have one."""
        self._slots[~alive] = _REFUSED
        free = np.flatnonzero(np.bincount(self._slots - _REFUSED, minlength=FEATURES - _REFUSED)[-_REFUSED:] == 0)
        waiting = np.flatnonzero(self._slots == _WAITING)[::-1][: len(free)]
        self._slots[waiting] = free[: len(waiting)]
        return np.asarray(self._slots >= 0)

    def _heading(self, compass_deg: float | None, dt_s: float, recent: bool) -> tuple[float, float]:
        """The heading before flow has its say, and the variance that this adds."""
        carried = self.yaw + self._yaw_rate * dt_s, min(NOISE.free_turn_rad_s * dt_s, math.pi) ** 2
        if compass_deg is None:
            self._slip = None
            return carried
        if self._slip is None:  # the compass is back
            self._slip = wrap(carried[0] - math.radians(compass_deg)) if recent else 0.0
            return math.radians(compass_deg) + self._slip, carried[1]
        yaw = math.radians(compass_deg) + self._slip
        swing = wrap(yaw - self._course)
        turned = max(abs(swing) - _SWING_RAD, 0)
        self._course += math.copysign(turned, swing)
        return yaw, NOISE.compass_rad2_per_s * dt_s + NOISE.compass_rad2_per_rad * turned

    def _follow(
        self, key: Keyframe, picture: Picture, gap_s: float, yaw: float, level_from_camera: Array
    ) -> Fit | None:
        north, east, log_height = (self._place + self._rates * gap_s).tolist()
        position = np.array([north, east, -math.exp(min(max(log_height, -1), 1))])

        def guess(heading: float) -> Pose:
            return Pose(position, turn((0.0, 0.0, heading)) @ level_from_camera)

        fit = key.follow(picture, guess(yaw))
        if fit is not None and len(fit.found) >= _SOUND_SHARE * np.count_nonzero(key.alive):
            return fit
        if self._slip is None:
            reach = min(math.ceil(_MAX_TURN_RAD_S * gap_s / _TURN_STEP_RAD), 9)
            headings = [(yaw + self.yaw) / 2 + i * _TURN_STEP_RAD for i in range(-reach, reach + 1)]
        else:  # either the compass is right, or it has jumped
            headings = [yaw] if abs(wrap(yaw - self.yaw)) < _COMPASS_JUMP_RAD else [yaw, self.yaw]
        found = key.recover(picture, map(guess, headings))
        again = None if found is None else key.follow(picture, found)
        if again is None or (fit is not None and len(fit.found) >= len(again.found)):
            return fit
        turned = turn_vector(again.pose.ned_from_body @ guess(yaw).ned_from_body.T)[2]
        return Fit(again.pose, float(turned), again.found, again.rays, again.parallax)

    def _take(self, fit: Fit, step: Step, yaw: float, variance: float) -> tuple[float, float]:
        """Note what the flow found, and give the heading and its added variance in the light of it."""
        assert self._key is not None
        self._key.take(fit)
        now, before = fit.rays[:, :2], self._rays[fit.found, :2]
        step.followed, step.flow = True, np.append((now - before).mean(0), (now.std(0) - before.std(0)).sum())
        self._rays[fit.found] = fit.rays
        north, east, down = fit.pose.position.tolist()
        place = np.array([north, east, math.log(-down)])
        moved = math.dist(place[:2], self._place[:2])
        if step.t_s > self._seen_s:
            self._rates = (place - self._place) / (step.t_s - self._seen_s)
        self._place, self._seen_s = place, step.t_s
        if self._slip is None:
            return yaw + fit.yaw_rad, NOISE.compass_rad2_per_s * step.dt_s + _FLOW_YAW_RAD2_PER_HEIGHT * moved
        if abs(fit.yaw_rad) > _COMPASS_JUMP_RAD:
            self._slip = wrap(self._slip + fit.yaw_rad)
            return yaw + fit.yaw_rad, (_COMPASS_JUMP_RAD / 2) ** 2
        return yaw, variance

    def _stale(self, t_s: float) -> bool:
        assert self._key is not None
        north, east, log_height = self._place.tolist()
        moved = math.hypot(north, east) > _RENEW_SHIFT or abs(log_height) > _RENEW_LOG_SCALE
        alive = np.count_nonzero(self._key.alive & (self._slots != _REFUSED))
        return moved or alive < max(_RENEW_SHARE * len(self._ids), 1.5 * MIN_CORNERS) or t_s >= self._vet_s

    def _renew(self, picture: Picture, ned_from_camera: Array, step: Step, hovering: bool) -> bool:
        """Take this frame as the keyframe, if it is fit to be one."""
        old = (
            np.flatnonzero(self._key.alive & (self._slots != _REFUSED))
            if self._key and step.followed
            else np.zeros(0, int)
        )
        earlier = None if hovering or step.alone else self._key_picture
        key = Keyframe(picture, ned_from_camera, self._rays[old], lambda rays: off_the_lens(picture, earlier, rays))
        usable = len(key.alive) >= MIN_CORNERS
        if not step.followed and (not usable or is_blurred(picture)):
            step.refusal = Refusal.BLURRED_FRAME if is_blurred(picture) else Refusal.BLANK_FRAME
            return False
        if not usable:
            return False
        if step.followed:
            self._rates[:2] /= math.exp(self._place[2])
        else:
            self._rates[:] = 0
        step.broken, step.discredited = not step.followed, math.isfinite(self._vet_s) and 2 * len(key.kept) < len(old)
        kept, added = old[key.kept], len(key.alive) - len(key.kept)
        self._slots = np.concatenate([self._slots[kept], np.full(added, _WAITING)])
        self._ids = np.concatenate([self._ids[kept], self._next_id + np.arange(added)])
        self._vet_s = step.t_s + _VET_AFTER_S if self._key is None else math.inf
        self._key, self._key_picture, self._rays, self._next_id = key, picture, key.rays, self._next_id + added
        self._seen_s, self._place = step.t_s, np.zeros(3)
        return True

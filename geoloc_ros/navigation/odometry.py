"""From a frame, and the samples that came before it, to the estimator's step."""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import Refusal
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.delay import DelaySearch
from geoloc_ros.estimation.state import State
from geoloc_ros.estimation.step import STILL_S, Attitude, Step
from geoloc_ros.estimation.tracker import Tracker
from geoloc_ros.geometry.attitude import rotation, turn, turn_vector
from geoloc_ros.geometry.rectify import Picture
from geoloc_ros.navigation.frames import Readings
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sensors.imu.monitor import ImuMonitor
from geoloc_ros.sensors.preintegration import ImuBuffer

_FIRST_STEP_S = 60.0
_LEAST_PACE = 0.2  # of the stamps', while the delay is found to be longer and longer
_MOST_AHEAD_S = 0.1  # by which the filter may then be past an image's instant, and still use the image
_RATE_OVER_S = 0.1
_HOVER_M_S = 1.0


class Odometry:
    def __init__(self, mount: Array, imu: ImuBuffer, delay_s: float) -> None:
        self._mount, self._imu, self._delay_s = mount, imu, delay_s
        self._tracker, self.readings, self._monitor = Tracker(), Readings(), ImuMonitor()
        self._delay_search, self._had_features = DelaySearch(imu, mount, delay_s), False
        self._t_s = self._stamp_s = -math.inf
        self._airframe: Array | None = None
        self._rate = self._tilt_rate = np.zeros(3)

    def step(self, frame: Frame, picture: Picture | None, belief: State | None, north_deg: float) -> Step:
        """`picture` is None for a frame that is not to be trusted. `belief` gives the delay, and steadies the views.

        `north_deg` is the map's north from true north, which differ far from the map's middle.
        """
        delay_s = self._delay_s if belief is None else float(belief.x[at.DELAY])
        found_s = self._delay_search.better_than(delay_s) if belief is not None and belief.own_tilt else None
        delay_s = delay_s if found_s is None else found_s
        gap_s = min(frame.t_s - self._stamp_s, _FIRST_STEP_S)
        t_s = max(frame.t_s - max(delay_s, 0), self._t_s + _LEAST_PACE * gap_s)
        dt_s = min(t_s - self._t_s, _FIRST_STEP_S)
        then, between = self.readings.at(t_s, frame)
        tilt, tilt_known = _tilt(then), then.pitch_deg is not None and then.roll_deg is not None
        step = Step(t_s, dt_s, frame.t_s, then.height_m, Attitude(tilt), frame.landed, then.airspeed_m_s)
        step.delay_s = found_s
        tied = math.isfinite(sum(then.airframe_deg or ()))  # or a gimbal turns the camera against the IMU, unseen
        step.increments = self._imu.between(self._t_s, t_s) if dt_s < STILL_S and tied else None
        if step.increments is not None and not frame.landed:
            body = tilt if then.airframe_deg is None else rotation(0, *then.airframe_deg[1:])
            if self._monitor.faulty(step.increments, body if tilt_known else None):
                step.increments, step.imu_faulty = None, True
        if step.increments is not None:
            step.gyro, step.gyro_sigma = self._imu.rate(t_s)
        if frame.landed or not (step.increments or step.imu_faulty):
            self._monitor.pause()
        self._t_s, self._stamp_s = t_s, frame.t_s

        hovering = belief is not None and belief.speed_m_s + 2 * belief.sigma(at.GROUND_VELOCITY) < _HOVER_M_S
        if belief is not None:
            self._tracker.forget(belief.ids[~belief.active])
        compass_deg = None if then.yaw_deg is None else then.yaw_deg - north_deg
        self._tracker.track(step, picture, self._steadied(tilt, step, belief), compass_deg, hovering)
        rigid = step.followed and self._had_features and step.increments and then.airframe_deg is None
        self._delay_search.hear(step.flow[:2] if rigid and not frame.landed else None, frame.t_s - gap_s, frame.t_s)
        self._had_features = step.features is not None
        if step.increments and step.features and t_s - (frame.t_s - delay_s) > _MOST_AHEAD_S:
            step.features, step.refusal = None, Refusal.CONFIRMING

        if then.airframe_deg is not None and tied:
            slip_deg = math.degrees(step.compass_slip_rad or 0)
            self._airframe = rotation(then.airframe_deg[0] - north_deg + slip_deg, *then.airframe_deg[1:])
        elif self._airframe is not None:  # a gimbal stays one, though the airframe's heading is not known just now
            step.compass_slip_rad = None
        step.attitude = Attitude(turn((0.0, 0.0, self._tracker.yaw)) @ tilt, tilt_known, self._airframe)
        if not step.alone:
            self._note_rate(step, frame, tilt, between)
            rate = step.logged_rate if step.increments is None or self._airframe is not None else step.gyro
            step.spin_up, self._rate = math.dist(rate, self._rate) / dt_s, rate
        return step

    def _steadied(self, tilt: Array, step: Step, belief: State | None) -> Array:
        """The camera's attitude with no heading, as well as it is known before the image is looked at."""
        if belief is None:
            return np.asarray(tilt @ self._mount)
        if belief.body is not None and belief.own_tilt and step.increments is not None:
            body = belief.body
            for increment in step.increments:
                body = body @ increment.rotation
            tilt = turn((0.0, 0.0, -math.atan2(body[1, 0], body[0, 0]))) @ body
        return np.asarray(tilt @ turn(belief.x[at.MOUNT]) @ self._mount)

    def _note_rate(self, step: Step, frame: Frame, tilt: Array, between_s: float) -> None:
        """The logged attitude's rate, and how far a straight line between two frames may miss it."""
        earlier = _tilt(self.readings.at(step.t_s - _RATE_OVER_S / 2, frame)[0])
        later_s = min(step.t_s + _RATE_OVER_S / 2, frame.t_s)
        later = _tilt(self.readings.at(later_s, frame)[0])
        rate = turn_vector(later @ earlier.T) / (later_s - step.t_s + _RATE_OVER_S / 2)
        step.logged_jitter_rad = math.dist(rate, self._tilt_rate) * between_s / 2
        self._tilt_rate = rate
        step.logged_rate = step.attitude.carrier @ tilt.T @ rate + (0, 0, step.turned_rad / step.dt_s)


def _tilt(frame: Frame) -> Array:
    return rotation(0, frame.pitch_deg or 0, frame.roll_deg or 0)

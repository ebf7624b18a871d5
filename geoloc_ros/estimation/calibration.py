"""When the camera's calibration is in doubt. The measurements themselves then correct it, like any other state."""

import math
from dataclasses import dataclass

import numpy as np

from geoloc_ros.estimation import matches
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.camera import Exposure
from geoloc_ros.estimation.state import State
from geoloc_ros.estimation.step import Step

VIDEO_S = 0.55  # between frames, at most, for the camera's timing and focal length to show
NEARBY_S = 0.05  # an error of the delay that the filter can mend by itself
_RETIMING_S = 0.7
_MISTIMED_M_S = 1.0
EARLIEST_S, LATEST_S = 0.15, 0.6  # that the delay can be, from the one given


@dataclass(frozen=True)
class Priors:
    """What is known of the camera before the flight: values, and their sigmas."""

    mount_sigma_rad: float
    focal_sigma: float
    delay_s: float
    delay_sigma_s: float
    readout_s: float
    readout_sigma_s: float


class SelfCalibration:
    """Photos cannot show most of it, so each part is opened only once the flight can."""

    def __init__(self, priors: Priors) -> None:
        self.priors = priors
        self.timing_open = False  # the delay, the readout and the focal length
        self.matched = False  # the state rests on a map match
        self._had_imu, self._retimed_s = False, 0.0

    def hear_imu(self, state: State, last: Step) -> None:
        """The IMU has been taken up, and starts from the autopilot's tilt."""
        if not self._had_imu or not state.own_tilt:
            self._doubt(state, last, at.TILT, state.noise.first_tilt_rad)
        if not self._had_imu and state.own_tilt:
            self._doubt(state, last, at.MOUNT, state.noise.inertial_mount * self.priors.mount_sigma_rad)
        self._had_imu = True

    def hear_frame(self, state: State, last: Step, step: Step) -> None:
        if step.followed and step.dt_s <= VIDEO_S and not self.timing_open:
            self.timing_open = True
            self._doubt(state, last, at.FOCAL, self.priors.focal_sigma)
            self._doubt(state, last, at.READOUT, self.priors.readout_sigma_s)
            self._doubt(state, last, at.DELAY, self.priors.delay_sigma_s)
        if step.delay_s is not None:
            self._replace_delay(state, last, step.delay_s)

    def _replace_delay(self, state: State, last: Step, delay_s: float) -> None:
        """What was learned with a delay that far off is in doubt too."""
        wrong_s, noise = abs(delay_s - state.x[at.DELAY]), state.noise
        state.reset(at.DELAY, NEARBY_S, delay_s)
        self._doubt(state, last, at.FOCAL, self.priors.focal_sigma)
        self._doubt(state, last, at.READOUT, self.priors.readout_sigma_s)
        self._doubt(state, last, at.MOUNT, self.priors.mount_sigma_rad)
        self._doubt(state, last, at.TILT, noise.first_tilt_rad / 3)
        state.widen(at.PLACE, wrong_s * (state.speed_m_s + state.above_ground_m * math.hypot(*last.gyro.tolist())))
        state.widen(at.GROUND_VELOCITY, _MISTIMED_M_S)

    def _doubt(self, state: State, last: Step, part: slice | int, sigma: float) -> None:
        """Widen a prior. What was measured with it so far is then as much in doubt."""
        state.restart_landmarks()
        for unit in np.eye(at.SIZE)[part].reshape(-1, at.SIZE):
            change = matches.unseen(state, Exposure.of(state, last), unit * sigma) if self.matched else unit * sigma
            state.p += np.outer(change, change)

    def doubt_delay(self, state: State) -> None:
        """A camera's clock can slip in flight."""
        state.widen(at.DELAY, math.sqrt(max(state.noise.delay_s[0] ** 2 - state.p[at.DELAY, at.DELAY], 0)))

    def retime(self, state: State, change_s: float, dt_s: float) -> None:
        """The delay is far from linear, so it stays in doubt for as long as it keeps moving one way."""
        given_s = self.priors.delay_s
        self._retimed_s += change_s - self._retimed_s * min(dt_s / _RETIMING_S, 1)
        sigma_s = min(abs(self._retimed_s), self.priors.delay_sigma_s) / 2
        state.widen(at.DELAY, math.sqrt(max(sigma_s**2 - state.p[at.DELAY, at.DELAY], 0)))
        state.x[at.DELAY] = min(max(state.x[at.DELAY], given_s - EARLIEST_S), given_s + LATEST_S)

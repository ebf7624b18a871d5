"""Whether the aircraft stands on the ground. The autopilot's flag says so, and the other sensors can overrule it."""

import math

import numpy as np

from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.state import Innovation, State
from geoloc_ros.estimation.step import Step
from geoloc_ros.sensors.ground import WASH_M
from geoloc_ros.sensors.samples import GRAVITY

_AVERAGED_S = np.array([[0.3], [3.0]])
_PUSH_M_S2, _TURN_RAD_S = 0.2, 0.03  # more than idling rotors leave in the shorter average
# The image's net motion over about two seconds, so that grass may wave: what ends a stand, and what resumes one.
_SLID_S, _SLID_RAD, _CALM_RAD = 2.0, math.radians(2), math.radians(1)
_LAG_S, _LEVEL_M_S = 1.0, 1.5  # of the barometer
_MOTIONLESS_RAD_S, _MOTIONLESS_S = math.radians(0.1), 3.0  # no hover is so steady
_LOW_M, _SLOW_M_S = 5.0, 0.7
_MISJUDGED_M = 15.0
_UNNOTICED_M_S = 0.2
_AWAY_M = 2.0
_SIGMAS = 3.0
_STILL_M_S, _STILL_RAD_S = 0.02, 0.003


class Standing:
    def __init__(self) -> None:
        self._stood_m: float | None = None  # the barometer's height when the stand began; None while there is none
        self._means, self._heard_s = np.zeros((2, 6)), 0.0  # of the IMU's readings, over `_AVERAGED_S`
        self._motionless_s = 0.0
        self._slid = np.zeros(3)
        self._moved = np.zeros(3)  # since it last stood
        self._lagging_m, self._has_stood = 0.0, False
        self.away = False  # it has flown or been carried since then

    def judge(self, state: State, step: Step, matched: bool) -> bool:
        """`matched` says that the map has lately recognised the view, which it cannot from the ground."""
        height_m = step.height_m or 0.0
        self._lagging_m += (height_m - self._lagging_m) * min(step.dt_s / _LAG_S, 1)
        if not step.landed:
            self._stood_m, self.away, self._has_stood = None, True, False
            self._motionless_s, self._heard_s, self._slid = 0.0, 0.0, np.zeros(3)
            return False
        if not self._has_stood and self._braking(state):
            self._heard_s = 0.0  # or the longer average would remember it for ten seconds
        if self._disturbed(step):
            self._stood_m = None
        elif self._stood_m is None:
            self._stood_m = height_m if self._plausible(state, step, matched) else None
        elif min(abs(height_m), abs(height_m - self._stood_m)) > WASH_M:  # on the ground it is zeroed afresh
            self._stood_m = None
        if self._stood_m is None:
            self._moved = self._moved + state.x[at.VELOCITY] * step.dt_s
            self.away |= abs(height_m) > WASH_M or math.hypot(*self._moved.tolist()) > _AWAY_M
        else:
            self._moved, self.away, self._has_stood = np.zeros(3), False, True
        return self._stood_m is not None

    def rolling_out(self, state: State) -> bool:
        """Given that the flag says landed. The ground is then nearer than the height's error, so features mislead."""
        return not self._has_stood and state.body is not None and state.above_ground_m < _LOW_M

    def _disturbed(self, step: Step) -> bool:
        self._slid = (self._slid * math.exp(-step.dt_s / _SLID_S) + step.flow).clip(-2 * _SLID_RAD, 2 * _SLID_RAD)
        flow_rad_s, sliding = math.hypot(*step.flow) / step.dt_s, math.hypot(*self._slid) > _SLID_RAD
        steady = max(flow_rad_s / 10, math.hypot(*step.logged_rate.tolist())) < _MOTIONLESS_RAD_S and not step.broken
        self._motionless_s = self._motionless_s + step.dt_s if steady and not step.alone else 0.0
        if step.increments is None:
            return sliding
        for increment in step.increments:
            self._heard_s += increment.dt_s
            reading = np.concatenate([increment.rate, increment.force])
            self._means += (reading - self._means) * increment.dt_s / np.minimum(_AVERAGED_S, self._heard_s)
        quick, slow = self._means
        return sliding or math.hypot(*quick[:3]) > _TURN_RAD_S or math.dist(quick[3:], slow[3:]) > _PUSH_M_S2

    def _plausible(self, state: State, step: Step, matched: bool) -> bool:
        sigmas = np.sqrt(state.p.diagonal()[at.VELOCITY])
        slow = (np.abs(state.x[at.VELOCITY]) < _SLOW_M_S + _SIGMAS * sigmas).all() and not self._braking(state)
        low = state.above_ground_m < _LOW_M + min(_SIGMAS * state.above_ground_sigma_m, _MISJUDGED_M)
        unwatched = step.alone and abs(step.height_m or 0) <= WASH_M
        level = abs((step.height_m or 0) - self._lagging_m) < _LAG_S * _LEVEL_M_S
        calm = math.hypot(*self._slid) < _CALM_RAD or not self._has_stood
        return bool(
            unwatched or (slow and low and level and calm) or (self._motionless_s >= _MOTIONLESS_S and not matched)
        )

    def _braking(self, state: State) -> bool:
        """A steady push, as on a runway, leaves both of the IMU's averages alike."""
        if state.body is None:
            return False
        return math.hypot(*state.body[:2] @ self._means[0, 3:]) > _SIGMAS * (
            _PUSH_M_S2 + GRAVITY * state.sigma(at.TILT)
        )


def stand(state: State, step: Step) -> None:
    """The zero-velocity update. The ground is at the skids, and the barometer counts from here."""
    noise, x = state.noise, state.x
    state.restart_landmarks()
    still = Innovation.direct(at.VELOCITY, -x[at.VELOCITY], _STILL_M_S)
    # As a stand begins it may still be rolling, so the speed that is left says nothing of how far inertia has drifted.
    beginning = state.sigma(at.GROUND_VELOCITY) > _UNNOTICED_M_S
    if state.body is None or beginning or not state.update(still, (2 * _SIGMAS) ** 2):
        state.reset(at.VELOCITY, _STILL_M_S, 0.0)
        state.reset(at.ACCELERATION, np.array(noise.acceleration_m_s2), 0.0)
    for increment in step.increments if state.body is not None and step.increments else ():
        sigma = math.hypot(_STILL_RAD_S, math.sqrt(increment.angle_variance) / increment.dt_s)
        state.update(Innovation.direct(at.GYRO_BIAS, increment.rate - x[at.GYRO_BIAS], sigma), _SIGMAS**2)
    height_m = step.height_m or 0.0
    state.reset(at.DOWN, _STILL_M_S, -height_m if abs(height_m) > WASH_M else 0.0)
    state.reset(at.PRESSURE, noise.pressure_m * 2, 0.0)
    ground_m = float(state.terrain.elevation(x[at.PLACE]))
    state.reset(at.TAKEOFF, noise.lens_height_m / 2, x[at.DOWN] + ground_m + noise.lens_height_m)
    state.reset(at.CURRENT, 0.0, 0.0)


def doubt_motion(state: State) -> None:
    """A stand ends only once the motion shows. Until then, a gentle push has been taken for a tilt."""
    state.widen(at.VELOCITY, _UNNOTICED_M_S)
    state.widen(at.TAKEOFF, state.above_ground_m / 2 + state.noise.lens_height_m)
    if state.body is not None:
        state.widen(at.TILT, _PUSH_M_S2 / GRAVITY)
        state.widen(at.ACCELEROMETER_BIAS.stop - 1, _PUSH_M_S2 / 2)

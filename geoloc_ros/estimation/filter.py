"""The filter's cycle: go forward to a frame, and take in each thing that was measured with it."""

import copy
import math
from dataclasses import dataclass, replace

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import matches, propagation, scale
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.air import Air
from geoloc_ros.estimation.attitude import LOST_TILT_RAD, LoggedTilt, fall_back, take_up_imu
from geoloc_ros.estimation.barometer import Barometer, pressure_sigma_m
from geoloc_ros.estimation.calibration import Priors, SelfCalibration
from geoloc_ros.estimation.camera import Exposure
from geoloc_ros.estimation.compass import observe_heading
from geoloc_ros.estimation.landmarks import Landmarks
from geoloc_ros.estimation.noise import NOISE, Noise
from geoloc_ros.estimation.propagation import Transition
from geoloc_ros.estimation.standing import doubt_motion, stand
from geoloc_ros.estimation.state import Extrinsics, Innovation, State
from geoloc_ros.estimation.step import Step
from geoloc_ros.estimation.surface import (
    DOUBT_S,
    WATCHED,
    InertiaTest,
    MapTest,
    UnseenDrift,
    allow_current,
    current_shown,
)
from geoloc_ros.geometry.attitude import turn_vector
from geoloc_ros.geometry.terrain import Terrain
from geoloc_ros.registration.pose import Match
from geoloc_ros.sensors.preintegration import Increment

_PATIENCE = 2  # frames in a row whose features contradict the state
_UNMATCHED_SPEED = 0.2  # flow overstates the speed over a cloud, which is nearer than the ground
_UNMATCHED_CHANGE = 0.4  # of a change in velocity that came as the matches failed
_FAILING_S = 3.0  # for which they may still come, while fog or water fills the view
_UNSEEN_RISE = 1.5  # times the rise or fall of the ground that flow shows: what it may take for a change of speed
_MISMATCHES = 3  # after which the view may be of something else
_COMPASS_EVERY_S = 0.45
_SKIMMING_M = 3.0
_GRADE_FROM_M = 100.0
_HILL_HEIGHTS = 2.0  # for how far a slope goes on
_PARTS = "barometer", "landmarks", "calibration", "air", "_logged_tilt", "inertia_test", "map_test", "drift"


@dataclass(frozen=True)
class Motion:
    """Of the IMU, or with none of the camera."""

    position: Array
    velocity: Array
    covariance: Array  # (6, 6) of both
    carrier: Array


class Filter:
    def __init__(
        self, terrain: Terrain, extrinsics: Extrinsics, priors: Priors, first: Step, noise: Noise = NOISE
    ) -> None:
        """It starts at the origin of a frame of its own, until it is put somewhere on the map."""
        self.state = state = State(terrain, extrinsics, first.attitude, noise)
        self.step, self.calibration, self._logged_tilt = first, SelfCalibration(priors), LoggedTilt(noise.drift_rad)
        self.barometer, self.air = Barometer(), Air()
        self.inertia_test, self.map_test, self.drift = InertiaTest(), MapTest(), UnseenDrift()
        self.following = True  # features are used
        self.misled = False  # they have just been found to move
        self._on_trial, self._contradicted, self._unsteered_s = False, 0, 0.0
        self.landmarks = Landmarks(noise.first_feature_px)
        self._matched_velocity, self._matched_s = np.zeros(2), -math.inf
        self._known_takeoff_m = 0.0  # as the ground's height was last measured
        self.moved_m = 0.0  # new ground in the last step
        state.x[at.DELAY], state.x[at.READOUT], state.x[at.DRAG] = priors.delay_s, priors.readout_s, noise.drag_per_s
        for part, sigma in (
            (at.VELOCITY, np.array([noise.speed_m_s, noise.speed_m_s, noise.climb_m_s])),
            (at.ACCELERATION, np.array(noise.acceleration_m_s2)),
            (at.GYRO_BIAS, noise.gyro_bias_rad_s),
            (at.ACCELEROMETER_BIAS, noise.accelerometer_bias_m_s2),
            (at.DRIFT, self._logged_tilt.drift(state)[0]),
            (at.YAW, noise.compass_rad),
            (at.MOUNT_TILT, noise.learned_mount * priors.mount_sigma_rad),
            (at.HEIGHT_SCALE, noise.height_scale),
            (at.PRESSURE, noise.pressure_m),
            (at.SHIFT, noise.shift_heights * abs(first.height_m or 0)),
            (at.SLOPE, self._slope_sigma),
            (at.GRADE, self._grade_sigma(abs(first.height_m or 0))),
            (at.SWELL, noise.swell),
            (at.WIND, noise.wind_m_s),
            (at.AIRSPEED_SCALE, noise.airspeed_scale),
            (at.SIDESLIP, noise.sideslip_rad),
            (at.DRAG, noise.drag_per_s / 2),
        ):
            state.widen(part, sigma)

    def copy(self) -> "Filter":
        twin = copy.copy(self)
        twin.state = self.state.copy()
        for part in _PARTS:
            setattr(twin, part, copy.copy(getattr(self, part)))
        return twin

    @property
    def exposure(self) -> Exposure:
        """Of the last step's image."""
        return Exposure.of(self.state, self.step)

    @property
    def inertial(self) -> bool:
        return self.state.body is not None

    def advance(self, step: Step) -> None:
        if step.t_s != self.step.t_s:  # the first is where it starts
            if self.step.landed and not step.landed:
                doubt_motion(self.state)
            self._choose_attitude(step)
            self._propagate(step)
        self.step, state = step, self.state
        self._unsteered_s += step.dt_s
        if self.inertial and step.compass_slip_rad is not None and self._unsteered_s >= _COMPASS_EVERY_S:
            observe_heading(state, min(self._unsteered_s, 2 * _COMPASS_EVERY_S))
            self._unsteered_s = 0.0
        if step.landed:
            stand(state, step)
            self.barometer.heard = self.following = True
            self._known_takeoff_m = state.x[at.TAKEOFF]
            return
        if step.height_m is not None:
            self.barometer.observe(state, step.height_m, step.dt_s)
        if self.inertial:
            self.air.observe(state, step)
        self._see(step)

    def _choose_attitude(self, step: Step) -> None:
        """Take up the IMU when it comes, and fall back to the logged attitude when it goes."""
        state = self.state
        if self.inertial and (step.increments is None or state.sigma(at.TILT) > LOST_TILT_RAD):
            fall_back(state, step.imu_faulty)
            if not self.following:
                self.follow(state.noise.current_m_s)
        elif not self.inertial and step.increments and (step.followed or step.landed):
            take_up_imu(state)
            self.calibration.hear_imu(state, self.step)
        if self.inertial and state.sigma(at.GROUND_VELOCITY) > 2 * state.noise.speed_m_s:  # no aircraft is so fast
            state.reset(at.GROUND_VELOCITY, state.noise.speed_m_s, 0.0)
        self.calibration.hear_frame(state, self.step, step)
        tilt_was_known, state.logged = state.logged.tilt_known, step.attitude
        if step.attitude.tilt_known != tilt_was_known:
            state.reset(at.DRIFT, self._logged_tilt.drift(state)[0], 0.0)

    @property
    def _slope_sigma(self) -> float:
        return self.state.noise.slope_on_model_rad if self.state.terrain.known else self.state.noise.slope_rad

    def _grade_sigma(self, height_m: float) -> float:
        """Ground that is steep here is likely to be so further on."""
        usual = self.state.noise.grade_on_model if self.state.terrain.known else self.state.noise.grade
        return math.hypot(usual * math.sqrt(_GRADE_FROM_M / max(height_m, _GRADE_FROM_M)), self.state.grade)

    def _propagate(self, step: Step) -> None:
        state, noise, transition = self.state, self.state.noise, Transition()
        dt_s, height_m, motion = step.dt_s, state.above_ground_m, None
        dt_s = min(dt_s, 0.1) if step.landed and self.step.landed and not self.inertial else dt_s
        if self.inertial and step.increments is not None:
            motion, state.body = propagation.by_imu(transition, state, step.increments)
        else:
            propagation.by_model(transition, noise, dt_s)
        self._logged_tilt.advance(state, dt_s)
        axis = state.extrinsics.carrier_from_camera[:, 2]
        reach = math.hypot(*axis[:2].tolist()) / max(axis[2], 0.47)  # of the view's middle, in heights
        flown_m, climbed_m = state.speed_m_s * dt_s, abs(state.x[at.VELOCITY.start + 2]) * dt_s
        self.moved_m = flown_m + abs(step.turned_rad) * reach * height_m
        drift_rad, drift_s = self._logged_tilt.drift(state)
        transition.fade(at.DRIFT, drift_rad, dt_s / drift_s)
        transition.fade(at.PRESSURE, pressure_sigma_m(state), dt_s / noise.pressure_s)
        transition.walk(at.TAKEOFF, noise.barometer_m2_per_s * dt_s)
        transition.walk(at.YAW, step.yaw_variance)
        transition.walk(at.WIND, noise.wind_walk**2 * dt_s + noise.shear**2 * climbed_m)
        transition.matrix[at.CARRIED, at.CURRENT] = np.eye(2) * dt_s
        if self.inertial and state.active.any():  # with no IMU, a grade cannot be told from a tilt
            transition.matrix[at.TAKEOFF, at.GRADE] = state.x[at.GROUND_VELOCITY] * -dt_s
        self._cross_ground(transition, self.moved_m, height_m)
        transition.apply(state, motion)
        self.landmarks.creep(state, flown_m + climbed_m, height_m)
        scale.swell(state, flown_m / height_m)

    def _cross_ground(self, transition: Transition, moved_m: float, height_m: float) -> None:
        noise = self.state.noise
        transition.fade(at.SHIFT, noise.shift_heights * height_m, moved_m / (noise.shift_span_heights * height_m))
        transition.fade(at.SLOPE, self._slope_sigma, moved_m / (noise.slope_span_heights * height_m))
        transition.fade(at.GRADE, self._grade_sigma(height_m), moved_m / (noise.grade_span_heights * height_m))
        transition.fade(at.SWELL, noise.swell, moved_m / (noise.swell_span_heights * height_m))
        relief = noise.relief_on_model_m2_per_m if self.state.terrain.known else noise.relief_m2_per_m
        transition.walk(at.TAKEOFF, max(relief, self.state.grade**2 * _HILL_HEIGHTS * height_m) * moved_m)

    def _see(self, step: Step) -> None:
        state, features = self.state, step.features
        if step.discredited:
            state.restart_landmarks()
            state.widen(at.GROUND_VELOCITY, state.noise.speed_m_s)
        if step.alone:
            state.restart_landmarks()
        if features is None or not (self.barometer.heard and self.following):
            return
        self.map_test.advance(state, step.dt_s)
        state.transport()
        before, body = state.x.copy(), state.body
        agreed = self.landmarks.observe(state, self.exposure, features)
        self.calibration.retime(state, state.x[at.DELAY] - before[at.DELAY], step.dt_s)
        self._contradicted = self._contradicted + 1 if not agreed else 0 if self.landmarks.nis else self._contradicted
        if body is not None and state.body is not None:
            change = np.append((state.x - before)[at.GROUND_VELOCITY], turn_vector(state.body @ body.T))
            scale.unbias(state, step.dt_s)
            defied = self.inertia_test.fails(step.dt_s, change, self.landmarks.explained)
            self.misled = defied or self._contradicted >= _PATIENCE or (current_shown(state) and not self._on_trial)
            if self.misled and state.above_ground_m < _SKIMMING_M:  # so low, it is our height that is wrong
                doubt_motion(state)
                state.restart_landmarks()
                self.misled, self._contradicted, self.inertia_test = False, 0, InertiaTest()
        elif self._contradicted >= _PATIENCE:
            allow_current(state, math.hypot(state.noise.current_m_s, state.speed_m_s))
        elif self.inertia_test.fails(step.dt_s, (state.x - before)[WATCHED], self.landmarks.explained):
            self._doubt_pairing()
        if not self._on_trial:
            self.map_test.settle(state, matched=False)
        self.start_landmarks(step)

    def _doubt_pairing(self) -> None:
        """No aircraft moves as the features say. So the logged attitude is wrong, or is that of another instant."""
        self.inertia_test = InertiaTest()
        self._logged_tilt.distrust(self.state)
        self.calibration.doubt_delay(self.state)
        self.state.restart_landmarks()
        self.state.widen(at.GROUND_VELOCITY, self.state.noise.climb_m_s)

    def start_landmarks(self, step: Step) -> None:
        """Of the last step's new features."""
        self.state.transport()
        if step.features and self.following:
            self.landmarks.start(self.state, self.exposure, step.features)

    def stop_following(self) -> None:
        self.following, self.misled, self.drift = False, False, UnseenDrift()
        self.state.restart_landmarks()
        self.state.reset(np.r_[at.CURRENT, at.CARRIED, at.ONSET], 0.0, 0.0)

    def follow(self, current_sigma_m_s: float, on_trial: bool = False) -> None:
        """Use features again, with this doubt about whether they move."""
        self.following, self._on_trial, self._contradicted = True, on_trial, 0
        self.inertia_test, self.map_test = InertiaTest(), MapTest()
        allow_current(self.state, current_sigma_m_s)

    def doubt_ground(self, dt_s: float, mismatches: int) -> None:
        """With no IMU and no match, nothing can tell our motion from the ground's. So allow for some of each.

        `mismatches` counts the views since the last clear match that the map held, but did not match.
        """
        state, noise = self.state, self.state.noise
        risen = abs(state.x[at.TAKEOFF] - self._known_takeoff_m) / state.above_ground_m
        allow_current(state, _UNSEEN_RISE * risen * state.speed_m_s)
        if mismatches:
            allow_current(state, _UNMATCHED_CHANGE * math.dist(state.x[at.GROUND_VELOCITY], self._matched_velocity))
        if mismatches >= _MISMATCHES:
            sigma = math.hypot(noise.unmatched_current_m_s, _UNMATCHED_SPEED * state.speed_m_s)
            allow_current(state, sigma, dt_s / DOUBT_S)
        else:
            self.drift.grow(state, dt_s, mapped=False)

    def of_match(self, match: Match) -> Innovation:
        return matches.of_match(self.state, self.exposure, match)

    def correct(self, match: Match, widen: Array) -> None:
        """`widen` (6,) multiplies the sigma of each of the match's rows."""
        innovation, self.calibration.matched = self.of_match(match), True
        self.state.update(replace(innovation, covariance=innovation.covariance * np.outer(widen, widen)))
        self._known_takeoff_m = self.state.x[at.TAKEOFF]
        if match.evidence < matches.FAINT_EVIDENCE / 2:  # chance gives as much, so it shows neither drift nor rest
            return
        clear = matches.is_clear(match)
        if not self.map_test.fails(self.state):
            self.map_test.settle(self.state, matched=clear or self.inertial)
        elif self.inertial:
            self.stop_following()
        if clear:
            velocity, kept = self.state.x[at.GROUND_VELOCITY], math.exp((self._matched_s - self.step.t_s) / _FAILING_S)
            self._matched_velocity, self._matched_s = (
                velocity + (self._matched_velocity - velocity) * kept,
                self.step.t_s,
            )

    def relocate(self, match: Match, away_m: float) -> None:
        """Start again where `match` says, which is `away_m` from the last ground that was matched."""
        transition = Transition()
        self._cross_ground(transition, away_m, self.state.above_ground_m)
        transition.added[at.TAKEOFF, at.TAKEOFF] = 0
        transition.apply(self.state)
        matches.relocate(self.state, self.exposure, match)

    def put(self, place: Array, sigma_m: float) -> None:
        """It stands on the ground at a known place."""
        self.state.reset(at.PLACE, sigma_m, place)
        stand(self.state, self.step)

    def predict(self, dt_s: float, increments: list[Increment] | None) -> Motion:
        """The motion a little after the last step. The state stays as it is."""
        state, transition, carrier = self.state, Transition(), self.state.carrier
        if self.inertial and increments is not None:
            motion, body = propagation.by_imu(transition, state, increments)
            carrier = body if state.own_tilt else carrier
        else:
            propagation.by_model(transition, state.noise, max(dt_s, 0))
            motion = transition.matrix[: at.VELOCITY.stop] @ state.x[at.MOVING]
            motion[at.POSITION] += state.x[at.VELOCITY] * min(dt_s, 0)
        rows = transition.matrix[: at.VELOCITY.stop]
        covariance = rows @ state.p[at.MOVING, at.MOVING] @ rows.T + transition.added[: len(rows), : len(rows)]
        return Motion(motion[at.POSITION], motion[at.VELOCITY], covariance, carrier)

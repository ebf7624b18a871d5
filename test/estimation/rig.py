"""Flights with no images: the simulator's motion and IMU, and features and matches made by plain geometry."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.calibration import Priors
from geoloc_ros.estimation.estimator import Estimator
from geoloc_ros.estimation.filter import Filter
from geoloc_ros.estimation.noise import NOISE, Noise
from geoloc_ros.estimation.state import Extrinsics
from geoloc_ros.estimation.step import FEATURES, Attitude, Features, Step
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import Pose
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.registration.pose import Match
from geoloc_ros.sensors.preintegration import ImuBuffer
from geoloc_ros.sim.imu import imu_samples
from geoloc_ros.sim.motion import Air
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.sensors import Instruments

PERIOD_S, PIXEL_RAD = 0.1, 0.011
PRIORS = Priors(math.radians(1.5), 0.08, 0.0, 0.12, 0.0, 0.02)
ROUTE = [(0, 0, 100), (150, 0, 100), (150, 150, 100), (900, 150, 100)]
_HALF_VIEW = np.array([0.48, 0.65])


def match_from(position, attitude):
    """A perfect match of level ground at 0."""
    axis = attitude[:, 2]
    anchor = position - axis * position[2] / axis[2]
    return Match(Pose(position, attitude), anchor, np.eye(6) * 1e-6, 50.0, lambda: 15.0, Grid(0, 0, 2, 50, 50), 100.0)


@dataclass
class Rig:
    seed: int = 0
    route: list = field(default_factory=lambda: ROUTE)
    speed_m_s: float = 10.0
    gusts_m_s: float = 1.0
    errors: Errors = field(default_factory=Errors)
    noise: Noise = NOISE
    mount_error_deg: tuple = (0.0, 0.0, 0.0)
    delay_s: float = 0.0
    readout_s: float = 0.0
    focal_scale: float = 1.0
    lever_arm_m: tuple = (0.0, 0.0, 0.0)
    noise_px: float = 0.05
    wobble_deg: float = 0.0  # the amplitude of 2.7 waves down the image, with a new phase in each
    creep: float = 0.0  # by which features slide on the ground, in heights per √height flown
    relief_m: float = 4.0  # of single features, about the ground
    elevation: callable = lambda places: np.zeros(len(places))
    # Each of these takes the time.
    has_imu: callable = lambda t_s: True
    sees: callable = lambda t_s: True
    matches: callable = lambda t_s: True
    current: callable = lambda t_s: (0.0, 0.0)
    barometer_error: callable = lambda t_s: 0.0

    def __post_init__(self):
        self.motion = Multicopter(
            np.array(self.route, float), self.speed_m_s, air=Air((2, -3), self.gusts_m_s), seed=self.seed
        )
        self._rng, self._mount = np.random.default_rng(self.seed), Rotation.from_rotvec(self.mount_error_deg, True)
        self._points, self._ids = np.full((FEATURES, 3), np.nan), np.arange(FEATURES)

    def camera(self, t_s):
        body = self.motion.attitude(t_s)
        return self.motion.position(t_s) + body.apply(self.lever_arm_m), (body * self._mount).as_matrix()

    def fly(self, duration_s):
        """Yields the time of the filter's state, and the estimator."""
        samples = np.concatenate(
            list(imu_samples(self.motion, self.motion.attitude, self.errors, 100, duration_s + 1, self.seed))
        )
        imu, instruments, estimator, last_s = ImuBuffer(), Instruments(self.errors, self.seed), None, -60.0
        for index in range(round(duration_s / PERIOD_S)):
            stamp_s = 0.5 + index * PERIOD_S
            imu.add(samples[(samples[:, 0] <= stamp_s) & (samples[:, 0] > stamp_s - 0.6)])
            t_s = max(stamp_s - (max(estimator.state.x[at.DELAY], 0) if estimator else 0), last_s + PERIOD_S / 5)
            angles = instruments.attitude(t_s, self.motion.attitude(t_s).as_matrix())
            attitude = Attitude(Rotation.from_euler("ZYX", angles, degrees=True).as_matrix())
            height_m = instruments.height(t_s, -self.motion.position(t_s)[2]) + self.barometer_error(t_s)
            step = Step(t_s, t_s - last_s, stamp_s, height_m, attitude, compass_slip_rad=0.0, yaw_variance=1e-6)
            step.logged_rate = (
                self.motion.attitude(t_s + 0.05) * self.motion.attitude(t_s - 0.05).inv()
            ).as_rotvec() / 0.1
            if index and self.has_imu(t_s):
                step.increments, (step.gyro, step.gyro_sigma) = imu.between(last_s, t_s), imu.rate(t_s)
            if self.sees(t_s):
                step.features, step.followed = self._features(stamp_s - self.delay_s, index % 10 == 0), index > 0
            extrinsics = Extrinsics(np.eye(3), np.array(self.lever_arm_m))
            estimator = estimator or Estimator(Filter(FLAT, extrinsics, PRIORS, step, self.noise))
            estimator.advance(step)
            if index % 3 == 2 and self.sees(t_s) and self.matches(t_s):
                self._match(estimator, stamp_s - self.delay_s, first=index == 2)
            last_s = t_s
            yield t_s, estimator

    def _features(self, t_s, renew):
        self._points[:, :2] += np.multiply(self.current(t_s), PERIOD_S)
        position, attitude = self.camera(t_s)
        if self.creep:
            flown_m = np.linalg.norm(self.motion.velocity(t_s)) * PERIOD_S
            self._points += self._rng.normal(0, self.creep * math.sqrt(flown_m * -position[2]), (FEATURES, 3))
        if renew:
            new = np.flatnonzero(np.isnan(self._points[:, 0]))
            rays = (
                np.column_stack([self._rng.uniform(-1, 1, (len(new), 2)) * _HALF_VIEW, np.ones(len(new))]) @ attitude.T
            )
            downs, rises = np.zeros(len(new)), self._rng.normal(0, self.relief_m, len(new))
            for _ in range(20):
                points = position + rays * ((downs - position[2]) / rays[:, 2])[:, None]
                downs += (-self.elevation(points[:, :2]) - rises - downs) / 2
            self._points[new], self._ids[new] = points, self._ids.max() + 1 + np.arange(len(new))
        seen = (self._points - position) @ attitude
        rows = -seen[:, 0] / seen[:, 2] / (2 * _HALF_VIEW[0])
        if self.readout_s:
            later = self.camera(t_s + self.readout_s)
            seen += ((self._points - later[0]) @ later[1] - seen) * rows[:, None]
        if self.wobble_deg:
            waves = np.sin(math.tau * (2.7 * rows[:, None] + self._rng.random(3))) * (1, 1, 0)
            seen += np.cross(waves * math.radians(self.wobble_deg), seen)
        rays = seen / seen[:, 2:]
        self._points[~(np.abs(rays[:, :2]) < _HALF_VIEW).all(1)] = np.nan
        rays[:, :2] = rays[:, :2] * self.focal_scale + self._rng.normal(0, self.noise_px * PIXEL_RAD, (FEATURES, 2))
        slots = np.flatnonzero(~np.isnan(self._points[:, 0]))
        return Features(slots, self._ids[slots], rays[slots], rows[slots], PIXEL_RAD) if len(slots) else None

    def _match(self, estimator, t_s, first):
        """Its errors are those that the filter allows for, in each view afresh."""
        position, attitude = self.camera(t_s)
        position[2] += self.elevation(position[None, :2])[0]
        anchor = match_from(position, attitude).anchor
        bend = Rotation.from_rotvec(self._rng.normal(0, np.radians([1.5, 1.5, 0.3]))).as_matrix()
        arm = bend @ (position - anchor) * self._rng.normal(1, 0.008) / self.focal_scale
        match = match_from(anchor + arm + np.append(self._rng.normal(0, 0.6, 2), 0), bend @ attitude)
        if first:
            estimator.filter.relocate(match, 1e6)
        estimator.correct(match, np.ones(6))

    def errors_of(self, t_s, estimator):
        """Of the place, and of the velocity."""
        x = estimator.state.x
        return x[at.PLACE] - self.motion.position(t_s)[:2], x[at.VELOCITY] - self.motion.velocity(t_s)

"""The autopilot says landed throughout. What the other sensors make of that."""

import math

import numpy as np
import pytest
from rig import PRIORS, Rig

from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.filter import Filter
from geoloc_ros.estimation.standing import Standing
from geoloc_ros.estimation.state import Extrinsics
from geoloc_ros.estimation.step import Attitude, Step
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.sensors.preintegration import ImuBuffer
from geoloc_ros.sensors.samples import GRAVITY

GYRO_BIAS = np.array([0.003, -0.002, 0.004])
with_imu_or_not = pytest.mark.parametrize("imu", [False, True])


class Pad:
    """A level aircraft that starts on the ground. Its camera sees how it moves, but tracks nothing."""

    def __init__(self, imu):
        self._imu, self._rng = ImuBuffer() if imu else None, np.random.default_rng(0)
        self.t_s, self.position, self._velocity = 0.0, np.zeros(3), np.zeros(3)
        first = Step(0.0, 0.1, 0.0, 0.0, Attitude(np.eye(3)), landed=True)
        self.filter, self.standing = Filter(FLAT, Extrinsics(np.eye(3), np.zeros(3)), PRIORS, first), Standing()

    def go(self, seconds, acceleration=(0, 0, 0), wash_m=0.0, flag=True):
        """Whether it was taken to stand, at each step."""
        stood = []
        for _ in range(round(seconds * 10)):
            self.t_s, self._velocity = self.t_s + 0.1, self._velocity + np.multiply(acceleration, 0.1)
            self.position = self.position + self._velocity * 0.1
            height_m = -self.position[2] + wash_m + self._rng.normal(0, 0.05)
            step = Step(self.t_s, 0.1, self.t_s, height_m, Attitude(np.eye(3)), landed=flag, followed=True)
            step.flow = np.array(self._velocity) * 0.1 / (0.25 - self.position[2])
            if self._imu:
                readings = np.r_[GYRO_BIAS, np.subtract(acceleration, (0, 0, GRAVITY))]
                readings = readings + self._rng.normal(0, np.repeat([0.005, 0.1], 3), (10, 6))
                self._imu.add(np.column_stack([self.t_s + np.arange(-0.095, 0, 0.01), readings]))
                step.increments = self._imu.between(self.t_s - 0.1, self.t_s)
            step.landed = self.standing.judge(self.filter.state, step, matched=False)
            self.filter.advance(step)
            stood.append(step.landed)
        return stood


@with_imu_or_not
def test_an_aircraft_at_rest_stands_through_the_propellers_wash_and_does_not_drift(imu):
    pad = Pad(imu)
    assert all(pad.go(5) + pad.go(3, wash_m=-2))
    assert not pad.standing.away
    assert pad.filter.state.x[at.POSITION] == pytest.approx((0, 0, 0), abs=0.1)


def test_standing_shows_the_gyro_s_bias():
    pad = Pad(imu=True)
    pad.go(6)
    assert pad.filter.state.x[at.GYRO_BIAS] == pytest.approx(GYRO_BIAS, abs=0.001)


@with_imu_or_not
def test_a_flag_that_sticks_through_take_off_is_overruled(imu):
    pad = Pad(imu)
    pad.go(5)
    assert not any((pad.go(2, (0, 0, -1.5)) + pad.go(8))[5:])
    assert pad.standing.away
    assert pad.filter.state.above_ground_m == pytest.approx(-pad.position[2], abs=2)


def test_an_aircraft_that_is_carried_has_left_its_place_and_stands_again_when_set_down():
    pad = Pad(imu=True)
    pad.go(5)
    assert not any((pad.go(1, (1.4, 0, 0)) + pad.go(3))[3:])
    assert pad.standing.away
    pad.go(1, (-1.4, 0, 0))
    assert pad.go(5)[-1]
    assert not pad.standing.away
    assert math.dist(pad.filter.state.x[at.PLACE], pad.position[:2]) < 1


def test_a_wing_that_brakes_steadily_on_the_runway_stands_only_once_it_has_stopped():
    pad = Pad(imu=True)
    pad.go(5)
    pad.go(4, (4, 0, 0), flag=False)
    pad.go(2, (-4, 0, 0), flag=False)
    assert not any(pad.go(2, (-4, 0, 0)))
    assert pad.go(2)[-1]
    assert math.dist(pad.filter.state.x[at.PLACE], pad.position[:2]) < 3


@with_imu_or_not
@pytest.mark.parametrize("speed_m_s", [0.5, 10])
def test_a_flag_that_says_landed_at_100_m_is_never_believed(imu, speed_m_s):
    standing = Standing()
    for t_s, estimator in Rig(speed_m_s=speed_m_s, route=[(0, 0, 100), (90, 0, 100)], has_imu=lambda t_s: imu).fly(7):
        step = Step(**vars(estimator.filter.step) | {"landed": t_s > 2})
        assert not standing.judge(estimator.state, step, matched=True)
        assert standing.away

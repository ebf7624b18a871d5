"""Increments against the simulator's exact motion, and against closed forms."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from geoloc_ros.sensors.preintegration import ImuBuffer
from geoloc_ros.sensors.samples import GRAVITY
from geoloc_ros.sim.imu import imu_samples
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.sensors import PERFECT

DOWN = np.array([0, 0, GRAVITY])


@pytest.fixture(scope="module")
def motion():
    """It banks round a corner from 1 s to 7 s."""
    return Multicopter(np.array([(0, 0, 100), (40, 0, 100), (40, 100, 110)], float))


def exact(motion, attitude, rate_hz=200):
    return np.vstack(list(imu_samples(motion, attitude, PERFECT, rate_hz, 5, 0)))


def holding(*blocks):
    imu = ImuBuffer()
    for rows in blocks:
        imu.add(rows)
    return imu


def steady(start_s, end_s, yaw_rad_s=0.1, rate_hz=100):
    return np.array([(t_s, 0, 0, yaw_rad_s, 0, 0, -GRAVITY) for t_s in np.arange(start_s, end_s, 1 / rate_hz)])


def misses(imu, motion, attitude, start_s, end_s):
    """Of the attitude in degrees, the velocity and the position, after dead reckoning from the truth."""
    body, velocity, position = attitude(start_s).as_matrix(), motion.velocity(start_s), motion.position(start_s)
    for each in imu.between(start_s, end_s):
        position = position + (velocity + DOWN * each.dt_s / 2) * each.dt_s + body @ each.position
        velocity, body = velocity + DOWN * each.dt_s + body @ each.velocity, body @ each.rotation
    turned_deg = math.degrees((Rotation.from_matrix(body) * attitude(end_s).inv()).magnitude())
    return turned_deg, math.dist(velocity, motion.velocity(end_s)), math.dist(position, motion.position(end_s))


@pytest.mark.parametrize("rate_hz", [50, 200])
def test_perfect_samples_retrace_a_turn_between_any_two_instants(motion, rate_hz):
    imu = holding(exact(motion, motion.attitude, rate_hz))
    assert np.less(misses(imu, motion, motion.attitude, 1.013, 4.507), (0.01, 0.005, 0.01)).all()


def test_coning_is_not_taken_for_a_turn(motion):
    half_angle_rad, circling_rad_s = math.radians(2), math.tau * 3

    def attitude(t_s):
        phase = circling_rad_s * np.asarray(t_s)
        return Rotation.from_rotvec(half_angle_rad * np.stack([np.cos(phase), np.sin(phase), 0 * phase], -1))

    plain_sum_deg = math.degrees(circling_rad_s * (1 - math.cos(half_angle_rad)) * 3)
    turned_deg, slip_m_s, _ = misses(holding(exact(motion, attitude)), motion, attitude, 1, 4)
    assert turned_deg < plain_sum_deg / 50
    assert slip_m_s < 0.01


def test_lost_samples_are_bridged_and_the_variance_covers_what_they_hid(motion):
    rows = exact(motion, motion.attitude)
    whole, holed = holding(rows), holding(rows[np.abs(rows[:, 0] - 2.05) > 0.09])
    turned_deg, slip_m_s, _ = misses(holed, motion, motion.attitude, 1.9, 2.2)
    (angle, speed), sound = (
        np.sum([(each.angle_variance, each.velocity_variance) for each in imu.between(1.9, 2.2)], 0)
        for imu in (holed, whole)
    )
    assert math.radians(turned_deg) < min(3 * math.sqrt(angle), math.radians(0.2))
    assert slip_m_s < min(3 * math.sqrt(speed), 0.03)
    assert np.greater((angle, speed), 10 * sound).all()


@pytest.mark.parametrize(
    ("start_s", "end_s", "covered"),
    [(0.2, 0.9, True), (1.6, 2, True), (0.9, 1.6, False), (1.2, 1.3, False), (-0.5, 0.2, False), (2.9, 3.4, False)],
)
def test_there_is_no_increment_across_half_a_second_without_samples(start_s, end_s, covered):
    assert (holding(steady(0, 1), steady(1.5, 3)).between(start_s, end_s) is not None) == covered


def test_there_is_no_increment_before_any_sample():
    assert holding(np.zeros((0, 7))).between(0, 0.1) is None


@pytest.mark.parametrize(
    "bad", [(0.503, 9, 9, 9, 9, 9, 9), (0.99, 9, 9, 9, 9, 9, 9), (0.995, np.nan, *[9] * 5), (np.inf, *[9] * 6)]
)
@pytest.mark.parametrize("alone", [False, True])
def test_a_sample_that_is_late_repeated_or_not_a_number_changes_nothing(bad, alone):
    blocks = steady(0, 1), np.array([bad], float), steady(1, 2)
    increments = holding(*blocks if alone else [np.vstack(blocks)]).between(0.4, 1.4)
    assert sum(each.rate * each.dt_s for each in increments) == pytest.approx((0, 0, 0.1))


def test_after_a_clock_reset_only_the_new_samples_count():
    imu = holding(steady(100, 102), steady(0, 1, yaw_rad_s=-0.3))
    assert imu.between(0.5, 0.6)[0].rate == pytest.approx((0, 0, -0.3))
    assert imu.between(100.5, 100.6) is None


@pytest.mark.parametrize("rate_hz", [100, 400])
def test_the_noise_is_measured_from_the_samples_and_motion_is_not_taken_for_it(rate_hz):
    rows, sigmas = steady(0, 2, rate_hz=rate_hz), np.array([0.02, 0.5])
    rows[:, 1:] += sigmas.repeat(3) * np.random.default_rng(0).standard_normal((len(rows), 6))
    rows[:, 1:] += 20 * sigmas.repeat(3) * np.sin(3 * rows[:, :1])
    (increment,) = holding(rows).between(1.5, 1.6)
    random_walk = sigmas**2 * 0.1 / rate_hz
    assert (increment.angle_variance, increment.velocity_variance) == pytest.approx(random_walk, rel=0.3)


def test_the_rate_is_averaged_against_vibration_and_states_what_is_left():
    rows = steady(0, 4, rate_hz=200)
    rows[:, 1:4] += np.random.default_rng(0).normal(0, 0.05, (len(rows), 3))
    rates, sigmas = zip(*map(holding(rows).rate, np.arange(0.1, 3.9, 0.1)), strict=True)
    error = np.sqrt(np.mean((np.array(rates) - (0, 0, 0.1)) ** 2))
    assert error < 0.05 / 2
    assert np.mean(sigmas) == pytest.approx(error, rel=0.25)

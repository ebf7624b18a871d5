"""The filter's algebra, one step at a time."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rig import PIXEL_RAD, PRIORS, match_from

from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.estimator import Estimator
from geoloc_ros.estimation.filter import Filter
from geoloc_ros.estimation.noise import NOISE
from geoloc_ros.estimation.propagation import singer
from geoloc_ros.estimation.state import Extrinsics, worst_sigma
from geoloc_ros.estimation.step import FEATURES, Attitude, Features, Step
from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.navigation.track import Track
from geoloc_ros.sensors.preintegration import ImuBuffer
from geoloc_ros.sensors.samples import GRAVITY

seeds = st.integers(0, 2**32 - 1)
START, SLOTS = np.array([0.0, 0, -100]), np.arange(FEATURES)


def step_at(t_s, attitude, dt_s=0.1):
    return Step(t_s, dt_s, t_s, 100.0, Attitude(attitude), compass_slip_rad=0.0)


def track_at(position, attitude):
    step = step_at(0.0, attitude)
    first = Track(Estimator(Filter(FLAT, Extrinsics(np.eye(3), np.zeros(3)), PRIORS, step)), 20.0)
    first.advance(step)
    return first.moved_to(match_from(position, attitude), step, 15.0, 0.0)


def ground_under(position, rng):
    return np.column_stack([position[:2] + rng.uniform(-45, 45, (FEATURES, 2)), np.zeros(FEATURES)])


def features_of(points, position, attitude, first_id=0):
    seen = (points - position) @ attitude
    return Features(SLOTS, first_id + SLOTS, seen / seen[:, 2:], np.zeros(FEATURES), PIXEL_RAD)


@given(seeds)
def test_worst_sigma_is_the_root_of_the_larger_eigenvalue(seed):
    root = np.random.default_rng(seed).normal(size=(2, 2))
    assert worst_sigma(root @ root.T) == pytest.approx(np.linalg.svd(root)[1][0])


@given(st.floats(0.001, 30), st.floats(0.001, 30))
def test_two_steps_of_motion_equal_one_long_one(first_s, second_s):
    (a, added_a), (b, added_b), (both, added) = (singer(NOISE, s) for s in (first_s, second_s, first_s + second_s))
    assert b @ a == pytest.approx(both, abs=1e-6)
    assert b @ added_a @ b.T + added_b == pytest.approx(added, rel=1e-4, abs=1e-6)


@settings(max_examples=25)
@given(seeds)
def test_the_covariance_stays_a_covariance_whatever_comes(seed):
    """Each sensor comes and goes in spells, and the motion need not be what the IMU felt."""
    rng = np.random.default_rng(seed)
    position, velocity, t_s, attitude = START, np.append(rng.normal(0, 5, 2), 0), 0.0, np.eye(3)
    track, points, first_id = track_at(position, attitude), ground_under(position, rng), 0
    spells = np.array([True, True, True, True, False])
    for _ in range(50):
        spells ^= rng.random(5) < (0.12, 0.12, 0.05, 0.05, 0.4 if spells[4] else 0.03)
        has_imu, sees, has_height, tilt_known, landed = spells.tolist()
        dt_s = float(rng.choice([0.03, 0.1, 1, 20, 60], p=[0.2, 0.7, 0.05, 0.03, 0.02]))  # no step is longer
        t_s, position = t_s + dt_s, position + velocity * dt_s
        if dt_s > 1 or rng.random() < 0.08:
            attitude = rotation(rng.uniform(0, 360), *rng.normal(0, 8, 2))
            points, first_id = ground_under(position, rng), first_id + FEATURES
        height_m = 100 + rng.choice([0, 40], p=[0.9, 0.1]) if has_height else None
        step = Step(t_s, dt_s, t_s, height_m, Attitude(attitude, tilt_known), landed, compass_slip_rad=0.0)
        if has_imu and not step.alone:
            stamps, imu = np.arange(t_s - dt_s - 0.1, t_s + 0.1, 0.01), ImuBuffer()
            readings = np.r_[0, 0, 0, -GRAVITY * attitude[2]] + rng.normal(0, 0.02, (len(stamps), 6))
            imu.add(np.column_stack([stamps, readings]))
            step.increments, (step.gyro, step.gyro_sigma) = imu.between(t_s - dt_s, t_s), imu.rate(t_s)
        if sees:
            step.features, step.followed = features_of(points, position, attitude, first_id), True
        track.advance(step)
        if (chance := rng.random()) < 0.06:
            position, points = position + (2000, 0, 0), points + (2000, 0, 0)  # noqa: RUF005
            track = track.moved_to(match_from(position, attitude), step, 15.0, 0.0)
        elif chance < 0.4:
            track.accept(match_from(position, attitude), step)
        assert np.isfinite(track.state.x).all()
        assert (track.state.p.diagonal() >= 0).all()
        # As correlations, or the variance of a place that is lost would hide a fault in that of a gyro's bias.
        sigmas = np.sqrt(track.state.p.diagonal()) + 1e-9
        correlations = track.state.p / np.outer(sigmas, sigmas)
        assert np.abs(correlations - correlations.T).max() < 1e-6
        assert np.linalg.eigvalsh(correlations).min() > -1e-6


@settings(max_examples=12)
@given(st.floats(-15, 15), st.floats(-15, 15), st.floats(0, 360))
def test_features_alone_give_the_velocity(north_m_s, east_m_s, yaw):
    attitude, points = rotation(yaw, 0, 0), ground_under(START, np.random.default_rng(0))
    track = track_at(START, attitude)
    for index in range(1, 20):
        step = step_at(0.1 * index, attitude)
        position = START + np.array([north_m_s, east_m_s, 0]) * step.t_s
        step.features, step.followed = features_of(points, position, attitude), index > 1
        track.estimator.advance(step)
    assert track.state.x[at.GROUND_VELOCITY] == pytest.approx((north_m_s, east_m_s), abs=0.3)
    assert track.state.above_ground_m == pytest.approx(100, abs=3)


def test_a_thousand_matches_of_the_same_ground_do_not_count_as_a_thousand():
    track = track_at(START, np.eye(3))
    once_m = track.sigma_m
    for index in range(1, 1000):
        step = step_at(0.1 * index, np.eye(3))
        track.advance(step)
        assert track.accept(match_from(START, np.eye(3)), step)
    assert track.sigma_m > max(once_m / 2, NOISE.shift_heights * 100)


@settings(max_examples=30)
@given(st.floats(25, 5000), st.floats(0, math.tau))
def test_a_match_far_from_the_track_moves_nothing(distance_m, bearing):
    track, far = track_at(START, np.eye(3)), START + distance_m * np.array([math.cos(bearing), math.sin(bearing), 0])
    assert not track.accept(match_from(far, np.eye(3)), step_at(0.0, np.eye(3)))
    assert track.place == pytest.approx((0, 0), abs=1e-6)


def test_a_prediction_leaves_the_state_as_it_was_and_grows_less_sure():
    estimator = track_at(START, np.eye(3)).filter
    estimator.state.x[at.VELOCITY] = 10, -4, 0
    before, motion = estimator.state.copy(), estimator.predict(0.5, None)
    assert motion.position == pytest.approx((5, -2, -100), abs=0.01)
    assert motion.covariance[0, 0] > before.p[0, 0]
    assert np.array_equal(estimator.state.x, before.x) and np.array_equal(estimator.state.p, before.p)


def test_a_landmark_far_from_the_level_of_the_rest_is_trusted_less_to_stay_put():
    estimator = track_at(START, np.eye(3)).filter
    state, points = estimator.state, ground_under(START, np.random.default_rng(0))
    estimator.landmarks.start(state, estimator.exposure, features_of(points, START, np.eye(3)))
    state.body = np.eye(3)
    state.landmarks[:2, 2] -= 4, 24  # a roof, and water that flows along the track
    before = state.p.diagonal()[at.LANDMARKS].copy()
    estimator.landmarks.creep(state, 1.0, 100.0)
    roof, water, ground = np.sqrt(state.p.diagonal()[at.LANDMARKS] - before)[:9:3]
    assert roof < 1.1 * ground and water > 4 * ground


def test_to_count_the_landmarks_from_another_origin_turns_no_doubt():
    estimator = track_at(START, np.eye(3)).filter
    state, points = estimator.state, ground_under(START, np.random.default_rng(0))
    estimator.landmarks.start(state, estimator.exposure, features_of(points, START, np.eye(3)))
    state.transport()
    before, change = state.p.copy(), np.zeros(at.SIZE)
    change[at.CARRIED], change[at.LANDMARKS] = (3, -4), np.tile((-3, 4, 0), FEATURES)
    state.shift(change)
    state.transport()
    np.testing.assert_allclose(state.p, before, atol=1e-9)


def coasted(seconds, change=lambda estimator: None):
    """With no IMU and no map, at 10 m/s."""
    rng, track = np.random.default_rng(0), track_at(START, np.eye(3))
    for index in range(1, round(10 * seconds)):
        position, step = START + np.array([index, 0, 0]), step_at(0.1 * index, np.eye(3))
        if index % 30 == 1:
            points = ground_under(position, rng)
        step.features, step.followed = features_of(points, position, np.eye(3), (index - 1) // 30 * FEATURES), True
        track.advance(step)
        if index == 20:
            change(track.filter)
    return track.filter


def test_with_no_imu_the_doubt_about_unmapped_ground_builds_up_over_one_view():
    assert coasted(6).drift.m_s == pytest.approx(0.25, rel=0.3)
    assert coasted(12).drift.m_s == pytest.approx(0.5, rel=0.1)


def test_with_no_imu_ground_that_has_fallen_away_puts_the_speed_in_doubt():
    def fall(estimator):
        estimator.state.x[at.TAKEOFF] += 30

    level, fallen = (coasted(3.5, change).state.sigma(at.GROUND_VELOCITY) for change in (lambda estimator: None, fall))
    assert level < 10 * 30 / 130 < fallen  # the error of speed that such a fall makes

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import Pose
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.navigation import noise
from geoloc_ros.navigation.filter import LANDMARK, PLACE, Attitude, Filter, worst_sigma
from geoloc_ros.navigation.odometry import Step
from geoloc_ros.navigation.track import Track
from geoloc_ros.registration.pose import Match

seeds = st.integers(0, 2**32 - 1)
DOWNWARD = np.array([0.0, 0, 1])


def match_from(position, attitude):
    """A perfect match."""
    axis = attitude[:, 2]
    anchor = position - axis * position[2] / axis[2]
    return Match(Pose(position, attitude), anchor, np.eye(6) * 1e-6, 50.0, lambda: 15.0, Grid(0, 0, 2, 50, 50), 100.0)


def step_at(t_s, attitude, dt_s=0.1):
    return Step(t_s, dt_s, 100.0, False, Attitude(attitude, np.eye(3), True), compass_slip_rad=0.0)


def track_at(position, attitude):
    step = step_at(0.0, attitude)
    first = Track(Filter(FLAT, step.attitude, 100, noise.MOUNT_RAD), 0.0, 20.0)
    return first.moved_to(match_from(position, attitude), step, 15.0, 0.0)


@given(seeds)
def test_worst_sigma_is_the_root_of_the_larger_eigenvalue(seed):
    root = np.random.default_rng(seed).normal(size=(2, 2))
    assert worst_sigma(root @ root.T) == pytest.approx(np.linalg.svd(root)[1][0])


@given(st.floats(0.001, 30), st.floats(0.001, 30))
def test_two_steps_of_motion_equal_one_long_one(first_s, second_s):
    (a, added_a), (b, added_b), (both, added) = map(noise.motion, (first_s, second_s, first_s + second_s))
    assert b @ a == pytest.approx(both, abs=1e-6)
    assert b @ added_a @ b.T + added_b == pytest.approx(added, rel=1e-4, abs=1e-6)


@given(seeds)
def test_the_jacobians_agree_with_finite_differences(seed):
    rng = np.random.default_rng(seed)
    position, attitude = np.array([*rng.normal(0, 500, 2), -100]), rotation(rng.uniform(0, 360), rng.uniform(0, 45), 5)
    estimator, match = track_at(position, attitude).filter, match_from(position, attitude)
    estimator.mark(DOWNWARD)
    for measure in (lambda each: each.of_match(match), lambda each: each.of_flow(DOWNWARD, 0.001)):
        before = measure(estimator)
        for index in range(len(estimator.x)):
            nudged = estimator.copy()
            nudged.forget(index, 1.0, estimator.x[index] + 1e-4)
            slope = (before.residual - measure(nudged).residual) / 1e-4
            assert slope == pytest.approx(before.jacobian[:, index], rel=0.01, abs=0.03), index


@given(seeds)
def test_the_covariance_stays_a_covariance_whatever_comes(seed):
    rng = np.random.default_rng(seed)
    position, t_s = np.array([0.0, 0, -100]), 0.0
    track = track_at(position, np.eye(3))
    for _ in range(30):
        dt_s, attitude = float(rng.choice([0.03, 0.1, 1, 20])), rotation(rng.uniform(0, 360), *rng.normal(0, 10, 2))
        t_s, position = t_s + dt_s, position + np.append(rng.normal(0, 5, 2), 0) * dt_s
        step = step_at(t_s, attitude, dt_s)
        step.ray, step.new_ray = (DOWNWARD if rng.random() < 0.5 else None for _ in range(2))
        track.advance(step)
        if rng.random() < 0.4:
            track.accept(match_from(position, attitude), step)
        p = track.filter.p
        assert np.isfinite(track.filter.x).all()
        assert p == pytest.approx(p.T, abs=1e-6 * p.max())
        assert np.linalg.eigvalsh(p).min() > -1e-8 * p.max()


@given(st.floats(-20, 20), st.floats(-20, 20), st.floats(0, 360))
def test_flow_alone_gives_the_velocity(north_m_s, east_m_s, yaw):
    start, attitude = np.array([0.0, 0, -100]), rotation(yaw, 0, 0)
    track = track_at(start, attitude)
    for index in range(20):
        arm = -start - np.array([north_m_s, east_m_s, 0]) * 0.1 * index
        step = step_at(0.1 * index, attitude)
        step.ray, step.ray_sigma_rad = arm @ attitude / np.linalg.norm(arm), noise.FLOW_RAD
        track.advance(step)
    assert track.filter.x[3:5] == pytest.approx((north_m_s, east_m_s), abs=0.3)
    assert track.filter.x[LANDMARK][2] == pytest.approx(0, abs=3)


def test_a_thousand_matches_of_the_same_ground_do_not_count_as_a_thousand():
    position = np.array([0.0, 0, -100])
    track = track_at(position, np.eye(3))
    once_m = track.sigma_m
    for index in range(1000):
        step = step_at(0.1 * index, np.eye(3))
        track.advance(step)
        assert track.accept(match_from(position, np.eye(3)), step)
    assert track.sigma_m > max(once_m / 2, noise.SHIFT_HEIGHTS * 100)


@given(st.floats(25, 5000), st.floats(0, math.tau))
def test_a_match_far_from_the_track_moves_nothing(distance_m, bearing):
    position = np.array([0.0, 0, -100])
    track = track_at(position, np.eye(3))
    far = position + distance_m * np.array([math.cos(bearing), math.sin(bearing), 0])
    assert not track.accept(match_from(far, np.eye(3)), step_at(0.0, np.eye(3)))
    assert track.filter.x[PLACE] == pytest.approx((0, 0), abs=1e-6)

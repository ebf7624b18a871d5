"""The estimator on the rig, at 100 m and 10 m/s. The bounds are the project's targets, or follow from physics."""

import math
from dataclasses import replace

import numpy as np
import pytest
from rig import Rig

from geoloc_ros.estimation import scale, wobble
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.noise import NOISE
from geoloc_ros.sim.options import Errors

ROUTE = [(0, 0, 100), (60, 0, 100), (60, 90, 100), (900, 90, 100)]  # it turns at 6 s and at 15 s
READINGS = {
    "t_s": lambda rig, t_s, estimator: t_s,
    "miss": lambda rig, t_s, estimator: rig.errors_of(t_s, estimator)[0],
    "slip": lambda rig, t_s, estimator: rig.errors_of(t_s, estimator)[1],
    "climbed_m": lambda rig, t_s, estimator: rig.motion.position(t_s)[2] - estimator.state.x[at.DOWN],
    "sigma_m": lambda rig, t_s, estimator: estimator.state.sigma(at.PLACE),
    "above_ground_m": lambda rig, t_s, estimator: estimator.state.above_ground_m,
    "velocity_covariance": lambda rig, t_s, estimator: estimator.state.p[at.VELOCITY, at.VELOCITY].copy(),
    "nis": lambda rig, t_s, estimator: estimator.filter.landmarks.nis or (0.0, 0),
    "following": lambda rig, t_s, estimator: estimator.filter.following,
    "inertial": lambda rig, t_s, estimator: estimator.filter.inertial,
}


class Flown:
    """Each of `READINGS` as an array over the steps, and the last `state`."""

    def __init__(self, duration_s, **options):
        self.rig, rows = Rig(**{"route": ROUTE} | options), []
        for t_s, estimator in self.rig.fly(duration_s):
            rows.append([read(self.rig, t_s, estimator) for read in READINGS.values()])
        vars(self).update(zip(READINGS, map(np.array, zip(*rows, strict=True)), strict=True))
        self.state, self.error_m = estimator.state, np.linalg.norm(self.miss, axis=1)

    def during(self, start_s, end_s=math.inf):
        return (start_s <= self.t_s) & (self.t_s < end_s)

    def slip_m_s(self, start_s, end_s=math.inf):
        """The root mean square of the level part."""
        return math.sqrt((self.slip[self.during(start_s, end_s), :2] ** 2).sum(1).mean())

    @property
    def misleading(self):
        return (self.error_m > np.maximum(5 * self.sigma_m, 10))[self.during(1)].any()


def between(start_s, end_s):
    return lambda t_s: start_s <= t_s < end_s


def outside(start_s, end_s):
    return lambda t_s: not start_s <= t_s < end_s


@pytest.fixture(scope="module")
def usual():
    return [Flown(30, seed=seed) for seed in range(3)]


@pytest.fixture(scope="module")
def as_modelled():
    """Features creep as the filter allows. On ones that do not, it is rightly too cautious."""
    return [Flown(20, seed=seed, creep=NOISE.most_creep) for seed in range(6)]


def test_a_multicopter_is_placed_to_1_2_m_and_0_2_m_s(usual):
    assert np.median([each.error_m[each.during(18)] for each in usual]) < 1.2
    assert math.sqrt(np.mean([each.slip_m_s(18) ** 2 for each in usual])) < 0.2


def test_the_velocity_s_errors_are_as_large_as_it_says_within_a_factor_of_two(as_modelled):
    nees = [
        slip @ np.linalg.solve(covariance, slip) / 3
        for each in as_modelled
        for slip, covariance in zip(each.slip[each.during(3)], each.velocity_covariance[each.during(3)], strict=True)
    ]
    assert 0.5 < np.mean(nees) < 2


def test_the_features_innovations_are_as_large_as_it_expects_within_a_factor_of_two(as_modelled):
    for each in as_modelled:
        nis, freedoms = each.nis[each.during(3)].sum(0)
        assert 0.5 < nis / freedoms < 2


def test_still_ground_is_followed_throughout(usual, as_modelled):
    assert all(each.following.all() for each in usual + as_modelled)


def test_an_uncalibrated_camera_is_calibrated_by_two_turns():
    flown = Flown(40, mount_error_deg=(3, -3.5, 2), delay_s=0.15, readout_s=0.03, focal_scale=1.1)
    x = flown.state.x
    assert np.degrees(x[at.MOUNT]) == pytest.approx((3, -3.5, 2), abs=0.6)  # which is 1 m on the ground
    assert x[at.DELAY] == pytest.approx(0.15, abs=0.01)
    assert x[at.READOUT] == pytest.approx(0.03, abs=0.01)
    assert math.exp(x[at.FOCAL]) == pytest.approx(1.1, abs=0.02)
    assert np.median(flown.error_m[flown.during(30)]) < 2
    assert not flown.misleading


def test_with_a_lever_arm_the_place_is_the_imu_s_and_the_camera_s_swing_is_no_velocity(usual):
    flown, plain = Flown(20, lever_arm_m=(4, -2, 1)), usual[0]
    assert np.median(np.linalg.norm(flown.miss - plain.miss[:200], axis=1)[flown.during(10)]) < 4.5 / 3
    assert flown.slip_m_s(10) < plain.slip_m_s(10, 20) + 0.1


@pytest.mark.parametrize("seed", [0, 1])
def test_twenty_blind_seconds_end_within_15_m_and_the_camera_is_then_taken_up_again(seed):
    flown = Flown(52, seed=seed, sees=outside(25, 45))
    assert flown.error_m[flown.during(25, 45)].max() < 15
    assert flown.sigma_m[flown.during(44, 45)].min() > flown.sigma_m[flown.during(24, 25)].max()
    assert flown.following[-1] and flown.error_m[-1] < 2.5
    assert not flown.misleading


def test_ground_that_starts_to_move_is_not_followed_until_it_stops():
    """To follow it would cost 3 m/s, and 30 m."""
    flown = Flown(42, current=lambda t_s: (0, 3 * (24 <= t_s < 34)), matches=outside(24, 40))
    assert not flown.following[flown.during(25, 34)].any()
    assert flown.following[flown.during(39)].all()
    assert flown.slip_m_s(25, 34) < 1
    assert flown.error_m[flown.during(24)].max() < 10


def test_ground_that_falls_away_is_neither_a_climb_nor_a_loss_of_speed():
    """With no match, flow scaled by the barometer would lose a third of the speed."""
    flown = Flown(48, elevation=lambda places: -np.clip((places[:, 0] - 160) / 4, 0, 50), matches=between(0, 22))
    assert flown.above_ground_m[-1] == pytest.approx(150, rel=0.1)
    assert abs(flown.climbed_m[-1]) < 4
    assert flown.slip_m_s(40) < 0.5
    assert not flown.misleading


def test_a_hillside_is_measured_as_a_grade_and_not_as_speed():
    flown = Flown(30, route=[(0, 0, 100), (900, 0, 100)], elevation=lambda places: places[:, 0] * 0.12)
    assert flown.state.x[at.GRADE][0] == pytest.approx(0.12, rel=0.5)  # the prior draws it toward level
    assert abs(flown.slip[flown.during(15), 0].mean()) < 0.1


def test_the_imu_s_noise_does_not_make_the_scale_grow_by_1_percent_where_there_is_no_map(monkeypatch):
    """The growth is in proportion to the doubt about the scale, which is made large here so that it shows."""
    options = {"noise_px": 0.015, "matches": between(0, 20), "noise": replace(NOISE, swell=0.015)}

    def excess_m_s():
        return np.mean([Flown(80, seed=seed, **options).slip[-100:, 0] for seed in range(3)])

    corrected = excess_m_s()
    monkeypatch.setattr(scale, "unbias", lambda state, dt_s: None)
    assert abs(corrected) < 0.1 < excess_m_s()


@pytest.mark.parametrize("imu", [False, True])
def test_a_barometer_s_spikes_move_nothing(imu):
    def spikes(t_s):
        return 30 * (8 < t_s < 8.15) - 30 * (10 < t_s < 10.35)

    spiked, plain = (Flown(12, has_imu=lambda t_s: imu, barometer_error=error) for error in (spikes, lambda t_s: 0))
    assert np.abs(spiked.climbed_m - plain.climbed_m).max() < 0.5
    assert np.abs(spiked.miss - plain.miss).max() < 0.3


def test_a_step_in_the_barometer_is_its_new_zero_and_moves_neither_the_ground_nor_the_place():
    flown = Flown(24, barometer_error=lambda t_s: 20 * (t_s > 18), errors=Errors(height_share=0))
    assert flown.climbed_m[-1] == pytest.approx(20, abs=2)
    assert flown.above_ground_m[flown.during(18)] == pytest.approx(100, abs=4)
    assert np.abs(flown.slip[flown.during(18)]).max() < 0.6
    assert flown.error_m[flown.during(18)].max() < 3


def test_an_imu_that_stops_and_returns_leaves_no_step_in_the_position():
    flown = Flown(32, has_imu=outside(20, 26))
    assert np.array_equal(flown.inertial[flown.during(1)], ~flown.during(20, 26)[flown.during(1)])
    jumps_m = np.linalg.norm(np.diff(flown.miss, axis=0, prepend=0), axis=1)
    assert jumps_m[flown.during(19.9, 20.5) | flown.during(25.9, 26.5)].max() < 0.5
    assert flown.error_m[flown.during(20)].max() < 3


@pytest.mark.parametrize("height_m", [20, 100])
def test_with_no_map_nothing_can_show_the_compass_s_bias(height_m):
    route = [(north, east, height_m) for north, east, _ in ROUTE]
    flown = Flown(20, route=route, matches=lambda t_s: False, delay_s=0.04, readout_s=0.02, relief_m=height_m / 25)
    assert flown.state.sigma(at.HEADING) > 0.9 * NOISE.compass_rad


@pytest.mark.parametrize(("current", "moving"), [((0, 0), False), ((-10, 0), True)])
def test_the_map_vets_the_features_on_which_a_flight_began(current, moving):
    *_, (_, estimator) = Rig(route=ROUTE, current=lambda t_s: current).fly(3)
    assert (estimator.vetted, estimator.unsound) == (not moving, moving)


def test_water_that_enters_the_view_over_six_seconds_is_undone_from_its_beginning():
    flown = Flown(30, matches=between(0, 18), current=lambda t_s: np.clip((t_s - 18) / 6, 0, 1) * np.array([-2, 2]))
    assert not flown.following[-1]
    assert flown.slip_m_s(26) < 1.4  # half of the water's speed
    assert not flown.misleading


def test_waves_down_the_image_are_measured_and_not_taken_for_each_feature_s_own_noise():
    """The rig's 0.5° is 0.8 pixel, and has 2.7 cycles."""
    *_, (_, estimator) = Rig(route=ROUTE, wobble_deg=0.5).fly(8)
    landmarks = estimator.filter.landmarks
    sigmas_deg = np.degrees(landmarks.wobble.sigmas_rad)
    assert wobble.CYCLES[sigmas_deg.argmax()] == pytest.approx(2.7, abs=0.35)
    assert np.linalg.norm(sigmas_deg) == pytest.approx(0.5 / math.sqrt(3), rel=0.4)  # two axes of three, in two phases
    assert landmarks.noise_px < 0.15
    assert estimator.setbacks == 0


def test_a_steady_camera_shows_no_waves():
    *_, (_, estimator) = Rig(route=ROUTE).fly(5)
    assert np.degrees(estimator.filter.landmarks.wobble.sigmas_rad).max() < 0.02


@pytest.mark.parametrize(("mapped", "m_s"), [(True, NOISE.unmatched_drift_m_s), (False, NOISE.unmapped_drift_m_s[1])])
def test_a_drift_that_the_imu_may_have_missed_widens_sigma_and_moves_nothing(mapped, m_s):
    def last(doubted):
        for t_s, estimator in Rig(route=ROUTE, matches=between(0, 4)).fly(24):
            if doubted and t_s > 4:
                estimator.filter.drift.grow(estimator.state, 0.1, mapped)
        return estimator.state

    plain, doubted = last(False), last(True)
    assert doubted.x[: at.VELOCITY.stop] == pytest.approx(plain.x[: at.VELOCITY.stop], abs=0.01)
    added_m = math.sqrt(doubted.sigma(at.PLACE) ** 2 - plain.sigma(at.PLACE) ** 2)
    assert 0.7 * 20 * m_s < added_m < 20 * m_s

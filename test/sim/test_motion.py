"""The aircraft and their IMU, against mechanics worked by hand and an integrator that shares no code with them."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from transforms3d.axangles import axangle2mat

from benchmarks import imu as fit
from geoloc_ros.errors import InputError
from geoloc_ros.sim.imu import imu_samples
from geoloc_ros.sim.motion import Air
from geoloc_ros.sim.multicopter import Multicopter, Sortie
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.wing import Wing

G = 9.80665
CALM = Air(gusts_m_s=0)
BOX = np.array([(0, 0, 100), (600, 0, 100), (600, 600, 130), (0, 600, 130), (300, 100, 100), (-500, 100, 100)], float)


def imu(motion, duration_s, rate_hz=200, seed=0, **errors):
    return np.vstack(list(imu_samples(motion, motion.attitude, Errors(**errors), rate_hz, duration_s, seed)))


def turned(vector):
    return axangle2mat(vector, np.linalg.norm(vector)) if vector.any() else np.eye(3)


def strapdown(samples, attitude, velocity):
    """Displacements at the end of each sample's period, by the textbook's midpoint rule."""
    step_s, place, places = samples[1, 0] - samples[0, 0], np.zeros(3), []
    for rate, force in zip(samples[:, 1:4], samples[:, 4:], strict=True):
        half = turned(rate * step_s / 2)
        change = (attitude @ half @ force + (0, 0, G)) * step_s
        place, velocity, attitude = place + (velocity + change / 2) * step_s, velocity + change, attitude @ half @ half
        places.append(place)
    return np.array(places)


@settings(max_examples=8)
@given(st.booleans(), st.booleans(), st.integers(0, 1000), st.floats(0, 4), st.sampled_from([50, 200]))
def test_a_perfect_imu_integrates_to_the_path_for_a_minute(wing, takeoff, seed, gusts, rate_hz):
    air = Air((4, -3), gusts)
    motion = Wing(BOX, 22, takeoff, air, seed) if wing else Multicopter(BOX / 4, 12, takeoff, air, seed)
    samples = imu(motion, 60, rate_hz, imu_error=0)
    places = strapdown(samples, motion.attitude(0).as_matrix(), motion.velocity(0))
    true = motion.position(samples[:, 0] + 0.5 / rate_hz) - motion.position(0)
    print(f"{np.linalg.norm(places - true, axis=1).max():.3f} m")
    assert len(samples) == 60 * rate_hz
    assert np.linalg.norm(places - true, axis=1).max() < 0.1


def test_at_rest_the_imu_reads_gravity_upward():
    samples = imu(Multicopter(BOX, takeoff=True), 2, imu_error=0)
    assert samples[:, 1:] == pytest.approx(np.tile([0, 0, 0, 0, 0, -G], (400, 1)), abs=1e-6)


def test_a_wing_turns_at_35_degrees_of_bank_with_no_side_force():
    wing = Wing(BOX, 25, air=CALM)
    t = np.arange(0, wing.duration_s, 0.1)
    roll = np.degrees(wing.angles(t)[:, 2])
    assert np.abs(roll).max() == pytest.approx(35, abs=0.5)
    steady = t[np.convolve(np.abs(roll) > 34.5, np.ones(21), "same") == 21]
    turn_rate = np.abs(wing.angles(steady + 0.5)[:, 0] - wing.angles(steady - 0.5)[:, 0])
    assert np.median(turn_rate) == pytest.approx(G * math.tan(math.radians(35)) / 25, rel=0.03)
    samples = imu(wing, wing.duration_s, 50, imu_error=0)
    assert np.abs(samples[:, 5]).max() < 0.5
    assert np.interp(steady, samples[:, 0], samples[:, 6]).mean() == pytest.approx(
        -G / math.cos(math.radians(35)), 0.03
    )


def test_a_wing_holds_its_track_and_airspeed_by_crabbing_into_a_cross_wind():
    wing = Wing(np.array([(0, 0, 100), (3000, 0, 100)]), 20, air=Air((0, 10), 0))
    assert wing.position(60)[1] == pytest.approx(0, abs=0.5)
    assert math.degrees(wing.angles(60)[0]) == pytest.approx(-30, abs=0.2)
    assert (wing.airspeed(60), wing.velocity(60)[0]) == pytest.approx((20, 20 * math.cos(math.radians(30))), abs=0.05)


@settings(max_examples=15)
@given(st.integers(0, 10_000), st.floats(14, 35), st.floats(0, 3))
def test_a_wing_flies_any_route_from_rest_to_rest_without_stalling(seed, speed, gusts):
    rng = np.random.default_rng(seed)
    route = np.column_stack([rng.uniform(-700, 700, (7, 2)), rng.uniform(60, 120, 7)])
    wing = Wing(route, speed, True, Air((3, 3), gusts), seed, floor=lambda places: places[:, 0] / 100)
    t = np.arange(0, wing.duration_s, 0.1)
    for end_s in (0, wing.duration_s):
        assert not wing.airborne(end_s)
        assert wing.velocity(end_s) == pytest.approx((0, 0, 0), abs=1e-3)
    assert -wing.position(wing.duration_s)[2] == pytest.approx((route[-1, 0] - route[0, 0]) / 100, abs=0.1)
    assert math.dist(wing.position(wing.duration_s)[:2], route[-1, :2]) < 15 * speed
    assert min(wing.airspeed(t_s) for t_s in t[wing.position(t)[:, 2] < -30]) > speed - 4 * gusts - 2
    assert np.degrees(np.abs(wing.angles(t)[:, 2])).max() < 38


def test_a_wing_refuses_a_wind_that_it_cannot_fly_against():
    with pytest.raises(InputError, match="--speed"):
        Wing(BOX, 12, air=Air((10, 5)))


def test_a_multicopter_feels_only_rotor_drag_across_its_thrust():
    copter = Multicopter(BOX / 3, 12, air=Air((5, 0), 0))
    samples = imu(copter, 50, 50, imu_error=0)
    airflow = copter.attitude(samples[:, 0]).apply(copter.velocity(samples[:, 0]) - (5, 0, 0), inverse=True)
    assert samples[:, 4:6] == pytest.approx(-0.15 * airflow[:, :2], abs=0.01)


def test_a_multicopter_lands_on_its_way_on_ground_of_another_height_and_does_not_turn_there():
    copter = Multicopter(BOX[:3] / 3, takeoff=True, floor=lambda places: -places[:, 0] / 10, sortie=Sortie(stops={1}))
    t = np.arange(20, copter.duration_s - 20, 0.1)
    standing = t[~copter.airborne(t)]
    assert len(standing) > 25
    assert copter.position(standing) == pytest.approx(np.tile([200, 0, 20], (len(standing), 1)), abs=0.01)
    assert np.ptp(copter.angles(standing)[:, 0]) < 0.01


def test_a_carried_multicopter_moves_while_it_is_not_airborne():
    copter = Multicopter(BOX, takeoff=True, sortie=Sortie(carried_m=42))
    began_s, ended_s = copter.carried_s
    assert copter.position(began_s) == pytest.approx((-42, 0, 0), abs=0.01)
    assert copter.position(ended_s) == pytest.approx((0, 0, 0), abs=0.01)
    assert not copter.airborne(np.arange(0, ended_s + 2, 0.1)).any()


def test_samples_are_lost_in_their_share():
    samples = imu(Multicopter(BOX), 100, imu_dropouts=0.05)
    assert 1 - len(samples) / 20_000 == pytest.approx(0.05, abs=0.01)
    assert np.diff(samples[:, 0]).max() > 0.02


def test_the_imus_errors_are_within_half_of_those_of_real_logs(data):
    for names, wing in ((["wing"], True), (["quad-a", "quad-b"], False)):
        real, simulated = np.mean([fit.logged(name) for name in names], axis=0), fit.simulated(wing, 12)
        compared = np.isfinite(real) & ~(wing & (np.array(fit.HEADER) == "Samples lost, %"))
        assert compared.sum() >= 3
        assert simulated[compared] == pytest.approx(real[compared], rel=0.5)

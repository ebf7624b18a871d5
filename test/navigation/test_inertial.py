"""The whole companion over the built-in world, with the IMU."""

import math
import runpy
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import numpy as np
import pytest

import geoloc_ros
from geoloc_ros.autopilot.settings import Sending
from geoloc_ros.flights.score import miss
from geoloc_ros.onboard.companion import Companion, Setup
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.options import Errors, Faults
from geoloc_ros.sim.rig import CAMERA
from geoloc_ros.sim.world import world_ground

sys.path.append(str(Path(__file__).parents[1] / "autopilot"))
import wire

ROUTE = [(-150, -100, 100), (-90, -100, 100), (-90, -10, 100), (300, -10, 100)]  # it turns at 6 s and at 15 s


def recorded(duration_s, route=ROUTE, takeoff=False, **options):
    ground, motion = world_ground("winter"), Multicopter(np.array(route, float), takeoff=takeoff)
    simulation = Simulation(ground, motion, duration_s=duration_s, **options)
    return SimpleNamespace(pairs=list(simulation), imu=list(simulation.imu()), motion=motion, plane=ground.frame)


@pytest.fixture
def accompany(summer):
    """Gives the outcomes, and the error of each valid fix on the wire by its instant. A false fix fails the test."""

    def flown(flight, imu=True, **setup):
        sent = {}

        def link(t_s, data):
            if (message := wire.parse(data)).fix_type == 3:
                place = flight.plane.to_local(message.lat / 1e7, message.lon / 1e7)
                sent[round(t_s - 0.2, 1)] = math.dist(place, flight.motion.position(t_s - 0.2)[:2])

        companion = Companion(summer, CAMERA, Setup(**setup), link)
        outcomes = list(companion.fly([frame for frame, _ in flight.pairs], imu=flight.imu if imu else ()))
        for outcome, (_, truth) in zip(outcomes, flight.pairs, strict=True):
            assert not (outcome.estimate.position and miss(outcome.estimate.position, (truth.lat, truth.lon)).false)
        return SimpleNamespace(outcomes=outcomes, sent=sent, localizer=companion.navigator.localizer)

    return flown


def ticks(start_s, end_s):
    return {index / 10 for index in range(round(start_s * 10), round(end_s * 10))}


@pytest.fixture(scope="module")
def brief():
    return recorded(6)


@pytest.fixture(scope="module")
def turning():
    return recorded(11.5)


def test_the_fix_is_sent_throughout_twenty_seconds_with_a_dead_camera(accompany):
    flight = recorded(45, faults=Faults(dead_camera=True, fault_at_s=20, fault_for_s=20))
    flown = accompany(flight)
    assert flown.sent.keys() >= ticks(3, 44)
    assert max(flown.sent.values()) < 15
    last, truth = flown.outcomes[-1].estimate, flight.pairs[-1][1]
    assert last.status.value == "fix" and miss(last.position, (truth.lat, truth.lon)).error_m < 3


def test_only_the_imu_lifts_the_ceiling(accompany, brief):
    low = Sending(ceiling_m=80)
    assert accompany(brief, sending=low).sent.keys() >= ticks(3, 5.5)
    without = accompany(brief, imu=False, sending=low)
    assert not without.sent
    assert without.outcomes[-1].withheld.name == "too_high"
    assert without.localizer.learned() is None


def test_the_ceiling_returns_when_the_imu_stops(accompany):
    flown = accompany(recorded(7, faults=Faults(dead_imu=True, fault_at_s=5)), sending=Sending(ceiling_m=80))
    assert 4.5 < max(flown.sent) < 5.5
    assert flown.outcomes[-1].estimate.position and not flown.outcomes[-1].inertial
    assert flown.outcomes[-1].withheld.name == "too_high"


def test_a_wrong_mount_and_a_delay_are_learned_in_flight(accompany):
    flown = accompany(recorded(30, errors=Errors(mount_error_deg=(0, 4, -3), delay_s=0.15)))
    found = flown.localizer.learned()
    assert (found.mount_yaw_deg, found.mount_pitch_deg, found.mount_roll_deg) == pytest.approx((0, 4, -3), abs=0.7)
    assert found.delay_s == pytest.approx(0.15, abs=0.02)
    assert np.median([flown.sent[t_s] for t_s in ticks(22, 29)]) < 2


@pytest.mark.parametrize("imu", [False, True])
def test_a_flag_that_says_landed_in_the_air_costs_no_fix(accompany, imu):
    flown = accompany(recorded(8, faults=Faults(landed_flag="in-air", fault_at_s=4, fault_for_s=2.5)), imu)
    assert flown.sent.keys() >= ticks(3, 7.5)
    assert [each.estimate.position.height_m for each in flown.outcomes[30:]] == pytest.approx([100] * 50, abs=5)


@pytest.mark.parametrize("frames", [-4, 2])
@pytest.mark.parametrize("imu", [False, True])
def test_stamps_that_slip_in_a_turn_give_no_false_fix(accompany, turning, imu, frames):
    pairs = list(turning.pairs)
    for index in range(40, 80):
        pairs[index] = replace(pairs[index][0], image=turning.pairs[index - frames][0].image), pairs[index][1]
    flown = accompany(SimpleNamespace(**vars(turning) | {"pairs": pairs}), imu)
    assert flown.sent.keys() >= ticks(10.5, 11)


def test_the_clock_s_epoch_and_a_barometer_in_single_precision_change_no_position(accompany, brief, summer):
    epoch_s, companion = 1.8e9, Companion(summer, CAMERA)
    frames = [replace(f, t_s=f.t_s + epoch_s, height_m=float(np.float32(f.height_m))) for f, _ in brief.pairs]
    *_, last = companion.fly(frames, imu=[rows + np.eye(7)[0] * epoch_s for rows in brief.imu])
    position = accompany(brief).outcomes[-1].estimate.position
    assert (last.estimate.position.lat, last.estimate.position.lon) == (position.lat, position.lon)


@pytest.mark.parametrize("yaw_deg", [90, 180])
def test_a_camera_that_is_mounted_a_quarter_or_half_turn_off_is_named_and_never_sent(accompany, yaw_deg):
    flown = accompany(recorded(7, errors=Errors(mount_error_deg=(yaw_deg, 0, 0))))
    assert not flown.sent
    assert flown.outcomes[-1].withheld.name == "wrong_mount"


def test_with_no_imu_a_flag_that_sticks_through_take_off_does_not_hold_the_fix_on_the_pad(accompany):
    flight = recorded(17, [(0, 0, 60), (100, 0, 60)], takeoff=True, faults=Faults(landed_flag="stuck"))
    flown = accompany(flight, imu=False, start=flight.plane.to_geodetic(0, 0))
    assert flown.outcomes[-1].estimate.position.height_m == pytest.approx(flight.pairs[-1][1].height_m, abs=3)


def test_nav_sat_fix_has_a_fix_only_once_later_matches_have_confirmed_the_first(accompany, brief, monkeypatch):
    messages = MagicMock()  # stands in for ROS, so this checks our choice of status and not the message's layout
    packages = "builtin_interfaces", "geometry_msgs", "nav_msgs", "sensor_msgs", "std_msgs"
    for name in ("cv_bridge", "transforms3d.quaternions", *(f"{package}.msg" for package in packages)):
        monkeypatch.setitem(sys.modules, name, messages)
    fix_message = runpy.run_path(f"{geoloc_ros.__path__[0]}/nodes/conversions.py")["fix_message"]
    first, *_, last = (each for each in accompany(brief).outcomes if each.estimate.position)
    assert not first.estimate.position.confirmed and first.withheld
    assert fix_message(None, first.estimate.position).status.status is messages.NavSatStatus.STATUS_NO_FIX
    assert last.estimate.position.confirmed and not last.withheld
    assert fix_message(None, last.estimate.position).status.status is messages.NavSatStatus.STATUS_FIX


def test_with_the_imu_a_flag_that_sticks_through_take_off_does_not_hold_the_fix_on_the_pad(accompany):
    flight = recorded(17, [(0, 0, 60), (100, 0, 60)], takeoff=True, faults=Faults(landed_flag="stuck"))
    position = accompany(flight, start=flight.plane.to_geodetic(0, 0)).outcomes[-1].estimate.position
    assert (position.height_m, position.above_ground_m) == pytest.approx([flight.pairs[-1][1].height_m] * 2, abs=3)


def test_images_that_come_nearly_half_a_second_late_are_found_out_within_seconds(accompany):
    flown = accompany(recorded(6, errors=Errors(delay_s=0.45)))
    assert flown.localizer.learned().delay_s == pytest.approx(0.45, abs=0.03)

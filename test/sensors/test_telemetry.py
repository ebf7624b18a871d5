import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from geoloc_ros.sensors.telemetry import (
    Telemetry,
    from_angles,
    from_enu_flu,
    from_gimbal_status,
    pressure_altitude_m,
    to_angles,
)


def ros_orientation(yaw, pitch, roll):
    return np.roll(Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).as_quat(), 1)


@given(st.floats(-89, 89), st.floats(-80, 80), st.floats(-80, 80))
def test_ros_counts_yaw_from_east_anticlockwise_and_pitch_nose_down(yaw, pitch, roll):
    assert to_angles(from_enu_flu(*ros_orientation(yaw, pitch, roll))) == pytest.approx(
        (90 - yaw, -pitch, roll), abs=1e-6
    )


@pytest.mark.parametrize(("flags", "yaw"), [(0, 130), (16, 30), (16 | 32, 130), (64, 30)])
def test_a_gimbals_yaw_counts_from_north_or_the_nose_as_its_flags_say(flags, yaw):
    assert to_angles(from_gimbal_status(from_angles(30, -60, 0), flags, 100)) == pytest.approx((yaw, 30, 0), abs=1e-6)


def test_pressure_altitude_agrees_with_the_standard_atmosphere():
    assert [pressure_altitude_m(pa) for pa in (101325, 89874.6, 54019.9)] == pytest.approx([0, 1000, 5000], abs=0.1)


def test_samples_are_interpolated_the_short_way_round():
    telemetry = Telemetry()
    telemetry.add_attitude(0.2, from_angles(20, 0, 0))
    telemetry.add_attitude(0.0, from_angles(350, 0, 0))
    for t_s, height_m, lon in ((0, 100, 179.9), (0.1, math.nan, math.nan), (0.2, 104, -179.7)):
        telemetry.add_height(t_s, height_m)
        telemetry.add_truth(t_s, 10, lon)
    assert (telemetry.attitude(0.1)[0], telemetry.height(0.1), *telemetry.truth(0.1)) == pytest.approx(
        (5, 102, 10, -179.9)
    )


def test_nothing_is_made_up_across_a_gap_or_from_a_null_quaternion():
    telemetry = Telemetry()
    for t_s in (0, 10):
        telemetry.add_attitude(t_s, from_angles(10, 0, 0))
        telemetry.add_height(t_s, 100)
    telemetry.add_attitude(5, (0, 0, 0, 0))
    assert (telemetry.attitude(5), telemetry.height(5)) == ((None, None, None), None)
    assert (telemetry.attitude(10.5)[0], telemetry.height(10.5)) == (None, 100)


def test_a_frame_at_lift_off_is_not_landed():
    telemetry = Telemetry()
    for t_s, landed in enumerate([True, True, False]):
        telemetry.add_landed(t_s, landed)
    assert [telemetry.landed(t_s) for t_s in (0.5, 1.5, 9)] == [True, False, False]


def test_in_flight_memory_stays_flat_and_a_clock_reset_starts_afresh():
    telemetry = Telemetry(keep_s=5)
    for t_s in range(1000):
        telemetry.add_height(t_s, t_s)
    assert (len(telemetry.heights), telemetry.height(998.5)) == (6, 998.5)
    telemetry.add_height(3, 50)
    assert (telemetry.height(3), telemetry.height(999)) == (50, None)

import math

import pytest

from geoloc_ros.autopilot.causes import Cause
from geoloc_ros.onboard.pairing import Pairing
from geoloc_ros.sensors.ground import Ground


def about_z(degrees):
    return math.cos(math.radians(degrees) / 2), 0, 0, math.sin(math.radians(degrees) / 2)


class Bench:
    def __init__(self, folder, gimbal=False):
        self.t = 0.0
        self.ground = Ground(folder / "state.json", None, lambda: self.t)
        self.sensors = Pairing(self.ground, gimbal, lambda: self.t)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


def test_a_frame_waits_for_attitude_and_gets_both_values_at_its_stamp(bench):
    sensors = bench.sensors
    bench.ground.hear_landed(True)
    sensors.hear_altitude(0, 400)
    bench.ground.hear_landed(False)
    sensors.hear_altitude(10.0, 500)
    sensors.hear_altitude(10.1, 504)
    sensors.hear_imu(10.0, about_z(0))  # east
    sensors.hear_image(10.025, "image")
    assert sensors.take() is None
    sensors.hear_imu(10.1, about_z(8))
    message, record = sensors.take()
    assert message == "image"
    assert (record.yaw_deg, record.pitch_deg, record.height_m) == pytest.approx((88, 0, 101), abs=0.01)


def test_only_the_newest_frame_is_worked_on(bench):
    for index in range(300):
        bench.sensors.hear_image(index / 30, index)
    for index in range(480, 501):
        bench.sensors.hear_imu(index / 50, about_z(0))
    assert bench.sensors.take()[0] == 299
    assert bench.sensors.take() is None


def test_a_camera_faster_than_the_attitude_is_not_starved(bench):
    taken = []
    for index in range(60):
        bench.sensors.hear_image(index / 30, index)
        if index % 3 == 0:
            bench.sensors.hear_imu(index / 30 - 0.04, about_z(0))
        taken.append(bench.sensors.take())
    assert sum(map(bool, taken)) == 19


@pytest.mark.parametrize("offset_s", [-1e9, -0.8, 0.8, 1e9])
def test_images_on_another_clock_are_dropped_and_named(offset_s, bench):
    for index in range(30):
        bench.t = 2e9 + index / 10
        bench.sensors.hear_imu(bench.t, about_z(0))
        bench.sensors.hear_image(bench.t + offset_s, index)
        assert bench.sensors.take() is None
        causes = bench.sensors.causes()
    assert Cause.CLOCKS_DISAGREE in causes


@pytest.mark.parametrize("per_pascal", [1, 0.01])
def test_pressure_serves_as_the_barometer_in_either_unit(per_pascal, bench):
    bench.ground.hear_landed(True)
    bench.sensors.hear_pressure(0, 101325 * per_pascal)
    bench.ground.hear_landed(False)
    bench.sensors.hear_pressure(10, 100129.4 * per_pascal)  # the standard atmosphere at 100 m
    bench.sensors.hear_imu(10, about_z(0))
    bench.sensors.hear_image(10, "image")
    assert bench.sensors.take()[1].height_m == pytest.approx(100, abs=0.1)


def test_a_gimbal_s_attitude_replaces_the_airframe_s(tmp_path):
    sensors = Bench(tmp_path, gimbal=True).sensors
    sensors.hear_imu(10, about_z(0))
    sensors.hear_image(10, "image")
    assert sensors.take() is None
    assert Cause.NO_GIMBAL in sensors.causes()
    sensors.hear_gimbal((math.cos(math.radians(30)), 0, -math.sin(math.radians(30)), 0), flags=32)  # 60° down
    record = sensors.take()[1]
    assert (record.yaw_deg, record.pitch_deg, record.roll_deg) == pytest.approx((90, 30, 0), abs=1e-6)
    assert record.airframe_deg == pytest.approx((90, 0, 0), abs=1e-6)


def test_an_instant_without_an_image_gets_only_the_readings_that_are_near_it(bench):
    bench.ground.assume_zero("altitude", 400)
    for t_s in (10.0, 10.1):
        bench.sensors.hear_altitude(t_s, 400 + 10 * t_s)
        bench.sensors.hear_imu(t_s, about_z(0))
    near, far = bench.sensors.readings(10.05), bench.sensors.readings(10.3)
    assert (near.height_m, near.yaw_deg, near.airframe_deg) == pytest.approx((100.5, 90, None))
    assert (far.height_m, far.yaw_deg) == (None, None)


def test_images_that_dds_loses_are_named(bench):
    for every, named in ((2, True), (1, False)):
        for index in range(30):
            if index % every == 0:
                bench.sensors.hear_image(index, index)
            bench.sensors.hear_camera_info()
        assert (Cause.IMAGES_LOST in bench.sensors.causes()) == named

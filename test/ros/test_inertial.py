"""The raw IMU and the pitot tube over DDS: asked for, flown on, played and recorded."""

import itertools
import signal
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from bench import PAD_M, PATIENCE_S, Bench, Listener, cruise
from mavros_msgs.msg import GimbalDeviceAttitudeStatus
from mavros_msgs.srv import MessageInterval
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import FluidPressure, Imu
from test_player import play

from geoloc_ros.flights.folder import append_samples, write_flight
from geoloc_ros.flights.open import open_flight
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.calibration import read_calibration
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.nodes.conversions import seconds, stamp_of
from geoloc_ros.nodes.inertial import imu_message
from geoloc_ros.nodes.player import SIMULATED_START_S
from geoloc_ros.resources import data_home
from geoloc_ros.sensors.samples import IMU_COLUMNS
from geoloc_ros.sim.rig import CAMERA


def test_shadow_mode_loses_no_sample_while_it_matches_and_asks_ardupilot_for_what_is_slow(built_in, winter, tmp_path):
    bench, asked, stamps = Bench(cruise(winter), CAMERA), [], []
    bench.has_receiver = True

    def interval(request, response):
        asked.append((request.message_id, request.message_rate))
        response.success = True
        return response

    def sensors(messages, frame):
        """A second's samples at 1 kHz come in one burst, as they would have piled up behind a slow frame."""
        density = 1.225 * (1 - 2.25577e-5 * (PAD_M + frame.height_m)) ** 4.25588
        bench.publishers["pitot"].publish(FluidPressure(header=messages.imu.header, fluid_pressure=density * 200.0))
        for tick in range(-999, 1) if round(bench.t_s * 10) % 10 == 0 else ():
            imu = Imu()
            imu.header.stamp = stamp_of(bench.t_s + tick / 1000)
            imu.angular_velocity.y, imu.linear_acceleration.y, imu.linear_acceleration.z = 0.002, 0.25, 9.75
            bench.publishers["raw"].publish(imu)
            stamps.append(bench.t_s + tick / 1000)

    try:
        bench.advertise("raw", Imu, "mavros/imu/data_raw", qos_profile_sensor_data)
        bench.advertise("pitot", FluidPressure, "mavros/imu/diff_pressure", qos_profile_sensor_data)
        bench.node.create_service(MessageInterval, "mavros/set_message_interval", interval)
        bench.start("localizer", map=built_in[0], state_file=tmp_path / "state", shadow=True, recordings=tmp_path / "r")
        bench.start("autopilot_bridge", shadow=True, route="gps_input")
        bench.await_active("localizer", "autopilot_bridge")
        bench.wait(lambda: all(bench.publishers[name].get_subscription_count() for name in ("raw", "pitot")))
        bench.zero_the_barometer()
        bench.fly(6, sensors)
    finally:
        bench.close()
    flight = open_flight(next((tmp_path / "r").iterdir()))
    assert flight.imu[:, 0] == pytest.approx(stamps, abs=1e-6)
    assert np.unique(flight.imu[:, 1:], axis=0).tolist() == [[0, -0.002, 0, 0, -0.25, -9.75]]
    assert [record.airspeed_m_s for record in flight.records] == pytest.approx([20] * len(flight.records), abs=0.05)
    assert len(flight.gps) >= 20
    assert set(flight.gps[:, 3]) == {1.0}
    assert (asked[0], 27 in dict(asked[:4])) == ((30, 50), False)  # the IMU comes fast enough


def test_the_player_s_imu_and_airspeed_come_back_in_a_recording(built_in, tmp_path):
    frames = [frame for _, frame in open_flight(built_in[1]).frames(range(30))]
    level = [Frame(each.t_s, each.image, 100.0, 90.0, 0.0, 0.0, airspeed_m_s=15 + each.t_s) for each in frames]
    write_flight(tmp_path / "flight", CAMERA, [(frame, None) for frame in level])
    rows = np.array([(frames[0].t_s + tick / 400, 0.01, 0.02, 0.03, 0.1, 0.2, -9.8) for tick in range(1, 1160)])
    append_samples(tmp_path / "flight/imu.csv", IMU_COLUMNS, rows)
    listener = Listener()
    try:
        raw = listener.collect(Imu, "mavros/imu/data_raw")
        recordings = tmp_path / "recordings"
        listener.start("localizer", map=built_in[0], state_file=tmp_path / "state", shadow=True, recordings=recordings)
        listener.await_active("localizer")
        listener.start("player", flight=tmp_path / "flight")
        listener.wait(lambda: listener.processes["player"].poll() == 0)
        listener.catch_up()
    finally:
        listener.close()
    rows[:, 0] += SIMULATED_START_S - frames[0].t_s
    rate, force = raw[-1].angular_velocity, raw[-1].linear_acceleration
    assert (rate.x, rate.y, rate.z, force.x, force.y, force.z) == (0.01, -0.02, -0.03, 0.1, -0.2, 9.8)  # REP 103
    assert seconds(raw[-1].header.stamp) <= rows[-1, 0] + 1e-6
    flight = open_flight(next(recordings.iterdir()))
    assert flight.imu == pytest.approx(rows, abs=1e-6)
    airspeeds = [15 + record.t_s - SIMULATED_START_S + frames[0].t_s for record in flight.records]
    assert [record.airspeed_m_s for record in flight.records] == pytest.approx(airspeeds, abs=0.01)
    assert len(airspeeds) >= 14


TINY = Camera.from_field_of_view(64, 48, 70)


@pytest.fixture
def bench():
    """An aircraft that hangs still at 900 m, where `DeadReckoner` begins."""
    frame, truth = Frame(0, np.zeros((48, 64, 3), np.uint8), 900.0, 0.0, 0.0, 0.0), SimpleNamespace(lat=0.0, lon=8.0)
    bench = Bench(itertools.repeat((frame, truth)), TINY)
    bench.advertise("raw", Imu, "mavros/imu/data_raw", 100)
    yield bench
    bench.close()


def publish_imu(bench, rate_hz):
    for before_s in np.arange(round(rate_hz / 10))[::-1] / rate_hz:
        bench.publishers["raw"].publish(imu_message((bench.t_s - before_s, 0, 0, 0, 0, 0, -9.8)))


def test_a_dead_camera_is_bridged_and_what_was_learned_is_saved_in_flight_and_at_the_end(bench, built_in, tmp_path):
    def flying(late_s=0.0, **missing):
        def fault(messages, frame):
            publish_imu(bench, 100)
            messages.image.header.stamp = stamp_of(bench.t_s - late_s)
            vars(messages).update(missing)

        return fault

    script = Path(__file__).with_name("dead_reckoner.py")
    bench.start("localizer", script, map=built_in[0], state_file=tmp_path / "state", lever_arm_m="[0.25,0.0,0.1]")
    bench.start("autopilot_bridge")
    bench.await_active("localizer", "autopilot_bridge")
    bench.wait(lambda: bench.publishers["raw"].get_subscription_count() == 2)
    (folder := data_home() / "learned").parent.mkdir()
    folder.touch()
    bench.zero_the_barometer()
    bench.recovers(within_s=20, fault=flying())
    first = len(bench.frames)
    assert {"no_images", "disk_full"} <= bench.fly(29, flying(image=None))[1]
    folder.unlink()
    assert "localizer_silent" not in bench.fly(30, flying(late_s=0.3))[1]
    assert [message.fix_type for message in bench.frames[first:]] == [3] * (len(bench.frames) - first)
    assert len(bench.frames) - first >= 585
    assert np.all(np.diff([seconds(fix.header.stamp) for fix in bench.fixes]) > 0)
    assert bench.named["localizer"].keys() == {"status", "sigma_m", "learned_calibration"}
    path = Path(bench.named["localizer"]["learned_calibration"])
    assert (path.parent, (in_flight := read_calibration(path)).delay_s) == (folder / "localizer", 0.25)
    bench.fly(1, flying())
    bench.processes["localizer"].send_signal(signal.SIGINT)
    assert bench.processes.pop("localizer").wait(PATIENCE_S) == 0
    assert read_calibration(path).readout_s > in_flight.readout_s


def test_the_bridge_asks_for_less_when_denied_and_again_after_a_reset_and_for_a_gimbal_that_is_listened_to(bench):
    rates = {105: 10}

    def interval(request, response):
        response.success = request.message_rate <= 50
        if response.success:
            rates[request.message_id] = request.message_rate
        return response

    def streaming(messages, frame):
        publish_imu(bench, rates[105])

    bench.node.create_service(MessageInterval, "mavros/set_message_interval", interval)
    bench.start("autopilot_bridge")
    bench.await_active("autopilot_bridge")
    bench.wait(bench.publishers["raw"].get_subscription_count)
    bench.fly(8, streaming)
    assert (rates[105], 285 in rates) == (50, False)
    rates[105] = 10
    bench.collect(GimbalDeviceAttitudeStatus, "mavros/gimbal_control/device/attitude_status")
    bench.fly(8, streaming)
    assert (rates[105], 285 in rates) == (50, True)


@pytest.mark.parametrize("gimbal", [True, False])
def test_the_player_s_gimbal_comes_back_in_a_recording_or_else_stands_for_the_airframe(gimbal, built_in, tmp_path):
    image = np.zeros((48, 64), np.uint8)
    frames = [Frame(tick / 10, image, 100.0, 70.0, 30.0, 1.0, airframe_deg=(60, -5, 4)) for tick in range(15)]
    write_flight(tmp_path / "flight", TINY, [(frame, None) for frame in frames])
    rows = np.array([(tick / 100, 0, 0, 0, 0, 0, -9.8) for tick in range(141)])
    append_samples(tmp_path / "flight/imu.csv", IMU_COLUMNS, rows)
    play(built_in[0], tmp_path / "flight", tmp_path, shadow=True, recordings=tmp_path / "recordings", gimbal=gimbal)
    flight = open_flight(next((tmp_path / "recordings").iterdir()))
    assert flight.records[-1].angles_deg == pytest.approx((70, 30, 1))
    assert (flight.records[-1].airframe_deg, len(flight.imu)) == (((60, -5, 4), 141) if gimbal else (None, 0))

"""The raw IMU and the pitot tube over DDS: from the player, and into shadow mode's recording."""

import numpy as np
import pytest
from bench import PAD_M, Bench, Listener, cruise
from mavros_msgs.srv import MessageInterval
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import FluidPressure, Imu

from geoloc_ros.flights.folder import append_samples, write_flight
from geoloc_ros.flights.open import open_flight
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.nodes.conversions import seconds, stamp_of
from geoloc_ros.nodes.player import SIMULATED_START_S
from geoloc_ros.sensors.samples import IMU_COLUMNS
from geoloc_ros.sim.rig import CAMERA


def test_shadow_mode_loses_no_sample_while_it_matches_and_asks_ardupilot_for_them(built_in, winter, tmp_path):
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
    assert asked[0] == (27, 100)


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

"""The IMU, airspeed and the receiver's samples, from each kind of recording."""

import struct
from dataclasses import replace

import numpy as np
import pytest
from pymavlink.dialects.v20 import common as mavlink

from benchmarks.recordings import EPOCH_S, LEAD_S, LOG_WRITERS, bag_messages, write_bag, write_video
from geoloc_ros.errors import InputError
from geoloc_ros.flights.folder import append_samples, write_flight
from geoloc_ros.flights.logs import read_log
from geoloc_ros.flights.open import open_flight
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.sensors.samples import IMU_COLUMNS

KINDS = ["mcap", "ros1", ".ulg", ".bin", ".log", ".tlog"]
# The turn of `items`, near enough, at 100 Hz.
IMU = np.array([(tick / 100, 0.012, -0.025, 0.17, 1.6, 0.2 + tick / 1000, -9.6) for tick in range(391)])


@pytest.fixture(scope="module")
def record(tmp_path_factory, camera, items):
    video = write_video(tmp_path_factory.mktemp("video") / "a.mp4", items)

    def opened(kind, imu=(), airspeed_m_s=None):
        folder = tmp_path_factory.mktemp("recording")
        flown = [(replace(frame, airspeed_m_s=airspeed_m_s), place) for frame, place in items]
        if kind in LOG_WRITERS:
            log = LOG_WRITERS[kind](folder / f"a{kind}", flown, imu)
            return open_flight(video, FlightOptions(log=log, fov_deg=90, time_offset_s=LEAD_S))
        return open_flight(write_bag(folder / "bag", bag_messages(camera, flown, imu=imu), kind))

    return opened


@pytest.mark.parametrize("kind", KINDS)
def test_a_recording_gives_its_imu_airspeed_and_receiver(record, items, kind):
    flight = record(kind, IMU, 21.0)
    first_s = flight.records[0].t_s
    assert not flight.notes
    assert flight.imu[:, 0] - first_s == pytest.approx(IMU[:, 0], abs=1e-4)
    assert flight.imu[:, 1:] == pytest.approx(IMU[:, 1:], abs=0.005 if kind == ".tlog" else 1e-5)
    assert [each.airspeed_m_s for each in flight.records] == pytest.approx([21] * 40, abs=0.01)
    assert flight.gps[-1, 0] - first_s == pytest.approx(3.9, abs=1e-3)
    assert flight.gps[-1, 1:3] == pytest.approx(items[-1][1], abs=2e-7)
    assert flight.gps[-1, 3:6] == pytest.approx((1.25, 3, -4), abs=1e-3)
    assert flight.gps[-1, 6] == pytest.approx(-2.5 if kind in (".ulg", ".bin", ".log") else np.nan, nan_ok=True)
    assert np.array(list(flight.true_velocities.values())) == pytest.approx(np.tile((3, -4, -2.5), (40, 1)), abs=1e-3)


@pytest.mark.parametrize("kind", KINDS)
def test_with_no_pitot_tube_there_is_no_airspeed_whatever_the_autopilot_makes_up(record, kind):
    flight = record(kind)
    assert ({each.airspeed_m_s for each in flight.records}, len(flight.imu), flight.notes) == ({None}, 0, [])


@pytest.mark.parametrize("kind", ["mcap", ".ulg", ".bin", ".tlog"])
@pytest.mark.parametrize(
    ("imu", "cause"), [(IMU * (1, 1, -1, -1, 1, -1, -1), "forward-left-up"), (IMU[::4], "comes at 25 Hz")]
)
def test_a_recording_with_a_bad_imu_opens_without_it(record, assert_holds, kind, imu, cause):
    assert_holds(flight := record(kind, imu))
    assert (len(flight.imu), len(flight.notes)) == (0, 1)
    assert flight.notes[0].startswith("The IMU is left out")
    assert cause in flight.notes[0]


def test_a_bag_with_two_imus_opens_and_takes_the_one_that_is_named(tmp_path, camera, items):
    messages = list(bag_messages(camera, items, imu=IMU))
    raw = [message for message in messages if message[0].endswith("data_raw")]
    others = [(topic, *message[1:]) for topic in ("/a/imu", "/b/imu") for message in raw]
    assert len(open_flight(write_bag(tmp_path / "a", messages + others)).imu) == len(IMU)
    bag = write_bag(tmp_path / "b", [message for message in messages if not message[0].endswith("data_raw")] + others)
    assert open_flight(bag).notes == ["The IMU is left out, as it could be /a/imu or /b/imu. Choose with --topic."]
    assert len(open_flight(bag, FlightOptions(topic=["/b/imu"])).imu) == len(IMU)


def test_a_fix_that_is_stamped_on_another_clock_takes_its_time_of_arrival(tmp_path, camera, items):
    wrong = {"header": {"stamp": {"sec": 2_000_000_000}}}
    messages = [(*each[:3], each[3] | wrong) if "/raw/" in each[0] else each for each in bag_messages(camera, items)]
    gps = open_flight(write_bag(tmp_path / "bag", messages)).gps
    assert gps[-1, [0, 4, 5]] == pytest.approx((EPOCH_S + LEAD_S + 3.9, 3, -4), abs=1e-3)


def test_ardupilot_s_change_of_static_pressure_is_not_taken_for_airspeed(tmp_path, camera, items):
    hectopascals = {"static_pressure": {"fluid_pressure": 960.0}, "diff_pressure": {"fluid_pressure": 12.0}}
    messages = [(*each[:3], hectopascals.get(each[0].split("/")[-1], each[3])) for each in bag_messages(camera, items)]
    assert {each.airspeed_m_s for each in open_flight(write_bag(tmp_path / "bag", messages)).records} == {None}


@pytest.mark.parametrize(("static", "airspeed_m_s"), [(101325, 20), (1013.25, None)])
def test_highres_imu_gives_the_imu_and_px4_s_pitot_tube(tmp_path, static, airspeed_m_s):
    link = mavlink.MAVLink(None, 1, 1)
    messages = [
        link.altitude_encode(0, 0, 0, 0, 0, 0, 0),
        link.highres_imu_encode(9_000_000, 1, 2, -9, 0.25, 0.5, 0.75, 0, 0, 0, static, 245, 0, 20, 0x1FFF),
    ]
    (tmp_path / "a.tlog").write_bytes(b"".join(struct.pack(">Q", EPOCH_S * 10**6) + m.pack(link) for m in messages))
    sensors = read_log(tmp_path / "a.tlog")
    assert list(sensors.imu) == [0, 0.25, 0.5, 0.75, 1, 2, -9]
    assert sensors.pitot.airspeed_m_s(0, 0) == (airspeed_m_s and pytest.approx(airspeed_m_s))


def test_a_real_ulog_gives_an_imu_at_rest_that_passes(data, tmp_path, items):
    options = FlightOptions(log=data / "files/ulog/sample_log_small.ulg", fov_deg=90, time_offset_s=1)
    flight = open_flight(write_video(tmp_path / "a.mp4", items), options)
    assert (len(flight.imu), len(flight.gps), flight.notes) == (1298, 32, [])  # as ulog_info counts them
    assert np.median(flight.imu[:, 1:], axis=0) == pytest.approx((0, 0, 0, 0, 0, -9.8), abs=0.25)
    assert np.median(flight.gps[:, 3:], axis=0) == pytest.approx((2.8, 0, 0, 0), abs=0.1)


@pytest.fixture
def folder_with(tmp_path, camera, items):
    def written(imu):
        write_flight(tmp_path, camera, items)
        append_samples(tmp_path / "imu.csv", IMU_COLUMNS, imu)
        return tmp_path

    return written


def test_a_folder_gives_its_imu(folder_with):
    flight = open_flight(folder_with(IMU))
    assert (flight.imu == pytest.approx(IMU), flight.notes) == (True, [])


def test_a_fault_in_a_folder_is_one_line_that_says_how_to_mend_it(folder_with):
    line = r"imu\.csv reads 0\.99\d+ .* probably in g\. Multiply ax, ay and az by 9\.80665\. Or remove the file\.$"
    with pytest.raises(InputError, match=line):
        open_flight(folder_with(IMU / (1, 1, 1, 1, 9.8, 9.8, 9.8)))


def test_a_slow_imu_with_a_gap_is_kept_with_one_note(folder_with):
    flight = open_flight(folder_with(np.delete(IMU[::5], slice(21, 40), axis=0)))
    assert len(flight.imu) == 60
    assert flight.notes == [
        "imu.csv comes at 20 Hz from 0.0 to 3.9 s, where 40 Hz or more is needed, and has a gap from 1.0 to 2.0 s."
    ]


def test_an_imu_csv_with_no_rows_is_noted(folder_with):
    ((folder := folder_with(IMU)) / "imu.csv").write_text("t_s,gx,gy,gz,ax,ay,az\n")
    assert "holds no samples" in open_flight(folder).notes[0]


def on_a_gimbal(items):
    """The camera holds 30° of pitch and no roll, while the airframe turns as in `items`."""
    return [
        (replace(each, pitch_deg=30.0, roll_deg=0.0, airframe_deg=(each.yaw_deg, each.pitch_deg, each.roll_deg)), place)
        for each, place in items
    ]


def test_a_folder_keeps_the_airframe_s_angles_and_a_row_without_them_is_still_a_gimbal_s(tmp_path, camera, items):
    frames = on_a_gimbal(items)
    write_flight(tmp_path, camera, [(replace(frames[0][0], airframe_deg=None), None), *frames[1:]])
    flight = open_flight(tmp_path)
    first, second = (frame for _, frame in flight.frames([0, 1]))
    assert (flight.gimbal, second.pitch_deg, second.airframe_deg) == (True, 30, (341, 11.875, -5.75))
    assert np.isnan(first.airframe_deg).all()


def test_a_folder_with_no_gimbal_has_no_airframe_columns_and_one_with_only_some_is_refused(folder_with):
    table = folder_with(IMU) / "frames.csv"
    assert "airframe" not in table.read_text()
    assert {record.airframe_deg for record in open_flight(table).records} == {None}
    head, *rows = table.read_text().splitlines()
    table.write_text("\n".join([f"{head},airframe_yaw_deg", *(f"{row},10" for row in rows)]))
    with pytest.raises(InputError, match="Give all three"):
        open_flight(table)


@pytest.mark.parametrize("gimbal", [False, True])
def test_an_airframe_s_imu_is_used_under_a_gimbal_only_with_the_airframe_s_angles(tmp_path, camera, items, gimbal):
    t_s = np.arange(0, 30, 0.01)
    imu = np.column_stack([t_s, 0.3 * np.cos(t_s), 0 * t_s, 0 * t_s, 0 * t_s, 0 * t_s, 0 * t_s - 9.8])
    rolling = [replace(items[0][0], t_s=t, pitch_deg=0.0, roll_deg=np.degrees(0.3 * np.sin(t))) for t in t_s[::50]]
    frames = on_a_gimbal([(frame, None) for frame in rolling])

    def opened(frames, imu):
        write_flight(tmp_path, camera, frames)
        append_samples(tmp_path / "imu.csv", IMU_COLUMNS, imu)
        return open_flight(tmp_path, FlightOptions(gimbal=gimbal))

    flight = opened(frames, imu)
    assert (len(flight.imu), flight.notes) == (3000, [])
    with pytest.raises(InputError, match="gx is reversed"):
        opened(frames, imu * (1, -1, 1, 1, 1, 1, 1))
    flight = opened([(replace(frame, airframe_deg=None), None) for frame, _ in frames], imu)
    assert (len(flight.imu), "is left out" in flight.notes[0], "airframe_yaw_deg" in flight.notes[0]) == (0, True, True)


def test_a_bag_with_a_gimbal_gives_the_airframe_s_angles_beside_the_camera_s(tmp_path, camera, items):
    bag = write_bag(tmp_path / "bag", bag_messages(camera, items, imu=IMU))
    assert {record.airframe_deg for record in open_flight(bag).records} == {None}
    flight = open_flight(bag, FlightOptions(gimbal=True))
    assert flight.records[1].airframe_deg == pytest.approx((341, 11.875, -5.75))
    assert len(flight.imu) == len(IMU)


def test_a_log_with_a_gimbal_s_status_gives_both_sets_of_angles(tmp_path, items):
    link, log = mavlink.MAVLink(None, 1, 1), LOG_WRITERS[".tlog"](tmp_path / "a.tlog", items, IMU)
    down_60 = np.cos(np.pi / 6), 0, -np.sin(np.pi / 6), 0
    status = link.gimbal_device_attitude_status_encode(0, 0, 0, 32, down_60, 0, 0, 0, 0).pack(link)
    (first_us,) = struct.unpack_from(">Q", log.read_bytes())
    with log.open("ab") as file:
        file.writelines(struct.pack(">Q", first_us + round((LEAD_S + each.t_s) * 1e6)) + status for each, _ in items)
    options = FlightOptions(log=log, fov_deg=90, time_offset_s=LEAD_S, gimbal=True)
    flight = open_flight(write_video(tmp_path / "a.mp4", items), options)
    assert flight.records[1].angles_deg == pytest.approx((341, 30, 0), abs=0.01)
    assert flight.records[1].airframe_deg == pytest.approx((341, 11.875, -5.75), abs=0.01)
    assert len(flight.imu) == len(IMU)

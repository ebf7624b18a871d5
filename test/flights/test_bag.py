import shutil
import sqlite3
from contextlib import closing, suppress
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.recordings import EPOCH_S, FIELD_M, GPS_DRIFT_M, bag_messages, write_bag
from geoloc_ros.errors import InputError
from geoloc_ros.flights.bag_messages import to_image
from geoloc_ros.flights.open import open_flight
from geoloc_ros.flights.options import FlightOptions


@pytest.fixture(scope="module")
def messages(camera, items):
    return list(bag_messages(camera, items))


def without(messages, *ends):
    return [message for message in messages if not message[0].endswith(ends)]


def storage_file(bag):
    return bag if bag.is_file() else next(file for file in bag.iterdir() if file.name != "metadata.yaml")


@pytest.mark.parametrize(
    ("storage", "compression", "jpeg"),
    [("mcap", None, False), ("mcap", "message", True), ("sqlite3", "file", True), ("ros1", "lz4", False)],
)
def test_a_bag_gives_the_flight(tmp_path, camera, items, assert_holds, storage, compression, jpeg):
    flight = open_flight(write_bag(tmp_path / "bag", bag_messages(camera, items, jpeg), storage, compression))
    assert_holds(flight)
    assert (flight.camera, flight.notes) == (camera, [])
    assert [round(frame.image[..., 0].mean() / 6) for _, frame in flight.frames([3, 30])] == [3, 30]


@pytest.mark.parametrize(
    ("storage", "compression"),
    [("mcap", None), ("mcap", "storage"), ("sqlite3", None), ("ros1", None), ("ros1", "lz4")],
)
def test_a_cut_bag_gives_the_frames_it_holds_and_says_where_it_ends(
    tmp_path, messages, assert_holds, storage, compression
):
    bag = write_bag(tmp_path / "bag", messages, storage, compression)
    whole = storage_file(bag).read_bytes()
    storage_file(bag).write_bytes(whole[: len(whole) * 3 // 4])
    flight = open_flight(bag)
    count = len(flight.records)
    assert (20 if compression else 27) <= count < 40
    assert_holds(flight, count)
    assert f"is cut short or damaged. Its {count} frames end {(count - 1) / 10:.1f} s after" in flight.notes[0]


@pytest.mark.parametrize("storage", ["mcap", "sqlite3"])
def test_split_files_with_no_metadata_are_read_in_order(tmp_path, messages, assert_holds, storage):
    (folder := tmp_path / "flight #1").mkdir()
    for part, some in ((2, messages[:150]), (10, messages[150:])):
        file = storage_file(write_bag(tmp_path / f"part{part}", some, storage))
        file.rename(folder / f"bag_{part}{file.suffix}")
    assert_holds(flight := open_flight(folder))
    assert not flight.notes


def test_messages_left_in_sqlites_write_ahead_log_are_read(tmp_path, messages, assert_holds):
    file = storage_file(write_bag(tmp_path / "bag", messages, "sqlite3"))
    with closing(sqlite3.connect(file, isolation_level=None)) as recorder:
        rows = recorder.execute("SELECT * FROM messages WHERE id > 150").fetchall()
        recorder.executescript("DELETE FROM messages WHERE id > 150; PRAGMA journal_mode = WAL; BEGIN")
        recorder.executemany("INSERT INTO messages VALUES (?, ?, ?, ?)", rows)
        recorder.execute("COMMIT")
        shutil.copytree(file.parent, tmp_path / "killed", ignore=shutil.ignore_patterns("*.yaml", "*-shm"))
    assert_holds(open_flight(tmp_path / "killed"))


def test_pressure_serves_where_there_is_no_altitude(tmp_path, messages, assert_holds):
    assert_holds(open_flight(write_bag(tmp_path / "a", without(messages, "altitude"))))
    flight = open_flight(write_bag(tmp_path / "b", without(messages, "altitude", "extended_state")))
    assert_holds(flight)
    assert "taken to start on the ground" in flight.notes[0]


def test_a_bag_begun_in_the_air_never_takes_its_zero_there(tmp_path, messages, assert_holds):
    airborne = [message for message in messages if message[2] > EPOCH_S + 10]
    flight = open_flight(write_bag(tmp_path / "a", airborne))
    assert flight.records[0].height_m == pytest.approx(100 + GPS_DRIFT_M)
    assert "autopilot's first height" in flight.notes[0]
    bag = write_bag(tmp_path / "b", without(airborne, "altitude"))
    with pytest.raises(InputError, match=r"No take-off is recorded.*--height-m"):
        open_flight(bag)
    assert_holds(open_flight(bag, FlightOptions(height_m=100)))


def test_the_zero_is_that_of_this_flights_take_off_not_an_earlier_ones(tmp_path, messages, assert_holds):
    earlier = [
        (topic, kind, t_s - 600, fields | {"monotonic": FIELD_M - 30})
        for topic, kind, t_s, fields in messages
        if topic.endswith(("altitude", "extended_state"))
    ]
    assert_holds(open_flight(write_bag(tmp_path / "bag", earlier + messages)))


def test_gps_changes_nothing_but_the_truth(tmp_path, messages):
    blind = [
        (topic, kind, t_s, fields | {"relative": -FIELD_M})
        for topic, kind, t_s, fields in without(messages, "global", "fix")
    ]
    with_gps, with_none = (open_flight(write_bag(tmp_path / name, m)) for name, m in (("a", messages), ("b", blind)))
    assert with_gps.records == with_none.records
    assert (len(with_gps.truth), len(with_none.truth)) == (40, 0)


def test_two_cameras_need_a_choice_and_never_share_a_calibration(tmp_path, messages, assert_holds):
    front = [("/front/image_raw", *message[1:]) for message in messages if message[0] == "/camera/image_raw"]
    bag = write_bag(tmp_path / "bag", messages + front)
    with pytest.raises(InputError, match=r"/camera/image_raw, /front/image_raw\. Choose with --topic"):
        open_flight(bag)
    assert_holds(open_flight(bag, FlightOptions(topic=["camera/image_raw"])))
    with pytest.raises(InputError, match="no CameraInfo for /front/image_raw"):
        open_flight(bag, FlightOptions(topic=["/front/image_raw"]))
    with pytest.raises(InputError, match="no usable topic /back"):
        open_flight(bag, FlightOptions(topic=["/back"]))


def test_a_stabilised_camera_takes_only_the_airframes_heading(tmp_path, messages):
    flight = open_flight(write_bag(tmp_path / "bag", messages), FlightOptions(gimbal=True))
    assert (round(flight.records[1].yaw_deg), flight.records[1].pitch_deg, flight.gimbal) == (341, None, True)


def test_missing_sensors_and_clashing_clocks_are_named(tmp_path, messages):
    assert "No attitude" in open_flight(write_bag(tmp_path / "a", without(messages, "imu/data"))).notes[0]
    with pytest.raises(InputError, match="No barometric height"):
        open_flight(write_bag(tmp_path / "b", without(messages, "altitude", "pressure")))
    since_boot = [(topic, kind, t_s - EPOCH_S * ("camera" in topic), fields) for topic, kind, t_s, fields in messages]
    with pytest.raises(InputError, match="one clock"):
        open_flight(write_bag(tmp_path / "c", since_boot))


def test_a_real_bag_with_no_definitions_is_read(data):
    flight = open_flight(data / "files/rosbag2", FlightOptions(fov_deg=70, height_m=50))
    assert [frame.image.shape[1] for _, frame in flight.frames()] == [flight.camera.width] * 3


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("rgb8", [[200, 100, 50]]),
        ("bgra8", [[50, 100, 200, 255]]),
        ("bayer_rggb8", [[200, 100], [100, 50]]),
        ("bayer_bggr8", [[50, 100], [100, 200]]),
        ("bayer_gbrg8", [[100, 50], [200, 100]]),
        ("bayer_grbg8", [[100, 200], [50, 100]]),
        ("yuv422", [[91, 123, 175, 123]]),
        ("yuv422_yuy2", [[123, 91, 123, 175]]),
    ],
)
def test_raw_encodings_with_padded_rows_give_the_same_orange(encoding, rows):
    pixels = np.tile(np.uint8(rows), (8 // len(rows), 4 if encoding.startswith(("bayer", "yuv")) else 8))
    padded = np.pad(pixels, ((0, 0), (0, 4)))
    message = SimpleNamespace(encoding=encoding, width=8, height=8, step=padded.shape[1], data=padded.ravel())
    assert (to_image(message)[4, 4]).astype(int) == pytest.approx([200, 100, 50], abs=2)


@pytest.fixture(scope="module", params=["mcap", "sqlite3", "ros1"])
def small_bag(request, tmp_path_factory, camera, items):
    file = storage_file(
        write_bag(tmp_path_factory.mktemp("bags") / "bag", bag_messages(camera, items[:3], True), request.param)
    )
    return file, file.read_bytes()


@settings(max_examples=25)
@given(st.floats(0, 1), st.floats(0, 1), st.binary(max_size=8))
def test_any_damage_gives_frames_or_a_message(small_bag, kept, at, noise):
    file, whole = small_bag
    at = int(at * len(whole))
    file.write_bytes((whole[:at] + noise + whole[at + len(noise) :])[: int(2 * kept * len(whole))])
    with suppress(InputError):
        assert 1 <= len(list(open_flight(file).frames())) <= 3

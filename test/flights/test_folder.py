import contextlib
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoloc_ros.errors import InputError
from geoloc_ros.flights.folder import append_samples, write_flight
from geoloc_ros.flights.images import decode_ahead, decode_image, encode_image
from geoloc_ros.flights.open import open_flight
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.sensors.samples import GPS_COLUMNS, IMU_COLUMNS
from geoloc_ros.tables import NumberTable, Table


@pytest.fixture
def folder(tmp_path, camera, items):
    write_flight(tmp_path, camera, items)
    return tmp_path


def european(text):
    return re.sub(r"(?<=\d)\.(?=\d)", ",", text.replace(",", ";"))


SAVED = {
    "clean": lambda text: text,
    "semicolons and decimal commas": european,
    "byte-order mark and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "capitals": lambda text: text.split("\n")[0].upper() + text[text.index("\n") :],
    "units in brackets": lambda text: text.replace("height_m", "Height (m)").replace("yaw_deg", "Yaw [deg]"),
    "title rows": lambda text: 'Flight 7, "north field"\n\n' + text,
    "sep line": lambda text: "sep=;\n" + european(text),
    "empty rows": lambda text: text.replace("\n", "\n,,,,,\n\n"),
    "tabs": lambda text: text.replace(",", "\t"),
    "quoted decimal commas": lambda text: re.sub(r"(-?\d+)\.(\d+)", r'"\1,\2"', text),
    "spaces": lambda text: text.replace(",", " , "),
    "extra columns": lambda text: text.replace("\n", ",vn,\n"),
    "backslashes": lambda text: text.replace("/", "\\"),
    "a row of totals": lambda text: text + "Total,78,41\n",
    "units in cells": lambda text: re.sub(r"(,10\d\.\d+)(,[\d.]+)", r"\1 m\2°", text),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("saved", SAVED)
def test_tables_as_spreadsheets_save_them_give_the_same_flight(folder, saved, assert_holds):
    for name in ("frames.csv", "truth.csv"):
        (folder / name).write_bytes(SAVED[saved]((folder / name).read_text()).encode())
    assert_holds(flight := open_flight(folder))
    assert not flight.notes


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ('a.jpg,0.5,"1,200",0,0,0', "line 2: height_m '1,200' could be 1.200 or 1200"),
        ("a.jpg,0,5,100,5,0,0,0", "line 2: more cells than columns"),
        ("a.jpg,0,tall,0,0,0", "line 2: height_m 'tall' is not a number"),
        ("a.jpg,,100,0,0,0", "line 2: t_s is empty"),
        ("a.jpg,0,100,0,0,0", "No image listed"),
    ],
)
def test_a_faulty_row_is_named(folder, row, message):
    (folder / "frames.csv").write_text(f"file,t_s,height_m,yaw_deg,pitch_deg,roll_deg\n{row}\n")
    with pytest.raises(InputError, match=message):
        open_flight(folder)


@pytest.mark.parametrize(("column", "renamed"), [("height_m", "altitude"), ("yaw_deg", "yaw_rad")])
def test_a_misnamed_column_is_not_taken_for_unknown(folder, column, renamed):
    (folder / "frames.csv").write_text((folder / "frames.csv").read_text().replace(column, renamed))
    with pytest.raises(InputError, match=f"no (column )?{column}"):
        open_flight(folder)


def test_a_bad_frame_costs_that_frame_only(folder):
    (folder / "frames/000000.jpg").unlink()
    (folder / "frames/000002.jpg").write_text("not a picture")
    (cut := folder / "frames/000004.jpg").write_bytes(cut.read_bytes()[:-600])
    assert [i for i, (_, frame) in enumerate(open_flight(folder).frames()) if frame.image is None] == [0, 2, 4]


def test_a_flight_of_the_wrong_size_or_with_no_camera_gets_one_line(folder, camera, items):
    write_flight(folder, replace(camera, width=192, height=128), items)
    with pytest.raises(InputError, match=r"are 96×64, but the camera's calibration is for 192×128"):
        open_flight(folder)
    (folder / "camera.yaml").unlink()
    with pytest.raises(InputError, match=r"no camera file .*--fov-deg"):
        open_flight(folder)
    assert open_flight(folder, FlightOptions(fov_deg=90)).camera.fx == pytest.approx(48)


def test_a_recording_is_a_flight_after_every_frame(tmp_path, camera, items, assert_holds):
    def recording():
        yield from items[:3]
        assert_holds(open_flight(tmp_path), 3)

    assert len(write_flight(tmp_path, camera, recording())) == 3


def test_a_row_cut_short_is_left_out(folder, assert_holds):
    text = (folder / "frames.csv").read_text()
    (folder / "frames.csv").write_text(text[: text.index("109.7500") + 2])
    assert_holds(flight := open_flight(folder), 39)
    assert "cut short in line 41" in flight.notes[0]


def test_unknowns_and_landed_survive_writing_and_old_truth_does_not(folder, camera, items):
    frame = replace(items[0][0], yaw_deg=None, pitch_deg=float("nan"), landed=True)
    write_flight(folder, camera, [(frame, None), (items[1][0], None)], ".png")
    flight = open_flight(folder)
    assert [(r.yaw_deg, r.pitch_deg, r.landed) for r in flight.records] == [(None, None, True), (341, 11.875, False)]
    assert np.array_equal(next(flight.frames())[1].image, frame.image)
    assert not flight.truth


@pytest.mark.parametrize("width", [64, 6400])
def test_images_decoded_ahead_come_in_order(camera, width):
    assert list(decode_ahead(str, range(9), replace(camera, width=width, height=width))) == list("012345678")


def test_twelve_bits_in_sixteen_are_not_left_dark():
    assert decode_image(encode_image(np.array([[0, 4095]], np.uint16), ".png")).tolist() == [[0, 255]]


def test_tables_past_the_limits_are_refused(folder):
    (folder / "frames.csv").write_text("file,t_s,height_m\n" + "a,0,0\n" * 600_000)
    with pytest.raises(InputError, match="limit of 500,000 rows"):
        open_flight(folder)
    with (folder / "frames.csv").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(InputError, match="limit of 100 MB"):
        open_flight(folder)


@given(st.lists(st.floats(-1e7, 1e7), min_size=1, max_size=5), st.sampled_from([",.", ".,", " ,", "'."]))
def test_grouped_numbers_are_read_in_any_locale(tmp_path_factory, numbers, marks):
    path = tmp_path_factory.getbasetemp() / "numbers.csv"
    cells = [f"{number:,.2f}".translate(str.maketrans(",.", marks)) for number in numbers]
    path.write_text("file;x\n" + "".join(f"a.jpg;{cell}\n" for cell in cells))
    assert Table(path, ["file", "x"]).numbers("x") == [round(number, 2) for number in numbers]


@given(st.text(',;."\n\r -e01\0x', max_size=40))
def test_any_table_gives_numbers_or_a_message(tmp_path_factory, body):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text("x,y\n" + body)
    with contextlib.suppress(InputError):
        assert all(number is None or np.isfinite(number) for number in Table(path, ["x", "y"]).numbers("y"))


def test_columns_that_are_first_needed_in_flight_are_kept(folder, camera, items):
    (first, place), (second, _), (third, _) = items[:3]
    later = [(replace(second, airspeed_m_s=17.5), (*place, 1.5, -2, 0)), (replace(third, landed=True, zoom=2), place)]
    names = write_flight(folder, camera, [(first, place), *later])
    flight = open_flight(folder)
    assert [(r.landed, r.airspeed_m_s, r.zoom) for r in flight.records] == [(0, None, 1), (0, 17.5, 1), (1, None, 2)]
    assert flight.true_velocities == {names[1]: (1.5, -2, 0)}
    assert len(flight.truth) == 3


def test_a_new_flight_keeps_none_of_the_old_one_s_samples(folder, camera, items):
    append_samples(folder / "imu.csv", IMU_COLUMNS, np.ones((3, 7)))
    append_samples(folder / "gps.csv", GPS_COLUMNS, np.ones((3, 7)))
    write_flight(folder, camera, items)
    assert sorted(path.name for path in folder.glob("*.*")) == ["camera.yaml", "frames.csv", "truth.csv"]
    assert (folder / "frames.csv").read_text().startswith("file,t_s,height_m,yaw_deg,pitch_deg,roll_deg\n")


def test_a_receiver_s_rows_come_in_order_without_those_that_hold_no_fix(folder):
    (folder / "gps.csv").write_text("t_s,lat,lon,sigma_m\n2,47.5,8.5,\n1,47.4,8.4,1.5\n3,,,\n4,0,0,99\n")
    gps = open_flight(folder).gps
    assert gps[:, :4].tolist() == [[1, 47.4, 8.4, 1.5], [2, 47.5, 8.5, 5]]
    assert np.isnan(gps[:, 4:]).all()
    (folder / "gps.csv").write_text("t_s,lat,lon\n1,474000000,84000000\n")
    with pytest.raises(InputError, match=r"at 1\.000 s: .* no place on Earth"):
        open_flight(folder)
    (folder / "gps.csv").write_text("t_s,lat,lon\n1700000000,47,8\n")
    assert "one clock" in open_flight(folder).notes[0]
    (folder / "gps.csv").write_text("t_s,lat,lon\n1,0,0\n")
    assert "holds no fix" in open_flight(folder).notes[0]


@pytest.mark.parametrize("saved", SAVED)
def test_samples_as_spreadsheets_save_them_give_the_same_numbers(tmp_path, saved):
    rows = np.random.default_rng(0).normal(0, 3, (4500, 7)).round(3)
    for part in np.split(rows, 3):
        append_samples(path := tmp_path / "imu.csv", IMU_COLUMNS, part)
    path.write_bytes(SAVED[saved](path.read_text()).encode())
    table = NumberTable(path, IMU_COLUMNS)
    assert np.array_equal(table.values, rows)
    assert not table.notes


@pytest.mark.parametrize("end", ["2,0", "2,0,", "2,0,-", "2,0,-9", "2,0,-9.8"])
def test_a_sample_cut_short_is_left_out(tmp_path, end):
    (path := tmp_path / "imu.csv").write_text("t_s,ay,az\n1,0,-9.812\n" + end)
    table = NumberTable(path, ("t_s", "ay", "az"))
    assert table.values.tolist() == [[1, 0, -9.812]]
    assert table.notes == ["imu.csv is cut short in line 3, which was left out."]


def test_a_faulty_sample_is_named_by_its_line(tmp_path):
    (path := tmp_path / "imu.csv").write_text("title\nt_s,az\n" + "1,2\n\n" * 3000 + "1,low\n")
    with pytest.raises(InputError, match="line 6003: az 'low' is not a number"):
        NumberTable(path, ("t_s", "az"))


@given(st.text(',;."\n\r -e01\0x', max_size=40))
def test_a_long_table_and_a_short_one_are_read_alike(tmp_path_factory, body):
    path = tmp_path_factory.getbasetemp() / "alike.csv"
    path.write_text(f"x,y\n{body}\n")
    try:
        expected = np.array([Table(path, ["x", "y"]).numbers(name) for name in "xy"], float).T
    except InputError:
        with pytest.raises(InputError):
            NumberTable(path, ["x", "y"])
    else:
        assert np.array_equal(NumberTable(path, ["x", "y"]).values, expected, equal_nan=True)

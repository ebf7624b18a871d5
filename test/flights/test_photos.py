from contextlib import suppress

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from geoloc_ros.errors import InputError
from geoloc_ros.flights.open import open_flight
from geoloc_ros.flights.options import FlightOptions

DJI = {"RelativeAltitude": "+40.10", "AbsoluteAltitude": "+198.61"}
DJI |= {"GimbalYawDegree": "-140.0", "GimbalPitchDegree": "-70.0", "GimbalRollDegree": "+0.00"}


def write_photo(path, xmp=DJI, prefix="drone-dji", time="12:00:00", gps=True, **tags):
    exif = Image.Exif()
    exif[Base.Orientation] = 6
    tags = {"DateTimeOriginal": f"2024:05:01 {time}", "FocalLengthIn35mmFilm": 24} | tags
    exif.get_ifd(IFD.Exif).update({Base[name]: value for name, value in tags.items() if value is not None})
    if gps:
        place = {GPS.GPSLatitudeRef: "S", GPS.GPSLatitude: (34.0, 12.0, 36.0), GPS.GPSAltitude: 198.0}
        exif.get_ifd(IFD.GPSInfo).update(place | {GPS.GPSLongitudeRef: "W", GPS.GPSLongitude: (58.0, 30.0, 0.0)})
    attributes = " ".join(f'{prefix}:{name}="{value}"' for name, value in xmp.items())
    Image.new("RGB", (90, 60), "teal").save(path, exif=exif, xmp=f"<rdf:Description {attributes}/>".encode())


def test_tags_give_the_camera_height_angles_and_truth(tmp_path):
    write_photo(tmp_path / "a.JPG")
    flight = open_flight(tmp_path)
    ((name, frame),) = flight.frames()
    assert (frame.height_m, frame.yaw_deg, frame.pitch_deg, frame.roll_deg) == pytest.approx(
        (40.1, 220, 20, 0), abs=1e-6
    )
    assert (flight.camera.fx, *flight.truth[name]) == pytest.approx((60, -34.21, -58.5))
    assert frame.image.shape == (60, 90, 3)  # the sensor's, whatever the orientation tag says
    write_photo(tmp_path / "a.JPG", gps=False)
    assert (open_flight(tmp_path).records, open_flight(tmp_path).truth) == (flight.records, {})


def test_pix4d_tags_are_read(tmp_path):
    write_photo(tmp_path / "a.jpg", {"AboveGroundAltitude": "161/2", "Yaw": "-10", "Pitch": "3", "Roll": "4"}, "Camera")
    (record,) = open_flight(tmp_path).records
    assert (record.height_m, record.yaw_deg, record.pitch_deg, record.roll_deg) == (80.5, 350, 3, 4)


@pytest.mark.parametrize(("applied", "lens"), [("0", (62, 45.5, (-0.27, 0.11, 0, 0, -0.03))), ("1", (60, 44.5, ()))])
def test_djis_factory_calibration_is_scaled_and_used_unless_already_applied(tmp_path, applied, lens):
    dewarp = {"DewarpFlag": applied, "DewarpData": " 2020-01-01;620,620,10,0,-0.27,0.11,0,0,-0.03"}
    write_photo(tmp_path / "a.jpg", DJI | dewarp, ExifImageWidth=900)
    camera = open_flight(tmp_path).camera
    assert (round(camera.fx, 6), camera.cx, camera.distortion) == lens


def test_photos_go_by_time_and_no_two_share_one(tmp_path):
    for name, time in {"a": "12:00:09", "b": "12:00:00", "c": "12:00:00"}.items():
        write_photo(tmp_path / f"{name}.jpg", time=time)
    (tmp_path / "d.jpg").write_text("damaged")
    (tmp_path / "._a.jpg").write_text("what macOS leaves on a card")
    flight = open_flight(tmp_path)
    found = [(name, round(frame.t_s, 2), frame.image is not None) for name, frame in flight.frames()]
    assert found == [("b.jpg", 0, True), ("c.jpg", 0.33, True), ("d.jpg", 0.67, False), ("a.jpg", 9, True)]


def test_zoomed_photos_are_not_read_with_the_wide_lens(tmp_path):
    for name, focal in {"a": 24, "b": 162, "c": 24}.items():
        write_photo(tmp_path / f"{name}.jpg", FocalLengthIn35mmFilm=focal)
    flight = open_flight(tmp_path)
    assert [record.name for record in flight.records] == ["a.jpg", "c.jpg"]
    assert "left out: 1" in flight.notes[0]


def test_gps_altitude_never_stands_in_for_a_height(tmp_path):
    write_photo(tmp_path / "a.jpg", {"AbsoluteAltitude": "+198.61"}, FocalLengthIn35mmFilm=None)
    with pytest.raises(InputError, match="do not give their focal length"):
        open_flight(tmp_path)
    with pytest.raises(InputError, match="--height-m"):
        open_flight(tmp_path, FlightOptions(fov_deg=70))
    assert open_flight(tmp_path, FlightOptions(fov_deg=70, height_m=55)).records[0].height_m == 55


def test_real_photos_are_read(data):
    dji, sensefly = (open_flight(data / "files" / name) for name in ("photos-dji", "photos-sensefly"))
    assert [record.t_s for record in dji.records] == [0, 7, 21, 28, 37, 44]
    assert (dji.records[0].height_m, dji.records[0].yaw_deg, dji.records[0].pitch_deg) == pytest.approx(
        (40.1, 42.8, 0.1)
    )
    assert dji.camera.fx == pytest.approx(3.61 / 6.2 * 2000, rel=0.02)  # a 1/2.3-inch sensor is 6.2 mm wide
    assert sensefly.camera.fx == pytest.approx(4.3 / 6.2 * 900, rel=0.01)
    first = sensefly.records[0]
    assert (first.height_m, first.yaw_deg, first.pitch_deg, first.roll_deg) == pytest.approx(
        (72.6, 54.9, 10.9, -2), abs=0.05
    )
    assert (len(sensefly.records), *sensefly.truth[first.name]) == pytest.approx((12, 41.0362123, -83.3044973))


@settings(max_examples=200)
@given(st.integers(20, 520), st.binary(min_size=1, max_size=4))
@example(at=236, noise=b"\x01")  # a GPS tag that Pillow lists and cannot give
def test_any_damage_to_the_tags_gives_a_flight_or_a_message(tmp_path_factory, at, noise):
    (folder := tmp_path_factory.getbasetemp() / "damaged photos").mkdir(exist_ok=True)
    write_photo(photo := folder / "a.jpg", FocalLength=4.3, FocalPlaneXResolution=354.0, FocalPlaneResolutionUnit=2)
    whole = photo.read_bytes()
    photo.write_bytes(whole[:at] + noise + whole[at + len(noise) :])
    with suppress(InputError):
        assert open_flight(folder).camera.fx > 0

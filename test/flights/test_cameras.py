import contextlib
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from geoloc_ros.errors import InputError
from geoloc_ros.flights.cameras import camera_from_35mm, camera_from_info, read_camera, write_camera
from geoloc_ros.geometry.camera import Camera

ROS = """image_width: 640
image_height: 480
camera_matrix:
  rows: 3
  cols: 3
  data: [500, 0, 320.5, 0, 501, 240.5, 0, 0, 1]
distortion_model: plumb_bob
distortion_coefficients:
  data: [-0.2, 0.05, 1e-05, 0, 0]
"""
KALIBR = """cam0:
  camera_model: pinhole
  intrinsics: [400, 401, 320, 240]
  distortion_model: radtan
  distortion_coeffs: [-0.1, 0.01, 0, 0]
  resolution: [640, 480]
  rostopic: /front/image_raw
cam1:
  camera_model: pinhole
  intrinsics: [200, 200, 320, 240]
  distortion_model: equidistant
  distortion_coeffs: [0, 0, 0, 0]
  resolution: [640, 480]
  rostopic: /down/image_raw
"""


def read(folder, text, *topics):
    (folder / "camera.yaml").write_bytes(text.encode())
    return read_camera(folder / "camera.yaml", topics)


@pytest.mark.parametrize(
    "text",
    [
        ROS,
        "\ufeff" + ROS.replace("\n", "\r\n"),
        ROS.replace("  ", "\t"),
        "%YAML:1.0\n---\n" + ROS.replace("camera_matrix:", "camera_matrix: !!opencv-matrix"),
    ],
)
def test_a_camera_calibration_file_is_read(tmp_path, text):
    assert read(tmp_path, text) == Camera(640, 480, 500, 501, 320.5, 240.5, (-0.2, 0.05, 0.00001, 0, 0))


def test_a_kalibr_chain_gives_the_camera_on_the_topic(tmp_path):
    assert read(tmp_path, KALIBR) == Camera(640, 480, 400, 401, 320, 240, (-0.1, 0.01, 0, 0))
    fisheye = read(tmp_path, KALIBR, "/down/image_raw")
    # An equidistant lens puts a ray one radian off the axis one focal length from the centre.
    assert fisheye.rays(np.array([[520, 240]]))[0] == pytest.approx([0, np.tan(1), 1])


def test_real_calibrations_are_read(data):
    ros, kalibr = (read_camera(data / "files/calibration" / name) for name in ("ost.yaml", "camchain.yaml"))
    assert (ros.width, ros.fx, ros.cy, ros.distortion[3]) == (640, 845.273164, 207.253215, -0.027383)
    assert (kalibr.height, round(kalibr.fy), round(kalibr.cx), len(kalibr.distortion)) == (1536, 1465, 1037, 4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ROS.replace("320.5", "320,5"), "10 numbers in place of 9"),
        (ROS.replace("500", "0"), "no valid size or focal length"),
        (ROS.replace("image_width: 640", ""), "has no image_width"),
        (ROS.replace("plumb_bob", "fov"), "'fov' is not supported"),
        (ROS.replace("640", "640000"), "past the limit"),
        (KALIBR.replace("pinhole", "omni"), "pinhole-equi"),
        ("", "not a camera file"),
        ("[" * 5000, "not a camera file"),
    ],
    ids=range(8),
)
def test_a_faulty_camera_file_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@pytest.mark.parametrize(("distortion", "fisheye"), [((0.1,) * 4, True), ((0.1,) * 5, False), ((0.1,) * 8, False)])
def test_a_written_camera_reads_back(tmp_path, distortion, fisheye):
    write_camera(tmp_path / "c.yaml", camera := Camera(64, 48, 50, 51, 31, 23, distortion, fisheye))
    assert read_camera(tmp_path / "c.yaml") == camera


def test_camera_info_follows_binning_cropping_and_rectification():
    roi = SimpleNamespace(x_offset=100, y_offset=40, width=400, height=400)
    k, p = [500, 0, 299.5, 0, 500, 239.5, 0, 0, 1], [450, 0, 299.5, 0, 0, 450, 239.5, 0, 0, 0, 1, 0]
    lens = {"k": k, "p": p, "d": [0.1] * 5, "distortion_model": "plumb_bob"}
    info = SimpleNamespace(width=640, height=480, binning_x=2, binning_y=2, roi=roi, **lens)
    # The crop is centred on the axis, so the axis is at the middle of the binned image.
    assert camera_from_info(info) == Camera(200, 200, 250, 250, 99.5, 99.5, (0.1,) * 5)
    assert camera_from_info(info, rectified=True) == Camera(200, 200, 225, 225, 99.5, 99.5)


def test_a_35_mm_equivalent_compares_diagonals():
    assert camera_from_35mm(3600, 2400, 24).fx == pytest.approx(2400)
    assert camera_from_35mm(4000, 2250, 24).fx == camera_from_35mm(4000, 3000, 24).fx


@given(st.sampled_from([ROS, KALIBR]), st.integers(0, 220), st.integers(0, 30), st.text("[]{}:-&*!\n 0.e", max_size=4))
def test_any_edit_gives_a_camera_or_a_message(tmp_path_factory, text, at, length, typed):
    with contextlib.suppress(InputError):
        assert read(tmp_path_factory.getbasetemp(), text[:at] + typed + text[at + length :]).fx > 0

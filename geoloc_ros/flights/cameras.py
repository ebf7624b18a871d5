"""Cameras from calibration files, CameraInfo messages and fields of view."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from geoloc_ros.errors import InputError
from geoloc_ros.flights.images import check_size
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.geometry.camera import Camera

_MAX_FILE_BYTES = 100_000  # a rig of ten cameras takes a tenth of this
# ROS's names, then Kalibr's.
_IS_FISHEYE = {"plumb_bob": False, "rational_polynomial": False, "equidistant": True, "fisheye": True}
_IS_FISHEYE |= {"radtan": False, "equi": True, "none": False, "": False}


def given_camera(options: FlightOptions, width: int, height: int) -> Camera | None:
    """The camera that the user named for images of this size, if any."""
    if options.camera and options.fov_deg:
        raise InputError("Give --camera or --fov-deg, not both.")
    if options.fov_deg:
        return Camera.from_field_of_view(width, height, options.fov_deg)
    return read_camera(options.camera, options.topic) if options.camera else None


def no_camera(reason: str) -> InputError:
    return InputError(
        f"{reason}. Give the camera's calibration with --camera FILE, or its field of view with --fov-deg."
    )


def wrong_size(path: Path, camera: Camera, width: int, height: int) -> InputError:
    return InputError(
        f"The frames of {path} are {width}×{height}, but the camera's calibration is for "
        f"{camera.width}×{camera.height}. Give one for the recorded size with --camera FILE."
    )


def centred_camera(width: int, height: int, focal_px: float) -> Camera:
    return Camera(width, height, focal_px, focal_px, (width - 1) / 2, (height - 1) / 2)


def camera_from_35mm(width: int, height: int, equivalent_mm: float) -> Camera:
    """An equivalent focal length compares diagonals. A 16:9 picture is taken as cut from a 4:3 sensor's full width."""
    long, short = max(width, height), min(width, height)
    diagonal_px = math.hypot(long, short if long < 1.6 * short else 0.75 * long)
    return centred_camera(width, height, equivalent_mm * diagonal_px / math.hypot(36, 24))


def read_camera(path: Path, topics: Iterable[str] = ()) -> Camera:
    """A camera_calibration file or a Kalibr camchain. Of a camchain's cameras: the one on these topics, else cam0."""
    if not path.is_file():
        raise no_camera(f"There is no camera file {path}")
    try:
        if path.stat().st_size > _MAX_FILE_BYTES:
            raise ValueError
        # BaseLoader leaves every value as text, so 1e-05 is a number to us although YAML 1.1 says otherwise.
        # OpenCV heads its files with a directive that is not YAML.
        text = re.sub(r"^%YAML:.*", "", path.read_text(encoding="utf-8-sig", errors="replace"))
        fields = yaml.load(text.expandtabs(2), yaml.BaseLoader)
        camera = _from_kalibr(fields, set(topics)) if "cam0" in fields else _from_ros(fields)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except KeyError as error:
        raise InputError(f"{path} has no {error.args[0]}. Use the file from camera_calibration or Kalibr.") from None
    except (yaml.YAMLError, TypeError, ValueError, AttributeError, RecursionError):
        raise InputError(f"{path} is not a camera file. Use the YAML from camera_calibration or Kalibr.") from None
    check_size(path, camera.width, camera.height)
    return camera


def _from_ros(fields: dict[str, Any]) -> Camera:
    fx, _, cx, _, fy, cy, *_ = _numbers(fields["camera_matrix"]["data"], 9)
    size = int(fields["image_width"]), int(fields["image_height"])
    model = fields.get("distortion_model", "plumb_bob")
    return _camera(size, (fx, fy, cx, cy), model, fields["distortion_coefficients"]["data"])


def _from_kalibr(chain: dict[str, Any], topics: set[str]) -> Camera:
    fields = next((fields for fields in chain.values() if fields.get("rostopic") in topics), chain["cam0"])
    if fields["camera_model"] != "pinhole":
        raise InputError("Only Kalibr's pinhole models are read. Calibrate with pinhole-equi or pinhole-radtan.")
    width, height = map(int, fields["resolution"])
    intrinsics = _numbers(fields["intrinsics"], 4)
    return _camera((width, height), intrinsics, fields["distortion_model"], fields["distortion_coeffs"])


def camera_from_info(info: Any, rectified: bool = False) -> Camera:
    """A sensor_msgs/CameraInfo of ROS 1 or 2, with its binning and region of interest applied.

    `rectified` is for images from image_proc, which the projection matrix describes.
    """
    k, d, p = (getattr(info, name if hasattr(info, name) else name.upper()) for name in "kdp")
    fx, fy, cx, cy = map(float, (p[0], p[5], p[2], p[6]) if rectified else (k[0], k[4], k[2], k[5]))
    roi, across, down = info.roi, max(info.binning_x, 1), max(info.binning_y, 1)
    size = int(roi.width or info.width) // across, int(roi.height or info.height) // down
    # Binning keeps the pixels' outer corner in place, which is half a pixel from our origin.
    centre = (cx - roi.x_offset + 0.5) / across - 0.5, (cy - roi.y_offset + 0.5) / down - 0.5
    lens = ("none", ()) if rectified else (info.distortion_model, d)
    return _camera(size, (fx / across, fy / down, *centre), *lens)


def _numbers(values: Iterable[Any], count: int) -> tuple[float, ...]:
    """Counted, because decimal commas turn one number in a YAML list into two."""
    numbers = tuple(map(float, values))
    if len(numbers) != count:
        raise InputError(f"A list has {len(numbers)} numbers in place of {count}. Write decimals with a point.")
    return numbers


def _camera(size: tuple[int, int], intrinsics: tuple[float, ...], model: str, coefficients: Iterable[Any]) -> Camera:
    fisheye = _IS_FISHEYE.get(model.lower())
    if fisheye is None:
        raise InputError(f"The lens model {model!r} is not supported. Calibrate with plumb_bob or equidistant.")
    distortion = tuple(map(float, coefficients))
    if fisheye and not any(distortion[4:]):  # some drivers always send five
        distortion = distortion[:4]
    fx, fy, cx, cy = intrinsics
    return Camera(*size, fx, fy, cx, cy, distortion, fisheye)


def write_camera(path: Path, camera: Camera) -> None:
    """In camera_calibration's format."""

    def matrix(rows: int, *values: float) -> dict[str, Any]:
        return {"rows": rows, "cols": len(values) // rows, "data": [float(value) for value in values]}

    distortion = camera.distortion or (0.0,) * (4 if camera.fisheye else 5)
    model = "equidistant" if camera.fisheye else "rational_polynomial" if len(distortion) > 5 else "plumb_bob"
    fields = {
        "image_width": int(camera.width),
        "image_height": int(camera.height),
        "camera_name": "camera",
        "camera_matrix": matrix(3, *camera.matrix.flat),
        "distortion_model": model,
        "distortion_coefficients": matrix(1, *distortion),
        "rectification_matrix": matrix(3, 1, 0, 0, 0, 1, 0, 0, 0, 1),
        "projection_matrix": matrix(3, *(value for row in camera.matrix for value in (*row, 0))),
    }
    path.write_text(yaml.safe_dump(fields, sort_keys=False, default_flow_style=None), encoding="utf-8")

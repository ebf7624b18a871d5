"""A folder of photos as a flight, with camera, height and angles from EXIF and XMP."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from PIL.ExifTags import GPS, IFD, Base

from geoloc_ros.errors import InputError
from geoloc_ros.flights.cameras import camera_from_35mm, centred_camera, given_camera, no_camera, read_camera
from geoloc_ros.flights.flight import Flight, Record, check_length
from geoloc_ros.flights.images import UNREADABLE, check_size, decode_ahead, open_header, read_image
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LatLon, is_place
from geoloc_ros.sensors.telemetry import from_angles, from_gimbal, to_angles

_SUFFIXES = (".jpg", ".jpeg", ".png", ".tif", ".tiff")
_MM_PER_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}  # FocalPlaneResolutionUnit
_UNTIMED_GAP_S = 60.0  # so far apart that no motion is read into them
_SAME_LENS = 0.02  # refocusing changes a focal length by less
# A simple XMP property, written as an attribute or as an element.
_PROPERTY = re.compile(r"""[\s<]([\w-]{1,40}:\w{1,40})(?:\s?=\s?["']|>)([^"'<]{1,300})""")
# DJI's and Autel's, senseFly's, then Pix4D's, which Parrot and others write. None of them is GPS altitude.
_HEIGHTS = ("RelativeAltitude", "sensefly:Height", "AboveGroundAltitude")
_GIMBAL_ANGLES = ("GimbalYawDegree", "GimbalPitchDegree", "GimbalRollDegree")
_BODY_ANGLES = (
    ("sensefly:Heading", "sensefly:PitchAngle", "sensefly:RollAngle"),
    ("Camera:Yaw", "Camera:Pitch", "Camera:Roll"),
)


@dataclass(frozen=True)
class _Photo:
    path: Path
    size: tuple[int, int] | None = None
    camera: Camera | None = None
    taken_s: float | None = None
    height_m: float | None = None
    angles: tuple[float | None, float | None, float | None] = (None, None, None)
    gimbal: bool = False
    place: LatLon | None = None


def photos_in(files: Iterable[Path]) -> list[Path]:
    return [file for file in files if file.suffix.lower() in _SUFFIXES and file.is_file()]


def open_photos(path: Path, files: list[Path], options: FlightOptions) -> Flight:
    check_length(path, len(files))
    photos, notes = [_read_photo(file) for file in files], []
    sizes = Counter(photo.size for photo in photos if photo.size)
    if not sizes:
        raise InputError(f"No photo in {path} can be read. Use JPEG, PNG or TIFF of up to 110 megapixels.")
    size = sizes.most_common(1)[0][0]
    check_size(path, *size)
    camera = given_camera(options, *size)
    if camera is None and (path / "camera.yaml").is_file():
        camera = read_camera(path / "camera.yaml")
    if camera is None:
        camera = _commonest_camera(path, photos)
        photos = [p for p in photos if not p.camera or abs(p.camera.fx / camera.fx - 1) < _SAME_LENS]
        if left_out := len(files) - len(photos):
            notes.append(f"Photos from another camera or zoom were left out: {left_out:,}. Replay them by themselves.")
    photos = _with_heights(path, _in_order(photos), options.height_m)
    records = [Record(photo.path.name, photo.taken_s or 0.0, photo.height_m, *photo.angles) for photo in photos]
    truth = {photo.path.name: photo.place for photo in photos if photo.place}
    gimbal = any(photo.gimbal for photo in photos)
    return Flight(
        path,
        camera,
        records,
        lambda indices: decode_ahead(read_image, (photos[i].path for i in indices), camera),
        truth,
        notes,
        gimbal,
    )


def _commonest_camera(path: Path, photos: list[_Photo]) -> Camera:
    cameras = Counter(photo.camera for photo in photos if photo.camera)
    if not cameras:
        raise no_camera(f"The photos in {path} do not give their focal length")
    return cameras.most_common(1)[0][0]


def _in_order(photos: list[_Photo]) -> list[_Photo]:
    """With times that count from the first photo and always rise, although EXIF's often have whole seconds only."""
    known = [photo.taken_s for photo in photos if photo.taken_s is not None]
    if not known:
        return [replace(photo, taken_s=index * _UNTIMED_GAP_S) for index, photo in enumerate(photos)]
    timed, last_s, first_s = [], known[0], min(known)
    for photo in photos:  # one with no time goes with its neighbour by name
        last_s = last_s if photo.taken_s is None else photo.taken_s
        timed.append((last_s - first_s, photo))
    groups = [(t_s, list(tied)) for t_s, tied in itertools.groupby(sorted(timed, key=lambda p: p[0]), lambda p: p[0])]
    ends = [t_s for t_s, _ in groups[1:]] + [math.inf]
    return [
        replace(photo, taken_s=t_s + min(1, end_s - t_s) * index / len(tied))
        for (t_s, tied), end_s in zip(groups, ends, strict=True)
        for index, (_, photo) in enumerate(tied)
    ]


def _with_heights(path: Path, photos: list[_Photo], first_height_m: float | None) -> list[_Photo]:
    recorded = next((photo.height_m for photo in photos if photo.height_m is not None), None)
    if first_height_m is None:
        if recorded is None:
            raise InputError(f"The photos in {path} do not give their height above take-off. Give it with --height-m.")
        return photos
    if recorded is None:
        return [replace(photo, height_m=first_height_m) for photo in photos]
    return [p if p.height_m is None else replace(p, height_m=p.height_m - recorded + first_height_m) for p in photos]


def _read_photo(path: Path) -> _Photo:
    try:
        with open_header(path) as image:
            # A PNG would decode all its pixels to look for tags after them.
            exif = image.getexif() if image.format != "PNG" or "exif" in image.info else None
            tags = {**exif, **exif.get_ifd(IFD.Exif)} if exif else {}
            gps = exif.get_ifd(IFD.GPSInfo) if exif else {}
            size, xmp = image.size, _properties(image.info.get("xmp") or b"")
    except UNREADABLE:
        return _Photo(path)
    height_m = next((value for name in _HEIGHTS if (value := _number(xmp.get(name))) is not None), None)
    return _Photo(path, size, _camera(*size, tags, xmp), _taken_s(tags), height_m, *_angles(tags, xmp), _place(gps))


def _properties(packet: bytes | str) -> dict[str, str]:
    """Each under its name with and without its prefix. Cameras write too much malformed XMP for an XML parser."""
    found = dict(_PROPERTY.findall(packet if isinstance(packet, str) else packet.decode(errors="replace")))
    return found | {name.partition(":")[2]: value for name, value in found.items()}


def _number(value: Any) -> float | None:
    """XMP writes some as fractions."""
    try:
        above, _, below = value.partition("/") if isinstance(value, str) else (value, "", "")
        number = float(above) / float(below or 1)
    except (TypeError, ValueError, ZeroDivisionError):
        return None
    return number if math.isfinite(number) else None


def _angles(
    tags: Mapping[int, Any], xmp: dict[str, str]
) -> tuple[tuple[float | None, float | None, float | None], bool]:
    yaw, pitch, roll = (_number(xmp.get(name)) for name in _GIMBAL_ANGLES)
    # Some models write three zeros when the gimbal did not report.
    if yaw is not None and pitch is not None and roll is not None and any((yaw, pitch, roll)):
        return to_angles(from_gimbal(from_angles(yaw, pitch, roll))), True
    for names in _BODY_ANGLES:
        yaw, pitch, roll = (_number(xmp.get(name)) for name in names)
        if yaw is not None:
            flipped = str(tags.get(Base.Make)).lower().startswith("sensefly")  # its own cameras count roll leftward
            return (yaw % 360, pitch, -roll if roll and flipped else roll), False
    return (_number(xmp.get("FlightYawDegree")), None, None), "FlightYawDegree" in xmp


def _camera(width: int, height: int, tags: Mapping[int, Any], xmp: dict[str, str]) -> Camera | None:
    # Programs that scale a photo down leave the tags describing the full size.
    scale = width / max(_number(tags.get(Base.ExifImageWidth)) or width, 1)
    lens = [_number(part) or 0.0 for part in xmp.get("DewarpData", "").rpartition(";")[2].split(",")]
    focal_mm, density, equivalent_mm = (
        _number(tags.get(tag)) or 0.0
        for tag in (Base.FocalLength, Base.FocalPlaneXResolution, Base.FocalLengthIn35mmFilm)
    )
    unit_mm = _MM_PER_UNIT.get(tags.get(Base.FocalPlaneResolutionUnit, 2))
    measured = (
        centred_camera(width, height, focal_mm * density / unit_mm * scale)
        if unit_mm and min(focal_mm, density) > 0
        else None
    )
    nominal = camera_from_35mm(width, height, equivalent_mm) if equivalent_mm > 0 else None
    # DJI's factory calibration, with its centre counted from the middle, holds unless the camera has applied it.
    factory = None
    if len(lens) == 9 and min(lens[:2]) > 0 and _number(xmp.get("DewarpFlag")) == 0:
        fx, fy, right, down = (value * scale for value in lens[:4])
        factory = Camera(width, height, fx, fy, (width - 1) / 2 + right, (height - 1) / 2 + down, tuple(lens[4:]))
    # Both are in the sensor's pixels. If they contradict the nominal lens, a program has rewritten the full size.
    finer = factory or measured
    return finer if finer and (not nominal or 0.85 < finer.fx / nominal.fx < 1.15) else nominal


def _taken_s(tags: Mapping[int, Any]) -> float | None:
    try:
        taken = datetime.strptime(str(tags.get(Base.DateTimeOriginal))[:19], "%Y:%m:%d %H:%M:%S")
    except ValueError:
        return None
    fraction = _number("0." + str(tags.get(Base.SubsecTimeOriginal, "")).strip("\0 ")) or 0.0
    return taken.replace(tzinfo=timezone.utc).timestamp() + fraction


def _place(gps: Mapping[int, Any]) -> LatLon | None:
    try:
        lat, lon = (
            sum(float(part) / 60**power for power, part in enumerate(gps[angle])) * (-1 if gps[side][0] in "SW" else 1)
            for angle, side in ((GPS.GPSLatitude, GPS.GPSLatitudeRef), (GPS.GPSLongitude, GPS.GPSLongitudeRef))
        )
    except (LookupError, TypeError, ValueError, ZeroDivisionError):
        return None
    return (lat, lon) if is_place(lat, lon) else None

"""The flight folder: frames.csv, camera.yaml and, optionally, truth.csv, imu.csv and gps.csv."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.cameras import given_camera, read_camera, write_camera
from geoloc_ros.flights.flight import UNKNOWN_ANGLES, Flight, Record
from geoloc_ros.flights.images import decode_ahead, encode_image, read_image
from geoloc_ros.flights.inertial import read_imu
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LatLon, is_place
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sensors.samples import (
    GPS_COLUMNS,
    IMU_DECIMALS,
    READING_DECIMALS,
    Velocity,
    no_samples,
    receiver_samples,
)
from geoloc_ros.tables import NumberTable, Table, number_cell

_ANGLES = ("yaw_deg", "pitch_deg", "roll_deg")
_AIRFRAME = tuple(f"airframe_{name}" for name in _ANGLES)
_VELOCITY = ("vn", "ve", "vd")
# Cells that need no column.
_USUAL = {"landed": "0", "airspeed_m_s": "", "zoom": "1.0000"} | dict.fromkeys((*_VELOCITY, *_AIRFRAME), "")
_GPS_NEAR_S = 60.0  # a receiver may be heard only before take-off
_DECIMALS = {"lat": 9, "lon": 9, "sigma_m": 3, "vn": 4, "ve": 4, "vd": 4}


def open_folder(frames_csv: Path, options: FlightOptions) -> Flight:
    folder = frames_csv.parent
    table = Table(frames_csv, ("file", "t_s", "height_m"), (*_ANGLES, "landed", "airspeed_m_s", "zoom", *_AIRFRAME))
    records = _with_airframe(table, _records(table))
    paths = [folder / record.name.replace("\\", "/") for record in records]
    if not any(path.is_file() for path in paths):
        example = f", such as {paths[0]}," if paths else ""
        raise InputError(f"No image listed in {frames_csv}{example} exists. List them relative to that file.")
    height, width = 0, 0
    if options.fov_deg:
        height, width = next((image.shape[:2] for image in map(read_image, paths) if image is not None), (1, 1))
    camera = given_camera(options, width, height) or read_camera(folder / "camera.yaml")
    notes, files = table.notes, {file.name.lower(): file for file in sorted(folder.iterdir()) if file.is_file()}
    truth, velocities = _truth(files.get("truth.csv"), {record.name for record in records}, notes)
    gps = _gps(files.get("gps.csv"), records, notes)
    return Flight(
        folder,
        camera,
        records,
        lambda indices: decode_ahead(read_image, (paths[i] for i in indices), camera),
        truth,
        notes,
        gimbal=records[0].airframe_deg is not None,
        imu=read_imu(files["imu.csv"], records, options.gimbal, notes) if "imu.csv" in files else no_samples(),
        gps=gps,
        jammed="gps.csv" in files and not len(gps),
        true_velocities=velocities,
    )


def _records(table: Table) -> list[Record]:
    for name in set(table.missing) & set(_ANGLES):
        # Flying on without an angle that the file holds under another name would be a silent loss.
        if alike := [other for other in table.others if other.startswith(name.removesuffix("_deg"))]:
            raise InputError(f"{table.path} has {alike[0]} but no {name}. Rename the column, and give it in degrees.")
    if "airspeed_m_s" in table.missing and (alike := [name for name in table.others if name.startswith("airspeed")]):
        table.notes.append(f"The column {alike[0]} is not read. Give true airspeed in m/s as airspeed_m_s.")
    numbers = map(table.numbers, ("t_s", "height_m", *_ANGLES, "airspeed_m_s", "zoom"))
    columns = zip(table.texts("file"), table.texts("landed"), *numbers, strict=True)
    records: list[Record] = []
    for row, (name, landed, t_s, height_m, yaw_deg, pitch_deg, roll_deg, airspeed_m_s, zoom) in enumerate(columns):
        if 0 < row == len(table.lines) - 1 and name and "." not in name and "." in records[0].name:
            break  # a spreadsheet's row of totals
        if t_s is None:
            raise table.fault(row, "t_s is empty. Give each frame its time in seconds.")
        if "\ufffd" in name:
            raise table.fault(row, "the file's name is not in UTF-8. Save the table as CSV in UTF-8.")
        if zoom is not None and zoom <= 0:
            raise table.fault(row, f"zoom is {zoom:g}. Give it as a multiple of the focal length, or leave it empty.")
        on_ground = landed.lower() in ("1", "true")
        records.append(Record(name, t_s, height_m, yaw_deg, pitch_deg, roll_deg, on_ground, airspeed_m_s, zoom or 1.0))
    return records


def _with_airframe(table: Table, records: list[Record]) -> list[Record]:
    if not any(any(table.texts(name)) for name in _AIRFRAME):
        return records
    rows = zip(*map(table.numbers, _AIRFRAME), strict=True)
    angles = [None if yaw is None or pitch is None or roll is None else (yaw, pitch, roll) for yaw, pitch, roll in rows]
    if not any(angles):
        raise InputError(f"{table.path} has only some of {', '.join(_AIRFRAME)}. Give all three, or none.")
    return [replace(each, airframe_deg=known or UNKNOWN_ANGLES) for each, known in zip(records, angles, strict=False)]


def _truth(path: Path | None, names: set[str], notes: list[str]) -> tuple[dict[str, LatLon], dict[str, Velocity]]:
    if path is None:
        return {}, {}
    table = Table(path, ("file", "lat", "lon"), _VELOCITY)
    spelled = {name.replace("\\", "/"): name for name in names}
    truth: dict[str, LatLon] = {}
    velocities: dict[str, Velocity] = {}
    numbers = map(table.numbers, ("lat", "lon", *(() if table.missing else _VELOCITY)))
    for row, (file, lat, lon, *velocity) in enumerate(zip(table.texts("file"), *numbers, strict=True)):
        name = spelled.get(file.replace("\\", "/"))
        if name is None or lat is None or lon is None or (lat, lon) == (0, 0):
            continue
        if not is_place(lat, lon):
            raise table.fault(row, _no_place(lat, lon))
        if truth.setdefault(name, (lat, lon)) != (lat, lon):
            raise table.fault(row, f"{name!r} is at two places. Keep one row for each file.")
        if velocity and None not in velocity:
            velocities[name] = velocity[0], velocity[1], velocity[2]
    notes += table.notes
    if not truth:
        notes.append("truth.csv gives no place for any file in frames.csv, so nothing is scored.")
    return truth, velocities


def _no_place(lat: float, lon: float) -> str:
    return f"{lat:g}, {lon:g} is no place on Earth. Give latitude and longitude in degrees."


def _gps(path: Path | None, records: list[Record], notes: list[str]) -> Array:
    if path is None:
        return no_samples()
    table = NumberTable(path, GPS_COLUMNS[:3], GPS_COLUMNS[3:])
    notes += table.notes
    for t_s, lat, lon in table.values[(np.abs(table.values[:, 1:3]) > (90, 180)).any(axis=1), :3]:
        raise InputError(f"{path}, at {t_s:.3f} s: {_no_place(lat, lon)}")
    gps, stamps = receiver_samples(table.values), [record.t_s for record in records]
    if not len(gps):
        notes.append(f"{path.name} holds no fix.")
    elif gps[0, 0] > max(stamps) + _GPS_NEAR_S or gps[-1, 0] < min(stamps) - _GPS_NEAR_S:
        notes.append(
            f"{path.name} runs from {gps[0, 0]:.1f} to {gps[-1, 0]:.1f} s, but the frames from {min(stamps):.1f} to "
            f"{max(stamps):.1f} s. Stamp both in seconds from one clock."
        )
    return gps


def write_flight(
    folder: Path, camera: Camera, items: Iterable[tuple[Frame, Sequence[float] | None]], suffix: str = ".jpg"
) -> list[str]:
    """Write frames and return their names. A suffix of .png loses nothing.

    Each frame's truth is (lat, lon), (lat, lon, vn, ve, vd) or None. The folder is a whole flight after every frame,
    so a recording survives a power cut. Call `append_samples` while `items` runs, or afterwards.
    """
    (folder / "frames").mkdir(parents=True, exist_ok=True)
    write_camera(folder / "camera.yaml", camera)
    for table in ("frames", "truth", "imu", "gps"):  # an earlier flight's rows would be taken for this one's
        (folder / f"{table}.csv").unlink(missing_ok=True)
    frames_csv, truth_csv, names = _Rows(folder / "frames.csv"), _Rows(folder / "truth.csv"), []
    for index, (frame, truth) in enumerate(items):
        names.append(name := f"frames/{index:06d}{suffix}")
        (folder / name).write_bytes(b"" if frame.image is None else encode_image(frame.image, suffix))
        row = {"file": name, "t_s": number_cell(frame.t_s, 6)}
        readings = ("height_m", *_ANGLES, "airspeed_m_s", "zoom")
        row |= {key: number_cell(getattr(frame, key), READING_DECIMALS) for key in readings}
        row["landed"] = str(int(frame.landed))
        airframe = zip(_AIRFRAME, frame.airframe_deg or UNKNOWN_ANGLES, strict=True)
        row |= {key: number_cell(value, READING_DECIMALS) for key, value in airframe}
        frames_csv.append(row)
        if truth is not None:
            cells = zip(("lat", "lon", *_VELOCITY), truth, strict=False)
            truth_csv.append({"file": name} | {key: number_cell(value, _DECIMALS[key]) for key, value in cells})
    return names


def append_samples(path: Path, columns: Sequence[str], rows: Array) -> None:
    """Add rows to imu.csv or gps.csv. `columns` is `IMU_COLUMNS` or `GPS_COLUMNS`."""
    if not len(rows):
        return
    line = ",".join(f"%.{_DECIMALS.get(column, IMU_DECIMALS)}f" for column in columns) + "\n"
    with path.open("a", encoding="utf-8", newline="") as file:
        if not file.tell():
            file.write(",".join(columns) + "\n")
        file.writelines((line % tuple(row)).replace("nan", "") for row in rows)


class _Rows:
    """A table that is whole after every row. It gains an optional column when a row first needs it."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._columns: list[str] = []

    def append(self, row: dict[str, str]) -> None:
        if new := [name for name, cell in row.items() if name not in self._columns and cell != _USUAL.get(name)]:
            self._widen(new)
        with self._path.open("a", encoding="utf-8", newline="") as file:
            file.write(",".join(row[name] if name in row else _USUAL[name] for name in self._columns) + "\n")

    def _widen(self, new: list[str]) -> None:
        earlier = self._path.read_text(encoding="utf-8").splitlines()[1:] if self._columns else []
        self._columns += new
        lines = [",".join(self._columns), *(",".join([line, *(_USUAL[name] for name in new)]) for line in earlier)]
        draft = self._path.with_suffix(".new")
        draft.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="")
        draft.replace(self._path)

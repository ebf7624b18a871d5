"""The flight folder: frames.csv, camera.yaml and, optionally, truth.csv."""

import csv
from collections.abc import Iterable
from pathlib import Path

from geoloc_ros.errors import InputError
from geoloc_ros.flights.cameras import given_camera, read_camera, write_camera
from geoloc_ros.flights.flight import Flight, Record
from geoloc_ros.flights.images import decode_ahead, encode_image, read_image
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LatLon, is_place
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.tables import Table, number_cell

_ANGLES = ("yaw_deg", "pitch_deg", "roll_deg")


def open_folder(frames_csv: Path, options: FlightOptions) -> Flight:
    folder = frames_csv.parent
    table = Table(frames_csv, ("file", "t_s", "height_m"), (*_ANGLES, "landed"))
    records = _records(table)
    paths = [folder / record.name.replace("\\", "/") for record in records]
    if not any(path.is_file() for path in paths):
        example = f", such as {paths[0]}," if paths else ""
        raise InputError(f"No image listed in {frames_csv}{example} exists. List them relative to that file.")
    height, width = 0, 0
    if options.fov_deg:
        height, width = next((image.shape[:2] for image in map(read_image, paths) if image is not None), (1, 1))
    camera = given_camera(options, width, height) or read_camera(folder / "camera.yaml")
    truth, notes = _truth(folder / "truth.csv", {record.name for record in records})
    return Flight(
        folder,
        camera,
        records,
        lambda indices: decode_ahead(read_image, (paths[i] for i in indices), camera),
        truth,
        table.notes + notes,
    )


def _records(table: Table) -> list[Record]:
    for name in set(table.missing) & set(_ANGLES):
        # Flying on without an angle that the file holds under another name would be a silent loss.
        if alike := [other for other in table.others if other.startswith(name.removesuffix("_deg"))]:
            raise InputError(f"{table.path} has {alike[0]} but no {name}. Rename the column, and give it in degrees.")
    columns = zip(
        table.texts("file"), *map(table.numbers, ("t_s", "height_m", *_ANGLES)), table.texts("landed"), strict=True
    )
    records: list[Record] = []
    for row, (name, t_s, height_m, yaw_deg, pitch_deg, roll_deg, landed) in enumerate(columns):
        if 0 < row == len(table.lines) - 1 and name and "." not in name and "." in records[0].name:
            break  # a spreadsheet's row of totals
        if t_s is None:
            raise table.fault(row, "t_s is empty. Give each frame its time in seconds.")
        if "\ufffd" in name:
            raise table.fault(row, "the file's name is not in UTF-8. Save the table as CSV in UTF-8.")
        records.append(Record(name, t_s, height_m, yaw_deg, pitch_deg, roll_deg, landed.lower() in ("1", "true")))
    return records


def _truth(path: Path, names: set[str]) -> tuple[dict[str, LatLon], list[str]]:
    if not path.is_file():
        return {}, []
    table = Table(path, ("file", "lat", "lon"))
    spelled = {name.replace("\\", "/"): name for name in names}
    truth: dict[str, LatLon] = {}
    for row, (file, lat, lon) in enumerate(
        zip(table.texts("file"), table.numbers("lat"), table.numbers("lon"), strict=True)
    ):
        name = spelled.get(file.replace("\\", "/"))
        if name is None or lat is None or lon is None or (lat, lon) == (0, 0):
            continue
        if not is_place(lat, lon):
            raise table.fault(row, f"{lat:g}, {lon:g} is no place on Earth. Give latitude and longitude in degrees.")
        if truth.setdefault(name, (lat, lon)) != (lat, lon):
            raise table.fault(row, f"{name!r} is at two places. Keep one row for each file.")
    unused = [] if truth else ["truth.csv gives no place for any file in frames.csv, so nothing is scored."]
    return truth, table.notes + unused


def write_flight(
    folder: Path, camera: Camera, items: Iterable[tuple[Frame, LatLon | None]], suffix: str = ".jpg"
) -> list[str]:
    """Write frames, each with its truth or None, and return their names. A suffix of .png loses nothing.

    The folder is a whole flight after every frame, so a recording survives a power cut.
    """
    (folder / "frames").mkdir(parents=True, exist_ok=True)
    write_camera(folder / "camera.yaml", camera)
    frames_csv, truth_csv, names = folder / "frames.csv", folder / "truth.csv", []
    for table in (frames_csv, truth_csv):  # an earlier flight's rows would be taken for this one's
        table.unlink(missing_ok=True)
    for index, (frame, place) in enumerate(items):
        names.append(name := f"frames/{index:06d}{suffix}")
        (folder / name).write_bytes(b"" if frame.image is None else encode_image(frame.image, suffix))
        row = {"file": name, "t_s": number_cell(frame.t_s, 6)}
        row |= {column: number_cell(getattr(frame, column), 4) for column in ("height_m", *_ANGLES)}
        if index == 0:
            from_ground = frame.landed
        _append(frames_csv, row | {"landed": str(int(frame.landed))} if from_ground else row)
        if place is not None:
            _append(truth_csv, {"file": name, "lat": number_cell(place[0], 9), "lon": number_cell(place[1], 9)})
    return names


def _append(path: Path, row: dict[str, str]) -> None:
    with path.open("a", encoding="utf-8", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows([row.values()] if file.tell() else [row, row.values()])

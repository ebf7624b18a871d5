"""Folders that the simulator writes into."""

from pathlib import Path

from geoloc_ros.errors import InputError
from geoloc_ros.flights.folder import append_samples, write_flight
from geoloc_ros.maps.build import Progress
from geoloc_ros.sensors.samples import GPS_COLUMNS, IMU_COLUMNS
from geoloc_ros.sim.flight import Simulation, counted
from geoloc_ros.sim.options import IMU_HZ

_MARK = "SIMULATED.txt"


def claim(folder: Path) -> None:
    """Make sure that writing here replaces nothing but an earlier simulation."""
    if folder.exists() and not (folder / _MARK).is_file() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already holds something else. Give -o a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).write_text("geoloc simulated what is in this folder, and may replace it.\n", encoding="utf-8")


def save_flight(
    folder: Path,
    simulation: Simulation,
    progress: Progress = lambda stage, done, total: None,
    imu_hz: float = IMU_HZ,
    suffix: str = ".jpg",
) -> None:
    claim(folder)
    # The table goes first, so that a run that is stopped leaves no old rows beside new images.
    for old in [folder / "frames.csv", *folder.glob("frames/" + "[0-9]" * 6 + ".[jp][pn]g")]:
        old.unlink(missing_ok=True)
    frames = counted(simulation, "Flight", len(simulation), progress)
    items = ((frame, (truth.lat, truth.lon, *truth.velocity_ned)) for frame, truth in frames)
    write_flight(folder, simulation.camera, items, suffix)
    for rows in simulation.imu(imu_hz):
        append_samples(folder / "imu.csv", IMU_COLUMNS, rows)
    append_samples(folder / "gps.csv", GPS_COLUMNS, simulation.gps())

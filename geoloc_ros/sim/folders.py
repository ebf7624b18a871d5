"""Folders that the simulator writes into."""

from collections.abc import Iterable
from pathlib import Path

from geoloc_ros.errors import InputError
from geoloc_ros.flights.folder import write_flight
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sim.flight import Truth

_MARK = "SIMULATED.txt"


def claim(folder: Path) -> None:
    """Make sure that writing here replaces nothing but an earlier simulation."""
    if folder.exists() and not (folder / _MARK).is_file() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder} already holds something else. Give -o a new or empty folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARK).write_text("geoloc simulated what is in this folder, and may replace it.\n", encoding="utf-8")


def save_flight(folder: Path, camera: Camera, flight: Iterable[tuple[Frame, Truth]]) -> None:
    claim(folder)
    # The table goes first, so that a run that is stopped leaves no old rows beside new images.
    for old in [folder / "frames.csv", *folder.glob("frames/" + "[0-9]" * 6 + ".jpg")]:
        old.unlink(missing_ok=True)
    write_flight(folder, camera, ((frame, (truth.lat, truth.lon)) for frame, truth in flight))

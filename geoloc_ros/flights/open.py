"""Any recording as a Flight."""

from pathlib import Path

from geoloc_ros.errors import InputError
from geoloc_ros.flights.flight import Flight, LatLon
from geoloc_ros.flights.folder import open_folder
from geoloc_ros.flights.options import FlightOptions

_FRAMES_TO_TRY = 20


def open_flight(path: Path, options: FlightOptions | None = None, near: LatLon | None = None) -> Flight:
    """A flight folder, a bag, a folder of photos or a video."""
    if not (path / "frames.csv").exists():
        raise InputError(f"There is no flight at {path}.")
    flight = open_folder(path / "frames.csv", options or FlightOptions())
    _check_images(flight)
    return flight


def _check_images(flight: Flight) -> None:
    """One bad frame costs that frame, but a flight with no good one is a mistake to name before any work is done."""
    camera, count, found = flight.camera, len(flight.records), None
    spread = range(0, count, max(1, count // _FRAMES_TO_TRY))
    for _, frame in flight.frames(spread):
        if frame.image is not None:
            found = frame.image.shape[1], frame.image.shape[0]
            if found == (camera.width, camera.height):
                return
    if found is None:
        raise InputError(
            f"The images of {flight.path} cannot be decoded. Use JPEG, PNG or TIFF of up to 110 megapixels."
        )
    raise InputError(
        f"The frames of {flight.path} are {found[0]}×{found[1]}, but the camera's calibration is for "
        f"{camera.width}×{camera.height}. Give one for the recorded size with --camera FILE."
    )

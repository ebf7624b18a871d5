"""Any recording as a Flight. Each reader is imported when it is needed, as their libraries are slow to load."""

from pathlib import Path

from geoloc_ros.errors import InputError
from geoloc_ros.flights.cameras import wrong_size
from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.folder import open_folder
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.flights.photos import open_photos, photos_in
from geoloc_ros.geometry.geodesy import LatLon

_BAGS = (".bag", ".active", ".mcap", ".db3")
_LOGS = (".srt", ".ulg", ".bin", ".log", ".tlog")
_FRAMES_TO_TRY = 20


def open_flight(path: Path, options: FlightOptions | None = None, near: LatLon | None = None) -> Flight:
    """A flight folder, a bag, a folder of photos or a video.

    `near`, such as the map's centre, only tells latitude from longitude in a subtitle log that does not say.
    """
    flight = _open(Path(path), options or FlightOptions(), near)
    _check_images(flight)
    return flight


def _open(path: Path, options: FlightOptions, near: LatLon | None) -> Flight:
    if not (path.is_dir() or path.is_file()):
        raise InputError(f"There is no flight at {path}. Give a flight folder, a bag, a folder of photos or a video.")
    suffix = path.suffix.lower() if path.is_file() else ""
    inside = [file for file in sorted(path.iterdir()) if not file.name.startswith(".")] if path.is_dir() else []
    table = path if suffix == ".csv" else next((file for file in inside if file.name.lower() == "frames.csv"), None)
    if table:
        _refuse_options(options, "a flight folder", "log", "time_offset_s", "height_m")
        return open_folder(table, options)
    bags = [file for file in inside if file.suffix.lower() in _BAGS]
    if suffix in _BAGS or bags or (path / "metadata.yaml").is_file():
        from geoloc_ros.flights.bag import open_bag

        _refuse_options(options, "a bag", "log", "time_offset_s")
        return open_bag(path, bags if path.is_dir() else [path], options)
    if photos := photos_in(inside or [path]):
        _refuse_options(options, "photos", "log", "time_offset_s")
        return open_photos(path, photos, options)
    if path.is_dir():
        raise InputError(f"{path} holds no frames.csv, bag or photos. For a video, give the file itself.")
    if suffix in _LOGS:
        raise InputError(f"{path} is a log, with no images. Give the video as the flight, and this file as --log.")
    from geoloc_ros.flights.video import open_video

    beside = (path.with_suffix(spelling) for suffix in _LOGS for spelling in (suffix, suffix.upper()))
    return open_video(path, options.log or next((log for log in beside if log.is_file()), None), options, near)


def _refuse_options(options: FlightOptions, kind: str, *names: str) -> None:
    for name in names:
        if getattr(options, name) is not None:
            raise InputError(f"--{name.replace('_', '-')} does not apply to {kind}. Leave it out.")


def _check_images(flight: Flight) -> None:
    """One bad frame costs that frame, but a flight with no good one is a mistake to name before any work is done."""
    count, found = len(flight.records), None
    for _, frame in flight.frames(range(0, count, max(1, count // _FRAMES_TO_TRY))):
        if frame.image is not None:
            found = frame.image.shape[1], frame.image.shape[0]
            if found == (flight.camera.width, flight.camera.height):
                return
    if found:
        raise wrong_size(flight.path, flight.camera, *found)
    raise InputError(f"The images of {flight.path} cannot be decoded. Use JPEG, PNG or TIFF of up to 110 megapixels.")

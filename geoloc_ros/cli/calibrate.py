"""`geoloc calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from geoloc_ros.cli.options import FlightArgument, MapOption, with_models
from geoloc_ros.cli.progress import stages
from geoloc_ros.errors import InputError
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.navigation.settings import Settings

app = typer.Typer()


@app.command("calibrate")
@with_models
def calibrate_command(
    path: FlightArgument,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The calibration to write.")],
    recording: FlightOptions,
    settings: Settings,
    map_path: MapOption = None,
) -> None:
    """Measure the camera's mount, focal length and delay, and the map's offset, from a flight with GPS."""
    from geoloc_ros.flights.calibrate import calibrate
    from geoloc_ros.flights.open import open_flight
    from geoloc_ros.maps.map import Map
    from geoloc_ros.navigation.calibration import read_calibration
    from geoloc_ros.resources import default_map

    if out.exists():  # a slip of the keyboard must not cost the camera's own file
        try:
            read_calibration(out)
        except InputError:
            raise InputError(f"{out} exists and is not a calibration. Choose another name.") from None
    area = Map.open(map_path or default_map())
    flight = open_flight(path, recording, near=(area.frame.lat, area.frame.lon))
    with stages() as progress:
        result = calibrate(flight, area, settings, lambda done, total: progress("Matching", done, total))
    out.parent.mkdir(parents=True, exist_ok=True)
    result.calibration.write(out)
    print(result, *flight.notes, f"Use it with --calibration {out}, or calibration:={out} at launch.", sep="\n")

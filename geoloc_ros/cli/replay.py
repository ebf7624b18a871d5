"""`geoloc replay`."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from geoloc_ros.autopilot.settings import Sending
from geoloc_ros.cli.options import FlightArgument, MapOption, with_models
from geoloc_ros.flights.options import FlightOptions, parse_place
from geoloc_ros.navigation.settings import Settings

app = typer.Typer()


@app.command("replay")
@with_models
def replay_command(
    path: FlightArgument,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="OUT", help="The folder for fixes.csv and the report.")],
    recording: FlightOptions,
    settings: Settings,
    sending: Sending,
    map_path: MapOption = None,
    cold: Annotated[bool, typer.Option("--cold", help="Forget everything between frames.")] = False,
    start: Annotated[str | None, typer.Option(metavar="LAT,LON", help="Where the first frame was taken.")] = None,
    gps: Annotated[bool, typer.Option("--gps", help="Use the recording's receiver, as in flight.")] = False,
    jam_at: Annotated[
        float | None, typer.Option(min=0, metavar="S", help="Use the receiver only until S seconds into the flight.")
    ] = None,
    no_report: Annotated[bool, typer.Option("--no-report", help="Leave out the HTML report.")] = False,
) -> None:
    """Find a recorded flight on a map, with the code that flies."""
    from rich.console import Console
    from rich.progress import track

    from geoloc_ros.flights.open import open_flight
    from geoloc_ros.flights.outputs import write_outputs
    from geoloc_ros.flights.replay import receiver, replay
    from geoloc_ros.maps.map import Map
    from geoloc_ros.onboard.companion import Setup
    from geoloc_ros.resources import default_map

    place = None if start is None else parse_place(start)
    area = Map.open(map_path or default_map())
    flight = open_flight(path, recording, near=(area.frame.lat, area.frame.lon))
    heard = receiver(flight, math.inf if jam_at is None else jam_at) if gps or jam_at is not None else ()
    results = replay(flight, area, Setup(settings, sending, place, cold=cold), heard, previews=not no_report)
    console = Console(stderr=True)
    shown = track(
        results, "Replaying", len(flight.records), console=console, transient=True, disable=not console.is_terminal
    )
    summary = write_outputs(out, flight, shown, area, report=not no_report)
    typer.echo(replace(summary, learned=results.save_learned(out)))

"""`geoloc demo`."""

import math
from pathlib import Path
from typing import Annotated

import typer

from geoloc_ros.cli.progress import stages

app = typer.Typer()


@app.command()
def demo(
    out: Annotated[
        Path, typer.Option("--out", "-o", metavar="OUT", help="The folder for map/, flight/ and the report.")
    ] = Path("geoloc-demo"),
    duration: Annotated[
        int | None, typer.Option(min=1, metavar="S", help="Stop after this many seconds. Default: the whole 1 km.")
    ] = None,
    no_replay: Annotated[bool, typer.Option("--no-replay", help="Only write map/ and flight/.")] = False,
) -> None:
    """Map a generated landscape in summer, fly over it in winter with no GPS, and write a report."""
    from geoloc_ros.flights.open import open_flight
    from geoloc_ros.flights.outputs import write_outputs
    from geoloc_ros.flights.replay import replay
    from geoloc_ros.maps.map import Map
    from geoloc_ros.sim.demo import write_demo
    from geoloc_ros.sim.flight import counted

    with stages() as progress:
        map_path, flight_path = write_demo(out.absolute(), duration or math.inf, progress)
        summary = f"Map: {map_path}\nFlight: {flight_path}"
        if not no_replay:
            area, flight = Map.open(map_path), open_flight(flight_path)
            results = counted(replay(flight, area), "Replay", len(flight.records), progress)
            summary = str(write_outputs(out.absolute(), flight, results, area))
    typer.echo(f"A simulated winter flight at 100 m, on a summer map, with no GPS and no start point.\n{summary}")

"""`geoloc simulate` and `geoloc world`."""

from pathlib import Path
from typing import Annotated

import typer

from geoloc_ros.cli.options import parse_place, with_models
from geoloc_ros.cli.progress import stages
from geoloc_ros.sim.options import Errors, Faults, Mission, Payload
from geoloc_ros.sim.scenery import Scenery, Visibility

app = typer.Typer()

_Ground = Annotated[
    list[Path], typer.Argument(metavar="IMAGERY...", help="What map build takes, best of another date; or a map.")
]
_Dem = Annotated[Path | None, typer.Option(metavar="FILE", help="Elevation model. Default: a map's own, or flat.")]
_Crs = Annotated[str | None, typer.Option(metavar="EPSG:N", help="Coordinate system of files that name none.")]


@app.command()
@with_models
def simulate(
    imagery: _Ground,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FLIGHT", help="The flight folder to write.")],
    mission: Mission,
    payload: Payload,
    errors: Errors,
    faults: Faults,
    scenery: Scenery,
    visibility: Visibility,
    map_imagery: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Imagery of the map's date, to put the scenery into. Default: IMAGERY."),
    ] = None,
    dem: _Dem = None,
    crs: _Crs = None,
) -> None:
    """Render a flight over imagery, with sensor errors and its truth, for replay."""
    from geoloc_ros.sim.rehearsal import Rehearsal, open_ground, rehearse

    rehearsal = Rehearsal(mission, payload, errors, faults, scenery, visibility)
    with stages() as progress:
        mapped = open_ground([map_imagery], crs=crs) if map_imagery else None
        summary = rehearse(out, open_ground(imagery, dem, crs), rehearsal, progress, mapped, crs)
    typer.echo(f"{summary}\nFlight: {out}")


@app.command()
def world(
    imagery: _Ground,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="WORLD", help="The folder to write.")],
    start: Annotated[
        str | None, typer.Option(metavar="LAT,LON", help="The take-off point. Default: the imagery's middle.")
    ] = None,
    dem: _Dem = None,
    crs: _Crs = None,
) -> None:
    """Turn imagery or a map into a Gazebo Harmonic world."""
    from geoloc_ros.sim.gazebo import write_world
    from geoloc_ros.sim.rehearsal import open_ground
    from geoloc_ros.sim.sitl import WORLD_FILE

    place = None if start is None else parse_place(start)
    with stages() as progress:
        origin, gsd_m = write_world(out, open_ground(imagery, dem, crs), place, progress)
    typer.echo(f"Take-off at {origin.lat:.7f},{origin.lon:.7f}. Textures of {gsd_m:.2f} m a pixel, and finer near it.")
    typer.echo(f"World: {out / WORLD_FILE}")

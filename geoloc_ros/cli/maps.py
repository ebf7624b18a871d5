"""`geoloc map`: fetch, build, describe and check maps."""

import re
import shlex
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoloc_ros.cli.progress import stages
from geoloc_ros.errors import InputError
from geoloc_ros.jobs import rank
from geoloc_ros.maps.fetch.presets import ELEVATION, IMAGERY, WORLD_ELEVATION, Provider
from geoloc_ros.resources import default_map

if TYPE_CHECKING:
    from geoloc_ros.maps.fetch.region import Region

app = typer.Typer(help="Make and inspect maps.", no_args_is_help=True)

_Height = Annotated[float, typer.Option(metavar="M", help="Planned height above the ground.")]
_DEFAULT_MAP = "Default: where replay and the launch file look."
_CORRIDOR_PER_HEIGHT = 3  # half a view, an oblique camera's reach, and room to drift


@app.command()
def build(
    imagery: Annotated[list[Path], typer.Argument(help="Rasters, folders of them, or a z/x/y folder of tiles.")],
    out: Annotated[Path | None, typer.Option("--out", "-o", metavar="MAP", help=_DEFAULT_MAP)] = None,
    height: _Height = 100,
    dem: Annotated[Path | None, typer.Option(metavar="FILE", help="Elevation model. Default: flat ground.")] = None,
    crs: Annotated[str | None, typer.Option(metavar="EPSG:N", help="For files that name no coordinate system.")] = None,
    encoder: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own checkpoint from geoloc-train.")] = None,
    dense: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Your own weights from geoloc-train dense.")
    ] = None,
) -> None:
    """Turn imagery into a map. An interrupted build carries on when run again."""
    from geoloc_ros.maps.build import build_map

    with stages() as progress:
        build_map(imagery, out or default_map(), height, dem, encoder, crs, progress, dense)
    if rank() == 0:
        info(out)


@app.command()
def info(path: Annotated[Path | None, typer.Argument(metavar="[MAP]", help=_DEFAULT_MAP)] = None) -> None:
    """Describe a map."""
    from geoloc_ros.maps.info import summary
    from geoloc_ros.maps.map import Map

    print(summary(Map.open(path or default_map())))


@app.command()
def check(
    path: Annotated[Path | None, typer.Argument(metavar="[MAP]", help=_DEFAULT_MAP)] = None,
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="The picture.")] = Path("map-check.png"),
    height: Annotated[
        float | None, typer.Option(metavar="M", help="Above the ground. Default: the plan's, or else the map's.")
    ] = None,
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="A QGroundControl plan to check.")] = None,
    fov_deg: Annotated[float, typer.Option(help="The field of view across the image's width.")] = 70,
) -> None:
    """Draw where a camera will and won't find itself, and find a plan's longest blind stretch."""
    from geoloc_ros.flights.preflight.forecast import forecast
    from geoloc_ros.flights.preflight.picture import check_destination, write_picture
    from geoloc_ros.flights.preflight.strength import Outlook
    from geoloc_ros.maps.map import Map

    check_destination(out)
    outlook = Outlook(Map.open(path or default_map()), fov_deg)
    with stages() as progress:
        found = forecast(outlook, height, plan, partial(progress, "Checking"))
    write_picture(out, found)
    print(found, f"Picture: {out}", sep="\n")


@app.command()
def fetch(
    source: Annotated[
        str,
        typer.Argument(
            help=f"A preset ({', '.join(IMAGERY)}), a WMS or WMTS address, or one with {{z}}, {{x}} and {{y}}. "
            "In an address, {key} stands for the environment variable GEOLOC_TILE_KEY."
        ),
    ],
    out: Annotated[Path, typer.Option("--out", "-o", metavar="FOLDER", help="Where the tiles go.")],
    box: Annotated[str | None, typer.Option(metavar="LAT,LON,LAT,LON", help="Two opposite corners.")] = None,
    centre: Annotated[str | None, typer.Option("--centre", "--center", metavar="LAT,LON", help="Of a circle.")] = None,
    plan: Annotated[Path | None, typer.Option(metavar="FILE", help="A QGroundControl plan, for its corridor.")] = None,
    radius: Annotated[
        float | None, typer.Option(metavar="M", help="Round --centre, or each side of --plan (default: 3 heights).")
    ] = None,
    height: _Height = 100,
    resolution: Annotated[
        float | None, typer.Option(metavar="M", help="A pixel. Default: what --height needs.")
    ] = None,
    layer: Annotated[str | None, typer.Option(help="Of a WMS or WMTS service that has several.")] = None,
    credit: Annotated[str, typer.Option(help="The credit that your source asks for. It goes into the map.")] = "",
    elevation: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE",
            help=f"{WORLD_ELEVATION}, an XYZ address of Terrarium tiles, or none. Default: the first with a preset.",
        ),
    ] = None,
    rate: Annotated[float, typer.Option(help="The most requests a second.")] = 4,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask before downloading.")] = False,
) -> None:
    """Download imagery and elevation for map build. An interrupted download carries on when run again."""
    from geoloc_ros.maps.fetch.client import Client
    from geoloc_ros.maps.fetch.download import Download
    from geoloc_ros.maps.scale import check_height, finest_useful_m

    check_height(height)
    if resolution is not None and not resolution > 0:
        raise InputError("--resolution must be more than 0 m.")
    region = _region(box, centre, plan, radius, height)
    imagery = IMAGERY.get(source.lower()) or Provider(source, credit, layer)
    # Whoever names a server of their own may not want anyone else told where they fly.
    elevation = elevation or (WORLD_ELEVATION if source.lower() in IMAGERY else "none")
    heights = None if elevation.lower() == "none" else ELEVATION.get(elevation) or Provider(elevation)
    download = Download(region, resolution or finest_useful_m(height), imagery, heights, out, Client(rate))
    print(download)
    if not yes:
        typer.confirm("Download?", abort=True)
    with stages() as progress:
        absent = download.run(progress)
    if absent:
        print(f"The source has nothing for {absent:,} of the tiles, so the map will have gaps there.")
    print(f"Next: geoloc map build {shlex.quote(str(out))} --height {height:g}")


def _region(
    box: str | None, centre: str | None, plan: Path | None, radius_m: float | None, height_m: float
) -> "Region":
    from geoloc_ros.flights.options import parse_place
    from geoloc_ros.maps.fetch.region import Region
    from geoloc_ros.maps.plan import read_plan

    if plan and not (box or centre):
        reach_m = _CORRIDOR_PER_HEIGHT * height_m if radius_m is None else radius_m
        return Region.along([point[:2] for point in read_plan(plan)], reach_m)
    if centre and radius_m is not None and not (box or plan):
        return Region.along([parse_place(centre)], radius_m)
    if box and radius_m is None and not (centre or plan):
        numbers = re.findall(r"[^\s,;()]+", box)
        return Region.box(parse_place(",".join(numbers[:2])), parse_place(",".join(numbers[2:])))
    raise InputError("Give the area one way: --box, or --centre with --radius, or --plan.")

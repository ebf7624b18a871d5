"""`geoloc map`: build, describe and fetch maps."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from geoloc_ros.jobs import rank
from geoloc_ros.resources import default_map

app = typer.Typer(help="Make and inspect maps.", no_args_is_help=True)

_Height = Annotated[float, typer.Option(metavar="M", help="Planned height above the ground.")]


@contextmanager
def _progress() -> Iterator[Callable[[str, int, int], None]]:
    """A bar for each stage, on standard error."""
    from rich.console import Console
    from rich.progress import Progress, TaskID

    tasks: dict[str, TaskID] = {}
    bars = Progress(console=Console(stderr=True), disable=rank() != 0)

    def show(stage: str, done: int, total: int) -> None:
        if stage not in tasks:
            bars.start()
            tasks[stage] = bars.add_task(stage)
        bars.update(tasks[stage], completed=done, total=total)

    try:
        yield show
    finally:
        if tasks:
            bars.stop()


@app.command()
def build(
    imagery: Annotated[list[Path], typer.Argument(help="Rasters, folders of them, or a z/x/y folder of tiles.")],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", metavar="MAP", help="Default: where replay and the launch file look.")
    ] = None,
    height: _Height = 100,
    dem: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Elevation model. Without one the ground is flat.")
    ] = None,
    crs: Annotated[
        str | None, typer.Option(metavar="EPSG:N", help="Coordinate system of files that name none.")
    ] = None,
    encoder: Annotated[Path | None, typer.Option(metavar="FILE", help="Your own checkpoint from geoloc-train.")] = None,
) -> None:
    """Turn imagery into a map. An interrupted build carries on when run again."""
    from geoloc_ros.maps.build import build_map

    out = out or default_map()
    with _progress() as progress:
        build_map(imagery, out, height, dem, encoder, crs, progress)
    if rank() == 0:
        print(out)

"""The `geoloc` command. Each command imports what it needs when it runs, so that `--help` is quick."""

import typer

from geoloc_ros.cli import calibrate, demo, doctor, maps, replay, simulate
from geoloc_ros.cli.running import run

app = typer.Typer(
    help="Fly without GPS by matching a camera against a map.", no_args_is_help=True, add_completion=False
)
app.add_typer(demo.app)
app.add_typer(maps.app, name="map")
for module in (replay, calibrate, simulate, doctor):
    app.add_typer(module.app)


def main() -> None:
    run(app)

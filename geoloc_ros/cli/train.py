"""The `geoloc-train` command. It imports torch only once the recipe has been read, so `--help` is quick."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from geoloc_ros.cli.progress import stages
from geoloc_ros.cli.running import run
from geoloc_ros.errors import InputError
from geoloc_ros.jobs import rank, write_whole

if TYPE_CHECKING:
    from geoloc_ros.training.evaluate import Result

app = typer.Typer(help="Train and evaluate the models.", no_args_is_help=True, add_completion=False)

_Data = Annotated[
    list[Path], typer.Argument(help="University-1652, a folder of paired views, or imagery with one path a date.")
]
_Run = Annotated[Path, typer.Option("--out", "-o", metavar="FOLDER", help="A new folder, or a killed run's.")]
_File = Annotated[Path, typer.Option("--out", "-o", metavar="FILE", help="A new file.")]
_Set = Annotated[
    list[str] | None, typer.Option("--set", metavar="SECTION.FIELD=VALUE", help="Override a field. May be repeated.")
]
_Encoder = Annotated[Path | None, typer.Option(metavar="FILE", help="A checkpoint. Default: the shipped one.")]
_Height = Annotated[float, typer.Option(metavar="M", help="Planned height above the ground, for imagery.")]
_Crs = Annotated[str | None, typer.Option(metavar="EPSG:N", help="For imagery that names no coordinate system.")]


@app.command()
def adapt(
    imagery: Annotated[list[Path], typer.Argument(help="As for geoloc map build. Paths that overlap are dates.")],
    out: _Run,
    height: _Height = 100,
    deep: Annotated[bool, typer.Option("--deep", help="Train the backbone too. This wants a GPU.")] = False,
    encoder: _Encoder = None,
    overrides: _Set = None,
    crs: _Crs = None,
) -> None:
    """Tune an encoder to your area from its imagery alone, and keep the better of the two."""
    from geoloc_ros.retrieval.spec import shipped_checkpoint
    from geoloc_ros.training.recipe import adapting_recipe

    start = encoder or shipped_checkpoint()
    recipe = adapting_recipe(start, deep, [f"views.height_m={height}", *(overrides or [])])

    from geoloc_ros.training import ranks, runs
    from geoloc_ros.training.sources import open_data

    with ranks.joined(), stages() as progress:
        data = open_data(imagery, recipe.encoder.image_px, recipe.views, progress, crs, recipe.schedule.seed)
        before, after, kept = runs.adapt(recipe, data, out, progress, start)
    if rank() == 0:
        _show([("held out, before", before), ("held out, after", after)])
        print("Kept the new encoder." if kept else "R@1 rose by no more than chance, so the encoder is kept as it was.")
        words = [*imagery, "--height", f"{recipe.views.height_m:g}", "--encoder", out / runs.CHECKPOINT]
        print("Next: geoloc map build", shlex.join(map(str, [*words, *(["--crs", crs] if crs else [])])))


@app.command()
def fit(
    name: Annotated[str, typer.Argument(metavar="RECIPE", help="A name from geoloc-train recipes, or a YAML file.")],
    data: _Data,
    out: _Run,
    overrides: _Set = None,
    encoder: Annotated[Path | None, typer.Option(metavar="FILE", help="Start from this checkpoint.")] = None,
    crs: _Crs = None,
) -> None:
    """Train by a recipe, then evaluate. A killed run carries on when run again."""
    from geoloc_ros.training.recipe import check_start, load_recipe

    recipe = load_recipe(name, overrides or [])
    if encoder:
        check_start(encoder, recipe.encoder)

    from geoloc_ros.training import ranks, runs
    from geoloc_ros.training.sources import open_data

    with ranks.joined(), stages() as progress:
        dataset = open_data(data, recipe.encoder.image_px, recipe.views, progress, crs, recipe.schedule.seed)
        results = runs.train(recipe, dataset, out, progress, encoder)
    if rank() == 0:
        _show((result.task, result) for result in results)
        print(f"Checkpoint: {out / runs.CHECKPOINT}")


@app.command()
def evaluate(data: _Data, encoder: _Encoder = None, height: _Height = 100, crs: _Crs = None) -> None:
    """Score a checkpoint by University-1652's protocol."""
    from geoloc_ros.maps.scale import check_height
    from geoloc_ros.retrieval.spec import read_checkpoint, shipped_checkpoint
    from geoloc_ros.training.recipe import Views

    check_height(height)
    checkpoint = encoder or shipped_checkpoint()
    spec = read_checkpoint(checkpoint).spec

    from geoloc_ros.retrieval.encoder import load_encoder
    from geoloc_ros.training import evaluate, ranks
    from geoloc_ros.training.sources import open_data

    with ranks.joined(), stages() as progress:
        tasks = open_data(data, spec.image_px, Views(height_m=height), progress, crs, training=False).tasks
        results = evaluate.evaluate(load_encoder(checkpoint), tasks, progress)
    if rank() == 0:
        _show((result.task, result) for result in results)


@app.command()
def attention(
    image: Annotated[Path, typer.Argument(help="A drone view, or with --satellite a tile.")],
    out: _File,
    encoder: _Encoder = None,
    satellite: Annotated[bool, typer.Option("--satellite", help="Use the satellite side's weights.")] = False,
) -> None:
    """Draw where a ViT or a DeiT looks in a picture."""
    if out.suffix.lower() not in (".png", ".jpg"):
        raise InputError(f"Cannot write {out}. End its name in .png or .jpg.")
    _check_new(out)

    from geoloc_ros.flights.images import encode_image
    from geoloc_ros.retrieval.encoder import load_encoder
    from geoloc_ros.retrieval.spec import shipped_checkpoint
    from geoloc_ros.training.attention import attention, overlay
    from geoloc_ros.training.folders import read_picture

    model = load_encoder(encoder or shipped_checkpoint())
    picture = read_picture(image, model.spec.image_px)
    weights = attention(model.satellite if satellite else model.drone, model.colour_target, picture)
    write_whole(out, encode_image(overlay(picture.rgb, weights), out.suffix.lower()))
    print(f"Wrote {out}")


@app.command()
def recipes() -> None:
    """List the shipped recipes."""
    from geoloc_ros.training.recipe import recipe_folder, recipe_names

    for name in recipe_names():
        print(f"{name:14}{(recipe_folder() / f'{name}.yaml').read_text('utf-8').splitlines()[0].lstrip('# ')}")
    print(f"They are in {recipe_folder()}")


@app.command()
def dense(
    data: Annotated[Path, typer.Argument(help="The open imagery, laid out as models/README.md shows.")],
    out: _File,
    steps: Annotated[int, typer.Option(min=1)] = 9000,
    batch: Annotated[int, typer.Option(min=2, help="Pairs in a step.")] = 16,
    learning_rate: Annotated[float, typer.Option(min=1e-6, max=1, help="At the schedule's peak.")] = 6e-3,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Train the network that gives registration its dense features, on a GPU if there is one."""
    _check_new(out)

    from safetensors.torch import save

    from geoloc_ros.training.dense.fit import fit
    from geoloc_ros.training.sources import open_imagery_sources

    for step, loss, network in fit(*open_imagery_sources(data), steps, batch, learning_rate, seed):
        print(f"Step {step:,} of {steps:,}: held-out loss {loss:.3f}", flush=True)
        if step == steps:
            write_whole(out, save({name: value.cpu().contiguous() for name, value in network.state_dict().items()}))
    print(f"Wrote {out}")


def _check_new(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists already. Give -o another name, or remove it.")
    path.parent.mkdir(parents=True, exist_ok=True)


def _show(results: Iterable[tuple[str, "Result"]]) -> None:
    rows = [["", "Queries", "Gallery", "R@1", "R@5", "R@10", "Top 1%", "AP", "ms/query"]]
    for title, result in results:
        shares = (f"{100 * share:.2f}" for share in vars(result.recall).values())
        rows.append([title, f"{result.queries:,}", f"{result.gallery:,}", *shares, f"{result.ms_per_query:.2f}"])
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for title, *cells in rows:
        print(title.ljust(first), *map(str.rjust, cells, widths), sep="  ")


def main() -> None:
    run(app)


if __name__ == "__main__":  # torchrun -m geoloc_ros.cli.train
    main()

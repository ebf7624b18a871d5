"""Opens what the user gives as training data, by what it is."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.imagery import open_imagery
from geoloc_ros.maps.scale import check_height, plan_grid
from geoloc_ros.retrieval.tiling import VIEW_PER_HEIGHT
from geoloc_ros.training.data import Dataset
from geoloc_ros.training.dense.fit import Source
from geoloc_ros.training.dense.open_data import open_sources
from geoloc_ros.training.folders import open_folder
from geoloc_ros.training.recipe import Views
from geoloc_ros.training.rendered import Scene, render, split
from geoloc_ros.training.workers import Progress

_HELD_OUT_SHARE = 0.2
_OPEN_VIEW_PX = (130, 400)  # of the open imagery, most of it 0.6 m: what a camera sees from 55 to 175 m


def read_array(image: Array, grid: Grid) -> tuple[Array, Array]:
    """A window of an image whose pixels are 1 m wide, and black where masked. It may be half a pixel off."""
    size = round(grid.columns * grid.gsd_m), round(grid.rows * grid.gsd_m)
    shift = np.array([[1.0, 0, -round(grid.east_m)], [0, 1, round(grid.north_m)]])
    window = cv2.warpAffine(image, shift, size, flags=cv2.INTER_NEAREST)
    how = cv2.INTER_AREA if grid.gsd_m > 1 else cv2.INTER_CUBIC
    black = cv2.resize(cv2.inRange(window, (0, 0, 0), (0, 0, 0)), grid.shape[::-1])
    return cv2.resize(window, grid.shape[::-1], interpolation=how), black < 128


def open_imagery_sources(root: Path) -> tuple[list[Source], list[Source]]:
    """The shipped models' imagery, to train on and held out."""
    for pattern in ("imagery/naip-years/*.jpg", "maps/prairie-*.tif"):
        if not any(root.glob(pattern)):
            raise InputError(f"{root / pattern} is missing. models/README.md lists the open imagery.")
    return open_sources(root)


def _open_scenes(sources: list[Source]) -> list[Scene]:
    scenes = []
    for source in sources:
        for place in source.places:
            image, rim, step = place.dates[0], _OPEN_VIEW_PX[0] * 2 // 3, 8
            inner = image[rim:-rim:step, rim:-rim:step]
            centres = (np.argwhere(inner.any(2) & (inner < 255).any(2)) * step + rim) * (-1, 1)
            view = (_OPEN_VIEW_PX[0], min(_OPEN_VIEW_PX[1], *image.shape[:2]))
            dates = [partial(read_array, date) for date in place.dates]
            scenes.append(Scene(dates, centres, view, source.weight / len(source.places)))
    return scenes


def _imagery_scenes(paths: Sequence[Path], height_m: float, crs: str | None) -> tuple[Scene, Scene]:
    """Each path is a date. Where only one covers a place, both views come from it."""
    check_height(height_m)
    whole = open_imagery(paths, crs)
    plan_grid(whole, height_m)  # refuses what could not become a map
    dates = [partial(open_imagery([path], crs).read, frame=whole.frame) for path in paths]
    view_m = height_m * VIEW_PER_HEIGHT
    centres = whole.places()
    if len(centres):
        training, held_out = split(Scene(dates, centres, (view_m, view_m)), _HELD_OUT_SHARE)
        if len(training.centres) >= len(held_out.centres):
            return training, held_out
    raise InputError(
        f"{paths[0]} is too small to train on and test on apart, from {height_m:g} m. "
        f"Give imagery that is at least {3 * view_m:.0f} m long, or a lower height."
    )


def open_data(
    paths: Sequence[Path],
    side: int,
    views: Views,
    progress: Progress,
    crs: str | None = None,
    seed: int = 0,
    training: bool = True,
) -> Dataset:
    """Folders of labelled pictures, the open imagery of the shipped models, or any imagery that makes a map."""
    root = paths[0]
    labelled = any((root / name).is_dir() for name in ("train", "test", "drone", "satellite"))
    is_open = (root / "imagery" / "naip-years").is_dir()
    if (labelled or is_open) and len(paths) > 1:
        raise InputError(f"{root} is a whole data set, so {paths[1]} would not be read. Give one of them.")
    if labelled:
        return open_folder(root, side, progress, training)
    if is_open:
        scenes = [_open_scenes(sources) for sources in open_imagery_sources(root)]
    else:
        scenes = [[scene] for scene in _imagery_scenes(paths, views.height_m, crs)]
    data = render(scenes[0], scenes[1], side, views, seed)
    return replace(data, training=replace(data.training, origin=repr([path.resolve().name for path in paths])))

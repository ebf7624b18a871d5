"""Labelled pictures in folders: University-1652 as it is distributed, or any pairs."""

import zlib
from collections import defaultdict
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from PIL.JpegImagePlugin import JpegImageFile

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.images import UNREADABLE, check_size, open_header, read_image
from geoloc_ros.training.data import Dataset, Pairs, Picture, Pictures, Task
from geoloc_ros.training.workers import Progress, prefetched

_SUFFIXES = {".jpg", ".jpeg", ".png", ".tif", ".tiff", ".bmp", ".webp"}
_IGNORED_CLASS = "-1"
_HELD_OUT_SHARE = 0.2
_CHECK_PX = 32
_Classes = dict[str, list[Path]]


def _read_jpeg(path: Path, side: int) -> Array:
    """Straight to a half, a quarter or an eighth of its size, if that leaves `side` pixels."""
    with JpegImageFile(path) as image:
        image.draft("RGB", (side, side))
        return np.asarray(image.convert("RGB"))


def read_picture(path: Path, side: int) -> Picture:
    """The image, squeezed to a square."""
    try:
        with open_header(path) as header:  # only one thread at a time can be in here
            check_size(path, *header.size)
            is_jpeg = header.format == "JPEG"
        pixels = _read_jpeg(path, side) if is_jpeg else read_image(path)
    except UNREADABLE:
        pixels = None
    if pixels is None:
        raise InputError(f"{path} cannot be read as an image. Replace it or remove it.")
    rgb = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_AREA if len(pixels) > side else cv2.INTER_CUBIC)
    return Picture(rgb if rgb.ndim == 3 else np.dstack([rgb] * 3), np.ones((side, side), bool))


def _listed(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def _classes(folder: Path) -> _Classes:
    """A class is a folder of images, or one image."""
    if not folder.is_dir():
        raise InputError(f"{folder} is missing. docs/training.md shows the layouts.")
    classes: _Classes = defaultdict(list)
    for entry in _listed(folder):
        if entry.is_dir():
            classes[entry.name] += [path for path in _listed(entry) if path.suffix.lower() in _SUFFIXES]
            if not classes[entry.name]:
                raise InputError(f"{entry} is a class with no images. Fill it or remove it.")
        elif entry.suffix.lower() in _SUFFIXES:
            classes[entry.stem].append(entry)
    if not classes:
        raise InputError(f"{folder} holds no images. docs/training.md shows the layouts.")
    return dict(classes)


def _check_matched(these: _Classes, those: _Classes, folder: Path) -> None:
    for name in sorted(these.keys() - those.keys() - {_IGNORED_CLASS}):
        raise InputError(f"{these[name][0]} is of class {name}, which {folder} lacks. Add it there, or remove this.")


def _sides(folder: Path) -> tuple[_Classes, _Classes]:
    drone, satellite = _classes(folder / "drone"), _classes(folder / "satellite")
    _check_matched(drone, satellite, folder / "satellite")
    return drone, satellite


def _pairs(drone: _Classes, satellite: _Classes, side: int) -> Pairs:
    """One pair for each drone image, so the satellite side is drawn and augmented as often: CCA's 1:1 balance."""
    names = [name for name in drone if name != _IGNORED_CLASS]
    items = [(number, path) for number, name in enumerate(names) for path in drone[name]]

    origin = repr([(path.name, path.stat().st_size) for _, path in items])

    def pair(index: int, rng: np.random.Generator) -> tuple[Picture, Picture]:
        number, path = items[index]
        others = satellite[names[number]]
        return read_picture(path, side), read_picture(others[rng.integers(len(others))], side)

    positions = np.array([(number, 0, 0) for number, _ in items], np.float32).reshape(-1, 3)
    return Pairs(positions, pair, origin, forkable=True)


def _pictures(classes: _Classes, numbers: dict[str, float], side: int) -> Pictures:
    paths = [path for paths in classes.values() for path in paths]
    positions = [(numbers[name], 0, 0) for name, paths in classes.items() for _ in paths]
    return Pictures(np.array(positions, np.float32), lambda index: read_picture(paths[index], side), forkable=True)


def _split(drone: _Classes, satellite: _Classes) -> list[_Classes]:
    """Drone and satellite classes to train on, then those held out, which depend on their names alone."""
    order = sorted(drone, key=lambda name: zlib.crc32(name.encode(errors="surrogateescape")))
    held = set(order[: max(round(len(order) * _HELD_OUT_SHARE), 2)])
    return [
        {name: paths for name, paths in classes.items() if (name in held) == testing}
        for testing in (False, True)
        for classes in (drone, satellite)
    ]


def open_folder(root: Path, side: int, progress: Progress, training: bool = True) -> Dataset:
    """For `training`, every image is decoded once now, so that a bad one cannot end a long run."""
    test = root / "test"
    train: list[_Classes] = [{}, {}]
    if (root / "drone").is_dir():
        *train, drone, satellite = _split(*_sides(root))
    elif training:
        train = list(_sides(root / "train"))
    if (test / "query_drone").is_dir():
        names = ("query_drone", "gallery_satellite", "query_satellite", "gallery_drone")
        tested = [_classes(test / name) for name in names]
        for first in (0, 2):
            _check_matched(tested[first], tested[first + 1], test / names[first + 1])
    else:
        tested = [drone, satellite] if (root / "drone").is_dir() else list(_sides(test))
    if training:
        if len(train[0].keys() - {_IGNORED_CLASS}) < 2:
            raise InputError(f"{root} leaves fewer than two classes to train on. Add more places.")
        paths = [path for classes in (*train, *tested) for paths in classes.values() for path in paths]
        for done, _ in enumerate(prefetched(partial(read_picture, side=_CHECK_PX), paths), 1):
            progress("Checking images", done, len(paths))
    numbers = {name: float(i) for i, name in enumerate(sorted(set().union(*tested)))} | {_IGNORED_CLASS: np.nan}
    sets = [_pictures(classes, numbers, side) for classes in tested]
    shown = {name: paths for name, paths in tested[1].items() if name in tested[0]}  # a distractor has no answer
    backward = sets[2:] or [sets[1] if shown == tested[1] else _pictures(shown, numbers, side), sets[0]]
    return Dataset(_pairs(train[0], train[1], side), [Task("drone", *sets[:2]), Task("satellite", *backward)])

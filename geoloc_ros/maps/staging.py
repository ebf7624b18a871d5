"""Puts a new build in a map's folder. The manifest is replaced in one step, so the folder always holds a whole map."""

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from geoloc_ros.errors import InputError
from geoloc_ros.jobs import write_whole
from geoloc_ros.maps.manifest import BUILD_PREFIX, MANIFEST, Manifest


def check_destination(out: Path) -> None:
    names = [path.name for path in out.iterdir()] if out.is_dir() else []
    ours = any(name == MANIFEST or name.startswith(BUILD_PREFIX) for name in names)
    if out.is_file() or (names and not ours):
        raise InputError(f"{out} exists and is not a map, so it was left alone. Give -o a new or empty folder.")


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """Keeps a second build out of the folder, since each clears away the work of others."""
    out.mkdir(parents=True, exist_ok=True)
    folder = os.open(out, os.O_RDONLY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"Another build is writing {out}. Wait for it, or give -o another folder.") from None
        yield
    finally:
        os.close(folder)


def publish(out: Path, files: Path, manifest: Manifest) -> None:
    """Make the folder `files` the map."""
    for path in [*files.rglob("*"), files]:
        _flush(path)
    files.rename(out / manifest.build)
    _flush(out)
    write_whole(out / MANIFEST, manifest.to_bytes())
    _flush(out)


def clear(out: Path, keep: Path, pattern: str = "*") -> None:
    """Remove earlier builds. Whatever else the user keeps in the folder stays."""
    for path in out.glob(BUILD_PREFIX + pattern):
        if path != keep:
            shutil.rmtree(path, ignore_errors=True)


def _flush(path: Path) -> None:
    file = os.open(path, os.O_RDONLY)
    try:
        os.fsync(file)
    finally:
        os.close(file)

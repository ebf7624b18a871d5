"""Long work as a list of files to make, so that it resumes after a kill and shards under torchrun."""

import os
import time
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from geoloc_ros.errors import InputError

_Job = TypeVar("_Job")
_POLL_S = 0.2
_STALL_S = 900.0  # a job takes seconds; this allows for a machine that starts late or must first export a model


def rank() -> int:
    """This process's number under torchrun, else 0."""
    return int(os.environ.get("RANK", 0))


def share(jobs: list[_Job]) -> list[_Job]:
    """This process's part of them. Every process must be given the same jobs."""
    return jobs[rank() :: int(os.environ.get("WORLD_SIZE", 1))]


def write_whole(path: Path, content: bytes) -> None:
    """Afterwards, and after a kill or a power cut, the file is as it was or holds all of `content`."""
    part = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with part.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        part.replace(path)
    finally:
        part.unlink(missing_ok=True)


def make_files(jobs: Mapping[Path, Callable[[], bytes]], progress: Callable[[int, int], None]) -> None:
    """Write this process's share of the files that are missing."""
    ours = share(list(jobs.items()))
    for done, (path, make) in enumerate(ours, 1):
        if not path.exists():
            write_whole(path, make())
        progress(done, len(ours))


def wait_for(paths: list[Path], unless: Callable[[], bool] = lambda: False) -> None:
    """Return once the other processes have made these files."""
    for path in paths:
        deadline = time.monotonic() + _STALL_S
        while not path.exists():
            if unless():
                return
            if time.monotonic() > deadline:
                raise InputError(f"No other process made {path}. Give all of them one shared folder, and run again.")
            time.sleep(_POLL_S)

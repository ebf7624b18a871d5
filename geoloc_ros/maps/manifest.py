"""The one file that says what a map is, and which files make it up."""

import hashlib
import json
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from geoloc_ros.errors import InputError
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.grid import Grid

MANIFEST = "geoloc-map.json"
BUILD_PREFIX = "geoloc-build-"
VERSION = 1

_Name = Annotated[str, StringConstraints(pattern=r"^\w[\w.-]*(/\w[\w.-]*)*$")]  # cannot lead out of the map


def damaged(path: Path, how: str) -> InputError:
    return InputError(f"The map is damaged: {path} {how}. Copy the map again, or rebuild it with geoloc map build.")


class Entry(BaseModel):
    size: int
    sha256: str

    @classmethod
    def of(cls, path: Path) -> "Entry":
        digest = hashlib.sha256()
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                digest.update(chunk)
            return cls(size=file.tell(), sha256=digest.hexdigest())


class Manifest(BaseModel):
    """`files` lie in the folder `build`, whose name stands for everything that the map was built from."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    id: str
    frame: LocalFrame
    grid: Grid
    levels: int
    height_m: float
    source_gsd_m: float
    area_m2: float
    terrain_grid: Grid | None
    sources: list[str]
    credits: list[str]
    build: _Name
    files: dict[_Name, Entry]

    def to_bytes(self) -> bytes:
        content = self.model_dump(mode="json")
        return json.dumps({"version": VERSION, "sha256": _checksum(content), "map": content}, indent=1).encode()


def _checksum(content: object) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def read_manifest(folder: Path) -> Manifest:
    path = folder / MANIFEST
    if not path.is_file():
        if folder.is_file():
            raise InputError(f"{folder} is a file, and a map is a folder. Make one with: geoloc map build {folder}")
        if any(folder.glob(f"{BUILD_PREFIX}*")):
            raise InputError(f"The map at {folder} is unfinished. Run the same geoloc map build again to finish it.")
        raise InputError(f"There is no map at {folder}. Make one with: geoloc map build IMAGERY")
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != VERSION:
            raise InputError(
                f"The map at {folder} has format {stored['version']!r}, and this release reads format {VERSION}. "
                "Rebuild it with geoloc map build."
            )
        if stored["sha256"] != _checksum(stored["map"]):
            raise damaged(path, "has been altered")
        return Manifest.model_validate(stored["map"])
    except (ValueError, KeyError, TypeError, ValidationError):
        raise damaged(path, "is cut short or altered") from None

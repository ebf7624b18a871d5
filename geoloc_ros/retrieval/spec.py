"""What an encoder is, and how its checkpoint says so. Nothing here needs torch."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.resources import resource

CHECKPOINT_FORMAT = "geoloc-encoder/1"
Side = Literal["drone", "satellite"]


class EncoderSpec(BaseModel):
    """The `encoder` section of a recipe.

    With `grid` 1 a picture becomes one vector, from the backbone's own head, as in the papers. With more, it is
    2 * grid + 1 tokens wide, every 2 x 2 tokens make a cell, and a tile is grid x grid cells that do not overlap.
    """

    model_config = ConfigDict(extra="forbid", frozen=True)

    backbone: str = Field(pattern=r"^[\w.-]+$")  # a timm name, never a path or another repository
    pretrained: bool = True
    frozen: bool = False  # then checkpoints leave the backbone out, and it comes from the hub
    depth: int | None = Field(None, ge=1)  # the blocks or stages that a grid encoder keeps
    shared: bool = True
    image_px: int = Field(224, ge=32, le=1024)
    grid: int = Field(1, ge=1, le=16)
    dimensions: int = Field(1000, ge=2, le=16384)  # of one cell
    normalise: bool = True  # without it, vectors are compared by their distance
    colour_transfer: Literal["none", "drone", "both"] = "none"

    @model_validator(mode="after")
    def _consistent(self) -> "EncoderSpec":
        if self.frozen and not self.pretrained:
            raise ValueError("a frozen backbone must be pretrained")
        if self.grid == 1 and self.depth:
            raise ValueError("depth needs a grid of more than 1")
        if self.grid > 1 and not self.normalise:
            raise ValueError("a grid of more than 1 needs normalise: true")
        return self


def shipped_checkpoint() -> Path:
    return resource("models", "encoder.safetensors")


def _digest(arrays: Mapping[str, Array], notes: dict[str, Any]) -> str:
    total = hashlib.sha256(json.dumps(notes).encode())
    for name in sorted(arrays):
        total.update(f"{name} {arrays[name].dtype} {arrays[name].shape}".encode())
        total.update(arrays[name].tobytes())
    return total.hexdigest()


def seal(arrays: Mapping[str, Array], notes: dict[str, Any]) -> bytes:
    """A safetensors file with notes, and a checksum of both. They are one entry, as several come in any order."""
    ordered = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return bytes(save(ordered, {"geoloc": json.dumps(notes | {"sha256": _digest(ordered, notes)})}))


def unseal(path: Path) -> tuple[dict[str, Array], dict[str, Any]]:
    """The inverse of `seal`. Raises ValueError for any other file."""
    try:
        with safe_open(path, "numpy") as file:
            notes = dict(json.loads((file.metadata() or {})["geoloc"]))
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if notes.pop("sha256") == _digest(arrays, notes):
            return arrays, notes
    except (SafetensorError, KeyError, TypeError, RecursionError) as error:
        raise ValueError(error) from error
    raise ValueError("its checksum differs")


class Checkpoint(NamedTuple):
    spec: EncoderSpec
    recipe: dict[str, Any]
    weights: dict[str, Array]


def read_checkpoint(path: Path) -> Checkpoint:
    if not path.is_file():
        raise InputError(f"{path} is not a file. Give a .safetensors checkpoint that geoloc-train wrote.")
    try:
        weights, notes = unseal(path)
        if notes["format"] != CHECKPOINT_FORMAT:
            raise InputError(f"{path} is in format {notes['format']}, not {CHECKPOINT_FORMAT}. Train it again.")
        return Checkpoint(EncoderSpec.model_validate(notes["recipe"]["encoder"]), notes["recipe"], weights)
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{path} is cut short, altered, or not an encoder's checkpoint. Give a whole one that geoloc-train wrote."
        ) from None

"""What is in a gallery's folder."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError

from geoloc_ros.errors import InputError
from geoloc_ros.retrieval.spec import EncoderSpec

MANIFEST, PLACES, MODEL, WEIGHTS = "gallery.json", "places.npy", "encoder.onnx", "encoder.safetensors"


def index_path(folder: Path, number: int) -> Path:
    return folder / f"tiles-{number}.faiss"


class Manifest(BaseModel):
    version: Literal[1] = 1
    encoder: EncoderSpec
    height_m: float = Field(gt=0)
    colour: list[list[float]]  # the mean and the deviation of a typical tile, in ℓαβ
    index_files: int = Field(ge=1)

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        try:
            return cls.model_validate_json(path.read_bytes())
        except (FileNotFoundError, ValidationError):
            raise InputError(f"{path} is missing, damaged or of another version. Build the map again.") from None

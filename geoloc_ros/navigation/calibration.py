"""The file that `geoloc calibrate` writes, and that replay and the node load."""

import math
from pathlib import Path
from typing import Literal

import yaml
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from geoloc_ros.errors import InputError
from geoloc_ros.estimation.noise import NOISE
from geoloc_ros.jobs import write_whole

_MAX_BYTES = 65536


class Calibration(BaseModel):
    """None is what no flight has determined. The map's offset and error hold for the map `map_id` alone."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    version: Literal[1]
    mount_yaw_deg: float | None = Field(None, ge=-360, le=360)
    mount_pitch_deg: float | None = Field(None, ge=-90, le=90)
    mount_roll_deg: float | None = Field(None, ge=-90, le=90)
    mount_error_deg: float | None = Field(None, ge=0, le=30)  # that remains in pitch and roll
    focal_scale: float | None = Field(None, ge=0.5, le=2)  # multiplies the camera file's focal length
    delay_s: float | None = Field(None, ge=-1, le=2)  # by which an image is older than its stamp
    readout_s: float | None = Field(None, ge=-0.2, le=0.2)  # of a rolling shutter, from the top row to the bottom
    map_id: str | None = None
    map_north_m: float | None = Field(None, ge=-1000, le=1000)  # from a place on the map to where GPS has it
    map_east_m: float | None = Field(None, ge=-1000, le=1000)
    map_error_m: float | None = Field(None, ge=0.1, le=1000)  # that remains

    @property
    def mount_sigma_rad(self) -> float:
        if self.mount_error_deg is None:
            return NOISE.mount_rad
        return max(math.radians(self.mount_error_deg), NOISE.least_mount_rad)

    @property
    def map_offset_m(self) -> tuple[float, float]:
        return self.map_north_m or 0.0, self.map_east_m or 0.0

    def on_map(self, map_id: str) -> "Calibration":
        """Without what was measured of another map."""
        forgotten = dict.fromkeys(("map_id", "map_north_m", "map_east_m", "map_error_m"))
        return self if map_id == self.map_id else self.model_copy(update=forgotten)

    def write(self, path: Path) -> None:
        values = self.model_dump(exclude={"readout_s"} if self.readout_s is None else None)
        write_whole(path, yaml.safe_dump(values, sort_keys=False).encode())


def read_calibration(path: Path | None) -> Calibration:
    """With no path, one that changes nothing."""
    if path is None:
        return Calibration(version=1)
    try:
        if path.stat().st_size <= _MAX_BYTES:
            return Calibration.model_validate(yaml.safe_load(path.read_bytes()))
        cause = "it is too large"
    except OSError as error:
        cause = str(error.strerror)
    except ValidationError as error:
        first = error.errors()[0]
        cause = ": ".join([*map(str, first["loc"]), first["msg"]])
    except (yaml.YAMLError, ValueError, RecursionError):
        cause = "it is not YAML"
    raise InputError(f"{path} is not a calibration ({cause}). Give a file that geoloc calibrate wrote.")

"""The parameters of the localizer and the player. docs/topics.md lists them."""

from array import array
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, field_validator

from geoloc_ros.flights.options import parse_place
from geoloc_ros.geometry.geodesy import LatLon
from geoloc_ros.navigation.settings import Settings


class LocalizerSettings(Settings):
    map: Path | None = Field(None, description="The map's folder. Default: where geoloc map build writes.")
    image_topic: str = Field(
        "camera/image_raw",
        description="Of Image, or of CompressedImage if it ends in /compressed. camera_info is looked for beside it.",
    )
    start: LatLon | None = Field(
        None, description="LAT,LON where the aircraft stands. It can also be set while the node runs, on the ground."
    )
    shadow: bool = Field(False, description="Record the flight, with the receiver's positions as its truth.")
    recordings: Path | None = Field(
        None, description="The folder for shadow mode's flights. Default: ~/.local/share/geoloc_ros/flights."
    )
    learned: Path | None = Field(
        None,
        description="The folder for the calibration learned in flight. Default: in ~/.local/share/geoloc_ros/learned.",
    )
    state_file: Path | None = Field(
        None, description="Keeps the barometer's zero across a restart. Default: in ~/.local/share/geoloc_ros/state."
    )

    @field_validator("start", mode="before")
    @classmethod
    def _place(cls, value: object) -> LatLon | None:
        """[LAT, LON] comes as a list. `ros2 param set` needs that form, as it takes a leading minus for an option."""
        return parse_place(",".join(map(str, value)) if isinstance(value, list | tuple | array) else str(value))

    @field_validator("lever_arm_m", mode="before")
    @classmethod
    def _arm(cls, value: object) -> object:
        """FORWARD,RIGHT,DOWN as text will do too, as ROS refuses a list that mixes 0 with 0.1."""
        return value.split(",") if isinstance(value, str) else value


class PlayerSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    flight: Path = Field(description="A flight folder, or anything else that geoloc replay reads, with full attitude.")

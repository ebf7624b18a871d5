"""What a user may say about a flight. The command line imports it, so it stays light."""

import re
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field

from geoloc_ros.errors import InputError


class FlightOptions(BaseModel):
    """Each field is also a command-line option."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    camera: Path | None = Field(None, description="A camera_calibration or Kalibr file. Default: the recording's own.")
    fov_deg: float | None = Field(
        None, ge=1, le=170, description="The field of view across the image's width, in place of a camera file."
    )
    log: Path | None = Field(
        None, description="A video's .srt, .ulg, .bin or .tlog. Default: the one beside it with the same name."
    )
    time_offset_s: float | None = Field(
        None, description="Seconds from the log's start to the video's first frame. Negative if the video began first."
    )
    height_m: float | None = Field(
        None,
        ge=-500,
        le=20000,
        description="The first frame's height above take-off, where a bag, photos or a video do not give it.",
    )
    topic: list[str] = Field([], description="The topic to use where a bag has several of one type. Can be repeated.")
    gimbal: bool = Field(
        False,
        description="The camera is on a gimbal: take the gimbal's attitude, or else only the airframe's heading.",
    )


def parse_place(text: str) -> tuple[float, float]:
    """LAT,LON in decimal degrees, as typed or as pasted from a map."""
    number = r"([-+]?\d+(?:\.\d*)?)"
    found = re.fullmatch(rf"[\s(]*{number}\s*[,;\s]\s*{number}[\s)]*", text.replace("−", "-"))
    if not found or abs(float(found[1])) > 90 or abs(float(found[2])) > 180:
        raise InputError(f"{text!r} is not a place. Give latitude, then longitude, in degrees: 47.3977,8.5456.")
    return float(found[1]), float(found[2])

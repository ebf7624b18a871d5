"""What a user can choose about a simulated flight. Each field is also a command-line option."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Pattern = Literal["survey", "loop", "eight", "line", "random"]

_STRICT = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
_Angle = Annotated[float, Field(ge=-45, le=45)]
_Wind = Annotated[float, Field(ge=-30, le=30)]


class Errors(BaseModel):
    """The seed picks the signs of the compass's bias and of the height's error."""

    model_config = _STRICT

    compass_deg: float = Field(3.0, ge=0, le=180, description="The compass's bias.")
    height_share: float = Field(0.02, ge=0, le=0.5, description="The barometer's error, as a share of the height.")
    tilt_deg: float = Field(0.3, ge=0, le=20, description="The slow drift of pitch and of roll, root mean square.")
    barometer_m: float = Field(0.2, ge=0, le=20, description="The barometer's noise.")
    mount_error_deg: tuple[_Angle, _Angle, _Angle] = Field(
        (0.0, 0.0, 0.0), description="Yaw, pitch and roll by which the mount differs from what is logged."
    )
    delay_s: float = Field(0.0, ge=-1, le=1, description="How much older an image is than its stamp.")
    shutter_s: float = Field(0.002, ge=0, le=1, description="The exposure time. Motion within it blurs the image.")
    exposure_stops: float = Field(0.15, ge=0, le=5, description="Changes in brightness, root mean square.")
    pixel_noise: float = Field(2.0, ge=0, le=40, description="In grey levels.")
    cloud: float = Field(0.0, ge=0, le=1, description="The share of the ground that cloud hides.")
    dropouts: float = Field(0.0, ge=0, le=0.9, description="The share of frames that are lost, a second at a time.")


class Mission(BaseModel):
    model_config = _STRICT

    plan: Path | None = Field(None, description="A QGroundControl plan, in place of a pattern.")
    pattern: Pattern | None = Field(None, description="Fitted inside the imagery. Default: loop.")
    height: float | None = Field(None, ge=2, le=20_000, description="A pattern's metres above take-off. Default: 100.")
    speed: float = Field(10.0, ge=0.5, le=100, description="Metres a second.")
    duration: float | None = Field(None, gt=0, description="Stop after this many seconds. Default: the whole route.")
    takeoff: bool = Field(False, description="Begin and end on the ground.")
    wind: tuple[_Wind, _Wind] = Field((0.0, 0.0), description="Metres a second toward north and toward east.")
    seed: int = Field(0, ge=0, description="The same seed gives the same flight.")


class Payload(BaseModel):
    model_config = _STRICT

    camera: Path | None = Field(None, description="A camera_calibration or Kalibr file. Default: 640x480, 70° wide.")
    rate: float = Field(10.0, ge=0.01, le=120, description="Frames a second.")
    mount_yaw_deg: float = Field(0.0, ge=-360, le=360, description="As for replay.")
    mount_pitch_deg: float = Field(0.0, ge=-90, le=90, description="As for replay.")
    mount_roll_deg: float = Field(0.0, ge=-90, le=90, description="As for replay.")
    gimbal: bool = Field(False, description="Hold the mount's angles from level, however the aircraft leans.")

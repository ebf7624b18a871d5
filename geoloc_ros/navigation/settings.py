"""The settings that the node and replay share."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

_Arm = Annotated[float, Field(ge=-5, le=5)]  # more is probably in centimetres


class Settings(BaseModel):
    """Each is a way to be wrong by tens of metres. None picks the default that its description gives."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    mount_yaw_deg: float = Field(0.0, ge=-360, le=360, description="The image's top, clockwise from the nose.")
    mount_pitch_deg: float = Field(
        0.0, ge=-90, le=90, description="The camera's tilt from straight down toward the image's top."
    )
    mount_roll_deg: float = Field(0.0, ge=-90, le=90, description="The camera's tilt toward the image's left.")
    gimbal: bool = Field(
        False, description="The attitude is the gimbal's own, so a heading that is far off is no sign of a wrong mount."
    )
    lever_arm_m: tuple[_Arm, _Arm, _Arm] = Field(
        (0.0, 0.0, 0.0),
        description="From the IMU to the camera: forward, right and down, each within 5 m. Positions are the IMU's.",
    )
    takeoff_elevation_m: float | None = Field(
        None, ge=-500, le=9000, description="Above sea level (EGM96). Default: from the elevation model."
    )
    map_error_m: float | None = Field(
        None,
        ge=0.1,
        le=100,
        description="The map's own error. Default: 3 m or one pixel of its imagery, whichever is more.",
    )
    lost_sigma_m: float | None = Field(
        None,
        ge=1,
        le=1000,
        description="The sigma at which coast becomes lost. "
        "Default: the most of 15 m (25 m with an IMU), 5% of the height and 3 s of airspeed.",
    )
    calibration: Path | None = Field(
        None, description="A file from geoloc calibrate. What it measured replaces these settings."
    )

"""What a recording may need said about it."""

from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field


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
    topic: list[str] = Field([], description="The topic to use where a bag has several of one type. Can be repeated.")
    gimbal: bool = Field(
        False,
        description="The camera is on a gimbal: take the gimbal's attitude, or else only the airframe's heading.",
    )

"""What a user can choose about a simulated flight. Each field is also a command-line option."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Pattern = Literal["survey", "loop", "eight", "line", "random"]

IMU_HZ = 200.0

STRICT = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)
_Angle = Annotated[float, Field(ge=-45, le=45)]
_Heading = Annotated[float, Field(ge=-180, le=180)]
_Wind = Annotated[float, Field(ge=-30, le=30)]


class Errors(BaseModel):
    """The seed picks the signs of the compass's bias and of the height's error."""

    model_config = STRICT

    compass_deg: float = Field(3.0, ge=0, le=180, description="The compass's bias.")
    height_share: float = Field(0.02, ge=0, le=0.5, description="The barometer's error, as a share of the height.")
    tilt_deg: float = Field(0.3, ge=0, le=20, description="The slow drift of pitch and of roll, root mean square.")
    heading_deg: float = Field(0.0, ge=0, le=90, description="The slow drift of the heading, root mean square.")
    barometer_m: float = Field(0.2, ge=0, le=20, description="The barometer's noise.")
    barometer_spike_m: float = Field(0.0, ge=0, le=500, description="The error of one reading about every 10 s.")
    airspeed_share: float = Field(0.04, ge=0, le=0.5, description="A wing's error of airspeed, as a share of it.")
    imu_error: float = Field(1.0, ge=0, le=50, description="Multiplies all the IMU's errors. 0 gives a perfect one.")
    vibration: float = Field(1.0, ge=0, le=50, description="Multiplies the IMU's vibration and noise in flight.")
    imu_dropouts: float = Field(0.001, ge=0, le=0.9, description="The share of the IMU's samples that are lost.")
    focal_share: float = Field(0.0, ge=-0.7, le=2, description="By which the focal length exceeds the camera file's.")
    mount_error_deg: tuple[_Heading, _Angle, _Angle] = Field(
        (0.0, 0.0, 0.0), description="Yaw, pitch and roll by which the mount differs from what is logged."
    )
    delay_s: float = Field(0.0, ge=-1, le=1, description="How much older an image is than its stamp.")
    jitter_s: float = Field(0.0, ge=0, le=0.1, description="The mean of a further delay, which differs for each image.")
    shutter_s: float = Field(0.002, ge=0, le=1, description="The exposure time. Motion within it blurs the image.")
    shake_deg: float = Field(
        0.0, ge=0, le=2, description="The amplitude of the camera's pitch and roll at rotor speed."
    )
    exposure_stops: float = Field(0.15, ge=0, le=5, description="Changes in brightness, root mean square.")
    pixel_noise: float = Field(2.0, ge=0, le=40, description="In grey levels.")
    cloud: float = Field(0.0, ge=0, le=1, description="The share of the ground that cloud hides.")
    dropouts: float = Field(0.0, ge=0, le=0.9, description="The share of frames that are lost, a second at a time.")


class Faults(BaseModel):
    """Things that fail, all at one time."""

    model_config = STRICT

    receiver: Literal["sound", "jammed", "stepped", "drawn"] = Field(
        "sound", description="What befalls the GPS receiver: it falls silent, jumps, or is slowly drawn away."
    )
    spoof_m: float = Field(500.0, ge=0, le=1e6, description="How far a stepped receiver jumps.")
    spoof_m_s: float = Field(1.0, ge=0, le=100, description="How fast a drawn receiver is drawn away.")
    landed_flag: Literal["sound", "in-air", "stuck"] = Field(
        "sound", description="It says landed during the fault, or from the start until the fault ends."
    )
    frozen_camera: bool = Field(False, description="The camera repeats its last image, with fresh noise.")
    dead_camera: bool = Field(False, description="There are no frames, while the IMU goes on.")
    dead_imu: bool = Field(False, description="There are no IMU samples, while the camera goes on.")
    fault_at_s: float = Field(30.0, ge=0, le=86_400, description="When these faults begin.")
    fault_for_s: float = Field(86_400.0, ge=0, le=86_400, description="How long they last.")
    power_off: bool = Field(False, description="Nothing is recorded while the aircraft is carried.")

    def lasting(self, t_s: Any) -> Any:
        """Whether the faults hold at a time, or at each of an array of times."""
        return (self.fault_at_s <= t_s) & (t_s < self.fault_at_s + self.fault_for_s)


class Mission(BaseModel):
    model_config = STRICT

    aircraft: Literal["multicopter", "wing"] = Field("multicopter", description="A wing banks to 35°, and cannot stop.")
    plan: Path | None = Field(None, description="A QGroundControl plan, in place of a pattern.")
    pattern: Pattern | None = Field(None, description="Fitted inside the imagery. Default: loop.")
    height: float | None = Field(None, ge=2, le=20_000, description="A pattern's metres above take-off. Default: 100.")
    speed: float | None = Field(
        None,
        ge=0.5,
        le=100,
        description="Metres a second. Default: 10 over the ground, or a wing's 20 through the air.",
    )
    duration: float | None = Field(None, gt=0, description="Stop after this many seconds. Default: the whole route.")
    takeoff: bool = Field(False, description="Begin and end on the ground.")
    wind: tuple[_Wind, _Wind] = Field((0.0, 0.0), description="Metres a second toward north and toward east.")
    gusts: float = Field(1.0, ge=0, le=6, description="The wind's changes in metres a second, root mean square.")
    acceleration: float = Field(2.5, ge=0.2, le=12, description="A multicopter's, in m/s², round a square corner.")
    hover_s: float = Field(0.0, ge=0, le=7200, description="How long a multicopter hovers at its first waypoint.")
    stops: int = Field(0, ge=0, le=100, description="How often a multicopter lands on its way, and takes off again.")
    pad_s: float = Field(3.0, ge=0, le=7200, description="How long the aircraft stands before it takes off.")
    carry_m: float = Field(0.0, ge=0, le=5000, description="How far a multicopter is carried before it takes off.")
    seed: int = Field(0, ge=0, description="The same seed gives the same flight.")


class Payload(BaseModel):
    model_config = STRICT

    camera: Path | None = Field(None, description="A camera_calibration or Kalibr file. Default: 640x480, 70° wide.")
    rate: float = Field(10.0, ge=0.01, le=120, description="Frames a second.")
    mount_yaw_deg: float = Field(0.0, ge=-360, le=360, description="As for replay.")
    mount_pitch_deg: float = Field(0.0, ge=-90, le=90, description="As for replay.")
    mount_roll_deg: float = Field(0.0, ge=-90, le=90, description="As for replay.")
    gimbal: bool = Field(False, description="Hold the mount's angles from level, however the aircraft leans.")
    slew_deg: float = Field(0.0, ge=0, le=90, description="How far the gimbal tilts up and pans, again and again.")
    zoom: float = Field(1.0, ge=0.2, le=30, description="The magnification to which the lens zooms, again and again.")
    airframe_imu: bool = Field(False, description="With a gimbal, log the airframe's IMU, and its angles as well.")
    imu_rate: float = Field(IMU_HZ, ge=40, le=1000, description="The IMU's samples a second.")

"""What goes into the Localizer, and what comes out."""

from dataclasses import dataclass
from enum import Enum

from geoloc_ros.arrays import Array
from geoloc_ros.errors import Refusal


@dataclass(frozen=True)
class Frame:
    """One image, and what the aircraft knows without GPS at its stamp. None, or NaN, is unknown.

    `image` is (H, W, 3) RGB or (H, W) grey, uint8; None if it could not be decoded. `height_m` is above take-off.
    The angles are those of `geometry.attitude.rotation`, from true north, of whatever the camera is mounted on.
    """

    t_s: float
    image: Array | None
    height_m: float | None
    yaw_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    landed: bool = False
    airspeed_m_s: float | None = None  # true airspeed, from a pitot tube
    zoom: float = 1.0  # multiplies the camera's focal length
    # Yaw, pitch and roll of the body that carries the IMU, when the angles above are those of a gimbal on it.
    airframe_deg: tuple[float, float, float] | None = None


class Status(str, Enum):
    FIX = "fix"  # held by recent map matches
    COAST = "coast"  # carried by odometry, and still fit to fly on
    LOST = "lost"


@dataclass(frozen=True)
class Position:
    """Where the camera is. Uncertainties are one standard deviation, and include the map's own error."""

    lat: float
    lon: float
    height_m: float  # above take-off
    altitude_m: float | None  # above sea level (EGM96); None with neither an elevation model nor the setting
    yaw_deg: float  # of the mount's carrier, from true north, with the compass's bias taken out
    sigma_m: float  # along the worst horizontal axis
    covariance_ne: Array  # (2, 2) m²
    sigma_height_m: float
    # m/s. None until several matches have agreed with the odometry between them: only then is it fit to fly on.
    velocity_ned: tuple[float, float, float] | None
    sigma_velocity: float | None  # m/s along the worst horizontal axis
    # (4, 2) as (lat, lon): the image's corners on the ground, clockwise from the top left. None if one is in the sky.
    footprint: Array | None
    above_ground_m: float
    own_tilt: bool = False  # the camera's tilt comes from the raw IMU, and owes nothing to the autopilot's estimator
    confirmed: bool = True  # later matches have agreed with the first, which in photos they never can


@dataclass(frozen=True)
class Estimate:
    """The answer to one frame. `position` is None exactly when `status` is lost."""

    t_s: float
    status: Status
    position: Position | None
    reason: Refusal | None  # why the latest attempt at a map match failed; None if it succeeded

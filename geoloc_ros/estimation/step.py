"""What the sensors said between two frames, told in a way that holds wherever on the map they were taken."""

from dataclasses import dataclass, field

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import Refusal
from geoloc_ros.sensors.preintegration import Increment

STILL_S = 2.5
FEATURES = 30  # that are tracked at once


@dataclass(frozen=True)
class Features:
    """Points that the tracker follows. A point keeps its slot, from 0 to `FEATURES`, and its id."""

    slots: Array
    ids: Array
    rays: Array  # (N, 3) in the camera's frame, with a down part of 1
    rows: Array  # from -0.5 at the image's top to 0.5 at its bottom
    pixel_rad: float  # the size of a pixel of the view in which they were tracked


@dataclass(frozen=True)
class Attitude:
    """As logged. `carrier` is ned_from_body of whatever the camera is fixed to, with its heading's jumps taken out."""

    carrier: Array
    tilt_known: bool = True
    airframe: Array | None = None  # of the body that holds the IMU, if that is not the carrier

    @property
    def body(self) -> Array:
        return self.carrier if self.airframe is None else self.airframe


@dataclass
class Step:
    """Its readings are those of `t_s`: when the image is thought to have been taken, some time before its stamp."""

    t_s: float
    dt_s: float
    stamp_s: float
    height_m: float | None
    attitude: Attitude
    landed: bool = False
    airspeed_m_s: float | None = None
    increments: list[Increment] | None = None  # since the last step; None with no IMU
    imu_faulty: bool = False  # there are none, because the IMU has been found wrong
    gyro: Array = field(default_factory=lambda: np.zeros(3))  # at this instant, if there are increments
    gyro_sigma: float = 0.0
    spin_up: float = 0.0  # rad/s² by which the rate of turn is changing
    logged_rate: Array = field(default_factory=lambda: np.zeros(3))  # of the carrier, about north, east and down
    logged_jitter_rad: float = 0.0  # of an attitude that lies between two logged ones
    yaw_variance: float = 0.0  # added to the heading since the last step
    turned_rad: float = 0.0
    compass_slip_rad: float | None = None  # the attitude's heading less the compass's; None without a compass
    delay_s: float | None = None  # the camera's, if it has just been found far from what was believed
    focal: float = 0.0  # the log of the focal scale with which the image was measured
    features: Features | None = None
    followed: bool = False  # features of an earlier frame were found again
    # By how much they moved in the image since the last frame, in radians: forward, right and outward.
    flow: Array = field(default_factory=lambda: np.zeros(3))
    broken: bool = False  # a sharp frame that shows nothing of the last one
    discredited: bool = False  # most features so far have turned out to be on the lens
    refusal: Refusal | None = None

    @property
    def alone(self) -> bool:
        """A still: so long after the last frame that it must be placed by itself."""
        return self.dt_s >= STILL_S

"""What the loop asks of an autopilot's estimator, and the parameters that it is given."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from geoloc_ros.resources import resource

FIELD_GAUSS = np.array([0.22, 0.0, 0.42])  # the Earth's, toward north, east and down at 45° N, with no declination


@dataclass(frozen=True)
class Tuning:
    """What our parameter file changes in EKF2."""

    delay_s: float
    least_position_m: float  # it holds a fix's stated error between these two
    most_position_m: float
    velocity_m_s: float
    worst_sigma_m: float  # a fix that states more is discarded

    @classmethod
    def of_px4(cls) -> "Tuning":
        lines = resource("config", "autopilot", "px4.params").read_text().splitlines()
        values = {words[2]: float(words[3]) for words in map(str.split, lines) if words and words[0] != "#"}
        names = "EKF2_GPS_P_NOISE", "EKF2_NOAID_NOISE", "EKF2_GPS_V_NOISE", "EKF2_REQ_EPH"
        return cls(values["EKF2_GPS_DELAY"] / 1000, *(values[name] for name in names))


class Readings(NamedTuple):
    """The autopilot's own sensors over one period of the bridge."""

    t_s: float  # the period's end, at which the compass and the barometer are read
    imu: np.ndarray  # (N, 7) as `IMU_COLUMNS`, whose periods tile this one
    field_gauss: np.ndarray  # toward forward, right and down
    height_m: float


class Fix(NamedTuple):
    """A GPS message. Its stamp is that of its arrival, as PX4 ignores any other."""

    t_s: float
    lat: float
    lon: float
    sigma_m: float
    velocity_ned: np.ndarray


class State(NamedTuple):
    t_s: float  # that it describes, which may be earlier than the last readings
    ned_from_body: np.ndarray  # (3, 3)
    place: tuple[float, float]  # latitude and longitude. NaN until it navigates
    biases: np.ndarray  # (6,) of the gyroscope and the accelerometer
    resets: int  # how often it has given up its own position, velocity or heading


class Estimator(Protocol):
    """It is switched on in steady flight, and hears everything in order of time."""

    def hear_readings(self, readings: Readings) -> None: ...

    def hear_fix(self, fix: Fix) -> None: ...

    def state(self) -> State: ...

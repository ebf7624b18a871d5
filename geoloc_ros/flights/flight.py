"""A recorded flight, whatever file it came from."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LatLon
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.navigation.settings import Settings
from geoloc_ros.sensors.samples import no_samples

UNKNOWN_ANGLES = math.nan, math.nan, math.nan  # of an airframe under a gimbal, where None would mean no gimbal
MAX_FRAMES = 500_000  # over four hours at 30 Hz; their results take about 1 GB


@dataclass(frozen=True, slots=True)
class Record:
    """A `Frame` with a name in place of its image."""

    name: str
    t_s: float
    height_m: float | None = None
    yaw_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None
    landed: bool = False
    airspeed_m_s: float | None = None
    zoom: float = 1.0
    airframe_deg: tuple[float, float, float] | None = None

    @property
    def angles_deg(self) -> tuple[float | None, float | None, float | None]:
        return self.yaw_deg, self.pitch_deg, self.roll_deg

    @property
    def has_attitude(self) -> bool:
        """Whether it has every angle, as an autopilot reports them."""
        return None not in self.angles_deg and math.isfinite(sum(self.airframe_deg or ()))

    def frame(self, image: Array | None) -> Frame:
        return Frame(
            self.t_s,
            image,
            self.height_m,
            *self.angles_deg,
            self.landed,
            self.airspeed_m_s,
            self.zoom,
            self.airframe_deg,
        )


@dataclass(frozen=True)
class Flight:
    """Images stay on disk until `frames` asks for them. GPS is in `truth` and `gps`, and in no frame."""

    path: Path
    camera: Camera
    records: list[Record]
    # Rising indices into `records` → one image for each, None where it cannot be decoded.
    read_images: Callable[[Sequence[int]], Iterator[Array | None]]
    truth: dict[str, LatLon] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # what the user should know, such as where a cut file ends
    gimbal: bool = False  # the angles are a gimbal's own
    imu: Array = field(default_factory=no_samples)  # (N, 7) as `IMU_COLUMNS`, in order of time
    gps: Array = field(default_factory=no_samples)  # (N, 7) as `GPS_COLUMNS`: what a receiver said, right or wrong
    jammed: bool = False  # a receiver was recorded, but never had a fix
    true_velocities: dict[str, tuple[float, float, float]] = field(default_factory=dict)  # north, east, down

    def settings(self, given: Settings) -> Settings:
        """The user's settings, with what the recording itself shows."""
        return given.model_copy(update={"gimbal": given.gimbal or self.gimbal})

    def frames(self, indices: Sequence[int] | None = None) -> Iterator[tuple[str, Frame]]:
        """Every frame with its name, or only those at these rising indices. It can be called again."""
        indices = range(len(self.records)) if indices is None else indices
        for index, image in zip(indices, self.read_images(indices), strict=True):
            yield self.records[index].name, self.records[index].frame(image)


def check_length(path: Path, frames: int) -> None:
    if frames > MAX_FRAMES:
        raise InputError(f"{path} holds more than {MAX_FRAMES:,} frames, which is the limit. Split it into parts.")

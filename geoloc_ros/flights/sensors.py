"""A whole recording's telemetry, and how it becomes each frame's height, angles, airspeed and truth."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.flight import UNKNOWN_ANGLES, Flight, Record
from geoloc_ros.flights.inertial import recorded_imu
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.sensors.pitot import Pitot
from geoloc_ros.sensors.samples import as_rows, receiver_samples
from geoloc_ros.sensors.telemetry import Quaternion, Series, Telemetry, angles_at, from_gimbal_status

_ZERO_WINDOW_S = 10.0  # long enough to outvote the rotors' wash at lift-off, and too short for the weather
_RESTING_S = 2.0
_RESTING_M = 1.5  # a barometer's noise
_CLIMB_M = 15.0  # more than a level flight wanders


class Sensors(Telemetry):
    """A reader fills whichever of these its recording has. `heights` is for barometric heights above take-off."""

    def __init__(self) -> None:
        super().__init__()
        self.barometer = Series(1, self.heights.gap_s, self.heights.hold_s)  # metres above an unknown zero
        self.estimated = Series(1, self.heights.gap_s, self.heights.hold_s)  # above take-off, perhaps with GPS in it
        self.imu, self.gps = array("d"), array("d")  # rows of `IMU_COLUMNS` and of `GPS_COLUMNS`, end to end
        self.velocities = Series(3, self.places.gap_s, self.places.hold_s)  # the truth's: north, east and down
        self.pitot = Pitot()
        self.airspeeds = Series(1, self.heights.gap_s, self.heights.hold_s)  # true ones, where the autopilot gives them
        self.gimbal_statuses: list[tuple[float, Quaternion, int]] = []
        self.of_gimbal = False  # `attitudes` are a gimbal's own
        self.notes: list[str] = []

    @property
    def has_height(self) -> bool:
        return bool(self.heights or self.barometer or self.estimated)

    def record(self, name: str, t_s: float, airspeed_m_s: float | None = None) -> Record:
        yaw_deg, pitch_deg, roll_deg = self.attitude(t_s)
        return Record(name, t_s, self.height(t_s), yaw_deg, pitch_deg, roll_deg, self.landed(t_s), airspeed_m_s)

    def _airspeed_m_s(self, t_s: float) -> float | None:
        if airspeed := self.airspeeds.at(t_s):
            return airspeed[0]
        altitude = self.barometer.at(t_s) if self.pitot else None
        return self.pitot.airspeed_m_s(t_s, altitude[0]) if altitude else None

    def flight(
        self,
        path: Path,
        camera: Camera,
        stamps: dict[str, float],
        read_images: Callable[[Sequence[int]], Iterator[Array | None]],
        options: FlightOptions,
    ) -> Flight:
        """`stamps` gives each frame's name and time, on the sensors' clock."""
        # First, while the barometer still gives pressure altitude and the attitudes are still the airframe's.
        airspeeds, airframe = [self._airspeed_m_s(t_s) for t_s in stamps.values()], self.attitudes
        self._settle_heights(path, next(iter(stamps.values())), options.height_m)
        level = self._settle_attitudes(options.gimbal)
        records = [self.record(*frame, airspeed) for frame, airspeed in zip(stamps.items(), airspeeds, strict=True)]
        if level:
            records = [replace(record, pitch_deg=None, roll_deg=None) for record in records]
        if airframe and (level or self.attitudes is not airframe):
            records = [replace(each, airframe_deg=angles_at(airframe, each.t_s) or UNKNOWN_ANGLES) for each in records]
        if not self.heights:
            records = [replace(record, height_m=options.height_m) for record in records]
        self._note_gaps(path, records)
        truth = {name: place for name, t_s in stamps.items() if (place := self.truth(t_s))}
        return Flight(
            path,
            camera,
            records,
            read_images,
            truth,
            self.notes,
            self.of_gimbal or options.gimbal,
            imu=recorded_imu(as_rows(self.imu), np.array(list(stamps.values())), airframe, self.notes),
            gps=receiver_samples(as_rows(self.gps)),
            true_velocities={name: (v[0], v[1], v[2]) for name in truth if (v := self.velocities.at(stamps[name]))},
        )

    def _settle_heights(self, path: Path, first_s: float, first_height_m: float | None) -> None:
        if not self.has_height:
            if first_height_m is None:
                raise InputError(
                    f"No barometric height is recorded with {path}. Record one, or give it with --height-m."
                )
            self.notes.append(f"No height is recorded, so every frame is taken to be at {first_height_m:g} m.")
            return
        source, zero_m = self.heights or self.barometer or self.estimated, 0.0
        if first_height_m is not None:
            zero_m = float(np.interp(first_s, source.stamps, source.values)) - first_height_m
        elif source is self.barometer:
            zero_m = self._barometric_zero(path, first_s)
        if source is self.estimated:
            self.notes.append("No barometer is recorded, so heights are the autopilot's, which may lean on GPS.")
        source.shift(-zero_m)
        self.heights = source

    def _barometric_zero(self, path: Path, first_s: float) -> float:
        stamps, altitudes = np.array(self.barometer.stamps), np.array(self.barometer.values)
        landed_s, landed = np.array(self.landings.stamps), np.array(self.landings.values)
        # A log may hold several flights. Ours began with the last stay on the ground that began before the first frame.
        arrivals_s, lift_offs_s = landed_s[np.diff(landed, prepend=0) > 0], landed_s[np.diff(landed, append=0) < 0]
        if len(landed) and (stay := np.searchsorted(arrivals_s, max(first_s, landed_s[0]), "right") - 1) >= 0:
            since_s = max(arrivals_s[stay], lift_offs_s[stay] - _ZERO_WINDOW_S)
            resting = (stamps >= since_s) & (stamps <= lift_offs_s[stay])
            if resting.any():
                return float(np.median(altitudes[resting]))
        if self.estimated:
            self.notes.append(
                "No take-off is recorded, so the barometer's zero comes from the autopilot's first height."
            )
            return float(np.interp(self.estimated.stamps[0], stamps, altitudes)) - self.estimated.values[0]
        start = altitudes[stamps <= stamps[0] + _RESTING_S]
        zero_m = float(np.median(start))
        rests_lowest = np.ptp(start) < _RESTING_M and altitudes.min() > zero_m - 3 * _RESTING_M
        if not len(landed) and rests_lowest and altitudes.max() > zero_m + _CLIMB_M:
            self.notes.append("The barometer rests and then climbs, so the recording is taken to start on the ground.")
            return zero_m
        raise InputError(
            f"No take-off is recorded with {path}, so its altitudes have no zero. "
            "Give the first frame's height above take-off with --height-m."
        )

    def _settle_attitudes(self, on_gimbal: bool) -> bool:
        """True if only the heading is the camera's."""
        if self.gimbal_statuses and not on_gimbal:
            self.notes.append("A gimbal's attitude is recorded too. If this camera is on it, add --gimbal.")
        elif self.gimbal_statuses:
            gimbal = Telemetry()
            for t_s, attitude, flags in self.gimbal_statuses:
                if (turned := from_gimbal_status(attitude, flags, self.attitude(t_s)[0])) is not None:
                    gimbal.add_attitude(t_s, turned)
            self.attitudes, self.of_gimbal = gimbal.attitudes, True
        return on_gimbal and not self.of_gimbal

    def _note_gaps(self, path: Path, records: list[Record]) -> None:
        no_height = sum(record.height_m is None for record in records)
        no_attitude = sum(record.yaw_deg is None for record in records)
        if no_height == len(records):
            raise InputError(
                f"The frames of {path} run from {records[0].t_s:.1f} to {records[-1].t_s:.1f} s, but the heights from "
                f"{self.heights.stamps[0]:.1f} to {self.heights.stamps[-1]:.1f} s. "
                "Stamp both from one clock or, for a video, correct --time-offset-s."
            )
        if not self.attitudes:
            self.notes.append(
                "No attitude is recorded, so the camera is taken to look straight down. "
                "Record the IMU's orientation, or give a steady tilt with --mount-pitch-deg."
            )
        elif no_attitude:
            self.notes.append(f"No attitude is recorded at {no_attitude:,} of the frames.")
        if no_height:
            begins_s, ends_s = (self.heights.stamps[end] - records[0].t_s for end in (0, -1))
            self.notes.append(
                f"No height is recorded at {no_height:,} of the frames. "
                f"Counting from the first frame, the heights begin at {begins_s:.1f} s and end at {ends_s:.1f} s."
            )

"""A simulated flight: the samples that the aircraft would record, and the truth beside them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np
from scipy.spatial.transform import Rotation

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sensors.samples import IMU_DECIMALS, READING_DECIMALS
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.imu import imu_samples
from geoloc_ros.sim.motion import Motion
from geoloc_ros.sim.optics import Chip, Optics, Pose
from geoloc_ros.sim.options import IMU_HZ, Errors, Faults
from geoloc_ros.sim.receiver import gps_samples
from geoloc_ros.sim.render import Renderer
from geoloc_ros.sim.rig import Rig
from geoloc_ros.sim.rotors import Shake
from geoloc_ros.sim.scenery import Visibility
from geoloc_ros.sim.sensors import Instruments, angles_deg

LEGS_M = 0.25  # the lens's height over the ground when the aircraft stands on it
_DROPOUT_S = 1.0
_CHECK_EVERY_S = 0.25
_USUAL, _SOUND, _CLEAR = Errors(), Faults(), Visibility()
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Truth:
    """At the frame's stamp. The angles are those that the frame would carry with perfect instruments."""

    t_s: float
    lat: float
    lon: float
    north_m: float  # on the ground's frame
    east_m: float
    height_m: float  # above take-off
    altitude_m: float  # above sea level, where flat ground is at 0
    velocity_ned: tuple[float, float, float]
    yaw_deg: float
    pitch_deg: float
    roll_deg: float


class Simulation:
    """Iterating it gives `(Frame, Truth)`, the same each time. Take-off is on the ground under the route's start.

    Readings are rounded as a flight folder stores them, so that its replay is this very flight.
    """

    def __init__(
        self,
        ground: Ground,
        motion: Motion,
        rig: Rig = Rig(),
        errors: Errors = _USUAL,
        rate_hz: float = 10.0,
        duration_s: float = math.inf,
        seed: int = 0,
        faults: Faults = _SOUND,
        visibility: Visibility = _CLEAR,
    ) -> None:
        self.camera, self.motion, self.duration_s = rig.camera, motion, min(duration_s, motion.duration_s)
        self._ground, self._rig, self._errors, self._faults = ground, rig, errors, faults
        self._visibility, self._seed = visibility, seed
        times_s = (np.arange(math.ceil(self.duration_s * rate_hz - 1e-6)) / rate_hz).round(6)
        self.times_s = _survivors(times_s[self._recording(times_s, faults.dead_camera)], errors.dropouts, seed)
        self.takeoff_elevation_m = float(ground.terrain.elevation(motion.takeoff_place())) + LEGS_M * motion.takeoff
        self._ceiling_m = self._checked_ceiling_m()
        self._carrier_from_camera = rig.carrier_from_camera(errors.mount_error_deg)

    def __len__(self) -> int:
        return len(self.times_s)

    def __iter__(self) -> Iterator[tuple[Frame, Truth]]:
        errors, faults, instruments = self._errors, self._faults, Instruments(self._errors, self._seed)
        renderer = Renderer(self._ground, self.camera)
        optics = Optics(renderer, errors, self.takeoff_elevation_m, self._ceiling_m, self._seed, self._visibility)
        link = Chip(self.camera, errors.model_copy(update={"exposure_stops": 0}), self._seed + 1)
        jitter_s = np.random.default_rng([self._seed, 8]).exponential(errors.jitter_s, len(self))
        shake, held = Shake(self.motion, errors.shake_deg, self._seed) if errors.shake_deg else None, None
        for t_s, late_s in zip(self.times_s.tolist(), (errors.delay_s + jitter_s).tolist(), strict=True):
            zoom = round(self._rig.zoom_at(t_s), READING_DECIMALS)
            if held is not None and faults.frozen_camera and faults.lasting(t_s):
                image = link(t_s, held)
            else:
                image = held = optics.expose(t_s - late_s, self._pose, zoom * (1 + errors.focal_share), shake)
            truth, ned_from_carrier, ned_from_airframe = self._truth(t_s)
            airspeed = self.motion.airspeed(t_s)
            airspeed = None if airspeed is None else round(instruments.airspeed(airspeed), READING_DECIMALS)
            readings = instruments.height(t_s, truth.height_m), *instruments.attitude(t_s, ned_from_carrier)
            height_m, yaw, pitch, roll = (round(reading, READING_DECIMALS) for reading in readings)
            frame = Frame(t_s, image, height_m, yaw, pitch, roll, self._landed(t_s), airspeed, zoom)
            if ned_from_airframe is not None:
                yaw, pitch, roll = (
                    round(angle, READING_DECIMALS) for angle in instruments.attitude(t_s, ned_from_airframe)
                )
                frame = replace(frame, airframe_deg=(yaw, pitch, roll))
            yield frame, truth

    def imu(self, rate_hz: float = IMU_HZ) -> Iterator[Array]:
        """Blocks of rows as `IMU_COLUMNS`."""
        attitude = self.motion.attitude if self._rig.airframe_imu else partial(self._rig.carrier, self.motion)
        for rows in imu_samples(self.motion, attitude, self._errors, rate_hz, self.duration_s, self._seed):
            yield rows[self._recording(rows[:, 0], self._faults.dead_imu)].round(IMU_DECIMALS)

    def gps(self) -> Array:
        """Rows as `GPS_COLUMNS`."""
        rows = gps_samples(self.motion, self._ground.frame, self._faults, self.duration_s, self._seed)
        return np.asarray(rows[self.powered(rows[:, 0])])

    def powered(self, t_s: Array) -> Array:
        off_s, on_s = self.motion.carried_s or (0, 0)
        return np.asarray(~(self._faults.power_off & (off_s < t_s) & (t_s < on_s)))

    def _recording(self, t_s: Array, dies: bool) -> Array:
        return np.asarray(self.powered(t_s) & ~(dies & self._faults.lasting(t_s)))

    def _checked_ceiling_m(self) -> float:
        t_s = np.arange(0, self.duration_s, _CHECK_EVERY_S)
        places = self.motion.position(t_s)
        clearances = self.takeoff_elevation_m - places[:, 2] - self._ground.top_m(places[:, :2])
        if clearances.min() <= 0:
            first = np.argmax(clearances <= 0)
            advice = f"Fly at least {math.ceil(1 - clearances.min())} m higher"
            if self.motion.takeoff and (first == 0 or not self.motion.airborne(t_s[clearances <= 0]).all()):
                advice = "A take-off or a landing is not on clear, level ground. Choose the places with --plan"
            raise InputError(f"The route meets the ground after {t_s[first]:.0f} s. {advice}.")
        return float(-places[:, 2].min())

    def _landed(self, t_s: float) -> bool:
        lie, faults = self._faults.landed_flag, self._faults
        stuck = lie == "stuck" and t_s < faults.fault_at_s + faults.fault_for_s
        return bool(stuck or (lie == "in-air" and faults.lasting(t_s)) or not self.motion.airborne(t_s))

    def _pose(self, t_s: float) -> Pose:
        carrier = self._rig.carrier(self.motion, t_s).as_matrix()
        return self.motion.position(t_s) - (0, 0, self.takeoff_elevation_m), carrier @ self._carrier_from_camera

    def _truth(self, t_s: float) -> tuple[Truth, Array, Array | None]:
        """And the (3, 3) attitudes of the carrier and, where it is logged, the airframe. All count from true north."""
        north, east, down = self.motion.position(t_s).tolist()
        lat, lon = self._ground.frame.to_geodetic(north, east)
        convergence = math.radians(self._ground.frame.convergence_deg(lat, lon))
        true_from_plane = Rotation.from_rotvec((0, 0, convergence)).as_matrix()
        vn, ve, vd = (true_from_plane @ self.motion.velocity(t_s)).tolist()
        attitude = true_from_plane @ self._rig.carrier(self.motion, t_s).as_matrix()
        altitude_m = self.takeoff_elevation_m - down
        truth = Truth(t_s, lat, lon, north, east, -down, altitude_m, (vn, ve, vd), *angles_deg(attitude))
        airframe = true_from_plane @ self.motion.attitude(t_s).as_matrix() if self._rig.airframe_imu else None
        return truth, attitude, airframe


def counted(
    items: Iterable[_Item], stage: str, total: int, progress: Callable[[str, int, int], None]
) -> Iterator[_Item]:
    for done, item in enumerate(items, 1):
        yield item
        progress(stage, done, total)


def _survivors(times_s: Array, dropouts: float, seed: int) -> Array:
    bursts = (times_s / _DROPOUT_S).astype(int)
    return np.asarray(times_s[np.random.default_rng([seed, 3]).random(bursts.max(initial=0) + 1)[bursts] >= dropouts])

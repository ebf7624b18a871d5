"""A simulated flight: frames as the Localizer takes them, and the truth beside them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.attitude import angles, rotation
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.motion import State, Trajectory
from geoloc_ros.sim.optics import Optics, Pose
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.render import Renderer
from geoloc_ros.sim.sensors import Instruments

CAMERA = Camera.from_field_of_view(640, 480, 70)
LEGS_M = 0.25  # the lens's height over the ground when the aircraft stands on it
_DROPOUT_S = 1.0
_USUAL = Errors()
_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Rig:
    """A camera and its mount, as in `Settings`. A gimbal holds the mount's angles from level, and follows the nose.

    Frames carry the airframe's angles with a fixed mount, and the camera's own with a gimbal.
    """

    camera: Camera = CAMERA
    mount_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    gimbal: bool = False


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
    """Iterating it gives `(Frame, Truth)`, the same each time. Take-off is on the ground under the route's start."""

    def __init__(
        self,
        ground: Ground,
        trajectory: Trajectory,
        rig: Rig = Rig(),
        errors: Errors = _USUAL,
        rate_hz: float = 10.0,
        duration_s: float = math.inf,
        seed: int = 0,
    ) -> None:
        self.camera = rig.camera
        self._ground, self._trajectory, self._rig, self._errors, self._seed = ground, trajectory, rig, errors, seed
        self._renderer = Renderer(ground, rig.camera)
        duration_s = min(duration_s, trajectory.duration_s)
        self.times_s = _survivors(np.arange(math.ceil(duration_s * rate_hz - 1e-6)) / rate_hz, errors.dropouts, seed)
        places = np.array([trajectory.at(t_s).position_ned for t_s in np.arange(0, duration_s, 1.0)])
        elevations = ground.terrain.elevation(places[:, :2])
        self.takeoff_elevation_m = float(elevations[0]) + (LEGS_M if trajectory.takeoff else 0)
        self._ceiling_m = float(-places[:, 2].min())
        clearances = self.takeoff_elevation_m - places[:, 2] - elevations
        if clearances.min() <= 0:
            raise InputError(
                f"The route meets the ground after {np.argmax(clearances <= 0)} s. "
                f"Fly at least {math.ceil(1 - clearances.min())} m higher."
            )
        mount = rotation(*rig.mount_deg)
        self._held = mount if rig.gimbal else np.eye(3)
        self._carrier_from_camera = self._held.T @ rotation(*np.add(rig.mount_deg, errors.mount_error_deg))

    def __len__(self) -> int:
        return len(self.times_s)

    def __iter__(self) -> Iterator[tuple[Frame, Truth]]:
        instruments = Instruments(self._errors, self._seed)
        optics = Optics(self._renderer, self._errors, self.takeoff_elevation_m, self._ceiling_m, self._seed)
        for t_s in map(float, self.times_s):
            state = self._trajectory.at(t_s)
            truth = self._truth(t_s, state)
            attitude = instruments.attitude(t_s, rotation(truth.yaw_deg, truth.pitch_deg, truth.roll_deg))
            image = optics.expose(t_s - self._errors.delay_s, self._pose)
            yield Frame(t_s, image, instruments.height(t_s, truth.height_m), *attitude, landed=state.landed), truth

    def _carrier(self, state: State) -> Array:
        body = rotation(angles(state.ned_from_body)[0], 0, 0) if self._rig.gimbal else state.ned_from_body
        return np.asarray(body @ self._held)

    def _pose(self, t_s: float) -> Pose:
        state = self._trajectory.at(t_s)
        return state.position_ned - (0, 0, self.takeoff_elevation_m), self._carrier(state) @ self._carrier_from_camera

    def _truth(self, t_s: float, state: State) -> Truth:
        north, east, down = map(float, state.position_ned)
        lat, lon = self._ground.frame.to_geodetic(north, east)
        true_from_plane = rotation(self._ground.frame.convergence_deg(lat, lon), 0, 0)
        vn, ve, vd = map(float, true_from_plane @ state.velocity_ned)
        attitude = angles(true_from_plane @ self._carrier(state))
        return Truth(t_s, lat, lon, north, east, -down, self.takeoff_elevation_m - down, (vn, ve, vd), *attitude)


def counted(
    items: Iterable[_Item], stage: str, total: int, progress: Callable[[str, int, int], None]
) -> Iterator[_Item]:
    for done, item in enumerate(items, 1):
        yield item
        progress(stage, done, total)


def _survivors(times_s: Array, dropouts: float, seed: int) -> Array:
    bursts = (times_s / _DROPOUT_S).astype(int)
    return np.asarray(times_s[np.random.default_rng([seed, 3]).random(bursts.max(initial=0) + 1)[bursts] >= dropouts])

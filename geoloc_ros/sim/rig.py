"""A camera on an aircraft: its mount or gimbal, and its zoom."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.sim.motion import Motion, eased

CAMERA = Camera.from_field_of_view(640, 480, 70)
# An operator holds each setting for a while, and then moves to the other.
_SLEW_PERIOD_S, _PAN_PERIOD_S, _ZOOM_PERIOD_S = 24.0, 38.0, 30.0
_MOVE_S = 3.0


@dataclass(frozen=True)
class Rig:
    """The mount is as in `Settings`. A gimbal holds the mount's angles from level, and follows the nose.

    The carrier is what the frames' angles describe: the camera with a gimbal or with `logs_camera`, and otherwise the
    airframe. The IMU is the carrier's too, but for `airframe_imu`.
    """

    camera: Camera = CAMERA
    mount_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)
    gimbal: bool = False
    slew_deg: float = 0.0  # by which a gimbal tilts up and pans, and back
    zoom: float = 1.0  # to which the lens zooms in, and back
    logs_camera: bool = False
    airframe_imu: bool = False

    def carrier(self, motion: Motion, t_s: float | Array) -> Rotation:
        """North-east-down from the carrier."""
        if self.gimbal:
            slews = (_swing(t_s, _PAN_PERIOD_S), _swing(t_s, _SLEW_PERIOD_S), np.zeros_like(t_s))
            held_deg = self.mount_deg + self.slew_deg * np.stack(slews, -1)
            return Rotation.from_euler("ZYX", motion.angles(t_s) * (1, 0, 0) + np.radians(held_deg))
        body = motion.attitude(t_s)
        return body * _turned(self.mount_deg) if self.logs_camera else body

    def carrier_from_camera(self, error_deg: tuple[float, float, float]) -> Array:
        """(3, 3), for a mount that is really this far from what is stated."""
        real = _turned(np.add(self.mount_deg, error_deg))
        return np.asarray(
            (_turned(self.mount_deg).inv() * real if self.gimbal or self.logs_camera else real).as_matrix()
        )

    def zoom_at(self, t_s: float) -> float:
        return 1.0 if self.zoom == 1 else math.pow(self.zoom, _swing(t_s, _ZOOM_PERIOD_S))


def _turned(angles_deg: Array | tuple[float, float, float]) -> Rotation:
    return Rotation.from_euler("ZYX", angles_deg, degrees=True)


def _swing(t_s: float | Array, period_s: float) -> Array:
    """0 for the first quarter of each period and the last, and 1 between."""
    return eased((period_s / 4 - np.abs(np.mod(t_s, period_s) - period_s / 2)) / _MOVE_S + 0.5)

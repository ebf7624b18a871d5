"""Attitude and height at a frame's stamp, from samples that come at their own times, recorded or live."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np
from transforms3d import quaternions

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.attitude import angles
from geoloc_ros.geometry.geodesy import LatLon, is_place

# (w, x, y, z), turning a forward-right-down body into north-east-down, as PX4 and MAVLink have it.
Quaternion = Sequence[float]

_ATTITUDE_GAP_S = 0.6  # a radio link's 2 Hz still passes; across more, a whole manoeuvre can hide
_ATTITUDE_HOLD_S = 0.06  # a brisk roll of 30°/s moves 2° in this time
_SLOW_GAP_S = 2.5  # height and GPS come at 1 Hz on a slow link, and one may be dropped
_HEIGHT_HOLD_S = 1.1
_LANDED_HOLD_S = 2.5
CLOCK_RESET_S = 1.0  # messages arrive out of order by less than this
SAME_INSTANT_S = 0.002  # MAVROS stamps attitude to the millisecond
_HECTOPASCALS_BELOW = 2000  # in pascals, that is 26 km up
_YAW_LOCK, _YAW_IN_VEHICLE_FRAME, _YAW_IN_EARTH_FRAME = 16, 32, 64  # MAVLink's GIMBAL_DEVICE_FLAGS


def from_enu_flu(w: float, x: float, y: float, z: float) -> Quaternion:
    """The orientation of a sensor_msgs/Imu: a forward-left-up body in east-north-up (REP 103)."""
    half = math.sqrt(0.5)
    return half * (w + z), half * (x + y), half * (x - y), half * (w - z)


def from_angles(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Quaternion:
    """In closed form, as a log holds a million of them."""
    (cy, sy), (cp, sp), (cr, sr) = (
        (math.cos(half), math.sin(half)) if math.isfinite(half) else (math.nan, math.nan)
        for half in (math.radians(angle) / 2 for angle in (yaw_deg, pitch_deg, roll_deg))
    )
    return (
        cy * cp * cr + sy * sp * sr,
        cy * cp * sr - sy * sp * cr,
        cy * sp * cr + sy * cp * sr,
        sy * cp * cr - cy * sp * sr,
    )


def from_gimbal(gimbal: Quaternion) -> Quaternion:
    """A gimbal's camera looks along its forward axis, so its pitch of -90° is our level."""
    w, x, y, z = gimbal
    half = math.sqrt(0.5)
    return half * (w - y), half * (x - z), half * (w + y), half * (x + z)


def to_gimbal_status(attitude: Quaternion) -> tuple[Quaternion, int]:
    """The inverse of `from_gimbal_status`: a quaternion, and flags that count its yaw from north."""
    return quaternions.qmult(attitude, from_angles(0, -90, 0)).tolist(), _YAW_IN_EARTH_FRAME


def from_gimbal_status(gimbal: Quaternion, flags: int, heading_deg: float | None) -> Quaternion | None:
    """MAVLink's GIMBAL_DEVICE_ATTITUDE_STATUS. None if its yaw counts from a nose whose heading is unknown."""
    if flags & _YAW_IN_EARTH_FRAME or (flags & _YAW_LOCK and not flags & _YAW_IN_VEHICLE_FRAME):
        return from_gimbal(gimbal)
    return None if heading_deg is None else from_gimbal(quaternions.qmult(from_angles(heading_deg, 0, 0), gimbal))


def to_angles(attitude: Quaternion) -> tuple[float, float, float]:
    """Yaw, pitch and roll in degrees."""
    return angles(quaternions.quat2mat(attitude))


def is_unit(attitude: Quaternion) -> bool:
    """A driver with no orientation sends zeros or NaN."""
    return 0.9 < math.hypot(*attitude) < 1.1


def in_hectopascals(static_pressure: float) -> bool:
    """MAVROS passes on whichever unit the autopilot sent."""
    return static_pressure < _HECTOPASCALS_BELOW


def pascals(static_pressure: float) -> float:
    return static_pressure * 100 if in_hectopascals(static_pressure) else static_pressure


def pressure_altitude_m(pressure_pa: float) -> float:
    """In the International Standard Atmosphere."""
    return 44330.77 * (1 - math.pow(pressure_pa / 101325, 0.190263)) if pressure_pa > 0 else math.nan


class Series:
    """Stamped samples of `width` numbers. With `keep_s` it is live: it forgets, and starts again if the clock does."""

    def __init__(self, width: int, gap_s: float, hold_s: float, keep_s: float | None = None) -> None:
        self.width, self.gap_s, self.hold_s, self.keep_s = width, gap_s, hold_s, keep_s
        self.stamps, self.values = array("d"), array("d")

    def __len__(self) -> int:
        return len(self.stamps)

    def add(self, t_s: float, *values: float) -> None:
        """Samples with a NaN are dropped."""
        if not math.isfinite(t_s + sum(values)):
            return
        if self.keep_s is not None and self.stamps:
            reset = t_s < self.stamps[-1] - CLOCK_RESET_S
            stale = len(self) if reset else bisect_left(self.stamps, t_s - self.keep_s)
            del self.stamps[:stale], self.values[: stale * self.width]
        index = bisect_right(self.stamps, t_s)
        self.stamps.insert(index, t_s)
        self.values[index * self.width : index * self.width] = array("d", values)

    def shift(self, amount: float) -> None:
        self.values = array("d", (value + amount for value in self.values))

    def sample(self, index: int) -> Array:
        return np.array(self.values[index * self.width : (index + 1) * self.width])

    def around(self, t_s: float, hold_s: float | None = None) -> tuple[Array, Array, float] | None:
        """The samples before and after, and the share of the way between them. None if none is near enough."""
        after = bisect_right(self.stamps, t_s)
        if 0 < after < len(self) and (gap := self.stamps[after] - self.stamps[after - 1]) <= self.gap_s:
            return self.sample(after - 1), self.sample(after), (t_s - self.stamps[after - 1]) / gap
        for index in (after - 1, after):
            if 0 <= index < len(self) and abs(self.stamps[index] - t_s) <= (hold_s or self.hold_s):
                return self.sample(index), self.sample(index), 0.0
        return None

    def at(self, t_s: float, hold_s: float | None = None) -> list[float] | None:
        """Along a straight line between samples."""
        if (near := self.around(t_s, hold_s)) is None:
            return None
        before, after, share = near
        return [float(value) for value in before + (after - before) * share]


def angles_at(attitudes: Series, t_s: float) -> tuple[float, float, float] | None:
    """Yaw, pitch and roll in degrees, from a series of quaternions."""
    if (near := attitudes.around(t_s)) is None:
        return None
    before, after, share = near
    # q and -q are one attitude. Over such short steps a straight line is as good as the arc.
    return to_angles((before * (1 - share) + after * math.copysign(share, before @ after)).tolist())


class Telemetry:
    """What an aircraft reported, to be asked for at any stamp. Give `keep_s` in flight, so that memory stays flat."""

    def __init__(self, keep_s: float | None = None) -> None:
        self.attitudes = Series(4, _ATTITUDE_GAP_S, _ATTITUDE_HOLD_S, keep_s)
        self.heights = Series(1, _SLOW_GAP_S, _HEIGHT_HOLD_S, keep_s)
        self.landings = Series(1, _SLOW_GAP_S, _LANDED_HOLD_S, keep_s)
        self.places = Series(2, _SLOW_GAP_S, _ATTITUDE_HOLD_S, keep_s)

    def add_attitude(self, t_s: float, attitude: Quaternion) -> None:
        if is_unit(attitude):
            self.attitudes.add(t_s, *attitude)

    def add_height(self, t_s: float, height_m: float) -> None:
        self.heights.add(t_s, height_m)

    def add_landed(self, t_s: float, landed: bool) -> None:
        self.landings.add(t_s, float(landed))

    def add_truth(self, t_s: float, lat: float, lon: float) -> None:
        if is_place(lat, lon):
            self.places.add(t_s, lat, lon)

    def attitude(self, t_s: float) -> tuple[float, float, float] | tuple[None, None, None]:
        """Yaw, pitch and roll in degrees."""
        return angles_at(self.attitudes, t_s) or (None, None, None)

    def height(self, t_s: float, hold_s: float | None = None) -> float | None:
        return None if (height := self.heights.at(t_s, hold_s)) is None else height[0]

    def landed(self, t_s: float) -> bool:
        near = self.landings.around(t_s)
        return near is not None and bool(near[0][0] and near[1][0])

    def truth(self, t_s: float) -> LatLon | None:
        if (near := self.places.around(t_s)) is None:
            return None
        before, after, share = near
        lat, lon = before + ((after - before + 180) % 360 - 180) * share  # the short way across the antimeridian
        return float(lat), float((lon + 180) % 360 - 180)

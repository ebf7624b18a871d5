"""A solution as a MAVLink 2 frame. MAVROS's own plugins are passed by, as their units change between releases."""

import math
import struct
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from geoloc_ros.autopilot.sender import NoFix, Solution
from geoloc_ros.autopilot.settings import Route

SENSOR_ID = 1  # GLOBAL_POSITION_SENSOR's id, which EKF2_AGP0_ID must equal
SATELLITES = 10  # both autopilots ask for 6
_UNKNOWN = 65535
_GPS_EPOCH_S = 315_964_800 - 18  # in Unix time, less the leap seconds
_WEEK_MS = 604_800_000
_SIMULATED_EPOCH_S = 1_735_689_600  # 2025. ArduPilot takes week 0 for no time, and a simulation's clock starts at 0
_MIN_SPEED_ACCURACY_M_S = 0.1  # ArduPilot takes 0 for unknown
_HEADER = struct.Struct("<7BHB")


class Encoder:
    def __init__(self, route: Route, system_id: int, delay_s: float) -> None:
        # PX4 drops HIL_GPS from any system but its own.
        self._link = mavlink.MAVLink(None, system_id, mavlink.MAV_COMP_ID_VISUAL_INERTIAL_ODOMETRY)
        self._route, self._delay_s = route, delay_s

    def encode(self, output: Solution | NoFix | None) -> bytes | None:
        """None if there is nothing to send."""
        if output is None:
            return None
        if self._route == Route.HIL_GPS:
            message = _hil_gps(output)
        elif self._route == Route.GPS_INPUT:
            message = _gps_input(output)
        elif isinstance(output, Solution):
            message = _global_position_sensor(output, self._link.srcSystem, self._delay_s)
        else:
            return None  # PX4 ignores this message's "unhealthy" flag, and would fuse whatever came with it
        frame = bytes(message.pack(self._link))
        self._link.seq = (self._link.seq + 1) % 256
        return frame


def fields(frame: bytes) -> dict[str, Any]:
    """A frame as the fields of a mavros_msgs/Mavlink."""
    *header, id_low, id_high = _HEADER.unpack_from(frame)
    payload = frame[_HEADER.size : -2]
    words = -(-len(payload) // 8)
    names = ("magic", "len", "incompat_flags", "compat_flags", "seq", "sysid", "compid")
    return dict(
        zip(names, header, strict=True),
        msgid=id_high << 16 | id_low,
        payload64=list(struct.unpack(f"<{words}Q", payload.ljust(8 * words, b"\0"))),
        checksum=int.from_bytes(frame[-2:], "little"),
    )


def degrees_e7(lat: float, lon: float) -> tuple[int, int]:
    return round(lat * 1e7), round(lon * 1e7)


def _microseconds(t_s: float) -> int:
    return max(round(t_s * 1e6), 0)


def _simulated(t_s: float) -> bool:
    """Whether it is on a clock that counts from a simulation's start, and not from 1970."""
    return t_s < _GPS_EPOCH_S + _WEEK_MS / 1000


def _centi(value: float, limit: int) -> int:
    return max(-limit, min(round(value * 100), limit))


def _hil_gps(output: Solution | NoFix) -> Any:
    # PX4 1.18 echoes this stamp, and MAVROS up to 2.12 aborts on adding its clock's offset to a Unix time.
    time_usec = _microseconds(output.t_s) if _simulated(output.t_s) else 0
    if isinstance(output, NoFix):
        unknown = dict.fromkeys(("eph", "epv", "vel", "cog"), _UNKNOWN)
        nothing = dict.fromkeys(("lat", "lon", "alt", "vn", "ve", "vd", "satellites_visible"), 0)
        return mavlink.MAVLink_hil_gps_message(time_usec, mavlink.GPS_FIX_TYPE_NO_FIX, **unknown, **nothing)
    north, east, down = output.velocity_ned
    return mavlink.MAVLink_hil_gps_message(
        time_usec,
        mavlink.GPS_FIX_TYPE_3D_FIX,
        *degrees_e7(output.lat, output.lon),
        alt=round(output.altitude_m * 1000),
        # MAVLink defines these as dilutions of precision, but PX4 reads centimetres of accuracy.
        eph=_centi(output.sigma_m, _UNKNOWN - 1),
        epv=_centi(output.sigma_height_m, _UNKNOWN - 1),
        vel=_centi(math.hypot(north, east), _UNKNOWN - 1),
        vn=_centi(north, 32767),
        ve=_centi(east, 32767),
        vd=_centi(down, 32767),
        cog=round(math.degrees(math.atan2(east, north)) * 100) % 36000,
        satellites_visible=SATELLITES,
    )


def _gps_input(output: Solution | NoFix) -> Any:
    unix_s = output.t_s + (_SIMULATED_EPOCH_S if _simulated(output.t_s) else 0)
    week, week_ms = divmod(round((unix_s - _GPS_EPOCH_S) * 1000), _WEEK_MS)
    # No field is flagged "ignore": ArduPilot has fused an ignored velocity as zero.
    always = {"time_usec": _microseconds(output.t_s), "time_week": week, "time_week_ms": week_ms}
    always |= {"gps_id": 0, "ignore_flags": 0}
    if isinstance(output, NoFix):
        unknown = dict.fromkeys(("hdop", "vdop", "speed_accuracy", "horiz_accuracy", "vert_accuracy"), 99.0)
        nothing = dict.fromkeys(("lat", "lon", "alt", "vn", "ve", "vd", "satellites_visible"), 0)
        return mavlink.MAVLink_gps_input_message(fix_type=mavlink.GPS_FIX_TYPE_NO_FIX, **always, **unknown, **nothing)
    lat, lon = degrees_e7(output.lat, output.lon)
    north, east, down = output.velocity_ned
    return mavlink.MAVLink_gps_input_message(
        fix_type=mavlink.GPS_FIX_TYPE_3D_FIX,
        lat=lat,
        lon=lon,
        alt=output.altitude_m,
        hdop=1.0,
        vdop=1.0,
        vn=north,
        ve=east,
        vd=down,
        speed_accuracy=max(output.sigma_velocity, _MIN_SPEED_ACCURACY_M_S),
        horiz_accuracy=output.sigma_m,
        vert_accuracy=output.sigma_height_m,
        satellites_visible=SATELLITES,
        **always,
    )


def _global_position_sensor(solution: Solution, system_id: int, delay_s: float) -> Any:
    lat, lon = degrees_e7(solution.lat, solution.lon)
    return mavlink.MAVLink_global_position_sensor_message(
        target_system=system_id,
        target_component=0,
        id=SENSOR_ID,
        time_usec=_microseconds(solution.t_s + delay_s),  # this message's is the time of sending
        processing_time=_microseconds(delay_s),
        source=mavlink.GLOBAL_POSITION_SRC_VISION,
        flags=0,
        lat=lat,
        lon=lon,
        alt_ellipsoid=math.nan,
        alt=solution.altitude_m,
        eph=solution.sigma_m,
        epv=solution.sigma_height_m,
    )

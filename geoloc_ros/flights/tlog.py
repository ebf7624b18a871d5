"""A ground station's tlog. Time counts from its first message."""

import math
import mmap
import struct
from array import array
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pymavlink.dialects.v20 import common as mavlink

from geoloc_ros.errors import InputError
from geoloc_ros.flights.sensors import Sensors
from geoloc_ros.sensors.pitot import comes_from_pitot
from geoloc_ros.sensors.samples import GRAVITY, from_course
from geoloc_ros.sensors.telemetry import from_angles, pressure_altitude_m

FIX_3D = 3
_MAX_LINK_DELAY_S = 2.0  # a longer one means that the autopilot restarted
_LONGEST_UP_S = 1e7  # a larger time_usec counts from 1970
_UNKNOWN = 65535
_HAS_IMU, _HAS_DIFFERENTIAL = 0x3F, 0x400  # in HIGHRES_IMU's fields_updated
# One unit of rate and of force. ArduPilot, which alone sends RAW_IMU, scales it as SCALED_IMU.
_IMUS = {"HIGHRES_IMU": (1.0, 1.0), "SCALED_IMU": (1e-3, GRAVITY / 1000), "RAW_IMU": (1e-3, GRAVITY / 1000)}
_MESSAGES = ["ATTITUDE", "ALTITUDE", "SCALED_PRESSURE", "GLOBAL_POSITION_INT", "GPS_RAW_INT", "EXTENDED_SYS_STATE"]
_MESSAGES += ["HEARTBEAT", "GIMBAL_DEVICE_ATTITUDE_STATUS", *_IMUS]
_IDS = {getattr(mavlink, f"MAVLINK_MSG_ID_{name}") for name in _MESSAGES}


def read_tlog(path: Path) -> Sensors:
    senders: dict[tuple[int, int], Sensors] = defaultdict(Sensors)
    booted_s: dict[tuple[int, int], float] = {}
    kinds: dict[tuple[int, int], set[str]] = defaultdict(set)
    imus: dict[tuple[int, int], dict[str, array[float]]] = defaultdict(lambda: defaultdict(lambda: array("d")))
    for t_s, message in _tlog_messages(path):
        sender = message.get_srcSystem(), message.get_srcComponent()
        # The radio delays each message differently, so go by the sender's clock, placed by the quickest arrival.
        if since_boot_s := _since_boot_s(message):
            if not 0 <= t_s - since_boot_s - booted_s.get(sender, math.inf) < _MAX_LINK_DELAY_S:
                booted_s[sender] = t_s - since_boot_s
            t_s = booted_s[sender] + since_boot_s
        _add_mavlink(senders[sender], kinds[sender], t_s, message)
        _add_samples(senders[sender], imus[sender], t_s, message)
    aircraft = [sender for sender, sensors in senders.items() if sensors.has_height]
    if len({system for system, _ in aircraft}) > 1:
        raise InputError(f"{path} holds several aircraft. Use the log from on board the one that took the video.")
    sender = max(aircraft, key=lambda sender: len(senders[sender].attitudes))
    gimbals = (other.gimbal_statuses for (system, _), other in senders.items() if system == sender[0])
    senders[sender].gimbal_statuses = max(gimbals, key=len)
    senders[sender].imu = max(imus[sender].values(), key=len, default=array("d"))
    return senders[sender]


def _since_boot_s(message: Any) -> float:
    """0 if the message does not say. A receiver's time_usec is that of its fix, on either clock."""
    if message.get_type() in _IMUS and 0 < getattr(message, "time_usec", 0) / 1e6 < _LONGEST_UP_S:
        return float(message.time_usec / 1e6)
    return getattr(message, "time_boot_ms", 0) / 1000


def _add_samples(sensors: Sensors, imus: "dict[str, array[float]]", t_s: float, message: Any) -> None:
    """`imus` keeps each kind of message apart, as they repeat one sensor."""
    kind = message.get_type()
    updated = getattr(message, "fields_updated", _HAS_IMU)
    if kind in _IMUS and updated & _HAS_IMU and not getattr(message, "id", 0):
        rates, forces = (message.xgyro, message.ygyro, message.zgyro), (message.xacc, message.yacc, message.zacc)
        imus[kind].extend((t_s, *(rate * _IMUS[kind][0] for rate in rates), *(f * _IMUS[kind][1] for f in forces)))
    if updated & _HAS_DIFFERENTIAL and comes_from_pitot(message.abs_pressure):
        sensors.pitot.add(t_s, message.diff_pressure)
    elif kind == "SCALED_PRESSURE":
        sensors.pitot.add(t_s, message.press_diff * 100)
    elif kind == "GLOBAL_POSITION_INT" and (message.lat or message.lon):
        sensors.velocities.add(t_s, message.vx / 100, message.vy / 100, message.vz / 100)
    elif kind == "GPS_RAW_INT" and message.fix_type >= FIX_3D:
        speed_m_s = math.nan if _UNKNOWN in (message.vel, message.cog) else message.vel / 100
        place = message.lat / 1e7, message.lon / 1e7
        sensors.gps.extend((t_s, *place, message.h_acc / 1000, *from_course(speed_m_s, message.cog / 100), math.nan))


def _add_mavlink(sensors: Sensors, seen: set[str], t_s: float, message: Any) -> None:
    """Where two messages give one thing, the first of them to appear is kept to, as they differ in zero or delay."""
    kind = message.get_type()

    def leads(rival: str) -> bool:
        if rival not in seen:
            seen.add(kind)
        return kind in seen

    if kind == "ATTITUDE":
        sensors.add_attitude(t_s, from_angles(*map(math.degrees, (message.yaw, message.pitch, message.roll))))
    elif kind == "ALTITUDE" and leads("SCALED_PRESSURE"):
        sensors.barometer.add(t_s, message.altitude_monotonic)
    elif kind == "SCALED_PRESSURE" and leads("ALTITUDE"):
        sensors.barometer.add(t_s, pressure_altitude_m(message.press_abs * 100))
    elif kind == "GLOBAL_POSITION_INT":
        sensors.estimated.add(t_s, message.relative_alt / 1000)
        if (message.lat or message.lon) and leads("GPS_RAW_INT"):
            sensors.add_truth(t_s, message.lat / 1e7, message.lon / 1e7)
    elif kind == "GPS_RAW_INT" and message.fix_type >= FIX_3D and leads("GLOBAL_POSITION_INT"):
        sensors.add_truth(t_s, message.lat / 1e7, message.lon / 1e7)
    elif kind == "EXTENDED_SYS_STATE" and message.landed_state:
        sensors.add_landed(t_s, message.landed_state == mavlink.MAV_LANDED_STATE_ON_GROUND)
    elif kind == "HEARTBEAT" and message.autopilot == mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA:
        # ArduPilot sends no landed state unless asked, but it is on standby exactly while it is not flying.
        if message.system_status in (mavlink.MAV_STATE_STANDBY, mavlink.MAV_STATE_ACTIVE):
            sensors.add_landed(t_s, message.system_status == mavlink.MAV_STATE_STANDBY)
    elif kind == "GIMBAL_DEVICE_ATTITUDE_STATUS":
        sensors.gimbal_statuses.append((t_s, message.q, message.flags))


def _tlog_messages(path: Path) -> Iterator[tuple[float, Any]]:
    """A tlog is MAVLink frames, each after eight bytes of microseconds.

    mavutil would decode every message, and changes the whole process's protocol version as it goes.
    """
    link, at = mavlink.MAVLink(None), 0
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        (first_us,) = struct.unpack_from(">Q", data)
        while at + 18 <= len(data):
            received_us, magic, length, flags = struct.unpack_from(">QBBB", data, at)
            if magic not in (0xFE, 0xFD) or abs(received_us - first_us) > 86_400e6:
                if at == 0:
                    return
                at = data.find(data[:3], at + 1) % (len(data) + 1)  # stamps share their first bytes for twelve days
                continue
            version_2 = magic == 0xFD
            size = length + (12 + 13 * (flags & 1) if version_2 else 8)
            frame, at = data[at + 8 : at + 8 + size], at + 8 + size
            if int.from_bytes(frame[7:10] if version_2 else frame[5:6], "little") in _IDS:
                with suppress(mavlink.MAVError):
                    yield (received_us - first_us) / 1e6, link.decode(bytearray(frame))

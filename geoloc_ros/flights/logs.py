"""PX4's ULog, ArduPilot's DataFlash log, and a ground station's tlog. Time counts from the log's start."""

import io
import math
import mmap
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any

from pymavlink import DFReader
from pymavlink.dialects.v20 import common as mavlink
from pyulog import ULog

from geoloc_ros.errors import InputError
from geoloc_ros.flights.sensors import Sensors
from geoloc_ros.sensors.telemetry import from_angles, pressure_altitude_m

_MAX_LOG_BYTES = 2 * 10**9  # ten hours of PX4's default logging
_FIX_3D = 3
_MAX_LINK_DELAY_S = 2.0  # a longer one means that the autopilot restarted
_ULOG_TOPICS = [
    "vehicle_attitude",
    "vehicle_air_data",
    "vehicle_land_detected",
    "vehicle_gps_position",
    "vehicle_local_position",
    "gimbal_device_attitude_status",
]
_TLOG_MESSAGES = ["ATTITUDE", "ALTITUDE", "SCALED_PRESSURE", "GLOBAL_POSITION_INT", "GPS_RAW_INT", "EXTENDED_SYS_STATE"]
_TLOG_MESSAGES += ["HEARTBEAT", "GIMBAL_DEVICE_ATTITUDE_STATUS"]
_TLOG_IDS = {getattr(mavlink, f"MAVLINK_MSG_ID_{name}") for name in _TLOG_MESSAGES}


def read_log(path: Path) -> Sensors:
    reader = {".ulg": _read_ulog, ".bin": _read_dataflash, ".log": _read_dataflash, ".tlog": _read_tlog}.get(
        path.suffix.lower()
    )
    if reader is None:
        raise InputError(f"{path} is not a log that can be read. Give a .srt, .ulg, .bin, .log or .tlog file.")
    if path.stat().st_size > _MAX_LOG_BYTES:
        raise InputError(f"{path} is past the limit of {_MAX_LOG_BYTES // 10**9} GB. Cut it down to the flight.")
    try:
        with redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):  # the libraries print each bad byte
            sensors = reader(path)
    except (InputError, PermissionError):
        raise
    except Exception:  # they raise whatever their parsers trip on
        sensors = Sensors()
    if not (sensors.attitudes or sensors.has_height):
        raise InputError(f"{path} holds no attitude or height that can be read. Download it from the aircraft again.")
    return sensors


def _read_ulog(path: Path) -> Sensors:
    log, sensors = ULog(str(path), _ULOG_TOPICS, disable_str_exceptions=True), Sensors()
    topics = {topic.name: topic.data for topic in log.data_list if topic.multi_id == 0}

    def rows(topic: str, *fields: str) -> Iterator[Any]:
        data = topics.get(topic, {})
        if all(field in data for field in fields):
            stamps = (data["timestamp"].astype(float) - log.start_timestamp) / 1e6
            yield from zip(stamps.tolist(), *(data[field].tolist() for field in fields), strict=True)

    quaternion = [f"q[{index}]" for index in range(4)]
    for t_s, *attitude in rows("vehicle_attitude", *quaternion):
        sensors.add_attitude(t_s, attitude)
    for t_s, altitude_m in rows("vehicle_air_data", "baro_alt_meter"):
        sensors.barometer.add(t_s, altitude_m)
    for t_s, down_m in rows("vehicle_local_position", "z"):
        sensors.estimated.add(t_s, -down_m)
    for t_s, landed in rows("vehicle_land_detected", "landed"):
        sensors.add_landed(t_s, landed)
    for t_s, flags, *attitude in rows("gimbal_device_attitude_status", "device_flags", *quaternion):
        sensors.gimbal_statuses.append((t_s, attitude, flags))
    for names, unit in ((("lat", "lon"), 1e-7), (("latitude_deg", "longitude_deg"), 1)):  # before and since PX4 1.15
        for t_s, fix, lat, lon in rows("vehicle_gps_position", "fix_type", *names):
            if fix >= _FIX_3D:
                sensors.add_truth(t_s, lat * unit, lon * unit)
    return sensors


def _read_dataflash(path: Path) -> Sensors:
    sensors, binary = Sensors(), path.suffix.lower() == ".bin"
    with path.open("rb") as file:
        if b"FMT" not in file.read(4096):  # pymavlink would search all of another kind of file, byte by byte
            return sensors
    with closing((DFReader.DFReader_binary if binary else DFReader.DFReader_text)(str(path))) as log:
        start_us = next(message.TimeUS for message in iter(log.recv_msg, None) if hasattr(message, "TimeUS"))
        log.rewind()
        while message := log.recv_match(type=["ATT", "BARO", "GPS", "MNT"]):
            t_s, kind = (message.TimeUS - start_us) / 1e6, message.get_type()
            if getattr(message, "I", 0) != 0:  # a second sensor
                continue
            if kind == "ATT":
                sensors.add_attitude(t_s, from_angles(message.Yaw, message.Pitch, message.Roll))
            elif kind == "BARO":  # ArduPilot zeroes it on the ground
                sensors.add_height(t_s, message.Alt)
            elif kind == "GPS" and message.Status >= _FIX_3D:
                sensors.add_truth(t_s, message.Lat, message.Lng)
            elif kind == "MNT" and hasattr(message, "YawB"):  # its yaw counts from the nose, as with no flags
                sensors.gimbal_statuses.append((t_s, from_angles(message.YawB, message.Pitch, message.Roll), 0))
    return sensors


def _read_tlog(path: Path) -> Sensors:
    senders: dict[tuple[int, int], Sensors] = defaultdict(Sensors)
    booted_s: dict[tuple[int, int], float] = {}
    kinds: dict[tuple[int, int], set[str]] = defaultdict(set)
    for t_s, message in _tlog_messages(path):
        sender = message.get_srcSystem(), message.get_srcComponent()
        # The radio delays each message differently, so go by the sender's clock, placed by the quickest arrival.
        if since_boot_s := getattr(message, "time_boot_ms", 0) / 1000:
            if not 0 <= t_s - since_boot_s - booted_s.get(sender, math.inf) < _MAX_LINK_DELAY_S:
                booted_s[sender] = t_s - since_boot_s
            t_s = booted_s[sender] + since_boot_s
        _add_mavlink(senders[sender], kinds[sender], t_s, message)
    aircraft = [sender for sender, sensors in senders.items() if sensors.has_height]
    if len({system for system, _ in aircraft}) > 1:
        raise InputError(f"{path} holds several aircraft. Use the log from on board the one that took the video.")
    sender = max(aircraft, key=lambda sender: len(senders[sender].attitudes))
    gimbals = (other.gimbal_statuses for (system, _), other in senders.items() if system == sender[0])
    senders[sender].gimbal_statuses = max(gimbals, key=len)
    return senders[sender]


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
    elif kind == "GPS_RAW_INT" and message.fix_type >= _FIX_3D and leads("GLOBAL_POSITION_INT"):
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
            if int.from_bytes(frame[7:10] if version_2 else frame[5:6], "little") in _TLOG_IDS:
                with suppress(mavlink.MAVError):
                    yield (received_us - first_us) / 1e6, link.decode(bytearray(frame))

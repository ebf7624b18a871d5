"""PX4's ULog, ArduPilot's DataFlash log, and a ground station's tlog. Time counts from the log's start."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import closing, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from pymavlink import DFReader
from pyulog import ULog

from geoloc_ros.errors import InputError
from geoloc_ros.flights.sensors import Sensors
from geoloc_ros.flights.tlog import FIX_3D, read_tlog
from geoloc_ros.sensors.pitot import dynamic_pressure_pa
from geoloc_ros.sensors.samples import from_course
from geoloc_ros.sensors.telemetry import from_angles, pressure_altitude_m

_MAX_LOG_BYTES = 2 * 10**9  # ten hours of PX4's default logging
_PITOT_TUBES = (1, 2, 3)  # of PX4's sources of airspeed; the others are GPS less the wind, and the throttle
_DATAFLASH_IMU = "GyrX", "GyrY", "GyrZ", "AccX", "AccY", "AccZ"
_ULOG_TOPICS = [
    "vehicle_attitude",
    "vehicle_air_data",
    "vehicle_land_detected",
    "vehicle_gps_position",
    "vehicle_local_position",
    "gimbal_device_attitude_status",
    "sensor_combined",
    "airspeed",
    "airspeed_validated",
]


def read_log(path: Path) -> Sensors:
    reader = {".ulg": _read_ulog, ".bin": _read_dataflash, ".log": _read_dataflash, ".tlog": read_tlog}.get(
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

    def rows(topic: str, *fields: str, optional: Sequence[str] = ()) -> Iterator[Any]:
        data = topics.get(topic, {})
        if all(field in data for field in fields):
            stamps = (data["timestamp"].astype(float) - log.start_timestamp) / 1e6
            columns = (data.get(field, stamps * math.nan).tolist() for field in (*fields, *optional))
            yield from zip(stamps.tolist(), *columns, strict=True)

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
    extras = "eph", "vel_ned_valid", "vel_n_m_s", "vel_e_m_s", "vel_d_m_s"
    for names, unit in ((("lat", "lon"), 1e-7), (("latitude_deg", "longitude_deg"), 1)):  # before and since PX4 1.15
        fixes = rows("vehicle_gps_position", "fix_type", *names, optional=extras)
        for t_s, fix, lat, lon, sigma_m, moves, *velocity in fixes:
            if fix >= FIX_3D:
                _add_fix(sensors, t_s, lat * unit, lon * unit, sigma_m, velocity if moves == 1 else [math.nan] * 3)
    for t_s, airspeed_m_s in rows("airspeed", "true_airspeed_m_s"):  # the tube's own, before GPS corrects its scale
        if airspeed_m_s > 0:
            sensors.airspeeds.add(t_s, airspeed_m_s)
    for source in () if "airspeed" in topics else ("selected_airspeed_index", "airspeed_source"):  # its two names
        for t_s, tube, airspeed_m_s in rows("airspeed_validated", source, "true_airspeed_m_s"):
            if tube in _PITOT_TUBES and airspeed_m_s > 0:
                sensors.airspeeds.add(t_s, airspeed_m_s)
    axes = [f"{field}[{index}]" for field in ("gyro_rad", "accelerometer_m_s2") for index in range(3)]
    imu = topics.get("sensor_combined", {})
    if all(field in imu for field in axes):
        # Each is the mean over a period that ends at its stamp.
        middles_us = imu["timestamp"].astype(float) - log.start_timestamp - imu.get("gyro_integral_dt", 0) / 2
        sensors.imu.frombytes(np.column_stack([middles_us / 1e6, *(imu[field] for field in axes)]).tobytes())
    return sensors


def _add_fix(sensors: Sensors, t_s: float, lat: float, lon: float, sigma_m: float, velocity: Sequence[float]) -> None:
    sensors.add_truth(t_s, lat, lon)
    sensors.velocities.add(t_s, *velocity)
    sensors.gps.extend((t_s, lat, lon, sigma_m, *velocity))


def _read_dataflash(path: Path) -> Sensors:
    sensors, binary = Sensors(), path.suffix.lower() == ".bin"
    with path.open("rb") as file:
        if b"FMT" not in file.read(4096):  # pymavlink would search all of another kind of file, byte by byte
            return sensors
    with closing((DFReader.DFReader_binary if binary else DFReader.DFReader_text)(str(path))) as log:
        start_us = next(message.TimeUS for message in iter(log.recv_msg, None) if hasattr(message, "TimeUS"))
        log.rewind()
        while message := log.recv_match(type=["ATT", "BARO", "GPS", "GPA", "MNT", "IMU", "ARSP"]):
            t_s, kind = (message.TimeUS - start_us) / 1e6, message.get_type()
            if getattr(message, "I", 0) != 0:  # a second sensor
                continue
            if kind == "ATT":
                sensors.add_attitude(t_s, from_angles(message.Yaw, message.Pitch, message.Roll))
            elif kind == "BARO":  # ArduPilot zeroes it on the ground
                sensors.add_height(t_s, message.Alt)
                sensors.barometer.add(t_s, pressure_altitude_m(getattr(message, "Press", math.nan)))
            elif kind == "GPS" and message.Status >= FIX_3D:
                speed_m_s, course_deg, down = (getattr(message, name, math.nan) for name in ("Spd", "GCrs", "VZ"))
                _add_fix(sensors, t_s, message.Lat, message.Lng, math.nan, (*from_course(speed_m_s, course_deg), down))
            elif kind == "GPA" and sensors.gps and sensors.gps[-7] == t_s:  # it follows its fix, with the same stamp
                sensors.gps[-4] = getattr(message, "HAcc", math.nan)
            elif kind == "IMU" and getattr(message, "GH", 1) and getattr(message, "AH", 1):  # both healthy
                sensors.imu.extend((t_s, *(getattr(message, name, math.nan) for name in _DATAFLASH_IMU)))
            elif kind == "ARSP" and getattr(message, "H", 1):  # only a tube is logged here, as indicated airspeed
                sensors.pitot.add(t_s, dynamic_pressure_pa(getattr(message, "Airspeed", math.nan)))
            elif kind == "MNT" and hasattr(message, "YawB"):  # its yaw counts from the nose, as with no flags
                sensors.gimbal_statuses.append((t_s, from_angles(message.YawB, message.Pitch, message.Roll), 0))
    return sensors

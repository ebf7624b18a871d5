"""One flight written as each kind of recording, for the readers' tests and benchmark.

It shares no conversion with the readers. Each recording starts with the aircraft on the ground, `LEAD_S` before the
first frame, and its autopilot's own height is `GPS_DRIFT_M` wrong.
`imu` holds rows as in imu.csv, on the frames' clock.
"""

import heapq
import struct
from collections.abc import Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
from pymavlink.dialects.v20 import ardupilotmega
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from scipy.spatial.transform import Rotation

from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.messages import Frame

Items = Sequence[tuple[Frame, tuple[float, float]]]
Rows = Iterable[Sequence[float]]

LEAD_S = 20.0
GPS_DRIFT_M = 7.0
FIELD_M = 430.0  # the pressure altitude of the ground
VELOCITY = 3.0, -4.0, -2.5  # north, east and down, as the receiver gives it: 5 m/s on a course of 306.87°
SIGMA_M = 1.25
EPOCH_S = 1_700_000_000
_MAVROS = {
    "Altitude": [
        f"float32 {name}" for name in ("monotonic", "amsl", "local", "relative", "terrain", "bottom_clearance")
    ],
    "ExtendedState": ["uint8 vtol_state", "uint8 landed_state"],
}


def _states(items: Items) -> Iterator[tuple[float, Frame, tuple[float, float]]]:
    """Seconds from the log's start, the state, and the place."""
    for t_s in range(3):
        yield float(t_s), Frame(0, None, 0.0, 0.0, 0.0, 0.0, landed=True), items[0][1]
    for frame, place in items:
        yield LEAD_S + frame.t_s - items[0][0].t_s, frame, place


def _ned_from_body(frame: Frame) -> Rotation:
    return Rotation.from_euler("ZYX", [frame.yaw_deg, frame.pitch_deg, frame.roll_deg], degrees=True)


def _pressure_pa(height_m: float) -> float:
    return float(101325 * (1 - 0.0065 * (FIELD_M + height_m) / 288.15) ** 5.25588)


def _dynamic_pressure_pa(frame: Frame) -> float:
    """By the gas law. An aircraft with no pitot tube gives 0."""
    kelvin = 288.15 - 0.0065 * (FIELD_M + frame.height_m)
    return _pressure_pa(frame.height_m) / (287.053 * kelvin) * (frame.airspeed_m_s or 0) ** 2 / 2


def _samples(items: Items, imu: Rows) -> Iterator[tuple[float, Sequence[float]]]:
    """Seconds from the log's start, then rates and forces."""
    return ((LEAD_S + row[0] - items[0][0].t_s, row[1:]) for row in imu)


def bag_messages(
    camera: Camera, items: Items, jpeg: bool = False, imu: Rows = ()
) -> Iterator[tuple[str, str, float, dict[str, Any]]]:
    """Topic, type, stamp and fields, as MAVROS and a camera driver publish them."""
    raw = (
        (
            "/mavros/imu/data_raw",
            "sensor_msgs/Imu",
            EPOCH_S + since_s,
            {
                "orientation_covariance": -np.ones(9),
                "angular_velocity": {"x": gx, "y": -gy, "z": -gz},
                "linear_acceleration": {"x": ax, "y": -ay, "z": -az},
            },
        )
        for since_s, (gx, gy, gz, ax, ay, az) in _samples(items, imu)
    )
    return heapq.merge(_frame_messages(camera, items, jpeg), raw, key=lambda message: message[2])


def _frame_messages(camera: Camera, items: Items, jpeg: bool) -> Iterator[tuple[str, str, float, dict[str, Any]]]:
    enu_from_ned, frd_from_flu = Rotation.from_matrix([[[0, 1, 0], [1, 0, 0], [0, 0, -1]], np.diag([1, -1, -1])])
    for since_s, frame, (lat, lon) in _states(items):
        t_s = EPOCH_S + since_s
        turn = dict(zip("xyzw", (enu_from_ned * _ned_from_body(frame) * frd_from_flu).as_quat(), strict=True))
        heights = {"monotonic": FIELD_M + frame.height_m, "relative": frame.height_m + GPS_DRIFT_M}
        yield "/mavros/imu/data", "sensor_msgs/Imu", t_s, {"orientation": turn}
        yield "/mavros/altitude", "mavros_msgs/Altitude", t_s, heights
        yield (
            "/mavros/imu/static_pressure",
            "sensor_msgs/FluidPressure",
            t_s,
            {"fluid_pressure": _pressure_pa(frame.height_m)},
        )
        pitot = {"fluid_pressure": _dynamic_pressure_pa(frame)}
        yield "/mavros/imu/diff_pressure", "sensor_msgs/FluidPressure", t_s, pitot
        yield "/mavros/extended_state", "mavros_msgs/ExtendedState", t_s, {"landed_state": 1 if frame.landed else 2}
        yield "/mavros/global_position/global", "sensor_msgs/NavSatFix", t_s, {"latitude": lat, "longitude": lon}
        fix = {"latitude": lat, "longitude": lon, "position_covariance": np.eye(3).ravel() * SIGMA_M**2}
        level = {"x": VELOCITY[1], "y": VELOCITY[0]}
        yield "/mavros/global_position/raw/fix", "sensor_msgs/NavSatFix", t_s, fix
        yield "/mavros/global_position/raw/gps_vel", "geometry_msgs/TwistStamped", t_s, {"twist": {"linear": level}}
        moving = {"twist": {"twist": {"linear": level | {"z": VELOCITY[2]}}}}
        yield "/mavros/global_position/local", "nav_msgs/Odometry", t_s, moving
        if frame.image is None:
            continue
        size = {"width": camera.width, "height": camera.height}
        lens = {"k": camera.matrix.ravel(), "d": np.array(camera.distortion, float), "distortion_model": "plumb_bob"}
        yield "/camera/camera_info", "sensor_msgs/CameraInfo", t_s, size | lens
        if jpeg:
            data = cv2.imencode(".jpg", frame.image[..., ::-1])[1].ravel()
            yield "/camera/image_raw/compressed", "sensor_msgs/CompressedImage", t_s, {"format": "jpeg", "data": data}
        else:
            raw = {"encoding": "rgb8", "step": 3 * camera.width, "data": frame.image.ravel()}
            yield "/camera/image_raw", "sensor_msgs/Image", t_s, size | raw


def _build(store: Any, kind: str, fields: dict[str, Any]) -> Any:
    """A message whose other fields are zero."""
    values = {}
    for name, (node, detail) in store.fielddefs[kind][1]:
        given = fields.get(name.lower())
        if node.name == "NAME":
            values[name] = _build(store, detail, given or {})
        elif given is not None:
            values[name] = given
        else:
            values[name] = np.zeros(detail[1]) if node.name != "BASE" else "" if detail[0] == "string" else 0
    return store.types[kind](**values)


def write_bag(path: Path, messages: Any, storage: str = "mcap", compression: str | None = None) -> Path:
    """`storage` is mcap, sqlite3 or ros1. Messages arrive 30 ms after their stamps."""
    ros1 = storage == "ros1"
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_JAZZY)
    for name, fields in _MAVROS.items():
        store.register(get_types_from_msg("\n".join(["std_msgs/Header header", *fields]), f"mavros_msgs/msg/{name}"))
    if ros1:
        writer: Any = rosbag1.Writer(path := path.with_suffix(".bag"))
        if compression:
            writer.set_compression(rosbag1.Writer.CompressionFormat[compression.upper()])
    else:
        writer = rosbag2.Writer(path, version=9, storage_plugin=rosbag2.StoragePlugin[storage.upper()])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression.upper()], rosbag2.CompressionFormat.ZSTD)
    links = {}
    with writer:
        for topic, name, t_s, fields in messages:
            kind, nanoseconds = name.replace("/", "/msg/"), round(t_s * 1e6) * 1000
            if topic not in links:
                links[topic] = writer.add_connection(topic, kind, typestore=store)
            stamp = {"sec": nanoseconds // 10**9, "nanosec": nanoseconds % 10**9}
            message = _build(store, kind, {"header": {"stamp": stamp}} | fields)
            data = (store.serialize_ros1 if ros1 else store.serialize_cdr)(message, kind)
            writer.write(links[topic], nanoseconds + 30_000_000, data)
    return path


def write_video(path: Path, items: Items, preset: str = "veryfast", crf: int = 16, **container_options: str) -> Path:
    """H.264, at the rate of the first two frames."""
    rate = Fraction(1 / (items[1][0].t_s - items[0][0].t_s)).limit_denominator(1001)
    with av.open(str(path), "w", options=container_options) as container:
        stream = container.add_stream("libx264", rate, {"preset": preset, "crf": str(crf), "threads": "1"})
        stream.height, stream.width = items[0][0].image.shape[:2]
        for index, (frame, _) in enumerate(items):
            picture = av.VideoFrame.from_ndarray(frame.image, "rgb24")
            picture.pts = index
            container.mux(stream.encode(picture))
        container.mux(stream.encode())
    return path


def write_srt(path: Path, items: Items) -> Path:
    """As DJI's enterprise aircraft write it."""

    def clock(t_s: float) -> str:
        seconds, milliseconds = divmod(round((t_s - items[0][0].t_s) * 1000), 1000)
        return f"{seconds // 3600:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d},{milliseconds:03d}"

    with path.open("w") as file:
        for index, (frame, (lat, lon)) in enumerate(items):
            yaw, pitch, roll = (_ned_from_body(frame) * Rotation.from_euler("Y", -90, degrees=True)).as_euler(
                "ZYX", True
            )
            file.write(
                f"{index + 1}\n{clock(frame.t_s)} --> {clock(frame.t_s + 0.03)}\n<font size=28>FrameCnt: {index + 1}\n"
                f"[focal_len: 24.00] [latitude: {lat:.8f}] [longitude: {lon:.8f}] [rel_alt: {frame.height_m:.3f} "
                f"abs_alt: 512.000] [gb_yaw: {yaw:.3f} gb_pitch: {pitch:.3f} gb_roll: {roll:.3f}] </font>\n\n"
            )
    return path


def write_ulog(path: Path, items: Items, imu: Rows = ()) -> Path:
    """With no pitot tube, the airspeed is made up from GPS."""
    topics = {
        "vehicle_attitude": ("float[4] q;", "4f"),
        "vehicle_air_data": ("float baro_alt_meter;", "f"),
        "vehicle_local_position": ("float z;", "f"),
        "vehicle_land_detected": ("bool landed;", "?"),
        "vehicle_gps_position": (
            "double latitude_deg;double longitude_deg;uint8_t fix_type;float eph;"
            "float vel_n_m_s;float vel_e_m_s;float vel_d_m_s;bool vel_ned_valid;",
            "ddB4f?",
        ),
        "airspeed_validated": ("float true_airspeed_m_s;int8_t airspeed_source;", "fb"),
        "sensor_combined": ("float[3] gyro_rad;float[3] accelerometer_m_s2;uint32_t gyro_integral_dt;", "6fI"),
    }
    boot_us = 55_000_000
    messages = [(b"F", f"{name}:uint64_t timestamp;{fields}".encode()) for name, (fields, _) in topics.items()]
    messages += [(b"A", struct.pack("<BH", 0, key) + name.encode()) for key, name in enumerate(topics)]
    for t_s, frame, place in _states(items):
        attitude = np.roll(_ned_from_body(frame).as_quat(), 1)
        rows = [attitude, [FIELD_M + frame.height_m], [-frame.height_m - GPS_DRIFT_M], [frame.landed]]
        rows += [[*place, 3, SIGMA_M, *VELOCITY, True], [frame.airspeed_m_s, 1] if frame.airspeed_m_s else [5.0, 0]]
        for key, ((_, layout), row) in enumerate(zip(topics.values(), rows, strict=False)):
            messages.append((b"D", struct.pack(f"<HQ{layout}", key, boot_us + round(t_s * 1e6), *row)))
    for t_s, row in _samples(items, imu):  # stamped at the end of its 5 ms
        messages.append((b"D", struct.pack("<HQ6fI", len(topics) - 1, boot_us + round(t_s * 1e6) + 2500, *row, 5000)))
    body = b"".join(struct.pack("<H", len(data)) + kind + data for kind, data in messages)
    path.write_bytes(b"ULog\x01\x12\x35\x01" + struct.pack("<Q", boot_us) + body)
    return path


def write_dataflash(path: Path, items: Items, imu: Rows = ()) -> Path:
    """Binary for .bin, and text for .log. A second barometer reads 50 m high, and a second IMU is upside down."""
    formats = {  # ArduPilot's letters, then struct's
        "FMT": (128, "BBnNZ", "BB4s16s64s", "Type,Length,Name,Format,Columns"),
        "ATT": (129, "Qfff", "Qfff", "TimeUS,Roll,Pitch,Yaw"),
        "BARO": (130, "QBff", "QBff", "TimeUS,I,Alt,Press"),
        "GPS": (131, "QBBIHLLfff", "QBBIHiifff", "TimeUS,I,Status,GMS,GWk,Lat,Lng,Spd,GCrs,VZ"),
        "GPA": (132, "QBf", "QBf", "TimeUS,I,HAcc"),
        "ARSP": (133, "QBfB", "QBfB", "TimeUS,I,Airspeed,H"),
        "IMU": (134, "QBffffff", "QB6f", "TimeUS,I,GyrX,GyrY,GyrZ,AccX,AccY,AccZ"),
    }
    rows: list[tuple[Any, ...]] = [
        ("FMT", key, 3 + struct.calcsize(f"<{layout}"), name, letters, columns)
        for name, (key, letters, layout, columns) in formats.items()
    ]
    binary = path.suffix.lower() == ".bin"
    for t_s, frame, place in _states(items):
        t_us = 55_000_000 + round(t_s * 1e6)
        rows.append(("ATT", t_us, frame.roll_deg, frame.pitch_deg, frame.yaw_deg))
        rows += [("BARO", t_us, i, frame.height_m + 50 * i, _pressure_pa(frame.height_m + 50 * i)) for i in (0, 1)]
        lat, lon = (round(part * 1e7) if binary else part for part in place)
        rows += [("GPS", t_us, 0, 3, t_us // 1000, 2300, lat, lon, 5.0, 306.87, VELOCITY[2]), ("GPA", t_us, 0, SIGMA_M)]
        if frame.airspeed_m_s:
            rows.append(("ARSP", t_us, 0, (2 * _dynamic_pressure_pa(frame) / 1.225) ** 0.5, 1))
    for t_s, row in _samples(items, imu):
        rows += [("IMU", 55_000_000 + round(t_s * 1e6), i, *(float(v) * (1 - 2 * i) for v in row)) for i in (0, 1)]
    with path.open("wb") as file:
        for name, *values in rows:
            key, _, layout, _ = formats[name]
            fields = (value.encode() if isinstance(value, str) else value for value in values)
            text = ", ".join(map(str, (name, *values))) + "\n"
            file.write(struct.pack(f"<BBB{layout}", 0xA3, 0x95, key, *fields) if binary else text.encode())
    return path


def write_tlog(path: Path, items: Items, imu: Rows = ()) -> Path:
    """ArduPilot's streams, over a radio that delays every third state by 80 ms. VFR_HUD's airspeed is from GPS."""
    link, arrivals = ardupilotmega.MAVLink(None, srcSystem=1, srcComponent=1), []
    for index, (t_s, frame, (lat, lon)) in enumerate(_states(items)):
        boot_ms, place = 55_000 + round(t_s * 1000), (round(lat * 1e7), round(lon * 1e7))
        estimated_mm, velocity = round((frame.height_m + GPS_DRIFT_M) * 1000), (round(v * 100) for v in VELOCITY)
        hectopascals = _pressure_pa(frame.height_m) / 100, _dynamic_pressure_pa(frame) / 100
        for message in (
            link.heartbeat_encode(2, 3, 0, 0, 3 if frame.landed else 4),
            link.attitude_encode(boot_ms, *np.radians([frame.roll_deg, frame.pitch_deg, frame.yaw_deg]), 0, 0, 0),
            link.scaled_pressure_encode(boot_ms, *hectopascals, 2000),
            link.global_position_int_encode(boot_ms, *place, 0, estimated_mm, *velocity, 0),
            link.gps_raw_int_encode(boot_ms * 1000, 3, *place, 0, 80, 120, 500, 30687, 12, h_acc=int(SIGMA_M * 1000)),
            link.vfr_hud_encode(5, 5, 0, 0, 0, 0),
            link.ahrs_encode(0, 0, 0, 0, 0, 0, 0),
        ):
            arrivals.append((t_s + (0.08 if index % 3 == 2 else 0), message))
    for t_s, row in _samples(items, imu):
        milli = [round(force * 1000 / 9.80665) for force in row[3:]] + [round(rate * 1000) for rate in row[:3]]
        arrivals.append((t_s + 0.004, link.raw_imu_encode(55_000_000 + round(t_s * 1e6), *milli, 0, 0, 0)))
    with path.open("wb") as file:
        for t_s, message in sorted(arrivals, key=lambda arrival: arrival[0]):
            file.write(struct.pack(">Q", round((EPOCH_S + t_s) * 1e6)) + message.pack(link))
    return path


LOG_WRITERS = {
    ".srt": write_srt,
    ".ulg": write_ulog,
    ".bin": write_dataflash,
    ".log": write_dataflash,
    ".tlog": write_tlog,
}

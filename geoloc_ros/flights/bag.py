"""A ROS 1 or ROS 2 bag as a flight, with its topics found by type."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.bag_files import BagFiles, Message
from geoloc_ros.flights.bag_messages import TYPES, check_encoding, decode, stamp_s, to_image
from geoloc_ros.flights.cameras import camera_from_info, given_camera, no_camera
from geoloc_ros.flights.flight import Flight, check_length
from geoloc_ros.flights.images import check_size, decode_ahead
from geoloc_ros.flights.options import FlightOptions
from geoloc_ros.flights.sensors import Sensors
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.sensors.pitot import comes_from_pitot
from geoloc_ros.sensors.samples import from_ros_imu
from geoloc_ros.sensors.telemetry import Series, from_enu_flu, pascals, pressure_altitude_m

_IMAGES = ("Image", "CompressedImage")
_OUR_FIX = "geoloc/fix"
_ON_GROUND = 1  # MAV_LANDED_STATE, in which 0 is unknown
# What each topic may give, and the MAVROS topics that are preferred where several do.
_ROLES = {
    "attitudes": ("mavros/imu/data",),
    "barometer": ("/altitude", "/static_pressure"),
    "estimated": ("/altitude",),
    "landings": (),
    "places": ("global_position/global", "global_position/raw/fix"),
    "gimbal_statuses": (),
}
# Likewise, with what each is called. A flight can do without these, so a choice that is unclear is only noted.
_EXTRAS = {
    "imu": ("IMU", ("mavros/imu/data_raw", "data_raw")),
    "gps": ("receiver", ("geoloc/receiver", "global_position/raw/fix")),
    "pitot": ("airspeed", ("mavros/imu/diff_pressure",)),
    "velocities": ("true velocity", ("mavros/global_position/local",)),
}
# These types carry other things too.
_ONLY_TOPICS = {"Float64": "rel_alt", "TwistStamped": "raw/gps_vel", "Odometry": "global_position/local"}
_OTHER_CLOCK_S = 5.0
_SAME_FIX_S = 0.02


class _Contents:
    """One pass over a bag: every topic's telemetry, and of images only the stamps."""

    def __init__(self, files: BagFiles, named: Sequence[str]) -> None:
        self.path, self.ros1, self.named = files.path, files.ros1, {"/" + topic.lstrip("/") for topic in named}
        self.stamps: dict[str, list[float]] = defaultdict(list)
        self.first_images: dict[str, Any] = {}
        self.infos: dict[str, Any] = {}
        self.sensors: dict[str, Sensors] = defaultdict(Sensors)
        self.courses: dict[str, Series] = defaultdict(
            lambda: Series(2, 0.0, _SAME_FIX_S)
        )  # a fix's own, north and east
        self._ahead_s = 0.0  # of the sensors' stamps, on the recorder's clock
        self._from_pitot = True
        for message in files.messages(set(TYPES.values())):
            self._add(message)
        topics = {"/" + topic.lstrip("/") for topic in (*self.stamps, *self.infos, *self.sensors)}
        if unknown := self.named - topics:
            raise InputError(f"{self.path} has no usable topic {min(unknown)}. It has: {', '.join(sorted(topics))}.")

    def _add(self, message: Message) -> None:
        topic, t_s = message.topic, stamp_s(message, self.ros1)
        if message.kind in (*_IMAGES, "Imu"):
            self._ahead_s = t_s - message.received_s
        if message.kind in _IMAGES:
            self.stamps[topic].append(t_s)
            check_length(self.path, len(self.stamps[topic]))
            if self.first_images.get(topic) is None:
                self.first_images[topic] = decode(message, self.ros1)
        elif message.kind == "CameraInfo":
            if self.infos.get(topic) is None:
                self.infos[topic] = decode(message, self.ros1)
        elif topic.endswith(_ONLY_TOPICS.get(message.kind, "")) and (fields := decode(message, self.ros1)):
            if not topic.endswith("diff_pressure"):
                _add_telemetry(self.sensors[topic], message.kind, t_s, fields)
            self._add_samples(self.sensors[topic], message, t_s, fields)

    def _add_samples(self, sensors: Sensors, message: Message, t_s: float, fields: Any) -> None:
        topic, kind = message.topic, message.kind
        # PX4 may stamp a receiver's fix with UTC, to which MAVROS then adds the time of boot.
        arrived_s = message.received_s + self._ahead_s
        fixed_s = t_s if abs(t_s - arrived_s) < _OTHER_CLOCK_S else arrived_s
        if kind == "Imu":
            if not topic.endswith("mavros/imu/data"):  # which pairs the estimator's rates with an older force
                sensors.imu.extend(from_ros_imu(t_s, fields) or ())
        elif kind == "FluidPressure" and topic.endswith("static_pressure"):
            self._from_pitot = comes_from_pitot(fields.fluid_pressure)
        elif kind == "FluidPressure" and topic.endswith("diff_pressure") and self._from_pitot:
            sensors.pitot.add(t_s, fields.fluid_pressure)
        elif kind == "NavSatFix" and fields.status.status >= 0 and not topic.endswith("global_position/global"):
            sigma_m = math.sqrt(max(0.0, fields.position_covariance[0], fields.position_covariance[4]))
            sensors.gps.extend((fixed_s, fields.latitude, fields.longitude, sigma_m, *[math.nan] * 3))
        elif kind == "TwistStamped":
            self.courses[topic].add(fixed_s, fields.twist.linear.y, fields.twist.linear.x)
        elif kind == "Odometry":  # east, north and, unlike the rest of ROS, down
            linear = fields.twist.twist.linear
            sensors.velocities.add(t_s, linear.y, linear.x, linear.z)

    def choose(self, topics: Iterable[str], preferred: Sequence[str] = ()) -> str | None:
        """The one that the user named, else the only one, else the preferred one."""
        topics = sorted(topics)
        named = [topic for topic in topics if "/" + topic.lstrip("/") in self.named]
        for matches in (named or topics, *([t for t in named or topics if t.endswith(end)] for end in preferred)):
            if len(matches) == 1:
                return matches[0]
        if topics:
            raise InputError(f"{self.path} has several topics of one kind: {', '.join(topics)}. Choose with --topic.")
        return None


def _add_telemetry(sensors: Sensors, kind: str, t_s: float, fields: Any) -> None:
    if kind == "Imu" and fields.orientation_covariance[0] != -1:  # -1 says that there is no orientation
        turn = fields.orientation
        sensors.add_attitude(t_s, from_enu_flu(turn.w, turn.x, turn.y, turn.z))
    elif kind == "Altitude":
        sensors.barometer.add(t_s, fields.monotonic)
        sensors.estimated.add(t_s, fields.relative)
    elif kind == "FluidPressure":
        sensors.barometer.add(t_s, pressure_altitude_m(pascals(fields.fluid_pressure)))
    elif kind == "Float64":
        sensors.estimated.add(t_s, fields.data)
    elif kind == "ExtendedState" and fields.landed_state:
        sensors.add_landed(t_s, fields.landed_state == _ON_GROUND)
    elif kind == "NavSatFix" and fields.status.status >= 0:
        sensors.add_truth(t_s, fields.latitude, fields.longitude)
    elif kind == "GimbalDeviceAttitudeStatus":
        sensors.gimbal_statuses.append((t_s, (fields.q.w, fields.q.x, fields.q.y, fields.q.z), fields.flags))


def open_bag(path: Path, parts: list[Path], options: FlightOptions) -> Flight:
    """`parts` are the storage files at `path`."""
    files = BagFiles(path, parts)
    contents = _Contents(files, options.topic)
    topic = _image_topic(contents)
    if topic is None and files.damaged:
        raise InputError(f"{path} is cut short or damaged before its first image. Copy it from the aircraft again.")
    if topic is None:
        raise InputError(f"{path} has no images. Record the camera as sensor_msgs/Image or CompressedImage.")
    stamps = contents.stamps[topic]

    def read_images(indices: Sequence[int]) -> Iterator[Array | None]:
        messages = enumerate(m for m in files.messages({TYPES[kind] for kind in _IMAGES}) if m.topic == topic)
        wanted = (next((message for number, message in messages if number == index), None) for index in indices)
        return decode_ahead(lambda message: to_image(message and decode(message, files.ros1)), wanted, camera)

    camera, sensors = _camera(contents, topic, options), _sensors(contents)
    if files.damaged:
        sensors.notes.append(
            f"{', '.join(sorted(files.damaged))} is cut short or damaged. "
            f"Its {len(stamps):,} frames end {stamps[-1] - stamps[0]:.1f} s after the first."
        )
    return sensors.flight(
        path, camera, {f"{topic}#{index}": t_s for index, t_s in enumerate(stamps)}, read_images, options
    )


def _image_topic(contents: _Contents) -> str | None:
    """Depth images, and the compressed copy of a raw topic, count only if named."""
    spare = {topic for topic in contents.stamps if "depth" in topic.lower()}
    spare |= {f"{topic}/compressed" for topic in contents.stamps}
    return contents.choose(set(contents.stamps) - (spare - contents.named) or contents.stamps)


def _camera(contents: _Contents, topic: str, options: FlightOptions) -> Camera:
    check_encoding(topic, contents.first_images[topic])
    image = to_image(contents.first_images[topic])
    height, width = (1, 1) if image is None else image.shape[:2]
    namespace, _, name = topic.removesuffix("/compressed").rpartition("/")
    named = options.model_copy(update={"topic": [f"{namespace}/{name}"]})  # which camera of a Kalibr chain
    if camera := given_camera(named, width, height):
        return camera
    infos = {info_topic: info for info_topic, info in contents.infos.items() if info is not None}
    # Another camera's calibration must not stand in for a missing one.
    theirs = {other.removesuffix("/compressed").rpartition("/")[0] for other in contents.stamps} - {namespace}
    ours = [info for info in infos if info in contents.named or info.rpartition("/")[0] not in theirs]
    info_topic = contents.choose(ours, [f"{namespace}/camera_info"])
    if info_topic is None:
        raise no_camera(f"{contents.path} has no CameraInfo for {topic}")
    try:
        camera = camera_from_info(infos[info_topic], rectified="rect" in name.split("_"))
    except InputError:
        raise no_camera(f"{info_topic} holds no calibration that can be used") from None
    check_size(contents.path, camera.width, camera.height)
    return camera


def _sensors(contents: _Contents) -> Sensors:
    sensors = Sensors()
    found = {topic: held for topic, held in contents.sensors.items() if not topic.endswith(_OUR_FIX)}
    for role, preferred in _ROLES.items():
        if topic := contents.choose((topic for topic, held in found.items() if getattr(held, role)), preferred):
            setattr(sensors, role, getattr(found[topic], role))
    for role, (name, preferred) in _EXTRAS.items():
        topics = sorted(topic for topic, held in found.items() if getattr(held, role))
        try:
            topic = contents.choose(topics, preferred)
        except InputError:
            sensors.notes.append(f"The {name} is left out, as it could be {' or '.join(topics)}. Choose with --topic.")
            continue
        if topic:
            setattr(sensors, role, getattr(found[topic], role))
        if topic and role == "gps" and (courses := contents.courses.get(topic.removesuffix("fix") + "gps_vel")):
            for at in range(0, len(sensors.gps), 7):
                sensors.gps[at + 4], sensors.gps[at + 5] = courses.at(sensors.gps[at]) or (math.nan, math.nan)
    if sensors.places and len(found) < len(contents.sensors):
        sensors.notes.append(f"The bag holds {_OUR_FIX}. If the aircraft flew on it, this truth is only its echo.")
    return sensors

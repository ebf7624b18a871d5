"""The ROS messages that a flight is made of, decoded with no ROS installed."""

import struct
from functools import cache
from typing import Any

import cv2
import numpy as np
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.bag_files import Message
from geoloc_ros.flights.images import decode_image, to_8_bits

# Bags from Humble and older carry no definitions, and these layouts have not changed between releases.
_MAVROS = {
    "Altitude": "float32 monotonic,float32 amsl,float32 local,float32 relative,"
    "float32 terrain,float32 bottom_clearance",
    "ExtendedState": "uint8 vtol_state,uint8 landed_state",
    "GimbalDeviceAttitudeStatus": "uint8 target_system,uint8 target_component,uint16 flags,geometry_msgs/Quaternion q,"
    "float32 angular_velocity_x,float32 angular_velocity_y,float32 angular_velocity_z,uint32 failure_flags",
}
_SENSORS = ("Image", "CompressedImage", "CameraInfo", "Imu", "FluidPressure", "NavSatFix")
TYPES = {
    **{kind: f"sensor_msgs/msg/{kind}" for kind in _SENSORS},
    **{kind: f"mavros_msgs/msg/{kind}" for kind in _MAVROS},
    "TwistStamped": "geometry_msgs/msg/TwistStamped",
    "Odometry": "nav_msgs/msg/Odometry",
    "Float64": "std_msgs/msg/Float64",
}

# Channels, and the conversion to RGB. OpenCV names a Bayer pattern by its second row, ROS by its first.
_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "mono": (1, None),
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "bayer_rggb": (1, cv2.COLOR_BayerBG2RGB),
    "bayer_bggr": (1, cv2.COLOR_BayerRG2RGB),
    "bayer_gbrg": (1, cv2.COLOR_BayerGR2RGB),
    "bayer_grbg": (1, cv2.COLOR_BayerGB2RGB),
}
_ENCODINGS = {f"{name}{bits}": (bits, *layout) for name, layout in _LAYOUTS.items() for bits in (8, 16)}
_ENCODINGS |= dict.fromkeys(("yuv422", "uyvy"), (8, 2, cv2.COLOR_YUV2RGB_UYVY))
_ENCODINGS |= dict.fromkeys(("yuv422_yuy2", "yuyv"), (8, 2, cv2.COLOR_YUV2RGB_YUY2))
_ENCODINGS |= {"8UC1": _ENCODINGS["mono8"], "16UC1": _ENCODINGS["mono16"], "8UC3": _ENCODINGS["bgr8"]}


@cache
def typestore(ros1: bool) -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC if ros1 else Stores.ROS2_HUMBLE)
    for kind, fields in _MAVROS.items():
        store.register(get_types_from_msg(f"std_msgs/Header header,{fields}".replace(",", "\n"), TYPES[kind]))
    return store


def decode(message: Message, ros1: bool) -> Any:
    """None if it is damaged."""
    store = typestore(ros1)
    try:
        return (store.deserialize_ros1 if ros1 else store.deserialize_cdr)(message.data, TYPES[message.kind])
    except (SerdeError, ValueError, struct.error, IndexError, AssertionError):
        return None


def stamp_s(message: Message, ros1: bool) -> float:
    """The header's stamp, else the time of arrival. It follows four bytes in both ROS 1 and ROS 2."""
    if message.kind == "Float64" or len(message.data) < 12:
        return message.received_s
    seconds, nanoseconds = struct.unpack_from("<iI" if ros1 or message.data[1] else ">iI", message.data, 4)
    return float(seconds + nanoseconds / 1e9) or message.received_s


def check_encoding(topic: str, image: Any) -> None:
    if hasattr(image, "encoding") and image.encoding not in _ENCODINGS:
        raise InputError(
            f"{topic} is encoded as {image.encoding!r}. Record it as rgb8, mono8, Bayer, YUV 4:2:2 or JPEG."
        )


def to_image(image: Any) -> Array | None:
    """An Image or a CompressedImage as RGB or grey, or None."""
    if not hasattr(image, "encoding"):
        return None if image is None else decode_image(image.data.tobytes())
    try:
        bits, channels, conversion = _ENCODINGS[image.encoding]
        rows = image.data.reshape(image.height, image.step)[:, : image.width * channels * bits // 8]
        if bits == 16:
            rows = to_8_bits(np.ascontiguousarray(rows).view(">u2" if image.is_bigendian else "<u2").astype(np.uint16))
        pixels = rows.reshape((image.height, image.width, channels)[: 2 if channels == 1 else 3])
        return np.ascontiguousarray(pixels) if conversion is None else np.asarray(cv2.cvtColor(pixels, conversion))
    except (KeyError, ValueError, cv2.error):
        return None

"""Between ROS messages and our own types."""

import array
import math

import cv2
import numpy as np
from builtin_interfaces.msg import Time
from cv_bridge import CvBridge, CvBridgeError
from geometry_msgs.msg import Quaternion, TransformStamped, Vector3
from nav_msgs.msg import Odometry
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, NavSatFix, NavSatStatus
from std_msgs.msg import Header
from transforms3d.quaternions import quat2mat

from geoloc_ros.arrays import Array
from geoloc_ros.autopilot.sender import Solution
from geoloc_ros.flights.images import decode_image, to_8_bits
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.geoid import undulation_m
from geoloc_ros.navigation.messages import Frame, Position
from geoloc_ros.sensors.telemetry import from_angles, from_enu_flu

# Named apart from MAVROS's map and base_link, as a frame can have only one parent.
MAP_FRAME, BODY_FRAME = "geoloc_map", "geoloc_base"
_UNMEASURED = 1e6  # a variance
_cv_bridge = CvBridge()


def seconds(stamp: Time) -> float:
    return float(stamp.sec + stamp.nanosec * 1e-9)


def stamp_of(t_s: float) -> Time:
    sec, nanosec = divmod(round(t_s * 1e9), 10**9)
    return Time(sec=sec, nanosec=nanosec)


def wxyz(q: Quaternion) -> tuple[float, float, float, float]:
    return q.w, q.x, q.y, q.z


def orientation(yaw_deg: float, pitch_deg: float, roll_deg: float) -> Quaternion:
    """Of a forward-left-up body in east-north-up."""
    w, x, y, z = map(float, from_enu_flu(*from_angles(yaw_deg, pitch_deg, roll_deg)))
    return Quaternion(w=w, x=x, y=y, z=z)


def picture(message: Image | CompressedImage) -> Array | None:
    """RGB or grey uint8. None if it cannot be decoded."""
    if isinstance(message, CompressedImage):
        return decode_image(bytes(message.data))
    as_it_is = message.encoding in ("rgb8", "mono8", "mono16", "8UC1", "16UC1")
    try:
        image = _cv_bridge.imgmsg_to_cv2(message, "passthrough" if as_it_is else "rgb8")
    except (CvBridgeError, cv2.error, KeyError, TypeError, ValueError):
        return None
    return to_8_bits(image) if image.size else None


def image_message(header: Header, image: Array) -> Image:
    height, width = image.shape[:2]
    message = Image(header=header, height=height, width=width, step=image.size // height)
    message.encoding = "rgb8" if image.ndim == 3 else "mono8"
    message.data = array.array("B", image.tobytes())  # which rclpy takes whole, where it checks bytes one by one
    return message


def camera_info(header: Header, camera: Camera) -> CameraInfo:
    info = CameraInfo(header=header, width=camera.width, height=camera.height)
    rational = len(camera.distortion) > 5
    info.distortion_model = "equidistant" if camera.fisheye else "rational_polynomial" if rational else "plumb_bob"
    info.d = [float(term) for term in camera.distortion or (0,) * (4 if camera.fisheye else 5)]
    info.k, info.r = camera.matrix.ravel(), np.eye(3).ravel()
    info.p = np.column_stack([camera.matrix, np.zeros(3)]).ravel()
    return info


def fix_message(stamp: Time, position: Position | None) -> NavSatFix:
    fix = NavSatFix(header=Header(stamp=stamp, frame_id=BODY_FRAME), altitude=math.nan)
    if position is None:
        fix.status.status, fix.latitude, fix.longitude = NavSatStatus.STATUS_NO_FIX, math.nan, math.nan
        return fix
    fix.status.status = NavSatStatus.STATUS_FIX if position.confirmed else NavSatStatus.STATUS_NO_FIX
    fix.latitude, fix.longitude = float(position.lat), float(position.lon)
    if position.altitude_m is not None:
        fix.altitude = float(position.altitude_m + undulation_m(position.lat, position.lon))
    fix.position_covariance = _covariance_enu(position).ravel()
    fix.position_covariance_type = NavSatFix.COVARIANCE_TYPE_KNOWN
    return fix


def odometry_message(stamp: Time, solution: Solution, position: Position, frame: Frame, plane: LocalFrame) -> Odometry:
    odometry = Odometry(header=Header(stamp=stamp, frame_id=MAP_FRAME), child_frame_id=BODY_FRAME)
    pose = odometry.pose.pose
    pose.position.y, pose.position.x = map(float, plane.to_local(position.lat, position.lon))
    pose.position.z = float(solution.altitude_m)
    pose.orientation = orientation(position.yaw_deg, frame.pitch_deg or 0.0, frame.roll_deg or 0.0)
    north, east, down = solution.velocity_ned
    forward, left, up = map(float, quat2mat(wxyz(pose.orientation)).T @ (east, north, -down))
    odometry.twist.twist.linear = Vector3(x=forward, y=left, z=up)
    covariance = np.eye(6) * _UNMEASURED
    covariance[:3, :3] = _covariance_enu(position)
    odometry.pose.covariance = covariance.ravel()
    odometry.twist.covariance = np.diag([float(solution.sigma_velocity) ** 2] * 3 + [_UNMEASURED] * 3).ravel()
    return odometry


def transform_message(odometry: Odometry) -> TransformStamped:
    place = odometry.pose.pose.position
    message = TransformStamped(header=odometry.header, child_frame_id=odometry.child_frame_id)
    message.transform.translation = Vector3(x=place.x, y=place.y, z=place.z)
    message.transform.rotation = odometry.pose.pose.orientation
    return message


def solution_from(fix: NavSatFix, odometry: Odometry) -> Solution:
    """The inverse of `fix_message` and `odometry_message`."""
    pose, linear = odometry.pose.pose, odometry.twist.twist.linear
    east, north, up = map(float, quat2mat(wxyz(pose.orientation)) @ (linear.x, linear.y, linear.z))
    ee, en, _, _, nn, *_, uu = fix.position_covariance
    worst = (ee + nn) / 2 + math.hypot((ee - nn) / 2, en)
    sigmas = (
        math.sqrt(variance) if variance >= 0 else math.nan for variance in (worst, uu, odometry.twist.covariance[0])
    )
    return Solution(
        seconds(fix.header.stamp), fix.latitude, fix.longitude, pose.position.z, (north, east, -up), *sigmas
    )


def _covariance_enu(position: Position) -> Array:
    covariance = np.diag([0.0, 0.0, position.sigma_height_m**2])
    covariance[:2, :2] = position.covariance_ne[::-1, ::-1]
    return covariance

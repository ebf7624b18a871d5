"""The localizer node: images and MAVROS's attitude and height in, a fix and odometry out."""

import math
import posixpath
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from mavros_msgs.msg import Altitude, GimbalDeviceAttitudeStatus
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import SetParametersResult
from rclpy.exceptions import InvalidTopicNameException
from rclpy.parameter import Parameter
from sensor_msgs.msg import CameraInfo, CompressedImage, FluidPressure, Image, Imu, NavSatFix
from std_msgs.msg import Bool, Float32, Header
from tf2_msgs.msg import TFMessage

from geoloc_ros.autopilot.causes import Cause, Finding
from geoloc_ros.autopilot.sender import PERIOD_S, Solution
from geoloc_ros.errors import InputError
from geoloc_ros.flights.cameras import camera_from_info
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.geoid import GRID
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.localizer import Localizer
from geoloc_ros.navigation.messages import Estimate, Frame
from geoloc_ros.nodes import conversions
from geoloc_ros.nodes.conversions import seconds, stamp_of, wxyz
from geoloc_ros.nodes.following import Following
from geoloc_ros.nodes.inertial import Airspeed, RawImu
from geoloc_ros.nodes.managed import ManagedNode, any_publisher
from geoloc_ros.nodes.overlay import overlay
from geoloc_ros.nodes.recording import Recorder
from geoloc_ros.nodes.running import checked, declare, run
from geoloc_ros.nodes.settings import LocalizerSettings
from geoloc_ros.onboard.learned import Keeper
from geoloc_ros.onboard.navigator import Navigator
from geoloc_ros.onboard.pairing import Pairing
from geoloc_ros.resources import data_home, default_map
from geoloc_ros.sensors.ground import Ground
from geoloc_ros.sensors.watch import Watch

_BACKLOG = 30  # attitude and height samples, which wait while a frame is worked on
_DEBUG_EVERY_S = 0.5
_QOS_SHOWN_S = 3.0
_SAVE_LEARNED_EVERY_S = 30.0  # a battery is usually pulled, which allows no last save


class LocalizerNode(ManagedNode):
    def __init__(self) -> None:
        super().__init__("localizer")
        self.settings = declare(self, LocalizerSettings, writable=("start",))
        self._watch = Watch(self.now_s)
        self._fix = self.create_publisher(NavSatFix, "geoloc/fix", 10)
        self._odometry = self.create_publisher(Odometry, "geoloc/odom", 10)
        self._height = self.create_publisher(Float32, "geoloc/height", 1)
        self._own_tilt = self.create_publisher(Bool, "geoloc/own_tilt", 1)
        self._transform = self.create_publisher(TFMessage, "/tf", 10)
        self._debug = self.create_publisher(Image, "geoloc/debug_image", 1)
        own_name = self.get_fully_qualified_name()[1:]
        own_file = data_home() / "state" / f"{own_name}.json"
        self._learned = self.settings.learned or data_home() / "learned" / own_name
        self._ground = Ground(self.settings.state_file or own_file, self.settings.start, self.now_s)
        self.add_on_set_parameters_callback(self._set_start)

    def load(self) -> None:
        self.area = Map.open(self.settings.map or default_map())
        # Any camera will do to load the models and check the calibration file before the first frame.
        self._localizer(Camera.from_field_of_view(640, 480, 70))

    def _localizer(self, camera: Camera) -> Localizer:
        return Localizer(self.area, camera, self.settings, live=True)

    def connect(self) -> None:
        sensors = self._sensors = Pairing[Any](self._ground, self.settings.gimbal, self.now_s)
        self._navigator = Navigator(self._localizer, self._ground, self.now_s)
        self._keeper = Keeper(self._learned, self.settings.calibration)
        self.every(_SAVE_LEARNED_EVERY_S, lambda: self._keeper.keep(self._navigator.learned()))
        self.until_deactivated(lambda: self._keeper.close(self._navigator.learned()))
        self._recorder = Recorder(self.settings.recordings or data_home() / "flights") if self.settings.shadow else None
        if self._recorder:
            self.until_deactivated(self._recorder.close)
        self._imu = RawImu(self, self._recorder.hear_imu if self._recorder else None)
        self.every(PERIOD_S / 2, self._coast)
        self._airspeed = Airspeed(self)
        self._follow_camera()
        self.listen_landed(self._ground.hear_landed)
        self.listen(NavSatFix, "geoloc/receiver", self._hear_receiver, 10)
        self._sense(Imu, "imu/data", lambda t_s, imu: sensors.hear_imu(t_s, wxyz(imu.orientation)))
        self._sense(Altitude, "altitude", lambda t_s, altitude: sensors.hear_altitude(t_s, altitude.monotonic))
        self._sense(
            FluidPressure, "imu/static_pressure", lambda t_s, air: sensors.hear_pressure(t_s, air.fluid_pressure)
        )
        if self.settings.gimbal:
            topic = "gimbal_control/device/attitude_status"
            self._sense(GimbalDeviceAttitudeStatus, topic, lambda _, now: sensors.hear_gimbal(wxyz(now.q), now.flags))

    def _sense(self, kind: type, topic: str, hear: Callable[[float, Any], None]) -> None:
        def callback(message: Any) -> None:
            hear(seconds(message.header.stamp), message)
            self._work()

        self.listen(kind, f"mavros/{topic}", callback, any_publisher(_BACKLOG))

    def _follow_camera(self) -> None:
        topic = self.settings.image_topic
        camera, name = posixpath.split(topic.removesuffix("/compressed"))
        self._rectified = "rect" in name.split("_")  # image_proc's image_rect and image_rect_color
        try:
            self._camera = [
                Following(self, CameraInfo, posixpath.join(camera, "camera_info"), self._hear_camera_info),
                Following(self, CompressedImage if topic.endswith("/compressed") else Image, topic, self._hear_image),
            ]
        except InvalidTopicNameException:
            raise InputError(
                f"{topic!r} cannot be a topic's name. Set image_topic to one from ros2 topic list."
            ) from None
        for subscription in self._camera:
            self.until_deactivated(subscription.close)

    def _hear_camera_info(self, info: CameraInfo) -> None:
        self._sensors.hear_camera_info()
        try:
            self._navigator.use_camera(camera_from_info(info, self._rectified))
        except InputError as error:
            self._navigator.use_camera(None)
            self.get_logger().error(str(error), throttle_duration_sec=30)

    def _hear_image(self, image: Image | CompressedImage) -> None:
        self._sensors.hear_image(seconds(image.header.stamp), image)
        self._work()

    def _hear_receiver(self, fix: NavSatFix) -> None:
        place = fix.latitude, fix.longitude
        self._navigator.hear_receiver(place, math.sqrt(fix.position_covariance[0]))
        if self._recorder:
            self._recorder.hear_receiver(seconds(fix.header.stamp), place, math.sqrt(fix.position_covariance[0]))

    def _set_start(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            for parameter in parameters:
                if parameter.name == "start":
                    self._ground.set_start(checked(LocalizerSettings, {"start": parameter.value}).start)
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _work(self) -> None:
        if (ready := self._sensors.take()) is None:
            return
        message, readings = ready
        frame = replace(self._with_airspeed(readings), image=conversions.picture(message), zoom=self._navigator.zoom)
        self._navigator.hear_imu(self._imu.take())
        if (estimate := self._navigator.step(frame)) and not self._navigator.overtaken(estimate):
            self._publish_estimate(message.header.stamp, frame, estimate)
        if self._recorder and self._navigator.camera:
            self._recorder.add(self._navigator.camera, frame)

    def _coast(self) -> None:
        self._navigator.hear_imu(self._imu.take())
        if coasted := self._navigator.coast(lambda t_s: self._with_airspeed(self._sensors.readings(t_s))):
            readings, estimate = coasted
            self._publish_estimate(stamp_of(readings.t_s), readings, estimate)

    def _with_airspeed(self, readings: Frame) -> Frame:
        return replace(readings, airspeed_m_s=self._airspeed.at(readings, self._sensors.zero_m))

    def _publish_estimate(self, stamp: Any, frame: Frame, estimate: Estimate) -> None:
        position, zero_m = estimate.position, self._sensors.zero_m or 0.0
        if position:  # first, as the bridge holds each fix against its ceiling
            self._own_tilt.publish(Bool(data=bool(position.own_tilt)))
            self._height.publish(Float32(data=float(position.above_ground_m)))
        if position and (solution := Solution.of(frame.t_s, position, zero_m)):
            odometry = conversions.odometry_message(stamp, solution, position, frame, self.area.frame)
            self._odometry.publish(odometry)
            self._transform.publish(TFMessage(transforms=[conversions.transform_message(odometry)]))
        self._fix.publish(conversions.fix_message(stamp, position))  # last, as the bridge holds back one that is alone
        watched = self._watch.age("debug") >= _DEBUG_EVERY_S and self._debug.get_subscription_count()
        if watched and frame.image is not None:
            self._watch.mark("debug")
            try:
                image = overlay(self.area, frame.image, estimate)
            except InputError as error:  # damage to the map's colours, which tracking does not read
                self.get_logger().error(str(error), throttle_duration_sec=30)
                return
            self._debug.publish(conversions.image_message(Header(stamp=stamp, frame_id=conversions.MAP_FRAME), image))

    def diagnose(self) -> tuple[list[Finding], dict[str, str]]:
        self._ground.keep()
        for subscription in self._camera:
            if subscription.follow():
                self._watch.mark(Cause.QOS_MISMATCH)
        recorder, unsaved = self._recorder, self._ground.save_error or self._keeper.error
        details = {
            Cause.QOS_MISMATCH: "" if self._watch.age(Cause.QOS_MISMATCH) < _QOS_SHOWN_S else None,
            Cause.GPU_FAILED: self.area.retriever.gpu_error,
            Cause.DISK_FULL: f"{unsaved}." if unsaved else recorder.problem if recorder else None,
            Cause.NO_GEOID: None if GRID.is_file() else "",
        }
        findings = [cause.found() for cause in self._sensors.causes()] + self._navigator.findings()
        findings += [cause.found(detail) for cause, detail in details.items() if detail is not None]
        paths = {"recording": recorder.folder if recorder else None, "learned_calibration": self._keeper.path}
        return findings, self._navigator.figures() | {name: str(path) for name, path in paths.items() if path}


def main() -> None:
    run(lambda: LocalizerNode().spin())


if __name__ == "__main__":
    main()

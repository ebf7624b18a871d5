"""The player node: publishes a recorded flight as a camera's driver and MAVROS would.

It keeps the flight's pace. With `use_sim_time` it publishes /clock instead, and goes as fast as the nodes answer.
"""

import time
from collections.abc import Callable

import rclpy
from geometry_msgs.msg import Quaternion
from lifecycle_msgs.srv import GetState
from mavros_msgs.msg import Altitude, ExtendedState, GimbalDeviceAttitudeStatus
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, FluidPressure, Image, Imu, NavSatFix
from std_msgs.msg import Header

from geoloc_ros.arrays import Array
from geoloc_ros.autopilot.streams import GIMBAL
from geoloc_ros.flights.open import open_flight
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.nodes import conversions, inertial, playlist
from geoloc_ros.nodes.running import declare, run
from geoloc_ros.nodes.settings import PlayerSettings
from geoloc_ros.sensors.telemetry import from_angles, to_gimbal_status

SIMULATED_START_S = 100.0  # the first frame's time on /clock
_ANSWER_WITHIN_S = 5.0
_DISCOVERY_S = 7.0  # two of Fast DDS's announcements


class PlayerNode(Node):
    def __init__(self) -> None:
        super().__init__("player", automatically_declare_parameters_from_overrides=True)
        self._flight = open_flight(declare(self, PlayerSettings).flight)
        self._frames = playlist.with_imu(self._flight, playlist.playlist(self._flight))
        self._image = self.create_publisher(Image, "camera/image_raw", 1)
        self._info = self.create_publisher(CameraInfo, "camera/camera_info", 1)
        self._imu = self.create_publisher(Imu, "mavros/imu/data", 10)
        self._raw_imu = self.create_publisher(Imu, inertial.IMU_TOPIC, inertial.IMU_BACKLOG)
        self._pitot = self.create_publisher(FluidPressure, inertial.PITOT_TOPIC, 10)
        self._altitude = self.create_publisher(Altitude, "mavros/altitude", 10)
        self._state = self.create_publisher(ExtendedState, "mavros/extended_state", 10)
        self._gimbal = self.create_publisher(GimbalDeviceAttitudeStatus, f"mavros/{GIMBAL.topic}", 10)
        self._as_gimbal = False
        simulated = self.get_parameter("use_sim_time").value
        self._simulated_clock = self.create_publisher(Clock, "/clock", 10) if simulated else None
        self._answers = self.create_subscription(NavSatFix, "geoloc/fix", self._hear_fix, 10)
        self._localizer = self.create_client(GetState, "localizer/get_state")
        self._bridge = self.create_client(GetState, "autopilot_bridge/get_state")
        self._answered = self._was_landed = None
        self._spinner = SingleThreadedExecutor()
        self._spinner.add_node(self)

    def _hear_fix(self, fix: NavSatFix) -> None:
        self._answered = fix.header.stamp

    def _wait(self, seconds: float, done: Callable[[], bool] = lambda: False) -> None:
        deadline = time.monotonic() + seconds
        while rclpy.ok() and not done() and (left_s := deadline - time.monotonic()) > 0:
            self._spinner.spin_once(timeout_sec=min(left_s, 0.1))

    def _catch_up(self) -> None:
        """A node takes one message from each topic in a round, so two answers mean that it has taken ours."""
        for client in (self._localizer, self._bridge) * 2:
            if client.service_is_ready():
                self._wait(_ANSWER_WITHIN_S, client.call_async(GetState.Request()).done)

    def play(self) -> None:
        log = self.get_logger()
        for note in self._flight.notes:
            log.warning(note)
        if playlist.is_hovered(self._flight):
            log.warning(
                f"These are stills. Each is held as a hover of {playlist.HOVER_S:g} s, with fresh sensor noise."
            )
        log.info("Waiting for the localizer.")
        inputs = (self._image, self._info, self._imu, self._altitude, self._state)
        self._wait(float("inf"), lambda: all(publisher.get_subscription_count() for publisher in inputs))
        self._wait(float("inf"), self._localizer.service_is_ready)
        if self._simulated_clock:  # DDS may find a bridge seconds later, by when much of the flight would be over
            self._wait(_DISCOVERY_S, self._bridge.service_is_ready)
            self._catch_up()
        on_gimbal = self._flight.records[0].airframe_deg is not None
        self._as_gimbal = on_gimbal and self._localizer_has_gimbal()
        if rigid := on_gimbal and not self._as_gimbal:
            log.warning(
                "The localizer's gimbal is not set, so it gets the gimbal's angles as the airframe's, and no IMU."
            )
        offset_s, between_frames = SIMULATED_START_S - self._flight.records[0].t_s, False
        for index, (samples, t_s, frame) in enumerate(self._frames):
            if not (self._simulated_clock or index):
                offset_s = time.time() - t_s
            self._publish_imu(samples[:0] if rigid else samples, offset_s)
            self._keep_pace(t_s + offset_s)
            stamp = conversions.stamp_of(t_s + offset_s)
            if self._simulated_clock:
                self._simulated_clock.publish(Clock(clock=stamp))
                if between_frames or frame is None:  # the localizer's timer comes before this instant's readings
                    self._catch_up()
            between_frames = frame is None
            if frame:
                self._publish(Header(stamp=stamp, frame_id="camera"), frame)
        log.info("The flight is over.")

    def _localizer_has_gimbal(self) -> bool:
        def listens() -> bool:
            return any(each.node_name == "localizer" for each in self.get_subscriptions_info_by_topic(topic))

        topic = self._gimbal.topic_name
        self._wait(_DISCOVERY_S, listens)
        return listens()

    def _keep_pace(self, stamp_s: float) -> None:
        if not self._simulated_clock:
            self._wait(stamp_s - time.time())

    def _publish_imu(self, samples: Array, offset_s: float) -> None:
        for count, sample in enumerate(samples, 1):
            self._keep_pace(sample[0] + offset_s)
            self._raw_imu.publish(inertial.imu_message(sample, offset_s))
            if self._simulated_clock and count % (inertial.IMU_BACKLOG // 2) == 0:  # a long wait between frames
                self._catch_up()

    def _publish(self, header: Header, frame: Frame) -> None:
        landed = ExtendedState.LANDED_STATE_ON_GROUND if frame.landed else ExtendedState.LANDED_STATE_IN_AIR
        self._state.publish(ExtendedState(header=header, landed_state=landed))
        if landed != self._was_landed:  # or a height could overtake it, and be taken for the barometer's zero
            self._was_landed = landed
            self._catch_up()
        height_m, *attitude = (
            value or 0.0 for value in (frame.height_m, frame.yaw_deg, frame.pitch_deg, frame.roll_deg)
        )
        self._altitude.publish(Altitude(header=header, monotonic=float(height_m)))
        if frame.airspeed_m_s is not None:
            self._pitot.publish(inertial.pitot_message(header, frame.airspeed_m_s, height_m))
        self._info.publish(conversions.camera_info(header, self._flight.camera.zoomed(frame.zoom)))
        airframe = frame.airframe_deg if self._as_gimbal else None
        self._imu.publish(Imu(header=header, orientation=conversions.orientation(*(airframe or attitude))))
        if airframe:
            self._catch_up()  # a gimbal's attitude takes the stamp of the airframe's before it
            (w, x, y, z), flags = to_gimbal_status(from_angles(*attitude))
            self._gimbal.publish(
                GimbalDeviceAttitudeStatus(header=header, flags=flags, q=Quaternion(w=w, x=x, y=y, z=z))
            )
        if frame.image is None or self._simulated_clock:  # or the image could overtake its own height
            self._catch_up()
        if frame.image is None:
            return
        self._image.publish(conversions.image_message(header, frame.image))
        if self._simulated_clock:
            self._wait(_ANSWER_WITHIN_S, lambda: self._answered == header.stamp)
            self._catch_up()


def main() -> None:
    run(lambda: PlayerNode().play())


if __name__ == "__main__":
    main()

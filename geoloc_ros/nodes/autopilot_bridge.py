"""The bridge node: the localizer's fix and odometry in, MAVLink frames for MAVROS out.

It has a process of its own, so that its rate holds, and it can still say "no fix", whatever the localizer does.
"""

import math
from collections import deque
from typing import Any

from geometry_msgs.msg import Vector3, Vector3Stamped
from mavros_msgs.msg import (
    GPSRAW,
    Altitude,
    EstimatorStatus,
    ExtendedState,
    GimbalDeviceAttitudeStatus,
    Mavlink,
    State,
    TimesyncStatus,
)
from mavros_msgs.srv import MessageInterval
from nav_msgs.msg import Odometry
from rcl_interfaces.msg import ParameterType
from rcl_interfaces.srv import GetParameters, ListParameters
from rclpy.client import Client
from sensor_msgs.msg import FluidPressure, Imu, NavSatFix, NavSatStatus
from std_msgs.msg import Bool, Float32, Header

from geoloc_ros.autopilot.bridge import Bridge
from geoloc_ros.autopilot.causes import Cause, Finding
from geoloc_ros.autopilot.encoder import fields
from geoloc_ros.autopilot.sender import PERIOD_S
from geoloc_ros.autopilot.settings import BridgeSettings, Route
from geoloc_ros.autopilot.streams import EKF_STATUS_REPORT, GIMBAL, Streams
from geoloc_ros.nodes.conversions import MAP_FRAME, seconds, solution_from, stamp_of
from geoloc_ros.nodes.managed import ManagedNode
from geoloc_ros.nodes.queues import Backlog, Tally
from geoloc_ros.nodes.running import declare, run

_ASK_EVERY_S = 5.0
_STREAMS_EVERY_S = 0.25
_MAVLINK_BACKLOG = 100
_STREAM_TYPES = {
    "imu/data_raw": Imu,
    "imu/data": Imu,
    "imu/static_pressure": FluidPressure,
    "altitude": Altitude,
    "extended_state": ExtendedState,
    "global_position/raw/fix": NavSatFix,
    "gpsstatus/gps2/raw": GPSRAW,
    GIMBAL.topic: GimbalDeviceAttitudeStatus,
}
_METRES_PER_DOP = 1.0  # MAVROS's default, for a receiver that states no accuracy


class BridgeNode(ManagedNode):
    def __init__(self) -> None:
        super().__init__("autopilot_bridge")
        self.settings = declare(self, BridgeSettings)
        self._bus = f"/uas{self.settings.system_id}"
        self._sink = None if self.settings.shadow else self.create_publisher(Mavlink, f"{self._bus}/mavlink_sink", 10)
        self._receiver = self.create_publisher(NavSatFix, "geoloc/receiver", 10)
        self._error = self.create_publisher(Vector3Stamped, "geoloc/error", 10)
        self._list = self.create_client(ListParameters, "mavros/param/list_parameters")
        self._get = self.create_client(GetParameters, "mavros/param/get_parameters")
        self._interval = self.create_client(MessageInterval, "mavros/set_message_interval")
        self._pending: dict[Client, Any] = {}

    def connect(self) -> None:
        bridge = self._bridge = Bridge(self.settings, self.now_s)
        self._fixes: deque[NavSatFix] = deque(maxlen=10)
        self._odometries: deque[Odometry] = deque(maxlen=10)
        self.every(PERIOD_S, self._send)
        self.listen(Bool, "geoloc/own_tilt", lambda own: bridge.hear_own_tilt(own.data))
        self.listen(NavSatFix, "geoloc/fix", self._hear_fix, 5)
        self.listen(Odometry, "geoloc/odom", self._hear_odometry, 5)
        self.listen(Float32, "geoloc/height", lambda height: bridge.hear_height(height.data))
        self.listen_landed(bridge.hear_landed)
        self.listen(State, "mavros/state", lambda state: bridge.hear_state(state.connected))
        self.listen(NavSatFix, "mavros/global_position/raw/fix", self._hear_first_gps)
        self.listen(GPSRAW, "mavros/gpsstatus/gps2/raw", self._hear_second_gps)
        self.listen(
            TimesyncStatus, "mavros/timesync_status", lambda sync: bridge.hear_timesync(sync.round_trip_time_ms)
        )
        if self.settings.route == Route.GPS_INPUT:
            Backlog(self, Mavlink, f"{self._bus}/mavlink_source", self._hear_mavlink, _MAVLINK_BACKLOG)
        else:
            self.listen(EstimatorStatus, "mavros/estimator_status", self._hear_estimator)
        self._streams = Streams(self.settings.route, self.now_s)
        self._tallies = {
            stream: Tally(self, _STREAM_TYPES[stream.topic], f"mavros/{stream.topic}")
            for stream in self._streams.all
            if stream.topic
        }
        self.every(_STREAMS_EVERY_S, self._ask_for_stream)
        if not self.settings.shadow:
            self.every(_ASK_EVERY_S, self._ask_for_parameters)

    def _send(self) -> None:
        if (frame := self._bridge.tick()) and self._sink:
            self._sink.publish(Mavlink(framing_status=Mavlink.FRAMING_OK, **fields(frame)))

    def _hear_fix(self, fix: NavSatFix) -> None:
        lost = math.isnan(fix.latitude)
        self._bridge.hear_localizer(seconds(fix.header.stamp), lost)
        if lost:
            self._fixes.clear()
            self._odometries.clear()
            return
        self._fixes.append(fix)
        for odometry in self._odometries:
            self._pair(fix, odometry)

    def _hear_odometry(self, odometry: Odometry) -> None:
        self._odometries.append(odometry)
        for fix in self._fixes:
            self._pair(fix, odometry)

    def _pair(self, fix: NavSatFix, odometry: Odometry) -> None:
        """A fix with no odometry has no velocity, and goes no further."""
        if fix.header.stamp == odometry.header.stamp:
            self._bridge.hear_solution(solution_from(fix, odometry))

    def _hear_first_gps(self, fix: NavSatFix) -> None:
        if fix.status.status >= NavSatStatus.STATUS_FIX and fix.position_covariance[0] >= 0:
            self._hear_gps(0, fix.latitude, fix.longitude, math.sqrt(fix.position_covariance[0]))

    def _hear_second_gps(self, raw: GPSRAW) -> None:
        if raw.fix_type >= 3:
            self._hear_gps(1, raw.lat / 1e7, raw.lon / 1e7, raw.h_acc / 1000 or raw.eph / 100 * _METRES_PER_DOP)

    def _hear_gps(self, instance: int, lat: float, lon: float, sigma_m: float) -> None:
        if (reading := self._bridge.hear_gps(instance, lat, lon, sigma_m)) is None:
            return
        header = Header(stamp=stamp_of(reading.t_s), frame_id=MAP_FRAME)
        fix = NavSatFix(header=header, latitude=lat, longitude=lon, altitude=math.nan)
        fix.status.status, fix.position_covariance_type = (
            NavSatStatus.STATUS_FIX,
            NavSatFix.COVARIANCE_TYPE_APPROXIMATED,
        )
        fix.position_covariance[[0, 4]] = sigma_m**2
        self._receiver.publish(fix)
        if reading.error_ne:
            north, east = reading.error_ne
            self._error.publish(Vector3Stamped(header=header, vector=Vector3(x=east, y=north)))

    def _hear_estimator(self, status: EstimatorStatus) -> None:
        self._bridge.hear_estimator(
            status.pos_horiz_abs_status_flag, status.const_pos_mode_status_flag, status.gps_glitch_status_flag
        )

    def _hear_mavlink(self, message: Mavlink) -> None:
        ours = message.sysid == self.settings.system_id and message.framing_status == Mavlink.FRAMING_OK
        if ours and message.msgid == EKF_STATUS_REPORT:
            self._streams.hear(message.msgid)
            self._bridge.hear_ekf_report(message.payload64)

    def _ask_for_stream(self) -> None:
        """A gimbal's is asked for if some other node listens to it, as the localizer does with `gimbal` set."""
        for stream, tally in self._tallies.items():
            self._streams.hear(stream.message_id, tally.take())
        if not (self._bridge.connected and self._interval.service_is_ready()):
            self._streams.restart()
        elif wanted := self._streams.request(self._tallies[GIMBAL].heard_by_others):
            answer = self._call(self._interval, MessageInterval.Request(message_id=wanted[0], message_rate=wanted[1]))
            answer.add_done_callback(lambda done: self._streams.hear_answer(done.result().success))

    def _ask_for_parameters(self) -> None:
        """MAVROS answers from its cache, so this costs the link nothing. It warns of unknown names, hence the list."""

        def hear_values(listed: list[str], names: list[str], values: list[Any]) -> None:
            numbers = {
                name: value.double_value if value.type == ParameterType.PARAMETER_DOUBLE else value.integer_value
                for name, value in zip(names, values, strict=False)
                if value.type != ParameterType.PARAMETER_NOT_SET
            }
            self._bridge.hear_parameters(listed, numbers)

        def hear_names(listed: list[str]) -> None:
            names = self._bridge.parameters_to_read(listed)
            answer = self._call(self._get, GetParameters.Request(names=names))
            answer.add_done_callback(lambda done: hear_values(listed, names, done.result().values))

        if self._list.service_is_ready():
            answer = self._call(self._list, ListParameters.Request())
            answer.add_done_callback(lambda done: hear_names(done.result().result.names))

    def _call(self, client: Client, request: Any) -> Any:
        if client in self._pending:  # a MAVROS that was restarted never answers
            client.remove_pending_request(self._pending[client])
        self._pending[client] = client.call_async(request)
        return self._pending[client]

    def diagnose(self) -> tuple[list[Finding], dict[str, str]]:
        findings, output = self._bridge.findings() + self._streams.findings(), self._bridge.output
        if self.get_parameter("use_sim_time").value:  # a simulator stamps everything itself
            findings = [finding for finding in findings if finding != Cause.NO_TIMESYNC.found()]
        status = "shadow" if self.settings.shadow else "sending" if output else "no fix"
        return findings, {"status": status, "eph_m": f"{output.sigma_m if output else math.nan:.1f}"}


def main() -> None:
    run(lambda: BridgeNode().spin())


if __name__ == "__main__":
    main()

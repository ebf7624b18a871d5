"""The camera, MAVROS and the autopilot, played by the test around real node processes.

The bench owns /clock, and moves it on only when the nodes have caught up, so a busy machine changes no result.
"""

import math
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
import rclpy
import wire
from diagnostic_msgs.msg import DiagnosticArray
from lifecycle_msgs.srv import GetState
from mavros_msgs.msg import Altitude, EstimatorStatus, ExtendedState, Mavlink, State, StatusText
from pyproj import Geod
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, FluidPressure, Image, Imu, NavSatFix
from std_msgs.msg import Header
from transforms3d.euler import euler2quat

from geoloc_ros.nodes.conversions import camera_info, image_message, seconds, stamp_of
from geoloc_ros.sim.demo import tour
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.multicopter import Multicopter

PATIENCE_S = 120  # of the wall clock, only so that a dead node fails the test
PAD_M = 430.0  # the barometer's reading on the ground
LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)
BEST_EFFORT = QoSProfile(depth=1000, reliability=ReliabilityPolicy.BEST_EFFORT)


def apart_m(lat, lon, other_lat, other_lon):
    return Geod(ellps="WGS84").inv(lon, lat, other_lon, other_lat)[2]


def command(name, **parameters):
    module = [str(name)] if str(name).endswith(".py") else ["-m", f"geoloc_ros.nodes.{name}"]
    settings = [part for key, value in parameters.items() for part in ("-p", f"{key}:={value}")]
    return [sys.executable, *module, "--ros-args", "-p", "use_sim_time:=true", *settings]


def cruise(ground):
    """The built-in tour, three times over."""
    return Simulation(ground, Multicopter(np.vstack([tour(), tour()[1:], tour()[1:]])))


class Listener:
    """Starts nodes, and keeps all that they say."""

    def __init__(self, system_id=1):
        self.node = rclpy.create_node("bench", start_parameter_services=False)
        self.executor = SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.processes, self._commands, self._pings = {}, {}, {}
        self.frames, self.named, self.texts = [], {}, []
        self.fixes = self.collect(NavSatFix, "geoloc/fix")
        self.sink = self.node.create_subscription(
            Mavlink, f"/uas{system_id}/mavlink_sink", self._hear_frame, BEST_EFFORT
        )
        self.node.create_subscription(DiagnosticArray, "/diagnostics", self._hear_report, 100)
        self.node.create_subscription(StatusText, "mavros/statustext/send", self.texts.append, BEST_EFFORT)

    def collect(self, kind, topic):
        self.node.create_subscription(kind, topic, (heard := []).append, 1000)
        return heard

    def _hear_frame(self, message):
        assert message.framing_status == 1
        self.frames.append(wire.parse(wire.serialise(message)))

    def _hear_report(self, report):
        for status in report.status:
            self.named[status.hardware_id[1:]] = {pair.key: pair.value for pair in status.values}

    def start(self, name, script=None, **parameters):
        """With no parameters, a node is started again as it was."""
        if parameters or name not in self._commands:
            self._commands[name] = command(script or name, **parameters)
        self.processes[name] = subprocess.Popen(self._commands[name])

    def await_active(self, *names):
        for name in names:
            self._pings[name] = client = self.node.create_client(GetState, f"{name}/get_state")
            self.wait(client.service_is_ready)
            assert self.call(client, GetState.Request()).current_state.label == "active"

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()
        gone = self._pings.pop(name)
        self.node.destroy_client(gone)

    def wait(self, done):
        deadline = time.monotonic() + PATIENCE_S
        while not done():
            assert time.monotonic() < deadline
            assert not any(process.poll() for process in self.processes.values()), "a node has died"
            self.executor.spin_once(timeout_sec=0.05)

    def call(self, client, request):
        """It is asked again until it answers, as a request can be lost while DDS is still matching."""
        deadline = time.monotonic() + PATIENCE_S
        while time.monotonic() < deadline:
            answer, retry = client.call_async(request), time.monotonic() + 2
            self.wait(lambda answer=answer, retry=retry: answer.done() or time.monotonic() > retry)
            if answer.done():
                return answer.result()
        raise TimeoutError(client.srv_name)

    def catch_up(self, *but):
        """A node's executor takes one message from each topic in a round, so two answers mean it has taken ours."""
        for name, client in sorted(self._pings.items(), reverse=True):
            for _ in range(0 if name in but else 2):
                self.call(client, GetState.Request())

    def close(self):
        for process in self.processes.values():
            process.send_signal(signal.SIGCONT)
            process.send_signal(signal.SIGINT)
        try:
            codes = {name: process.wait(PATIENCE_S) for name, process in self.processes.items()}
        finally:
            for process in self.processes.values():
                process.kill()
            self.node.destroy_node()
        assert not any(codes.values()), codes


class Bench(Listener):
    """`flight` yields (Frame, Truth) at 10 Hz. Every valid frame that the bridge sends is checked against the truth."""

    def __init__(self, flight, camera, system_id=1):
        super().__init__(system_id)
        self.flight, self.camera = iter(flight), camera
        self.t_s, self.truths, self.paused, self.has_receiver = 1000.0, {}, set(), False
        self._checked = self._ticks = 0
        self.publishers = {}
        self._clock = self.node.create_publisher(Clock, "/clock", 1)
        self.advertise("image", Image, "camera/image_raw", 1)
        self.advertise("info", CameraInfo, "camera/camera_info", 1)
        self.start_mavros()

    def advertise(self, name, kind, topic, qos):
        self.withdraw(name)
        self.publishers[name] = self.node.create_publisher(kind, topic, qos)

    def withdraw(self, *names):
        for name in set(names) & set(self.publishers):
            self.node.destroy_publisher(self.publishers.pop(name))

    def start_mavros(self):
        """With MAVROS 2.12's QoS."""
        self.advertise("landed", ExtendedState, "mavros/extended_state", LATCHED)
        self.advertise("state", State, "mavros/state", LATCHED)
        self.advertise("estimator", EstimatorStatus, "mavros/estimator_status", LATCHED)
        self.advertise("altitude", Altitude, "mavros/altitude", qos_profile_sensor_data)
        self.advertise("pressure", FluidPressure, "mavros/imu/static_pressure", qos_profile_sensor_data)
        self.advertise("gps", NavSatFix, "mavros/global_position/raw/fix", qos_profile_sensor_data)
        self.advertise("imu", Imu, "mavros/imu/data", qos_profile_sensor_data)

    def stop_mavros(self):
        self.withdraw("landed", "state", "estimator", "altitude", "pressure", "gps", "imu")

    def await_active(self, *names):
        super().await_active(*names)
        self.await_matched()

    def await_matched(self):
        ours = [self._clock, *(self.publishers[name] for name in ("imu", "landed") if name in self.publishers)]
        self.wait(lambda: all(publisher.get_subscription_count() for publisher in ours))

    def messages(self, frame, truth):
        """What a healthy aircraft publishes at this tick, in order."""

        def header():
            return Header(stamp=stamp_of(self.t_s))

        imu = Imu(header=header())
        turns = (math.radians(angle) for angle in (90 - frame.yaw_deg, -frame.pitch_deg, frame.roll_deg))
        q = imu.orientation
        q.w, q.x, q.y, q.z = map(float, euler2quat(*turns, "rzyx"))
        altitude_m = PAD_M + float(frame.height_m)
        messages = SimpleNamespace(
            landed=ExtendedState(header=header(), landed_state=1 if frame.landed else 2),
            altitude=Altitude(header=header(), monotonic=altitude_m),
            pressure=FluidPressure(header=header(), fluid_pressure=101325 * (1 - 2.25577e-5 * altitude_m) ** 5.25588),
            info=camera_info(header(), self.camera),
            imu=imu,
            image=image_message(header(), frame.image),
        )
        if self._ticks % 5 == 0:
            messages.state = State(connected=True)
            messages.estimator = EstimatorStatus(pos_horiz_abs_status_flag=True)
        if self.has_receiver:
            late = self.truths.get(round(self.t_s * 10) - 1, truth)
            messages.gps = self.raw_fix(late.lat, late.lon)
        elif self.frames and getattr(self.frames[-1], "fix_type", 0) == 3:
            messages.gps = self.raw_fix(self.frames[-1].lat / 1e7, self.frames[-1].lon / 1e7)
        return messages

    @staticmethod
    def raw_fix(lat, lon):
        fix = NavSatFix(latitude=lat, longitude=lon, position_covariance=[1.0, 0.0, 0.0, 0.0] * 2 + [1.0])
        fix.status.status = 0
        return fix

    def tick(self, fault=None):
        """`fault(messages, frame)` may change the messages, or set some to None. Returns the frames that were sent."""
        self.t_s, self._ticks = round(self.t_s + 0.1, 6), self._ticks + 1
        frame, self.truth = next(self.flight)
        self.truths[round(self.t_s * 10)] = self.truth
        messages = self.messages(frame, self.truth)
        if fault:
            fault(messages, frame)
        self._clock.publish(Clock(clock=stamp_of(self.t_s)))
        for name, message in vars(messages).items():
            if message is not None and name in self.publishers:
                self.publishers[name].publish(message)
        self.catch_up(*self.paused)
        sent, self._checked = self.frames[self._checked :], len(self.frames)
        for message in filter(is_valid, sent):
            self.check(message)
        return sent

    def check(self, message):
        """No false fix: none that is both 5 sigmas and 10 m from where the aircraft was one delay before now."""
        described_s = message.time_usec / 1e6
        assert 0.19 < self.t_s - described_s < 0.51
        truth = self.truths.get(round(described_s * 10), self.truth)
        message.error_m = apart_m(message.lat / 1e7, message.lon / 1e7, truth.lat, truth.lon)
        message.truth = truth
        sigma_m = message.eph / 100 if message.name == "HIL_GPS" else message.horiz_accuracy
        assert message.error_m <= max(10, 5 * sigma_m)

    def fly(self, duration_s, fault=None):
        """Returns what was sent at each tick, and every cause that the nodes named."""
        ticks, named = [], set()
        for _ in range(round(duration_s * 10)):
            ticks.append(self.tick(fault))
            named |= self.causes()
        return ticks, named

    def zero_the_barometer(self):
        """In place of a take-off: a second on the ground, with the camera off."""

        def standing(messages, frame):
            messages.landed.landed_state, messages.altitude.monotonic = 1, PAD_M
            messages.image = messages.info = messages.pressure = None

        self.fly(1, standing)
        self.fly(0.2, lambda messages, frame: vars(messages).update(image=None, altitude=None, pressure=None))

    def causes(self):
        return {name for values in self.named.values() for name in values}

    def recovers(self, *causes, within_s=5.0, fault=None):
        """Returns how long it took until valid fixes flow from fresh frames, and the causes are named no more."""
        for tick in range(1, round(within_s * 10) + 1):
            valid = any(map(is_valid, self.tick(fault)))
            fresh = self.fixes and self.fixes[-1].status.status >= 0
            fresh = fresh and abs(seconds(self.fixes[-1].header.stamp) - self.t_s) < 0.25
            if valid and fresh and not self.causes() & {*causes, "no_position"}:
                return tick / 10
        raise AssertionError(f"No recovery within {within_s} s: {self.named}")


def is_valid(message):
    return message.fix_type == 3

"""Stands in for MAVROS and the camera's driver, and runs our two nodes as processes of their own.

The simulated clock waits for each answer, so a busy machine slows the flight and does not change it.
"""

import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from mavros_msgs.msg import Altitude, ExtendedState, Mavlink
from pilot import Gps
from pymavlink.dialects.v20 import common as mavlink
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, FluidPressure, Image, Imu, NavSatFix
from std_msgs.msg import Header

from geoloc_ros.nodes.conversions import camera_info, image_message, orientation, seconds, stamp_of
from geoloc_ros.nodes.inertial import IMU_BACKLOG, IMU_TOPIC, PITOT_TOPIC, imu_message, pitot_message
from geoloc_ros.sim.rig import CAMERA
from geoloc_ros.sim.world import FRAME

NODES = ("localizer", "autopilot_bridge")
# Seconds of the wall clock: for a node to start, for one that has been answering, and for one that has not.
START_S, ANSWER_S, SILENT_S = 300, 5.0, 0.1
PYTHON = Path(__file__).parents[2] / ".venv-ros/bin/python"


class Link:
    def __init__(self, out, parameters):
        """`parameters` are the localizer's."""
        rclpy.init()
        self._node = node = rclpy.create_node("mavros")
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(node)
        self._out, self._parameters, self._processes = out, {"localizer": parameters, "autopilot_bridge": {}}, {}
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        self._clock = node.create_publisher(Clock, "/clock", latched)
        self._image = node.create_publisher(Image, "camera/image_raw", 1)
        self._info = node.create_publisher(CameraInfo, "camera/camera_info", 1)
        self._imu = node.create_publisher(Imu, "mavros/imu/data", qos_profile_sensor_data)
        self._raw_imu = node.create_publisher(Imu, IMU_TOPIC, IMU_BACKLOG)
        self._pitot = node.create_publisher(FluidPressure, PITOT_TOPIC, qos_profile_sensor_data)
        self._altitude = node.create_publisher(Altitude, "mavros/altitude", qos_profile_sensor_data)
        self._state = node.create_publisher(ExtendedState, "mavros/extended_state", latched)
        node.create_subscription(Mavlink, "/uas1/mavlink_sink", self._hear_frame, qos_profile_sensor_data)
        node.create_subscription(NavSatFix, "geoloc/fix", self._hear_fix, 10)
        node.create_subscription(DiagnosticArray, "/diagnostics", self._hear_diagnostics, 10)
        self._parser = mavlink.MAVLink(None)
        self._t_s, self._fixed_s, self._frames = 0.0, -1.0, []
        self._talking = dict.fromkeys(NODES, False)
        self._listeners = set()
        self.status, self.cause = "lost", ""  # from the localizer's latest diagnostics

    def start(self, *names):
        for name in names:
            parameters = {"use_sim_time": "true", **self._parameters[name]}
            arguments = [word for pair in parameters.items() for word in ("-p", "{}:={}".format(*pair))]
            with (self._out / f"{name}.log").open("a") as log:
                command = [PYTHON, "-m", f"geoloc_ros.nodes.{name}", "--ros-args", *arguments]
                self._processes[name] = subprocess.Popen(command, stdout=log, stderr=log)
        for name in names:
            topic = "/mavros/imu/data" if name == "localizer" else "/geoloc/odom"
            if not self._wait(lambda topic=topic: self._new_listener(topic), START_S):
                raise RuntimeError(f"The {name} did not start. See {self._out / name}.log.")
        self._wait(lambda: False, 1.0)  # for its other topics to be matched

    def kill(self, name):
        process = self._processes.pop(name)
        process.kill()
        process.wait()
        self._talking[name] = False

    def exchange(self, t_s, image, attitudes, altitude_m, landed, imu, airspeed_m_s):
        """One step: tick the clock, then show a frame. Returns the MAVLink frames of the tick."""
        self._t_s, self._frames = t_s, []
        header = Header(stamp=stamp_of(t_s))
        self._clock.publish(Clock(clock=header.stamp))
        self._await("autopilot_bridge", lambda: bool(self._frames))
        state = ExtendedState.LANDED_STATE_ON_GROUND if landed else ExtendedState.LANDED_STATE_IN_AIR
        self._state.publish(ExtendedState(header=header, landed_state=state))
        self._altitude.publish(Altitude(header=header, monotonic=float(altitude_m)))
        self._pitot.publish(pitot_message(header, airspeed_m_s, altitude_m))
        for sample in imu:
            self._raw_imu.publish(imu_message(sample))
        for stamp_s, angles in attitudes:
            self._imu.publish(Imu(header=Header(stamp=stamp_of(stamp_s)), orientation=orientation(*angles)))
        self._info.publish(camera_info(header, CAMERA))
        self._image.publish(image_message(header, image))
        self._await("localizer", lambda: self._fixed_s > t_s - 1e-3)
        return self._frames

    def close(self):
        for name in list(self._processes):
            self.kill(name)
        rclpy.try_shutdown()

    def _new_listener(self, topic):
        """DDS remembers a killed process for some seconds, so a subscription counts only if it was not seen before."""
        known = self._listeners
        self._listeners = known | {
            bytes(info.endpoint_gid) for info in self._node.get_subscriptions_info_by_topic(topic)
        }
        return self._listeners != known

    def _await(self, name, answered):
        if name in self._processes:
            slow = self._talking[name] or name == "localizer"
            self._talking[name] = self._wait(answered, ANSWER_S if slow else SILENT_S)

    def _wait(self, done, patience_s):
        deadline = time.monotonic() + patience_s
        while not done():
            for name, process in self._processes.items():
                if process.poll() is not None:
                    raise RuntimeError(f"The {name} has stopped by itself. See {self._out / name}.log.")
            if time.monotonic() > deadline:
                return False
            self._executor.spin_once(timeout_sec=0.02)
        return True

    def _hear_frame(self, message):
        """Puts the bytes together as MAVROS does, and parses them with their checksum."""
        header = [message.magic, message.len, message.incompat_flags, message.compat_flags]
        header += [message.seq, message.sysid, message.compid, *message.msgid.to_bytes(3, "little")]
        payload = np.array(message.payload64, "<u8").tobytes()[: message.len]
        gps = self._parser.decode(bytearray(bytes(header) + payload + struct.pack("<H", message.checksum)))
        place = np.array(FRAME.to_local(gps.lat / 1e7, gps.lon / 1e7))
        velocity = np.array([gps.vn, gps.ve, gps.vd]) / 100
        valid = gps.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX
        self._frames.append(Gps(self._t_s, gps.time_usec / 1e6, valid, place, gps.alt / 1000, velocity, gps.eph / 100))

    def _hear_fix(self, fix):
        self._fixed_s = seconds(fix.header.stamp)

    def _hear_diagnostics(self, report):
        for status in report.status:
            values = {pair.key: pair.value for pair in status.values}
            if "localizer" in status.name and "status" in values:
                self.status, self.cause = values["status"], status.message.split(":")[0]

"""A headless Gazebo that moves only when it is stepped, so that a slow machine changes nothing."""

import math
import multiprocessing
import os
import queue
import signal
import subprocess
import time
from functools import cache
from pathlib import Path

import jinja2
import numpy as np
from gz.msgs.boolean_pb2 import Boolean
from gz.msgs.fluid_pressure_pb2 import FluidPressure
from gz.msgs.image_pb2 import Image
from gz.msgs.imu_pb2 import IMU
from gz.msgs.odometry_pb2 import Odometry
from gz.msgs.twist_pb2 import Twist
from gz.msgs.world_control_pb2 import WorldControl
from gz.transport import Node
from transforms3d.quaternions import quat2mat
from vehicle import STEP_S, Sample

from geoloc_ros.sensors.telemetry import from_enu_flu, pressure_altitude_m
from geoloc_ros.sim.flight import LEGS_M
from geoloc_ros.sim.rig import CAMERA
from geoloc_ros.sim.sitl import WORLD_FILE, WORLD_NAME

PHYSICS_STEP_S = 0.004
IMU_PER_ATTITUDE = 5  # the IMU reads at every step of the physics, and attitude is sent at 50 Hz
PATIENCE_S = 300  # of the wall clock, for anything at all from Gazebo
CONTROL = f"/world/{WORLD_NAME}/control"
TOPICS = {"image": Image, "imu": IMU, "pressure": FluidPressure, "truth": Odometry}


class Multicopter:
    def __init__(self, world, log):
        template = jinja2.Template(Path(__file__).with_name("multicopter.sdf.jinja").read_text())
        model = template.render(camera=CAMERA, fov_rad=2 * math.atan(CAMERA.width / 2 / CAMERA.fx), legs_m=LEGS_M)
        flown = world / "with-multicopter.sdf"
        flown.write_text((world / WORLD_FILE).read_text().replace("</world>", model + "</world>"))
        prefix = Path(__file__).parents[2] / ".venv-gazebo"
        environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}  # ROS's
        with log.open("w") as output:
            self._server = subprocess.Popen(
                ["micromamba", "run", "-p", prefix, "gz", "sim", "-s", "-z", "1000", "--headless-rendering", flown],
                env=environment,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self._node, self._steps = Node(), 0
        self._inboxes = {topic: queue.SimpleQueue() for topic in TOPICS}
        for topic, kind in TOPICS.items():
            self._node.subscribe(kind, f"/{topic}", self._inboxes[topic].put)
        # A request holds Python's lock until its answer comes, and the answer queues behind any subscription's
        # callback that wants that lock. So requests go from a process with no subscriptions.
        self._driver = multiprocessing.get_context("spawn").Pool(1, signal.signal, (signal.SIGINT, signal.SIG_IGN))

    def step(self, command):
        """`command` is None with the motors off, or (velocity in the body frame, yaw rate clockwise)."""
        if not self._steps:
            self._start()
        self._advance(command)
        t_s = round(self._steps * STEP_S, 6)
        image, pressure, truth = (self._until(topic, t_s)[-1] for topic in ("image", "pressure", "truth"))
        readings = self._until("imu", t_s)
        attitudes = [(_stamp(imu), _attitude(imu.orientation)) for imu in readings[::-IMU_PER_ATTITUDE][::-1]]
        rgb = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
        place = truth.pose.position
        true_ned = np.array([place.y, place.x, LEGS_M - place.z])
        moves = truth.twist.linear  # in the body's axes, through still air
        airspeed_m_s, height_m = math.hypot(moves.x, moves.y, moves.z), pressure_altitude_m(pressure.pressure)
        return Sample(t_s, rgb, attitudes, height_m, true_ned, [_sample(imu) for imu in readings], airspeed_m_s)

    def close(self):
        self._driver.terminate()
        for topic in TOPICS:
            self._node.unsubscribe(f"/{topic}")
        if self._server.poll() is None:
            os.killpg(self._server.pid, signal.SIGKILL)
        self._server.wait()

    def _start(self):
        """Step until the renderer has loaded the world, which it does beside the physics."""
        deadline = time.monotonic() + PATIENCE_S
        while CONTROL not in self._node.service_list():
            self._check(deadline)
            time.sleep(0.5)
        while self._inboxes["image"].empty():
            self._check(deadline)
            self._advance(None)
            time.sleep(1)

    def _advance(self, command):
        if not self._driver.apply(_drive, (command,)):
            raise RuntimeError("Gazebo does not answer. See gazebo.log.")
        self._steps += 1

    def _until(self, topic, t_s):
        """A topic's messages up to this time."""
        messages, deadline = [], time.monotonic() + PATIENCE_S
        while not messages or _stamp(messages[-1]) < t_s - 1e-3:
            try:
                messages.append(self._inboxes[topic].get(timeout=1))
            except queue.Empty:
                self._check(deadline)
        return messages

    def _check(self, deadline):
        if self._server.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError("Gazebo has stopped. See gazebo.log.")


@cache
def _sender():
    node = Node()
    return node, node.advertise("/drone/twist", Twist)


def _drive(command):
    node, publisher = _sender()
    if command:
        twist = Twist()
        twist.linear.x, twist.linear.y, twist.linear.z = command[0] * (1, -1, -1)
        twist.angular.z = -command[1]
        publisher.publish(twist)
    request = WorldControl(pause=True, multi_step=round(STEP_S / PHYSICS_STEP_S))
    return node.request(CONTROL, request, WorldControl, Boolean, PATIENCE_S * 1000)[0]


def _stamp(message):
    return message.header.stamp.sec + message.header.stamp.nsec / 1e9


def _sample(imu):
    """Gazebo's axes are forward, left and up."""
    rate, force = imu.angular_velocity, imu.linear_acceleration
    return _stamp(imu), rate.x, -rate.y, -rate.z, force.x, -force.y, -force.z


def _attitude(q):
    return quat2mat(from_enu_flu(q.w, q.x, q.y, q.z))

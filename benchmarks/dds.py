"""Image stamp to NavSatFix through real DDS, and the time from a node's start to its first fix.

    test/ros/setup.sh && source test/ros/env.sh && isolated python -m benchmarks.dds

The built-in flight is published at 1280×720 and 30 Hz, on the wall clock, so run it on an idle machine.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CameraInfo, Image, Imu, NavSatFix
from std_msgs.msg import Header

from benchmarks.table import hardware, met, show

RATE_HZ = 30
LAUNCHED = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # as the launch file starts a node


def echo():
    """The baseline: a node that only hands each image's header back."""
    node = rclpy.create_node("echo")
    fix = node.create_publisher(NavSatFix, "geoloc/fix", 10)
    node.create_subscription(Image, "camera/image_raw", lambda image: fix.publish(NavSatFix(header=image.header)), 1)
    rclpy.spin(node)


@contextmanager
def running(*command):
    process = subprocess.Popen([sys.executable, *map(str, command)], env=LAUNCHED, stderr=subprocess.DEVNULL)
    try:
        yield
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()


class Aircraft:
    def __init__(self, seconds):
        from mavros_msgs.msg import Altitude, ExtendedState, Mavlink

        from geoloc_ros.geometry.camera import Camera
        from geoloc_ros.nodes import conversions
        from geoloc_ros.sim.demo import tour
        from geoloc_ros.sim.flight import Simulation
        from geoloc_ros.sim.multicopter import Multicopter
        from geoloc_ros.sim.rig import Rig
        from geoloc_ros.sim.world import world_ground

        camera = Camera.from_field_of_view(1280, 720, 70)
        flight = Simulation(
            world_ground("winter"), Multicopter(tour()), Rig(camera), rate_hz=RATE_HZ, duration_s=seconds
        )
        self.ticks = [
            (
                ExtendedState(landed_state=ExtendedState.LANDED_STATE_IN_AIR),
                Altitude(monotonic=float(frame.height_m)),
                Imu(orientation=conversions.orientation(frame.yaw_deg, frame.pitch_deg, frame.roll_deg)),
                conversions.camera_info(Header(), camera),
                conversions.image_message(Header(), frame.image),
            )
            for frame, _ in flight
        ]
        self.ground = [(ExtendedState(landed_state=ExtendedState.LANDED_STATE_ON_GROUND), Altitude())] * RATE_HZ
        self.node, self.executor = rclpy.create_node("aircraft"), SingleThreadedExecutor()
        self.executor.add_node(self.node)
        self.publishers = [
            self.node.create_publisher(ExtendedState, "mavros/extended_state", 1),
            self.node.create_publisher(Altitude, "mavros/altitude", 10),
            self.node.create_publisher(Imu, "mavros/imu/data", 10),
            self.node.create_publisher(CameraInfo, "camera/camera_info", 1),
            self.node.create_publisher(Image, "camera/image_raw", 1),
        ]
        self.answers, self.sent = [], []

        def hear_fix(fix):
            self.answers.append((time.time(), conversions.seconds(fix.header.stamp), fix.status.status >= 0))

        self.node.create_subscription(NavSatFix, "geoloc/fix", hear_fix, 100)
        self.node.create_subscription(Mavlink, "/uas1/mavlink_sink", lambda _: self.sent.append(time.time()), 100)

    def mirror(self):
        """Mirrored ground is on no map, so the localizer never stops searching."""
        for *_, image in self.ticks:
            pixels = np.frombuffer(image.data, np.uint8).reshape(image.height, image.width, 3)
            pixels[:] = pixels[:, ::-1].copy()

    def await_subscriber(self, present=True):
        while bool(self.publishers[-1].get_subscription_count()) != present:
            time.sleep(0.05)
        time.sleep(1)

    def play(self, ticks):
        """Returns rows of (heard at, stamp, placed), and when MAVLink frames were heard."""
        self.answers, self.sent, began = [], [], time.time()
        for index, messages in enumerate(ticks, 1):
            stamp = self.node.get_clock().now().to_msg()
            for publisher, message in zip(self.publishers, messages, strict=False):
                message.header.stamp = stamp
                publisher.publish(message)
            while (left_s := began + index / RATE_HZ - time.time()) > 0:
                self.executor.spin_once(timeout_sec=left_s)
        return np.array(self.answers).reshape(-1, 3), np.array(self.sent)


def row(name, answers, frames):
    latency_ms, gap_ms = (answers[:, 0] - answers[:, 1]) * 1000, np.diff(answers[:, 0]).max() * 1000
    figures = np.round([np.median(latency_ms), np.percentile(latency_ms, 95), gap_ms], 1)
    return name, f"{len(answers)} of {frames}", int(answers[:, 2].sum()), *figures


def measure(seconds, folder):
    from geoloc_ros.sim.demo import write_map

    localizer = ["-m", "geoloc_ros.nodes.localizer", "--ros-args", "-p", f"map:={write_map(folder / 'demo')}"]
    localizer += ["-p", f"state_file:={folder / 'state.json'}", "-p", f"learned:={folder}"]
    bridge = ["-m", "geoloc_ros.nodes.autopilot_bridge"]
    aircraft = Aircraft(seconds)
    frames = len(aircraft.ticks)
    print(f"{hardware()}, 1280×720 rgb8 at {RATE_HZ} Hz")

    with running("-m", __spec__.name, "--echo"):
        aircraft.await_subscriber()
        answers = aircraft.play(aircraft.ticks)[0]
        echoed = row("Echo of the header", answers * (1, 1, 0), frames)
    aircraft.await_subscriber(False)
    with running(*localizer):
        aircraft.await_subscriber()
        aircraft.play(aircraft.ground)
        tracked = row("Localizer, from a cold start", aircraft.play(aircraft.ticks)[0], frames)
    aircraft.await_subscriber(False)
    began = time.time()
    with running(*localizer), running(*bridge):  # started in flight, with the barometer's zero from the run before
        answers, sent = aircraft.play(aircraft.ticks)
    aircraft.await_subscriber(False)
    aircraft.mirror()
    with running(*localizer):
        aircraft.await_subscriber()
        searched = row("Localizer, searching throughout", aircraft.play(aircraft.ticks)[0], frames)

    header = ("Node", "Answered", "Placed", "Median, ms", "95th percentile, ms", "Longest gap, ms")
    show(header, (echoed, tracked, searched))
    added_ms = tracked[3] - echoed[3]
    print(f"\nThe localizer adds {added_ms:.1f} ms at the median. At most 10: {met(added_ms <= 10)}")
    for name, times in (("NavSatFix", answers[answers[:, 2] > 0, 0]), ("MAVLink fix", sent)):
        first_s = min(times, default=np.inf) - began
        print(f"From starting both nodes to the first {name}: {first_s:.1f} s. At most 5: {met(first_s <= 5)}")
    if len(sent) > 1:
        print(f"MAVLink interval: {np.median(np.diff(sent)) * 1000:.0f} ms, at most {np.diff(sent).max() * 1000:.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seconds", type=float, default=10, help="of flight in each run; each takes 83 MB of memory")
    parser.add_argument("--echo", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if Path("/proc/net/route").read_text().splitlines()[1:]:
        sys.exit("This publishes made-up MAVLink, so it runs only without a network. See --help.")
    rclpy.init()
    if arguments.echo:
        echo()
    else:
        with tempfile.TemporaryDirectory() as folder:
            measure(arguments.seconds, Path(folder))


if __name__ == "__main__":
    main()

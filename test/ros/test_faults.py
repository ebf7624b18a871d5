"""One long flight through the real nodes, with one fault after another. docs/faults.md has a row for each test.

Whatever the fault, `Bench.check` fails on any false fix that leaves the bridge.
"""

import array
import math
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np
import pytest
from bench import Bench, cruise, is_valid
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import Image

from geoloc_ros.nodes.conversions import camera_info, image_message, seconds, stamp_of
from geoloc_ros.sim.rig import CAMERA


@pytest.fixture(scope="module")
def disk(tmp_path_factory):
    """A small disk of its own. run.sh has given us a private mount namespace."""
    folder = tmp_path_factory.mktemp("disk")
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "small", folder], check=True)
    yield folder
    subprocess.run(["umount", folder], check=True)


@pytest.fixture(scope="module")
def airborne(built_in, winter, disk):
    bench = Bench(cruise(winter), CAMERA)
    try:
        script = Path(__file__).with_name("faulty_localizer.py")
        bench.start("localizer", script, map=built_in[0], state_file=disk / "state.json")
        bench.start("autopilot_bridge")
        bench.await_active("localizer", "autopilot_bridge")
        bench.zero_the_barometer()
        yield bench
    finally:
        bench.close()


@pytest.fixture
def bench(airborne):
    airborne.recovers(within_s=10)
    return airborne


def stops_within_2_s(ticks):
    return not any(is_valid(message) for sent in ticks[19:] for message in sent)


def never_stops(ticks):
    """A tick's frame may be heard with the next one's."""
    sent = [message for tick in ticks for message in tick]
    return len(sent) >= len(ticks) - 1 and all(map(is_valid, sent))


def without(*names):
    return lambda messages, frame: vars(messages).update(dict.fromkeys(names))


def restamped(change):
    def fault(messages, frame):
        messages.image.header.stamp = stamp_of(change(seconds(messages.image.header.stamp)))

    return fault


def test_camera_stops(bench):
    ticks, named = bench.fly(3.5, without("image", "info"))
    assert {"no_images", "localizer_silent"} <= named
    assert stops_within_2_s(ticks)
    assert ticks[-1][-1].fix_type == 1
    assert {"geoloc: lost, no_images", "geoloc: no fix, localizer_silent"} <= {text.text for text in bench.texts}
    bench.recovers("no_images", "localizer_silent")


def test_camera_freezes(bench):
    images = []

    def frozen(messages, frame):
        images.append(messages.image.data)
        messages.image.data = images[0]

    ticks, named = bench.fly(4, frozen)
    assert "frozen_frame" in named
    assert not any(map(is_valid, ticks[-1]))
    bench.recovers("frozen_frame")


def halved(messages, frame):
    messages.image = image_message(messages.image.header, cv2.resize(frame.image, None, None, 0.5, 0.5, cv2.INTER_AREA))


def test_camera_changes_size_alone(bench):
    ticks, named = bench.fly(4, halved)
    assert "wrong_size" in named
    assert not any(map(is_valid, ticks[-1]))
    bench.recovers("wrong_size")


def test_camera_changes_size_with_its_calibration(bench):
    def rebinned(messages, frame):
        halved(messages, frame)
        messages.info = camera_info(messages.info.header, CAMERA)
        messages.info.binning_x = messages.info.binning_y = 2

    bench.fly(1, rebinned)
    bench.recovers(within_s=4, fault=rebinned)
    bench.fly(1)
    bench.recovers(within_s=4)


def test_camera_changes_encoding(bench):
    def encoded(encoding, convert):
        def fault(messages, frame):
            image = convert(frame.image)
            messages.image.encoding, messages.image.step = encoding, image.nbytes // len(image)
            messages.image.data = array.array("B", image.tobytes())

        return fault

    for fault in (
        encoded("bgr8", lambda rgb: rgb[..., ::-1]),
        encoded("mono8", lambda rgb: rgb[..., 1]),
        encoded("mono16", lambda rgb: rgb[..., 1].astype("<u2") * 4),
    ):
        ticks, named = bench.fly(1, fault)
        assert never_stops(ticks)
        assert "unreadable_frame" not in named
    for fault in (encoded("h264", lambda rgb: rgb), encoded("rgb8", lambda rgb: rgb[:100])):
        assert "unreadable_frame" in bench.fly(1, fault)[1]
        bench.recovers("unreadable_frame")


def test_camera_changes_qos(bench):
    bench.advertise("image", Image, "camera/image_raw", qos_profile_sensor_data)
    time.sleep(0.3)  # discovery runs on the wall clock
    assert "qos_mismatch" in bench.fly(1)[1]
    bench.wait(bench.publishers["image"].get_subscription_count)
    bench.recovers("qos_mismatch")
    bench.advertise("image", Image, "camera/image_raw", 1)


@pytest.mark.parametrize("jump_s", [3600, -0.9])
def test_stamps_jump(jump_s, bench):
    ticks, named = bench.fly(3, restamped(lambda t_s: t_s + jump_s))
    assert "clocks_disagree" in named
    assert stops_within_2_s(ticks)
    bench.recovers("clocks_disagree")


@pytest.mark.parametrize("slip_s", [-0.4, 0.2])
def test_stamps_slip(slip_s, bench):
    """Too little to tell from a slow camera, so the frames are used, with the attitude of another instant."""
    named = bench.fly(4, restamped(lambda t_s: t_s + slip_s))[1] | bench.fly(1)[1]
    assert "bad_stamp" in named
    bench.recovers("bad_stamp", within_s=4)


def test_stamps_repeat(bench):
    stuck_s = bench.t_s
    ticks, named = bench.fly(3, restamped(lambda t_s: stuck_s))
    assert {"bad_stamp", "clocks_disagree"} <= named
    assert stops_within_2_s(ticks)
    bench.recovers("bad_stamp", "clocks_disagree")


def test_stamps_run_backwards(bench):
    turn_s = bench.t_s
    ticks, named = bench.fly(3, restamped(lambda t_s: 2 * turn_s - t_s))
    assert {"bad_stamp", "clocks_disagree"} <= named
    assert stops_within_2_s(ticks)
    bench.recovers("bad_stamp", "clocks_disagree")


def test_simulation_clock_resets(bench):
    bench.t_s = 10.0
    assert "clock_reset" in bench.fly(1)[1]
    bench.recovers("clock_reset", within_s=4)


def nan_attitude(messages, frame):
    messages.imu.orientation.x = math.nan


def nan_height(messages, frame):
    messages.altitude.monotonic = messages.pressure.fluid_pressure = math.nan


@pytest.mark.parametrize("fault", [nan_attitude, without("imu")], ids=["nan", "missing"])
def test_attitude_fails(fault, bench):
    ticks, named = bench.fly(2.5, fault)
    assert "no_attitude" in named
    assert stops_within_2_s(ticks)
    bench.recovers("no_attitude")


@pytest.mark.parametrize("fault", [nan_height, without("altitude", "pressure")], ids=["nan", "missing"])
def test_height_fails(fault, bench):
    assert "no_barometer" in bench.fly(3, fault)[1]
    bench.recovers("no_barometer", "no_height")


def test_mavros_restarts(bench):
    bench.stop_mavros()
    ticks, named = bench.fly(4)
    assert {"no_mavros", "no_attitude"} <= named
    assert stops_within_2_s(ticks)
    bench.start_mavros()
    bench.await_matched()
    bench.recovers("no_mavros", "no_attitude")


def test_gpu_fails(bench):
    bench.processes["localizer"].send_signal(signal.SIGUSR1)
    ticks, named = bench.fly(4)
    assert "gpu_failed" in named
    assert never_stops(ticks)


def test_a_frame_raises_an_error(bench):
    bench.processes["localizer"].send_signal(signal.SIGUSR2)
    assert "internal_error" in bench.fly(1)[1]
    bench.recovers("internal_error", within_s=4)


def starve(bench, name, duration_s, wall_s=0.0):
    bench.paused = {name}
    bench.processes[name].send_signal(signal.SIGSTOP)
    time.sleep(wall_s)
    try:
        return bench.fly(duration_s)
    finally:
        bench.processes[name].send_signal(signal.SIGCONT)
        bench.paused = set()


def test_matching_stalls_for_300_ms(bench):
    ticks = starve(bench, "localizer", 0.3)[0] + bench.fly(1)[0]
    assert never_stops(ticks)
    assert set(np.diff([message.time_usec for sent in ticks for message in sent]).round(-3)) == {100_000}


@pytest.mark.parametrize("name", ["localizer", "autopilot_bridge"])
def test_cpu_is_starved(name, bench):
    assert stops_within_2_s(starve(bench, name, 2.5, wall_s=1.1)[0])
    assert "overloaded" in bench.fly(1)[1]
    bench.recovers("overloaded", within_s=4)


def test_disk_fills(bench, disk):
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(100_000))
    ticks, named = bench.fly(3)
    (disk / "filler").unlink()
    assert "disk_full" in named
    assert never_stops(ticks)
    bench.recovers("disk_full")


@pytest.mark.parametrize("name", ["localizer", "autopilot_bridge"])
def test_node_is_killed(name, bench):
    bench.kill(name)
    ticks, named = bench.fly(2.5)
    assert stops_within_2_s(ticks)
    assert name == "autopilot_bridge" or "localizer_silent" in named
    bench.start(name)
    bench.await_active(name)
    bench.recovers("localizer_silent", "no_zero")
    last = bench.frames[-1]
    assert last.alt / 1000 == pytest.approx(430 + last.truth.height_m, abs=5)  # the barometer's zero was kept

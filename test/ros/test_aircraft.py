"""The nodes beside an autopilot: on the pad, through a whole flight, and in shadow mode."""

import itertools
import re
import shutil
import struct
import subprocess
from pathlib import Path

import cv2
import numpy as np
import pytest
from bench import BEST_EFFORT, Bench, Listener, apart_m, command, cruise, is_valid
from geometry_msgs.msg import Vector3Stamped
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from mavros_msgs.msg import GPSRAW, Mavlink
from mavros_msgs.srv import MessageInterval
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import DescribeParameters, GetParameters, ListParameters, SetParameters
from rclpy.parameter import Parameter
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CompressedImage, NavSatFix
from std_msgs.msg import Float32

from geoloc_ros.flights.open import open_flight
from geoloc_ros.nodes.conversions import stamp_of
from geoloc_ros.nodes.settings import LocalizerSettings
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.rig import CAMERA
from geoloc_ros.sim.world import FRAME


def ask(bench, kind, service, **request):
    client = bench.node.create_client(kind, service)
    bench.wait(client.service_is_ready)
    return bench.call(client, kind.Request(**request))


def set_parameter(bench, name, value):
    parameters = [Parameter(name, value=value).to_parameter_msg()]
    return ask(bench, SetParameters, "localizer/set_parameters", parameters=parameters).results[0]


def serve_parameters(bench, values):
    def listed(_, response):
        response.result.names = list(values)
        return response

    def got(request, response):
        response.values = [Parameter(name, value=values[name]).get_parameter_value() for name in request.names]
        return response

    bench.node.create_service(ListParameters, "mavros/param/list_parameters", listed)
    bench.node.create_service(GetParameters, "mavros/param/get_parameters", got)


def assert_topics_are_documented(bench, node):
    section = (Path(__file__).parents[2] / "docs" / "topics.md").read_text().split(f"### {node}\n")[1].split("\n#")[0]
    documented = {"in": set(), "out": {"/diagnostics", "/mavros/statustext/send"}}
    for names, way in re.findall(r"^\| (`.*?) \|.*?\| (in|out) \|", section, re.MULTILINE):
        documented[way] |= {"/" + name.strip("`/") for name in names.split(", ")}
    of_ros = {"/clock", "/rosout", "/parameter_events", f"/{node}/transition_event"}
    optional = {
        "localizer": {"/mavros/gimbal_control/device/attitude_status"},
        "autopilot_bridge": {"/uas1/mavlink_source", "/mavros/imu/static_pressure"},
    }[node]
    assert (
        dict(bench.node.get_subscriber_names_and_types_by_node(node, "/")).keys() - of_ros
        == documented["in"] - optional
    )
    assert dict(bench.node.get_publisher_names_and_types_by_node(node, "/")).keys() - of_ros == documented["out"]


class Held:
    """A flight that stands on its first frame until it is let go."""

    def __init__(self, flight):
        self.flight, self.holding = iter(flight), True
        self.first = next(self.flight)

    def __iter__(self):
        return self

    def __next__(self):
        return self.first if self.holding else next(self.flight)


def short_hop(ground):
    return Held(Simulation(ground, Multicopter(np.array([(0, 0, 50), (20, 30, 50)], float), takeoff=True)))


def test_px4_from_the_pad_to_touchdown(built_in, winter, tmp_path):
    flight = short_hop(winter)
    bench = Bench(flight, CAMERA)
    try:
        serve_parameters(bench, values := {"MAV_USEHILGPS": 0, "EKF2_REQ_EPH": 3.0, "EKF2_GPS_DELAY": 200.0})
        bench.start("localizer", map=built_in[0], state_file=tmp_path / "state.json", takeoff_elevation_m=250)
        bench.start("autopilot_bridge")
        bench.await_active("localizer", "autopilot_bridge")

        names = list(LocalizerSettings.model_fields)
        described = ask(bench, DescribeParameters, "localizer/describe_parameters", names=names).descriptors
        assert all(descriptor.description for descriptor in described)
        assert described[names.index("mount_pitch_deg")].floating_point_range[0].to_value == 90
        assert not set_parameter(bench, "mount_pitch_deg", 10.0).successful

        assert "no_start" in bench.fly(6)[1]
        assert bench.frames == []
        for node in bench.processes:
            assert_topics_are_documented(bench, node)
        complaint = bench.named["autopilot_bridge"]["wrong_parameters"]
        assert ("MAV_USEHILGPS is 0" in complaint, "EKF2_REQ_EPH is 3" in complaint, "DELAY" in complaint) == (1, 1, 0)
        values.update(MAV_USEHILGPS=1, EKF2_REQ_EPH=50.0)

        assert "is not a place" in set_parameter(bench, "start", "north field").reason
        assert set_parameter(bench, "start", [FRAME.lat, FRAME.lon]).successful
        bench.fly(6)
        pad = bench.frames[-1]
        assert (pad.fix_type, pad.vn, pad.ve, pad.vd, pad.alt) == (3, 0, 0, 0, 250_000)
        assert pad.error_m < 0.05
        assert bench.causes() == {"status", "sigma_m", "eph_m", "no_imu"}
        assert abs(bench.fixes[-1].altitude - 250) > 1  # above the ellipsoid

        ask(bench, ChangeState, "autopilot_bridge/change_state", transition=Transition(label="deactivate"))
        bench.tick()
        assert not any(bench.fly(0.5)[0])
        assert ask(bench, ChangeState, "autopilot_bridge/change_state", transition=Transition(label="activate")).success
        bench.recovers()

        flight.holding, first = False, len(bench.frames)
        bench.fly(6)
        assert "on the ground" in set_parameter(bench, "start", f"{FRAME.lat},{FRAME.lon}").reason
        while bench.truth.height_m > 1e-6:
            bench.tick()
        bench.fly(2)
        sent = bench.frames[first:]
        assert all(map(is_valid, sent))
        assert max(message.error_m for message in sent) < 5
        assert max(message.vd for message in sent) == pytest.approx(200, abs=100)  # down is positive
        steps = [
            apart_m(a.lat / 1e7, a.lon / 1e7, b.lat / 1e7, b.lon / 1e7)
            - np.hypot(b.vn, b.ve) / 1e8 * (b.time_usec - a.time_usec)
            for a, b in itertools.pairwise(sent)
        ]
        assert max(steps) < 0.5
        assert (sent[-1].vn, sent[-1].ve) == (0, 0)
    finally:
        bench.close()


def test_ardupilot_with_a_compressed_camera_and_a_receiver_that_is_then_spoofed(built_in, winter, tmp_path):
    flight = short_hop(winter)
    bench, asked, pulled_m = Bench(flight, CAMERA, system_id=7), {}, 0

    def interval(request, response):
        asked[request.message_id] = request.message_rate
        response.success = True
        return response

    def ardupilot(messages, frame):
        jpeg = cv2.imencode(".jpg", frame.image[..., ::-1])[1].tobytes()
        messages.image = CompressedImage(header=messages.image.header, format="jpeg", data=jpeg)
        lat, lon = round((bench.truth.lat + 2e-6 + pulled_m / 111_000) * 1e7), round(bench.truth.lon * 1e7)
        messages.gps2 = GPSRAW(fix_type=3, lat=lat + len(bench.truths) % 7, lon=lon, h_acc=900)
        flags = struct.unpack("<3Q", struct.pack("<5fH2x", 0, 0, 0, 0, 0, 831))
        messages.source = Mavlink(framing_status=1, sysid=7, msgid=193, payload64=flags)

    try:
        bench.withdraw("altitude", "estimator")
        bench.advertise("image", CompressedImage, "camera/image_raw/compressed", 1)
        bench.advertise("gps2", GPSRAW, "mavros/gpsstatus/gps2/raw", 10)
        bench.advertise("source", Mavlink, "/uas7/mavlink_source", BEST_EFFORT)
        bench.node.create_service(MessageInterval, "mavros/set_message_interval", interval)
        topic = "camera/image_raw/compressed"
        bench.start("localizer", map=built_in[0], state_file=tmp_path / "state.json", image_topic=topic)
        bench.start("autopilot_bridge", route="gps_input", system_id=7, ceiling_m=40)
        bench.await_active("localizer", "autopilot_bridge")

        bench.fly(8, ardupilot)
        assert (bench.frames[-1].name, bench.frames[-1].sysid) == ("GPS_INPUT", 7)
        assert bench.frames[-1].error_m < 1  # the receiver gave the start
        assert (asked[27], asked[30], asked.keys() & {29, 245, 193, 285}) == (100, 50, set())  # the rest come in full

        flight.holding = False
        assert "spoofing" not in bench.fly(6, ardupilot)[1]
        pulled_m = 80
        assert "spoofing" in bench.fly(6, ardupilot)[1]
        assert bench.frames[-1].error_m < 5
        assert bench.frames[-1].alt == pytest.approx(430 + bench.frames[-1].truth.height_m, abs=2)

        assert "too_high" in bench.fly(10, ardupilot)[1]
        assert bench.frames[-1].fix_type == 1
    finally:
        bench.close()


def test_shadow_mode_sends_nothing_and_records_a_flight(built_in, winter, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=250m", "small", disk], check=True)
    bench = Bench(cruise(winter), CAMERA)
    bench.has_receiver = True
    try:
        errors = bench.collect(Vector3Stamped, "geoloc/error")
        bench.start("localizer", map=built_in[0], state_file=tmp_path / "state.json", shadow=True, recordings=disk)
        bench.start("autopilot_bridge", shadow=True)
        bench.await_active("localizer", "autopilot_bridge")
        bench.zero_the_barometer()
        bench.fly(8)
        (disk / "filler").write_bytes(bytes(100_000_000))
        assert "disk_full" in bench.fly(2)[1]
        (disk / "filler").unlink()
        bench.fly(2)
        assert "disk_full" not in bench.causes()
        assert bench.node.count_publishers("/uas1/mavlink_sink") == 0
        assert np.median([np.hypot(error.vector.x, error.vector.y) for error in errors]) < 3
        recording = bench.named["localizer"]["recording"]
        bench.kill("localizer")  # as when the battery is pulled
        flight = open_flight(shutil.copytree(recording, tmp_path / "flight"))
    finally:
        bench.close()
        subprocess.run(["umount", disk], check=True)
    truths = [
        (record, bench.truths[round(record.t_s * 10)]) for record in flight.records if record.name in flight.truth
    ]
    assert len(truths) >= 15
    assert max(apart_m(*flight.truth[record.name], truth.lat, truth.lon) for record, truth in truths) < 0.3
    assert all(abs(record.height_m - truth.height_m) < 5 for record, truth in truths)


@pytest.mark.parametrize(
    ("node", "parameters", "words"),
    [
        ("localizer", {}, "geoloc map build"),
        ("localizer", {"mount_pitch": 45}, "there is no parameter mount_pitch"),
        ("autopilot_bridge", {"delay_s": 200}, "delay_s: input should be less than or equal to 0.25"),
    ],
)
def test_bad_input_ends_a_node_with_one_line(node, parameters, words):
    ended = subprocess.run(command(node, **parameters), capture_output=True, text=True, timeout=120)
    assert ended.returncode == 78
    assert words in ended.stderr
    assert len(ended.stderr.splitlines()) == 1


def test_a_fix_without_odometry_is_never_sent():
    listener = Listener()
    try:
        clock = listener.node.create_publisher(Clock, "/clock", 1)
        fixes = listener.node.create_publisher(NavSatFix, "geoloc/fix", 10)
        odometry = listener.node.create_publisher(Odometry, "geoloc/odom", 10)
        height = listener.node.create_publisher(Float32, "geoloc/height", 1)
        listener.start("autopilot_bridge")
        listener.await_active("autopilot_bridge")
        listener.wait(lambda: all(each.get_subscription_count() for each in (clock, fixes, odometry, height)))
        for tick in range(20):
            assert tick > 10 or listener.frames == []
            fix = Bench.raw_fix(47.0, 8.0)
            fix.header.stamp = stamp_of(100 + tick / 10)
            clock.publish(Clock(clock=fix.header.stamp))
            height.publish(Float32(data=100.0))
            fixes.publish(fix)
            if tick >= 10:
                odometry.publish(Odometry(header=fix.header))
            listener.catch_up()
        assert listener.frames[-1].lat == 470_000_000
    finally:
        listener.close()

"""Player, localizer and bridge as three processes, checked by a parser that shares no code with them."""

import csv
import math
import statistics

import pytest
from bench import Listener, apart_m, is_valid
from nav_msgs.msg import Odometry
from pyproj import Geod
from sensor_msgs.msg import Image
from std_msgs.msg import Float32
from tf2_msgs.msg import TFMessage

from geoloc_ros.maps.build import build_map
from geoloc_ros.nodes.conversions import seconds
from geoloc_ros.nodes.player import SIMULATED_START_S


def play(area, flight, tmp_path, script=None, **settings):
    listener = Listener()
    try:
        listener.odometry = listener.collect(Odometry, "geoloc/odom")
        listener.heights = listener.collect(Float32, "geoloc/height")
        listener.transforms = listener.collect(TFMessage, "/tf")
        listener.debug_images = listener.collect(Image, "geoloc/debug_image")
        listener.start("localizer", script, map=area, state_file=tmp_path / "state.json", **settings)
        listener.start("autopilot_bridge")
        listener.await_active("localizer", "autopilot_bridge")
        listener.start("player", flight=flight)
        while listener.processes["player"].poll() is None:
            heard = len(listener.fixes)
            listener.wait(lambda heard=heard: len(listener.fixes) > heard or listener.processes["player"].poll() == 0)
        listener.catch_up()
    finally:
        listener.close()
    listener.fixes = [fix for fix in listener.fixes if fix.status.status >= 0]
    listener.frames = list(filter(is_valid, listener.frames))
    return listener


def truth_of(flight):
    """{time on the player's clock: (lat, lon)}"""
    frames, truth = (
        list(csv.DictReader((flight / name).read_text().splitlines())) for name in ("frames.csv", "truth.csv")
    )
    places = {row["file"]: (float(row["lat"]), float(row["lon"])) for row in truth}
    return {
        round(SIMULATED_START_S + float(row["t_s"]) - float(frames[0]["t_s"]), 1): places[row["file"]] for row in frames
    }


def test_the_built_in_flight(built_in, tmp_path):
    heard, truth = play(*built_in, tmp_path), truth_of(built_in[1])

    errors = [apart_m(fix.latitude, fix.longitude, *truth[round(seconds(fix.header.stamp), 1)]) for fix in heard.fixes]
    assert len(errors) >= 80
    assert statistics.median(errors) < 3
    assert max(errors) < 10

    errors, speed_errors = [], []
    for message in heard.frames:
        t_s = round(message.time_usec / 1e6, 1)
        if t_s - 0.1 < SIMULATED_START_S:
            continue
        errors.append(apart_m(message.lat / 1e7, message.lon / 1e7, *truth[t_s]))
        bearing, _, step_m = Geod(ellps="WGS84").inv(
            *truth[round(t_s - 0.1, 1)][::-1], *truth[round(t_s + 0.1, 1)][::-1]
        )
        north, east = (step_m / 0.2 * part(math.radians(bearing)) for part in (math.cos, math.sin))
        speed_errors.append(math.hypot(message.vn / 100 - north, message.ve / 100 - east))
    assert len(errors) >= 30
    assert statistics.median(errors) < 3
    assert max(errors) < 10
    assert statistics.median(speed_errors) < 1

    odometry, transform = heard.odometry[-1], heard.transforms[-1].transforms[0]
    assert odometry.twist.twist.linear.x == pytest.approx(10, abs=1.5)  # nose first, so forward in the body's frame
    assert (transform.header.frame_id, transform.child_frame_id) == ("geoloc_map", "geoloc_base")
    assert transform.transform.translation.z == pytest.approx(100, abs=5)
    assert heard.heights[-1].data == pytest.approx(100, abs=5)
    assert heard.debug_images[-1].encoding == "rgb8"


def test_town_b(data, tmp_path):
    """Its stills are 20 to 190 s apart, so the player holds each as a hover. Frame 066's tilt was not logged."""
    flight = data / "flights" / "town-b"
    build_map([data / "maps" / "town.tif"], tmp_path / "map", height_m=120)
    heard, truth = play(tmp_path / "map", flight, tmp_path), truth_of(flight)

    fixes = [(seconds(fix.header.stamp), fix.latitude, fix.longitude) for fix in heard.fixes]
    frames = [(message.time_usec / 1e6, message.lat / 1e7, message.lon / 1e7) for message in heard.frames]
    for places in (fixes, frames):
        errors = {}
        for t_s, lat, lon in places:
            still = min(truth, key=lambda taken_s, t_s=t_s: abs(taken_s - t_s))
            errors.setdefault(still, []).append(apart_m(lat, lon, *truth[still]))
        assert len(errors) >= 10
        assert statistics.median(map(statistics.median, errors.values())) <= 7
        assert max(map(max, errors.values())) <= 35
    assert max(math.hypot(message.vn, message.ve) for message in heard.frames) < 100  # cm/s

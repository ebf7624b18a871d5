"""One recording through `geoloc replay`, and through the nodes over DDS."""

import csv
from pathlib import Path

import numpy as np
import pytest
import wire
from bench import apart_m, is_valid
from dead_reckoner import DeadReckoner
from test_player import play
from typer.testing import CliRunner

from geoloc_ros.cli.main import app
from geoloc_ros.flights.folder import append_samples, write_flight
from geoloc_ros.flights.open import open_flight
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.nodes.conversions import seconds
from geoloc_ros.nodes.player import SIMULATED_START_S
from geoloc_ros.onboard import companion
from geoloc_ros.sensors.samples import IMU_COLUMNS
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.folders import save_flight
from geoloc_ros.sim.motion import Air
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.options import Errors, Faults
from geoloc_ros.sim.rig import Rig
from geoloc_ros.sim.wing import Wing


def from_the_pad(ground):
    """It climbs blind from its start, locks, zooms, and loses its camera and its IMU for a while."""
    motion = Multicopter(np.array([(0, 0, 45), (100, 150, 60)], float), takeoff=True)
    faults = Faults(frozen_camera=True, dead_imu=True, fault_at_s=30, fault_for_s=4)
    start = "{:.8f},{:.8f}".format(*ground.frame.to_geodetic(0.0, 0.0))
    return Simulation(ground, motion, Rig(zoom=1.3), duration_s=40, faults=faults), {"start": start}


def banking_and_climbing(ground):
    """From a cold start, a wing turns hard with late images, and climbs through 200 m."""
    route = np.array([(-200, -200, 160), (100, -200, 160), (100, 100, 230), (-200, 100, 230)], float)
    return Simulation(ground, Wing(route, air=Air(gusts_m_s=1.5)), errors=Errors(delay_s=0.04), duration_s=35), {}


@pytest.mark.parametrize("flight", [from_the_pad, banking_and_climbing])
def test_replay_and_the_nodes_send_the_same_rows_from_the_same_places(flight, built_in, winter, tmp_path):
    simulation, settings = flight(winter)
    save_flight(tmp_path / "flight", simulation)
    words = ["replay", tmp_path / "flight", "--map", built_in[0], "-o", tmp_path / "out", "--no-report"]
    words += [word for name, value in settings.items() for word in (f"--{name}", value)]
    CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    rows = list(csv.DictReader((tmp_path / "out" / "fixes.csv").read_text().splitlines()))
    heard = play(built_in[0], tmp_path / "flight", tmp_path, **settings)

    def index(t_s):
        return round((t_s - SIMULATED_START_S) * 10)

    compared = range(len(rows) - 2)  # the player's clock stops before the bridge comes to the last two
    replayed = {number for number in compared if rows[number]["sent"] == "1"}
    flown = {index(message.time_usec / 1e6) for message in heard.frames} & set(compared)
    fixes = {index(seconds(fix.header.stamp)): (fix.latitude, fix.longitude) for fix in heard.fixes}
    worst_m = max(apart_m(*fixes[n], float(rows[n]["lat"]), float(rows[n]["lon"])) for n in replayed & flown)
    reasons = {row["reason"] for row in rows if row["sent"] == "0"}
    print(f"{len(replayed)} of {len(rows)} rows sent, {len(replayed ^ flown)} differ, {worst_m:.3f} m apart; {reasons}")
    assert 0.2 < len(replayed) / len(rows) < 0.99
    assert "" not in reasons
    assert len(replayed ^ flown) <= 0.01 * len(replayed), sorted(replayed ^ flown)
    assert worst_m < 0.01


def test_both_fill_a_slow_camera_s_gaps_above_the_ceiling_until_the_imu_stops(built_in, tmp_path, monkeypatch):
    """A gimbal's camera gives 5 Hz, nothing for 12 s, and 1 Hz. The IMU stops at 18 s."""
    stamps, image = [*np.arange(0, 3, 0.2), *range(15, 20), *np.arange(20, 22, 0.1)], np.zeros((48, 64), np.uint8)
    frames = [Frame(float(t_s), image, 900.0, 40.0, 30.0, 0.0, airframe_deg=(40, 0, 4)) for t_s in stamps]
    write_flight(tmp_path / "flight", Camera.from_field_of_view(64, 48, 70), [(frame, None) for frame in frames])
    imu = np.array([(t_s, 0, 0, 0.01, 0, -0.7, -9.8) for t_s in np.arange(-0.005, 18.01, 0.01)])
    append_samples(tmp_path / "flight/imu.csv", IMU_COLUMNS, imu)
    flight, replayed = open_flight(tmp_path / "flight"), []
    monkeypatch.setattr(companion, "Localizer", DeadReckoner)
    computer = companion.Companion(None, flight.camera, link=lambda t_s, data: replayed.append(wire.parse(data)))
    list(computer.fly((frame for _, frame in flight.frames()), imu=[flight.imu]))
    heard = play(built_in[0], flight.path, tmp_path, Path(__file__).with_name("dead_reckoner.py"), gimbal=True)

    def by_tick(messages, start_s):
        ticks = ((round((each.time_usec / 1e6 - start_s) * 10), each) for each in filter(is_valid, messages))
        return {tick: (each.lat, each.alt) for tick, each in ticks if tick > 0}

    flown, replayed = by_tick(heard.frames, SIMULATED_START_S), by_tick(replayed, 0)
    ticks = range(1, 179)  # the player's clock moves only with the frames once the IMU has stopped
    assert [flown[tick] for tick in ticks] == [replayed[tick] for tick in ticks]
    assert max(*flown, *replayed) < 190
    assert flown[100] == pytest.approx((10.01 / 110_574 * 1e7, 934_000), abs=1)
    assert np.all(np.diff([seconds(fix.header.stamp) for fix in heard.fixes]) > 0.09)
    assert "imu_stopped" in heard.named["localizer"]
    assert "too_high" in heard.named["autopilot_bridge"]

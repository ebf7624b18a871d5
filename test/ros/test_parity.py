"""One recording through `geoloc replay`, and through the nodes over DDS."""

import csv

import numpy as np
import pytest
from bench import apart_m
from test_player import play
from typer.testing import CliRunner

from geoloc_ros.cli.main import app
from geoloc_ros.nodes.conversions import seconds
from geoloc_ros.nodes.player import SIMULATED_START_S
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.folders import save_flight
from geoloc_ros.sim.motion import Air
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.options import Errors, Faults
from geoloc_ros.sim.rig import Rig
from geoloc_ros.sim.wing import Wing


def from_the_pad(ground):
    """It climbs blind from its start, locks, zooms, and loses its camera for a while."""
    motion = Multicopter(np.array([(0, 0, 45), (100, 150, 60)], float), takeoff=True)
    faults = Faults(frozen_camera=True, fault_at_s=30, fault_for_s=4)
    start = "{:.8f},{:.8f}".format(*ground.frame.to_geodetic(0.0, 0.0))
    return Simulation(ground, motion, Rig(zoom=1.3), duration_s=40, faults=faults), {"start": start}


def banking_under_the_ceiling(ground):
    """From a cold start, a wing turns hard with late images, and climbs through 200 m."""
    route = np.array([(-200, -200, 160), (100, -200, 160), (100, 100, 230), (-200, 100, 230)], float)
    return Simulation(ground, Wing(route, air=Air(gusts_m_s=1.5)), errors=Errors(delay_s=0.04), duration_s=35), {}


@pytest.mark.parametrize("flight", [from_the_pad, banking_under_the_ceiling])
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
    assert 0.2 < len(replayed) / len(rows) < 0.98
    assert "" not in reasons
    assert len(replayed ^ flown) <= 0.01 * len(replayed), sorted(replayed ^ flown)
    assert worst_m < 0.5

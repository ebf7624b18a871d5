"""A long flight over the built-in world, from frame to MAVLink bytes: `python -m benchmarks.soak [--minutes 120]`."""

import argparse
import itertools
import os
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.table import hardware, one_thread, show
from geoloc_ros.autopilot.bridge import Bridge
from geoloc_ros.autopilot.sender import Solution
from geoloc_ros.autopilot.settings import BridgeSettings
from geoloc_ros.flights.score import miss
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.localizer import Localizer
from geoloc_ros.sim.demo import HEIGHT_M, write_map
from geoloc_ros.sim.flight import CAMERA, Simulation
from geoloc_ros.sim.motion import Trajectory
from geoloc_ros.sim.world import world_ground

_PARTS = 4


def _resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def soak(area: Map, minutes: float):
    """A row for each quarter of the flight. The memory includes the simulator's."""
    places = np.random.default_rng(0).uniform(-300, 300, (round(minutes * 3) + 2, 2))
    route = Trajectory(np.column_stack([places, np.full(len(places), HEIGHT_M)]))
    flight = Simulation(world_ground("winter"), route, duration_s=minutes * 60)
    now_s, frames = 0.0, iter(flight)
    localizer, bridge = Localizer(area, CAMERA, live=True), Bridge(BridgeSettings(), lambda: now_s)
    for _ in range(_PARTS):
        spent_ms, misses, sent = [], [], 0
        for frame, truth in itertools.islice(frames, len(flight) // _PARTS):
            now_s, began = frame.t_s, time.thread_time()
            at = localizer.step(frame).position
            bridge.hear_localizer(lost=at is None)
            if at and at.velocity_ned:
                sigmas = at.sigma_m, at.sigma_height_m, at.sigma_velocity
                bridge.hear_solution(Solution(now_s, at.lat, at.lon, at.height_m, at.velocity_ned, *sigmas))
            sent += bool(bridge.tick() and bridge.output)
            spent_ms.append((time.thread_time() - began) * 1000)
            misses += [miss(at, (truth.lat, truth.lon))] if at else []
        times = (f"{ms:.1f}" for ms in np.percentile(spent_ms, [50, 99]))
        error_m, false = np.median([each.error_m for each in misses]), sum(each.false for each in misses)
        yield round(now_s / 60), round(_resident_mb()), *times, f"{sent / len(spent_ms):.2%}", f"{error_m:.1f}", false


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=120)
    one_thread()
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        rows = soak(Map.open(write_map(Path(folder, "world"))), parser.parse_args().minutes)
        show(("To minute", "Memory, MB", "Median ms", "99% ms", "Valid fixes sent", "Median error, m", "False"), rows)

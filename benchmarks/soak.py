"""A long flight over the built-in world, from frame to MAVLink bytes: `python -m benchmarks.soak [--minutes 120]`."""

import argparse
import os
import tempfile
from collections import deque
from pathlib import Path

import numpy as np

from benchmarks.table import hardware, one_thread, show
from geoloc_ros.flights.score import miss
from geoloc_ros.maps.map import Map
from geoloc_ros.onboard.companion import Companion
from geoloc_ros.sim.demo import HEIGHT_M, write_map
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.rig import CAMERA
from geoloc_ros.sim.world import world_ground

_PARTS = 4


def _resident_mb() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def soak(area: Map, minutes: float):
    """A row for each quarter of the flight. The memory includes the simulator's."""
    places = np.random.default_rng(0).uniform(-300, 300, (round(minutes * 3) + 2, 2))
    route = Multicopter(np.column_stack([places, np.full(len(places), HEIGHT_M)]))
    flight = Simulation(world_ground("winter"), route, duration_s=minutes * 60)
    truths, rows = deque(), []

    def frames():
        for frame, truth in flight:
            truths.append((truth.lat, truth.lon))
            yield frame

    for outcome in Companion(area, CAMERA).fly(frames(), imu=flight.imu()):
        at, truth = outcome.estimate.position, truths.popleft()
        rows.append((outcome.ms, None if outcome.withheld else miss(at, truth)))
        if len(rows) == len(flight) // _PARTS:
            times = (f"{ms:.1f}" for ms in np.percentile([ms for ms, _ in rows], [50, 99]))
            sent = [missed for _, missed in rows if missed]
            error_m, false = np.median([each.error_m for each in sent]), sum(each.false for each in sent)
            minute, share = round(outcome.estimate.t_s / 60), f"{len(sent) / len(rows):.2%}"
            yield minute, round(_resident_mb()), *times, share, f"{error_m:.1f}", false
            rows.clear()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=120)
    one_thread()
    print(hardware())
    with tempfile.TemporaryDirectory() as folder:
        rows = soak(Map.open(write_map(Path(folder, "world"))), parser.parse_args().minutes)
        show(("To minute", "Memory, MB", "Median ms", "99% ms", "Valid fixes sent", "Median error, m", "False"), rows)

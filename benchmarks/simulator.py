"""Milliseconds of one core for each simulated 640x480 frame, with the default sensor errors."""

import itertools
import time

import numpy as np

from benchmarks.table import hardware, one_thread, show
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import Terrain
from geoloc_ros.sim.demo import tour
from geoloc_ros.sim.options import Errors, Mission, Payload
from geoloc_ros.sim.rehearsal import Rehearsal
from geoloc_ros.sim.scenery import Scenery
from geoloc_ros.sim.world import world_ground

_FRAMES = 400
_WOODED = Scenery(trees=0.25, buildings=0.1)


def frame_ms(rehearsal: Rehearsal, terrain: Terrain | None) -> float:
    ground = world_ground("winter")
    ground.terrain = terrain or ground.terrain
    motion = rehearsal.motion(ground, tour())
    frames = iter(rehearsal.simulation(rehearsal.scene(ground, motion), motion))
    next(frames)  # which loads the compiled tracer
    began = time.process_time()
    return 1000 / sum(1 for _ in itertools.islice(frames, _FRAMES)) * (time.process_time() - began)


if __name__ == "__main__":
    one_thread()
    rows, columns = np.mgrid[:100, :100]
    hills = Terrain(Grid.around(0, 0, 10, 100, 100), 10 * np.sin(rows / 9) * np.cos(columns / 7))
    flights = {
        "Flat ground": (Rehearsal(), None),
        "Terrain": (Rehearsal(), hills),
        "45° oblique": (Rehearsal(payload=Payload(mount_pitch_deg=45)), None),
        "Cloud": (Rehearsal(errors=Errors(cloud=0.3)), None),
        "Trees and buildings": (Rehearsal(scenery=_WOODED), hills),
        "The same from a wing": (Rehearsal(Mission(aircraft="wing"), scenery=_WOODED), hills),
    }
    print(hardware())
    show(("Flight", "ms"), ((name, f"{frame_ms(*flight):.1f}") for name, flight in flights.items()))

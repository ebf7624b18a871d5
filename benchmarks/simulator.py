"""Milliseconds of one core for each simulated 640x480 frame, with the default sensor errors."""

import time

import cv2
import numpy as np

from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import Terrain
from geoloc_ros.sim.demo import tour
from geoloc_ros.sim.flight import Rig, Simulation
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.world import world_ground


def main() -> None:
    cv2.setNumThreads(1)
    flat, hilly, route = world_ground("winter"), world_ground("winter"), Multicopter(tour())
    rows, columns = np.mgrid[:100, :100]
    hilly.terrain = Terrain(Grid.around(0, 0, 10, 100, 100), 10 * np.sin(rows / 9) * np.cos(columns / 7))
    flights = {
        "flat ground": Simulation(flat, route),
        "45° oblique": Simulation(flat, route, Rig(mount_deg=(0, 45, 0))),
        "cloud": Simulation(flat, route, errors=Errors(cloud=0.3)),
        "terrain": Simulation(hilly, route),
    }
    for name, flight in flights.items():
        began = time.process_time()
        frames = sum(1 for _ in flight)
        print(f"{name:12} {(time.process_time() - began) / frames * 1000:.1f} ms")


if __name__ == "__main__":
    main()

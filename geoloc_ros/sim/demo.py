"""The built-in flight: over the world in winter, with a map of it in summer."""

import math
import tempfile
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicSpline

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.maps.build import Progress, build_map
from geoloc_ros.resources import default_map
from geoloc_ros.sim.flight import Simulation
from geoloc_ros.sim.folders import claim, save_flight
from geoloc_ros.sim.multicopter import Multicopter
from geoloc_ros.sim.world import world_ground, write_geotiff

HEIGHT_M = 100
# (north, east): from the centre over the village, the lake, a wood, the river and open fields.
_TOUR = [(0, 0), (55, 90), (10, 185), (-105, 175), (-205, 70), (-220, -80), (-130, -170), (-45, -105), (0, 0)]


def tour(height_m: float = HEIGHT_M) -> Array:
    """A smooth round trip of just over 1 km from the world's centre."""
    places = CubicSpline(np.arange(len(_TOUR)), _TOUR, bc_type="periodic")(np.linspace(0, len(_TOUR) - 1, 401))
    return np.column_stack([places, np.full(len(places), height_m)])


def write_map(folder: Path, progress: Progress = lambda stage, done, total: None) -> Path:
    """Build `folder/map`."""
    if (folder / "map").resolve() == default_map().resolve():
        raise InputError(f"{folder} is where your own map is kept. Give -o another folder.")
    claim(folder)
    with tempfile.TemporaryDirectory() as scratch:
        write_geotiff(imagery := Path(scratch) / "built-in-world.tif", "summer")
        build_map([imagery], folder / "map", HEIGHT_M, progress=progress)
    return folder / "map"


def write_demo(
    folder: Path, duration_s: float = math.inf, progress: Progress = lambda stage, done, total: None
) -> tuple[Path, Path]:
    """Make `folder/map` and `folder/flight`, and return both."""
    area = write_map(folder, progress)
    simulation = Simulation(world_ground("winter"), Multicopter(tour()), duration_s=duration_s)
    save_flight(folder / "flight", simulation, progress)
    return area, folder / "flight"

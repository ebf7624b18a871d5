"""Routes: (N, 3) waypoints as (north, east, height above take-off) in metres."""

import math
from pathlib import Path

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.plan import read_plan
from geoloc_ros.sim.ground import Ground
from geoloc_ros.sim.options import Pattern

_MIN_SHARE = 0.2  # of the area's width, which a pattern spans even if the view then leaves the imagery
_MAX_SPAN = 20  # heights: on a large area a pattern stays in the middle, 2 km across at 100 m
_RANDOM_LEGS = 40


def pattern(name: Pattern, area: Grid, height_m: float, seed: int = 0) -> Array:
    """A route that stays one height inside the area's edges. `loop` and `eight` end where they start."""
    sides = np.array(area.shape) * area.gsd_m
    half = np.clip(sides - 2 * height_m, sides * _MIN_SHARE, None).clip(max=_MAX_SPAN * height_m) / 2
    turn = np.linspace(0, math.tau, 73)
    if name == "survey":
        lanes = np.linspace(-1, 1, max(2, round(2 * half[0] / height_m) + 1))
        unit = np.array([(lane, side * (-1) ** index) for index, lane in enumerate(lanes) for side in (-1, 1)])
    elif name == "loop":
        unit = np.column_stack([-np.cos(turn), np.sin(turn)])
    elif name == "eight":
        unit = np.column_stack([np.sin(2 * turn), np.sin(turn)])
    elif name == "line":
        unit = np.array([(-1, -1), (1, 1)])
    else:
        unit = np.random.default_rng(seed).uniform(-1, 1, (_RANDOM_LEGS + 1, 2))
    return np.column_stack([area.centre + unit * half, np.full(len(unit), height_m)])


def from_plan(path: Path, ground: Ground, clearance_m: float | None = None) -> Array:
    """A QGroundControl plan, from above its home. Waypoints that follow the terrain are flown `clearance_m` over it."""
    lat, lon, heights = np.array(read_plan(path), float).T
    places = np.column_stack(ground.frame.to_local(lat, lon))
    if not ground.holds(places).any():
        raise InputError(f"No waypoint of {path} lies on the imagery. Give imagery of the plan's area.")
    following = np.isnan(heights)
    if following.any() and clearance_m is None:
        raise InputError(f"{path} follows the terrain. Say how far above it with --height.")
    if clearance_m is not None:
        if not following.any():
            raise InputError(f"{path} has its own heights. Leave out --height.")
        elevations = ground.terrain.elevation(places)
        heights[following] = (elevations - elevations[0] + clearance_m)[following]
    route = np.column_stack([places, heights])[heights != 0]  # whether to take off and land is the trajectory's choice
    if not len(route):
        raise InputError(f"{path} never leaves the ground. Give its waypoints a height.")
    return np.vstack([(*places[0], route[0, 2]), route])

"""A plan laid on a map: where it is blind, and how far the position drifts there."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.estimation.noise import NOISE
from geoloc_ros.flights.preflight.strength import BLIND, Outlook
from geoloc_ros.maps.plan import read_plan
from geoloc_ros.maps.scale import HEIGHT_RANGE_M

MAX_ROUTE_M = 1_000_000.0
_STEPS_PER_VIEW = 10
_ODOMETRY_SHARE = 0.01  # of the distance over level ground: `python -m benchmarks.check --drift` measures it


@dataclass(frozen=True)
class Route:
    """Points `step_m` apart along a plan: `places` (N, 2) as (north, east), `heights_m` above the ground."""

    step_m: float
    places: Array
    heights_m: Array
    strengths: Array

    @property
    def length_m(self) -> float:
        return self.step_m * len(self.places)

    def longest_blind(self) -> slice | None:
        changes = np.flatnonzero(np.diff(self.strengths < BLIND, prepend=False, append=False))
        stretches = [slice(*pair) for pair in changes.reshape(-1, 2).tolist()]
        return max(stretches, key=lambda stretch: stretch.stop - stretch.start, default=None)


def lay_route(path: Path, outlook: Outlook, clearance_m: float) -> Route:
    """Waypoints that follow the terrain are flown `clearance_m` over it."""
    area = outlook.area
    lat, lon, heights_m = np.array(read_plan(path), float).T
    corners = np.column_stack(area.frame.to_local(lat, lon))
    elsewhere = InputError(f"The route in {path} is not on this map. Give the map of the plan's area.")
    if not (np.abs(corners) < MAX_ROUTE_M).all():
        raise elsewhere
    along_m = np.append(0, np.hypot(*np.diff(corners, axis=0).T).cumsum())
    if along_m[-1] > MAX_ROUTE_M:
        raise InputError(f"{path} is past the limit of {MAX_ROUTE_M / 1000:,.0f} km. Split the plan.")
    if along_m[-1] == 0:
        raise InputError(f"{path} never leaves its home. Add the route in QGroundControl, and save it again.")

    count = math.ceil(along_m[-1] / outlook.view_m(max(clearance_m, outlook.lowest_m)) * _STEPS_PER_VIEW)
    at_m = (np.arange(count) + 0.5) * along_m[-1] / count
    places = np.column_stack([np.interp(at_m, along_m, axis) for axis in corners.T])
    if not (np.abs(places - area.grid.centre) < np.multiply(area.grid.shape, area.grid.gsd_m / 2)).all(1).any():
        raise elsewhere
    altitudes_m = np.interp(at_m, along_m, heights_m + area.terrain.elevation(corners[0]))
    above_m = np.nan_to_num(altitudes_m - area.terrain.elevation(places), nan=clearance_m)
    if above_m.max() > HEIGHT_RANGE_M[1]:
        raise InputError(f"{path} climbs past the limit of {HEIGHT_RANGE_M[1]:,.0f} m. Correct its heights.")
    strengths = np.array([outlook.at(*point) for point in zip(places, above_m, strict=True)])
    return Route(along_m[-1] / count, places, above_m, strengths)


def drift_m(blind_m: float, height_m: float, terrain_known: bool) -> float:
    """One standard deviation at the end of a straight, blind stretch.

    Optical flow takes its scale from the height, so ground that rises or falls unseen adds an error that grows faster.
    """
    relief = NOISE.relief_on_model_m2_per_m if terrain_known else NOISE.relief_m2_per_m
    return math.hypot(_ODOMETRY_SHARE * blind_m, math.sqrt(relief * blind_m**3 / 3) / height_m)

"""A flight as it is drawn at random."""

import math
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from geoloc_ros.sim.rehearsal import Rehearsal

FLIGHTS_PER_SEED = 1_000_000


@dataclass
class Plan:
    """What a seed decides before any imagery is read."""

    seed: int
    kind: str
    hostile: bool
    rng: np.random.Generator
    height_m: float = 100.0  # above take-off
    route_s: float = 150.0  # spent on the route, besides hovering, climbing and descending
    options: dict = field(default_factory=dict)  # those of `geoloc simulate`, by their fields' names
    straight_m: float = 0.0  # the route's first leg is this long, where the imagery allows
    centre_m: float = 0.0  # how far along that leg the scenery's squares lie
    leg_m: float = math.inf  # the longest of the other legs
    # (N, 2) waypoints in place of random legs. They end along the first axis, and the scenery's squares lie at (0, 0).
    course: np.ndarray | None = None
    imagery: tuple[str, ...] = ()  # the sources to choose from, if not all
    side_m: float = 0.0  # the imagery is at least this wide, where its source allows
    relief: Literal["flat", "rolling", "hilltop"] = "flat"
    drop_m: float = 0.0  # from the relief's highest ground to its lowest
    dem: bool = False  # the map knows the relief
    mapped: Literal["all", "half", "elsewhere"] = "all"  # half ends in the first leg's middle, or at a course's (0, 0)
    turned_twin: bool = False  # the ground under the first waypoint is under the second too, half a turn round
    map_height_m: float | None = None  # that the map is built for, if it is not the flight's
    start_off_m: float | None = None  # the operator gives a start, this far from where the aircraft is switched on
    gps: bool = False  # the receiver reaches the localiser
    imu: bool = True  # and so does the IMU

    @property
    def least_s(self) -> float:
        """It lasts no less than this, which is known without its route."""
        return self.route_s + self.options.get("hover_s", 0)

    def set(self, **options: object) -> None:
        self.options |= options

    def between(self, low: float, high: float) -> float:
        return float(self.rng.uniform(low, high))

    def scaled(self, low: float, high: float) -> float:
        """Each octave between them is as likely as another."""
        return float(np.exp(self.rng.uniform(np.log(low), np.log(high))))

    def chance(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def vector(self, low: float, high: float) -> tuple[float, float]:
        length, bearing = self.between(low, high), self.between(0, math.tau)
        return length * math.cos(bearing), length * math.sin(bearing)

    def rehearsal(self) -> Rehearsal:
        left, parts = dict(self.options), {}
        for name, default in vars(usual := Rehearsal()).items():
            model = type(default)
            parts[name] = model(**{key: left.pop(key) for key in model.model_fields if key in left})
        assert not left, left
        return replace(usual, **parts)

"""Results against the truth. Every accuracy figure in the project comes from here."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import Refusal
from geoloc_ros.flights.replay import Result
from geoloc_ros.geometry.geodesy import LatLon, offset_m
from geoloc_ros.navigation.messages import Position, Status

FALSE_SIGMAS = 5.0  # PX4's own gate
FALSE_M = 10.0
ELLIPSE_95 = -2 * math.log(0.05)  # the squared Mahalanobis distance that holds 95% in two dimensions


@dataclass(frozen=True, slots=True)
class Miss:
    """One position against its truth."""

    error_m: float
    false: bool  # more than 5 sigma and more than 10 m off
    in_ellipse: bool  # the 95% one


def miss(position: Position, truth: LatLon) -> Miss:
    offset = np.array(offset_m(position.lat, position.lon, *truth))
    error_m = math.hypot(*offset)
    inside = offset @ np.linalg.solve(position.covariance_ne, offset) <= ELLIPSE_95
    return Miss(error_m, error_m > max(FALSE_SIGMAS * position.sigma_m, FALSE_M), bool(inside))


@dataclass(frozen=True)
class Score:
    """Medians and shares of nothing are NaN."""

    statuses: Counter[Status]
    refusals: Counter[Refusal]
    misses: list[Miss | None]  # for each frame; None without both a position and a truth
    median_sigma_m: float
    median_ms: float

    @property
    def frames(self) -> int:
        return len(self.misses)

    @property
    def placed(self) -> int:
        return self.frames - self.statuses[Status.LOST]

    @property
    def errors_m(self) -> Array:
        """Of the frames that have both a position and a truth."""
        return np.array([miss.error_m for miss in self.misses if miss])

    @property
    def median_m(self) -> float:
        return _median(self.errors_m.tolist())

    @property
    def false_fixes(self) -> int:
        return sum(miss.false for miss in self.misses if miss)

    @property
    def coverage(self) -> float:
        """The share of 95% ellipses that hold the truth."""
        inside = [miss.in_ellipse for miss in self.misses if miss]
        return sum(inside) / len(inside) if inside else math.nan


def score(results: Iterable[Result], truth: Mapping[str, LatLon]) -> Score:
    results = list(results)
    estimates = [result.estimate for result in results]
    return Score(
        Counter(estimate.status for estimate in estimates),
        Counter(estimate.reason for estimate in estimates if estimate.reason),
        [
            miss(result.estimate.position, truth[result.name])
            if result.estimate.position and result.name in truth
            else None
            for result in results
        ],
        _median([estimate.position.sigma_m for estimate in estimates if estimate.position]),
        _median([result.ms for result in results]),
    )


def _median(values: list[float]) -> float:
    return float(np.median(values)) if values else math.nan

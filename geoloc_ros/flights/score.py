"""Results against the truth. Every accuracy figure in the project comes from here."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.autopilot.causes import Cause, Finding, Level
from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.replay import Result
from geoloc_ros.geometry.geodesy import LatLon, offset_m
from geoloc_ros.navigation.messages import Position, Status

FALSE_SIGMAS = 5.0  # PX4's own gate
FALSE_M = 10.0
OUTAGE_S = 1.0  # after this long with no fix, PX4 is dead reckoning
_START_UP_S = 5.0  # a first search that is over by then has met no trouble
_STAMP_S = 0.01  # by which a camera's period may vary
ELLIPSE_95 = -2 * math.log(0.05)  # the squared Mahalanobis distance that holds 95% in two dimensions


@dataclass(frozen=True, slots=True)
class Miss:
    """One position against its truth."""

    error_m: float
    false: bool  # more than 5 sigma and more than 10 m off
    in_ellipse: bool  # the 95% one


def bound_m(sigma_m: float | Array) -> Array:
    """The error past which a position is a false fix."""
    return np.asarray(np.maximum(FALSE_SIGMAS * sigma_m, FALSE_M))


def gaps_s(sent_s: Array, end_s: float) -> Array:
    """From each of these rising times to the next, and from the last to the end."""
    return np.diff(sent_s, append=end_s)


def miss(position: Position, truth: LatLon) -> Miss:
    offset = np.array(offset_m(position.lat, position.lon, *truth))
    error_m = math.hypot(*offset)
    inside = offset @ np.linalg.solve(position.covariance_ne, offset) <= ELLIPSE_95
    return Miss(error_m, bool(error_m > bound_m(position.sigma_m)), bool(inside))


@dataclass(frozen=True)
class Score:
    """Medians and shares of nothing are NaN."""

    statuses: Counter[Status]
    reasons: Counter[Finding]  # for not sending a frame's position, or else for not matching it
    leading: tuple[Finding, int] | None  # the commonest of them that calls for advice
    sent: Array  # for each frame, whether the autopilot would get it
    first_sent_s: float  # after the first frame; infinite if none is sent
    longest_gap_s: float  # between sent frames, or from the last to the flight's end
    outages: int  # of those gaps
    velocity_errors: Array  # m/s in three axes, of the sent frames that have a true velocity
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
    def false_sent(self) -> int:
        return sum(miss.false for miss, sent in zip(self.misses, self.sent, strict=True) if miss and sent)

    @property
    def coverage(self) -> float:
        """The share of 95% ellipses that hold the truth."""
        inside = [miss.in_ellipse for miss in self.misses if miss]
        return sum(inside) / len(inside) if inside else math.nan


def score(results: Iterable[Result], flight: Flight) -> Score:
    results, truth = list(results), flight.truth
    estimates = [result.estimate for result in results]
    # A clock that was reset, or a stamp out of order, adds no time.
    steps_s = np.diff(np.array([estimate.t_s for estimate in estimates]), prepend=math.inf)
    elapsed_s, sent = np.cumsum(np.fmax(steps_s, 0)), np.array([result.sent for result in results], bool)
    velocities = ((each.estimate.position, flight.true_velocities.get(each.name)) for each in results if each.sent)
    first_sent_s = float(elapsed_s[sent].min(initial=math.inf))
    gaps = gaps_s(elapsed_s[sent], elapsed_s.max(initial=0))
    reasons = [result.withheld or _unmatched(result) for result in results]
    telling = Counter(filter(None, reasons[int(sent.argmax()) if first_sent_s <= _START_UP_S else 0 :]))
    stills = not any(estimate.position and estimate.position.velocity_ned for estimate in estimates)
    if stills and len(telling) > 1:  # every one that is placed has this reason, which would hide why the rest are not
        del telling[Cause.NO_VELOCITY.found()]
    return Score(
        Counter(estimate.status for estimate in estimates),
        Counter(filter(None, reasons)),
        next(iter(telling.most_common(1)), None),
        sent,
        first_sent_s,
        float(gaps.max(initial=0)),
        int((gaps > OUTAGE_S + _STAMP_S).sum()),
        np.array([math.dist(at.velocity_ned, true) for at, true in velocities if true and at and at.velocity_ned]),
        [
            miss(result.estimate.position, truth[result.name])
            if result.estimate.position and result.name in truth
            else None
            for result in results
        ],
        _median([estimate.position.sigma_m for estimate in estimates if estimate.position]),
        _median([result.ms for result in results]),
    )


def _unmatched(result: Result) -> Finding | None:
    return Finding.of(result.estimate.reason, Level.ERROR) if result.estimate.reason else None


def _median(values: list[float]) -> float:
    return float(np.median(values)) if values else math.nan

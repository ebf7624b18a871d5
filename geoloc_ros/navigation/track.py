"""One hypothesis of where the aircraft is: an estimator, and the record that says how far to trust it."""

import copy
import math
from dataclasses import replace

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import matches
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.estimator import Estimator
from geoloc_ros.estimation.filter import Filter
from geoloc_ros.estimation.state import Innovation, State, worst_sigma
from geoloc_ros.estimation.step import Step
from geoloc_ros.estimation.surface import DOUBT_S, UnseenDrift
from geoloc_ros.geometry.attitude import wrap
from geoloc_ros.registration.pose import Match

_MATCH_GATE, _MATCH_DOUBT = 6.0**2, 3.0**2  # between the two, a match counts for less
_FAINT_GATE = 2.0**2
_GATED_ROWS = matches.SHIFT_ROWS, matches.RANGE_ROW, matches.YAW_ROW
FULL_SUPPORT = 15.0  # from old ground, so that it is forgotten
_TILT_MEMORY = 0.85  # of the record of tilts, for each view's worth of new ground
_TILT_DOUBT, _TILT_PROOF = 2.0, 8.0  # in variances: chance gives the first on average, and the second one time in 50
_WEIGHED_NOVELTY = 0.12  # less than this may be the matches' own jitter, which in a hover would add up
_LEAST_NOVELTY = 0.02  # so that a hover still follows the compass and the barometer as they drift
_QUARTER_TOLERANCE_RAD = math.radians(25)
MOUNT_VERDICT_MATCHES = 3
_SETBACKS = 2
_VOUCHED_S = 1.0  # for which a sure match stands: three attempts


class Track:
    def __init__(self, estimator: Estimator, lowest_m: float) -> None:
        """Below `lowest_m` the map is of no use."""
        self.estimator, self._lowest_m = estimator, lowest_m
        self.seen: Match | None = None  # the last match, even if it was made before the track was moved
        self.quarter_turns = 0  # matches in a row whose heading was a multiple of 90 degrees from the compass
        self._straight = 0  # matches whose heading was not
        self._tilt_sum, self._tilt_weight = np.zeros(2), 0.0
        self.warp_rad2 = 0.0  # the mean square of the tilt that recent ground seems to have
        self.tilt_doubt_rad = 0.0  # by which the images contradict the tilt, beyond chance
        self._begin()

    def _begin(self) -> None:
        self.support = 0.0  # on the scale of `registration.significance`, gathered over new ground
        self.latest = 0.0  # the significance of the last attempt, where that was measured
        self._weighed: Match | None = None
        self.first_ground, self._first_score = 1.0, 0.0  # the share still in view of the ground that it was found on
        self.spread_m = 0.0  # to a near place that it beat, over the same ground
        self.proven = False  # its support has been full, or it was given
        self.surprise = 0.0  # what its heading and height cost it when it was found
        self.links = 0  # matches joined by unbroken odometry
        self.misses = self.wins = self.losses = 0  # each counts attempts in a row
        self.mismatches = 0  # misses since the last clear match in which the map held most of the view
        self.match: Match | None = None
        self.matched_s = -math.inf
        self.compared_s = -math.inf  # when the map last held most of the view, whether or not it matched
        self._vouched_s = -math.inf
        self.suspect = False  # odometry broke, or has run too long, so the aircraft could be elsewhere
        self.heading_bias_rad: float | None = None

    @property
    def filter(self) -> Filter:
        return self.estimator.filter

    @property
    def state(self) -> State:
        return self.estimator.state

    @property
    def place(self) -> Array:
        return self.state.x[at.PLACE]

    @property
    def sigma_m(self) -> float:
        """Against the map, whose own error is not counted."""
        return self.state.sigma(at.PLACE)

    @property
    def mount_in_doubt(self) -> bool:
        """The images keep defying the IMU, and no match has shown that the camera is mounted as described."""
        return self.estimator.setbacks >= _SETBACKS and self._straight < MOUNT_VERDICT_MATCHES

    def copy(self) -> "Track":
        other = copy.copy(self)
        other.estimator = self.estimator.copy()
        return other

    def standing_at(self, place: Array, sigma_m: float) -> "Track":
        """A new track on the ground at a known place."""
        track = self.copy()
        track._begin()
        track.filter.put(place, sigma_m)
        track.proven = True
        return track

    def moved_to(self, match: Match, step: Step, significance: float, surprise: float) -> "Track":
        """A new track where `match` says, which keeps what this one has learned of the motion and the sensors."""
        track = self.copy()
        track._begin()
        track.filter.relocate(match, 1e6 if self.seen is None else math.dist(self.seen.anchor, match.anchor))
        track._take(match, step, 1.0, track.filter.of_match(match))
        track.filter.start_landmarks(step)
        track.vouch(step)
        track.latest, track.surprise, track.support = significance, surprise, significance - surprise
        track._weighed, track._first_score = match, significance
        return track

    def advance(self, step: Step, placed: bool = True) -> None:
        """One frame's time and measurements. If it is not `placed`, its place is only a hint."""
        if not (self.filter.inertial or step.landed or step.increments):
            if not placed:  # with neither inertia nor a map, flow has no scale, and would only mislead the search
                self.state.x[at.GROUND_VELOCITY], step = 0, replace(step, features=None)
                self.state.restart_landmarks()
            elif step.followed and (self.misses or step.stamp_s - self.matched_s > 2 * step.dt_s + 0.5):
                self.filter.doubt_ground(step.dt_s, self.mismatches)
        elif placed and self.filter.following and step.followed and step.stamp_s - self._vouched_s > _VOUCHED_S:
            self.filter.drift.grow(self.state, step.dt_s, step.stamp_s - self.compared_s < _VOUCHED_S)
        self.estimator.advance(step)
        if step.landed:
            self.vouch(step)
        height_m = self.state.above_ground_m
        self.spread_m *= math.exp(-self.filter.moved_m / (self.state.noise.slope_span_heights * height_m))
        if step.broken and not (self.filter.inertial or step.landed):
            self.links, self.suspect = 0, self.suspect or height_m >= self._lowest_m

    def accept(self, match: Match, step: Step, spare_nats: float = math.inf) -> bool:
        """Correct the track by a match, unless its place, height or heading is too far from what was expected.

        A match with little evidence to spare may surprise the track less.
        """
        innovation = self.filter.of_match(match)
        distance2 = max(self.state.distance2(innovation, rows) for rows in _GATED_ROWS)
        if distance2 > min(_MATCH_GATE, _FAINT_GATE + 2 * spare_nats):
            return False
        self._take(match, step, max(distance2 / _MATCH_DOUBT, 1.0) ** 2, innovation)
        return True

    def vouch(self, step: Step) -> None:
        """The ground in view is known to be still."""
        self._vouched_s, self.filter.drift = step.stamp_s, UnseenDrift()

    def unvouched(self, step: Step) -> bool:
        """Faint matches may bridge a short gap between sure ones. In a longer one, waves would give them too."""
        return self.filter.inertial and step.stamp_s - self._vouched_s > _VOUCHED_S + DOUBT_S

    def weigh(self, match: Match, chance: float) -> None:
        """Count a match toward the support: new ground helps if it scores above `chance`, and harms if it does not.

        A look-alike goes on scoring while it stays in view, so the ground that the track was found on raises the bar.
        """
        novelty, self.latest = _novelty(self._weighed, match), match.significance()
        novelty, self._weighed = (novelty, match) if novelty >= _WEIGHED_NOVELTY else (0.0, self._weighed)
        self.first_ground = max(self.first_ground - novelty, 0)
        bar = chance + self.first_ground * max(self._first_score - chance, 0)
        self.support = max(min(self.support + novelty * (self.latest - bar), FULL_SUPPORT), self.latest - self.surprise)
        self.proven |= self.support >= FULL_SUPPORT

    def _take(self, match: Match, step: Step, inflate: float, innovation: Innovation) -> None:
        state, novelty = self.state, _novelty(self.seen, match)
        tilt = state.carrier[:2, :2].T @ (innovation.residual[matches.TILT_ROWS] + state.x[at.SLOPE])
        tilt += state.x[at.MOUNT_TILT]
        # The same ground gives the same errors of scale and angle, so a view's worth of matches counts as about two.
        repeats = 1 / min(max(2 * novelty, _LEAST_NOVELTY), 1) if self.match else 1.0
        slides = 1 + (repeats - 1) * matches.sliding_share(match)
        widen = np.sqrt(np.array([slides, slides, repeats, repeats, repeats, repeats]) * inflate)
        self.estimator.correct(match, widen)
        if step.attitude.tilt_known and not state.own_tilt:
            self._watch_tilt(tilt, novelty, innovation)
        self.match, self.seen, self.matched_s = match, match, step.stamp_s
        self.links, self.misses, self.suspect = self.links + 1, 0, False
        self.mismatches = 0 if matches.is_clear(match) else max(self.mismatches - 1, 0)
        if step.compass_slip_rad is not None:
            self._watch_heading(wrap(state.x[at.YAW] + step.compass_slip_rad))

    def _watch_tilt(self, tilt: Array, novelty: float, innovation: Innovation) -> None:
        """Hills and buildings tilt each view their own way, but a bad mount tilts all of them the same way."""
        state, noise, rows = self.state, self.state.noise, matches.TILT_ROWS
        weight = novelty / (noise.slope_rad**2 + worst_sigma(innovation.covariance[rows, rows]) ** 2)
        seeming_rad = min(math.hypot(*state.x[at.SLOPE]), 2 * noise.slope_rad)
        self.warp_rad2 += (seeming_rad**2 - self.warp_rad2) * novelty
        kept = _TILT_MEMORY**novelty
        self._tilt_sum, self._tilt_weight = self._tilt_sum * kept + tilt * weight, self._tilt_weight * kept + weight
        if self._tilt_weight == 0:
            return
        mean = self._tilt_sum / self._tilt_weight
        error = mean - state.x[at.MOUNT_TILT]
        size2, chance2 = float(error @ error), 1 / self._tilt_weight
        self.tilt_doubt_rad = math.sqrt(max(size2 - _TILT_DOUBT * chance2, 0))
        # Once the mount is plainly not as described, the description stops holding the estimate back.
        if max(size2, mean @ mean) > _TILT_PROOF * chance2 + noise.mount_rad**2 and size2 > chance2:
            matches.correct_mount(state, self.filter.exposure, error, math.sqrt(chance2 / size2))

    def _watch_heading(self, bias_rad: float) -> None:
        """A mount that was once seen to be right stays right, whatever the compass does later."""
        quarters = round(bias_rad / (math.pi / 2))
        turned = quarters != 0 and abs(bias_rad - quarters * math.pi / 2) < _QUARTER_TOLERANCE_RAD
        self._straight += abs(bias_rad) < _QUARTER_TOLERANCE_RAD
        self.quarter_turns = self.quarter_turns + 1 if turned and self._straight < MOUNT_VERDICT_MATCHES else 0
        self.heading_bias_rad = bias_rad


def _novelty(before: Match | None, match: Match) -> float:
    """The share of a match's ground that an earlier one did not see."""
    if before is None:
        return 1.0
    grown = 1 - (before.range_m / match.range_m) ** 2
    return min(math.dist(before.anchor, match.anchor) / max(match.span_m, match.range_m) + max(grown, 0), 1.0)

"""One hypothesis of where the aircraft is: a filter, and the record that says how far to trust it."""

import copy
import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.attitude import wrap
from geoloc_ros.navigation import noise
from geoloc_ros.navigation.filter import (
    ACCELERATION,
    MOUNT,
    PLACE,
    SLOPE,
    TAKEOFF,
    VELOCITY,
    YAW,
    Filter,
    Innovation,
    worst_sigma,
)
from geoloc_ros.navigation.odometry import Step
from geoloc_ros.registration.pose import Match

_HEIGHT = slice(2, 3)
_MAX_STEP_S = 60.0  # after this, a longer gap leaves nothing more to forget
_FLOW_GATE = 5.0**2  # squared sigmas
_MATCH_GATE, _MATCH_DOUBT = 6.0**2, 3.0**2  # between the two, a match counts for less
_FAINT_GATE = 2.0**2
_GRAVITY_M_S2, _UNEXPLAINED_M_S2, _MAX_LEAN = 9.8, 6.0, 1.0
_DEAF_AFTER = 2  # flow measurements refused in a row
FULL_SUPPORT = 15.0  # from old ground, so that it is forgotten
_TILT_MEMORY = 0.85  # of the record of tilts, for each view's worth of new ground
_TILT_DOUBT, _TILT_PROOF = 2.0, 8.0  # in variances: chance gives the first on average, and the second one time in 50
_WEIGHED_NOVELTY = 0.12  # less than this may be the matches' own jitter, which in a hover would add up
_LEAST_NOVELTY = 0.02  # so that a hover still follows the compass and the barometer as they drift
_QUARTER_TOLERANCE_RAD = math.radians(25)
MOUNT_VERDICT_MATCHES = 3


class Track:
    def __init__(self, estimator: Filter, reach: float, lowest_m: float) -> None:
        """The view's middle is `reach` heights to one side, and below `lowest_m` the map is of no use."""
        self.filter, self._reach, self._lowest_m = estimator, reach, lowest_m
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
        self.match: Match | None = None
        self.matched_s = -math.inf
        self.suspect = False  # odometry broke, or has run too long, so the aircraft could be elsewhere
        self.heading_bias_rad: float | None = None
        self._has_landmark, self._refused = False, 0

    @property
    def place(self) -> Array:
        return self.filter.x[PLACE]

    @property
    def sigma_m(self) -> float:
        """Against the map, whose own error is not counted."""
        return worst_sigma(self.filter.p[PLACE, PLACE])

    def copy(self) -> "Track":
        other = copy.copy(self)
        other.filter = self.filter.copy()
        return other

    def standing_at(self, place: Array, sigma_m: float) -> "Track":
        """A new track on the ground at a known place."""
        track = self.copy()
        track._begin()
        estimator = track.filter
        estimator.forget(PLACE, sigma_m, place)
        lens_m = float(estimator.terrain.elevation(place)) + noise.LENS_HEIGHT_M
        estimator.forget(TAKEOFF, noise.BAROMETER_M, estimator.x[TAKEOFF] + lens_m - estimator.altitude_m)
        track.stop()
        track.proven = True
        return track

    def moved_to(self, match: Match, step: Step, significance: float, surprise: float) -> "Track":
        """A new track where `match` says, which keeps what this one has learned of the sensors."""
        track = self.copy()
        track._begin()
        away_m = 1e6 if self.seen is None else math.dist(self.seen.anchor, match.anchor)
        track.filter.predict(0.0, step.attitude, 0.0, away_m)
        track.filter.relocate(match)
        track._take(match, step, 1.0, track.filter.of_match(match))
        track._mark(step)
        track.latest, track.surprise, track.support = significance, surprise, significance - surprise
        track._weighed, track._first_score = match, significance
        return track

    def stop(self, speed_sigma: float = 0.02) -> None:
        self.filter.forget(VELOCITY, speed_sigma, 0.0)
        self.filter.forget(ACCELERATION, noise.ACCELERATION_M_S2, 0.0)

    def advance(self, step: Step, flow: bool = True) -> None:
        """One frame's time, barometer and flow."""
        estimator, dt_s = self.filter, min(step.dt_s, _MAX_STEP_S)
        height_m = estimator.above_ground_m
        moved_m = math.hypot(*estimator.x[3:5].tolist()) * dt_s + abs(step.turned_rad) * self._reach * height_m
        estimator.predict(min(dt_s, 0.1) if step.landed else dt_s, step.attitude, step.yaw_variance, moved_m)
        self.spread_m *= math.exp(-moved_m / (noise.SLOPE_SPAN_HEIGHTS * height_m))
        if step.height_m is not None:
            estimator.observe(_HEIGHT, -step.height_m, noise.BAROMETER_M)
        if step.landed:
            self.stop()
            self._has_landmark = False
        elif flow:
            self._follow(step, can_match=height_m >= self._lowest_m)

    def _follow(self, step: Step, can_match: bool) -> None:
        if step.broken:
            self.links, self.suspect = 0, self.suspect or can_match
        # Flow that defies inertia is following something else, such as a cloud. Only the map can say when that ends.
        if self._refused >= _DEAF_AFTER and can_match:
            self._has_landmark, self.suspect = False, True
            return
        if step.ray is not None and self._has_landmark:
            innovation = self.filter.of_flow(step.ray, step.ray_sigma_rad)
            self.filter.follow(innovation)
            if self.filter.distance2(innovation) < _FLOW_GATE:
                self.filter.update(innovation, biases=False)
                self._refused = 0
                self.suspect |= can_match and self._defies_inertia()
            else:
                self._has_landmark, self._refused = False, self._refused + 1
        if step.new_ray is not None or not self._has_landmark:
            self._mark(step)

    def _defies_inertia(self) -> bool:
        """A cloud is nearer than the ground, so flow passing onto it shows an acceleration that no tilt explains."""
        north, east, down = self.filter.carrier[:, 2].tolist()
        explained = _GRAVITY_M_S2 * min(math.hypot(north, east) / max(down, 0.1), _MAX_LEAN)
        return math.hypot(*self.filter.x[ACCELERATION][:2].tolist()) > _UNEXPLAINED_M_S2 + explained

    def _mark(self, step: Step) -> None:
        ray = step.ray if step.new_ray is None else step.new_ray
        if ray is not None:
            self.filter.mark(ray)
            self._has_landmark = True

    def accept(self, match: Match, step: Step, spare_nats: float = math.inf) -> bool:
        """Correct the track by a match, unless its place, height or heading is too far from what was expected.

        A match with little evidence to spare may surprise the track less.
        """
        innovation = self.filter.of_match(match)
        distance2 = max(self.filter.distance2(innovation, rows) for rows in (slice(0, 2), slice(2, 3), slice(5, 6)))
        if distance2 > min(_MATCH_GATE, _FAINT_GATE + 2 * spare_nats):
            return False
        self._take(match, step, max(distance2 / _MATCH_DOUBT, 1.0) ** 2, innovation)
        return True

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
        estimator, novelty = self.filter, _novelty(self.seen, match)
        tilt = estimator.carrier[:2, :2].T @ (innovation.residual[3:5] + estimator.x[SLOPE]) + estimator.x[MOUNT]
        # The same ground gives the same errors of scale and angle, so a view's worth of matches counts as about two.
        repeats = 1 / min(max(2 * novelty, _LEAST_NOVELTY), 1) if self.match else 1.0
        slides = 1 + (repeats - 1) * noise.sliding_share(match)
        estimator.update(innovation, np.sqrt(np.array([slides, slides, repeats, repeats, repeats, repeats]) * inflate))
        if step.attitude.tilt_known:
            self._watch_tilt(tilt, novelty, innovation)
        self.match, self.seen, self.matched_s = match, match, step.t_s
        self.links, self.misses, self.suspect, self._refused = self.links + 1, 0, False, 0
        if step.compass_slip_rad is not None:
            self._watch_heading(wrap(estimator.x[YAW] + step.compass_slip_rad))

    def _watch_tilt(self, tilt: Array, novelty: float, innovation: Innovation) -> None:
        """Hills and buildings tilt each view their own way, but a bad mount tilts all of them the same way."""
        estimator = self.filter
        weight = novelty / (noise.SLOPE_RAD**2 + worst_sigma(innovation.covariance[3:5, 3:5]) ** 2)
        seeming_rad = min(math.hypot(*estimator.x[SLOPE]), 2 * noise.SLOPE_RAD)
        self.warp_rad2 += (seeming_rad**2 - self.warp_rad2) * novelty
        kept = _TILT_MEMORY**novelty
        self._tilt_sum, self._tilt_weight = self._tilt_sum * kept + tilt * weight, self._tilt_weight * kept + weight
        if self._tilt_weight == 0:
            return
        mean = self._tilt_sum / self._tilt_weight
        error = mean - estimator.x[MOUNT]
        size2, chance2 = float(error @ error), 1 / self._tilt_weight
        self.tilt_doubt_rad = math.sqrt(max(size2 - _TILT_DOUBT * chance2, 0))
        # Once the mount is plainly not as described, the description stops holding the estimate back.
        if max(size2, mean @ mean) > _TILT_PROOF * chance2 + noise.MOUNT_RAD**2 and size2 > chance2:
            estimator.correct_mount(error, math.sqrt(chance2 / size2), innovation)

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

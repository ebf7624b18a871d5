"""Matching a frame near where a track expects it."""

import math

from geoloc_ros.arrays import Array
from geoloc_ros.errors import Refusal
from geoloc_ros.estimation import matches
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.health import is_blurred
from geoloc_ros.estimation.step import Step
from geoloc_ros.geometry.rectify import Picture, area, footprint
from geoloc_ros.navigation.integrity import REPORTED, Tracks
from geoloc_ros.navigation.track import Track
from geoloc_ros.registration.patches import RADIUS
from geoloc_ros.registration.pose import Match
from geoloc_ros.registration.search import FINE_CELLS, SEARCH_CELLS, TRACK_CELLS, Matcher
from geoloc_ros.registration.significance import PER_NAT
from geoloc_ros.registration.view import FeatureMap, cell_grid

_CLEAR_EVIDENCE = 12.0  # nats, above which the quick level is enough
_FAINT_SIGNIFICANCE = 4.5  # enough where a track expects it; unrelated ground gives about 2
_SURE_SIGNIFICANCE = 6.5  # waves against the map's own waves reach 6.3
_PER_DOUBLING, _AFTER_BREAK = 1.3, 2.0  # the wider a track's doubt, the more look-alikes lie within it
_ADRIFT_M_S = 0.7  # the ground's velocity with its sigma, beyond which the view may be of fog or water
_MAPPED_SHARE = 0.7  # of a view
_MIN_TILT_SIGMA_RAD = math.radians(2)


class Follower:
    def __init__(self, features: FeatureMap, matcher: Matcher, middle_ray: Array) -> None:
        self._area, self._matcher, self._middle_ray = features, matcher, middle_ray

    def attempt(self, track: Track, picture: Picture, step: Step, tracks: Tracks) -> Match | Refusal:
        """Match, and correct the track if the match is good. With rivals about, it is measured for comparison."""
        support, proven = track.support, track.proven
        thorough = bool(tracks.rivals) or track.suspect or track.unvouched(step) or _adrift(track)
        outcome = self._attempt(track, picture, step, thorough, tracks.chance)
        if isinstance(outcome, Refusal):
            track.misses, track.latest, track.proven = track.misses + 1, 0.0, proven
            # What is refused cannot help. Nor can it harm, if the IMU says that it may be water or fog.
            track.support = support if track.filter.inertial and _adrift(track) else min(track.support, support)
        return outcome

    def _attempt(self, track: Track, picture: Picture, step: Step, thorough: bool, chance: float) -> Match | Refusal:
        state, exposure = track.state, track.filter.exposure
        guess = matches.expected_pose(state, exposure, self._middle_ray)
        coarse, quick, fine = (
            self._matcher.level(picture, guess.ned_from_body, state.above_ground_m, cells)
            for cells in (SEARCH_CELLS, TRACK_CELLS, FINE_CELLS)
        )
        sigma_cells = matches.ground_sigma_m(state, exposure, self._middle_ray) / cell_grid(self._area, quick).gsd_m
        unsure, spare = 3 * sigma_cells > RADIUS - 1, math.inf
        tilts = at.TILT if state.own_tilt else at.DRIFT, at.MOUNT_TILT, at.SLOPE
        tilt_sigma = math.hypot(_MIN_TILT_SIGMA_RAD, *map(state.sigma, tilts))
        match = self._matcher.refine(picture, guess, [coarse, quick] if unsure else [quick], tilt_sigma)
        view_m2 = area(footprint(picture.camera, guess.ned_from_body)) * state.above_ground_m**2
        if match is not None and match.span_m**2 > _MAPPED_SHARE * view_m2:
            track.mismatches, track.compared_s = track.mismatches + 1, step.stamp_s  # until the match is accepted
        if match is not None and (thorough or unsure or match.evidence < _CLEAR_EVIDENCE):
            start = match.pose if unsure or match.evidence >= _CLEAR_EVIDENCE / 2 else guess
            match = self._matcher.refine(picture, start, [fine], tilt_sigma)
            if match is not None:
                track.weigh(match, chance)
                broken = track.suspect or _adrift(track) or track.unvouched(step)
                doubt = _PER_DOUBLING * math.log2(max(sigma_cells, 1)) + _AFTER_BREAK * broken
                spare = track.latest - min(_FAINT_SIGNIFICANCE + doubt, REPORTED)
                if spare < 0:
                    return Refusal.BLURRED_FRAME if is_blurred(picture) else Refusal.NO_MATCH
        if match is None:
            return Refusal.OFF_MAP
        if track.suspect and chance >= REPORTED:  # it may have slipped onto a look-alike
            return Refusal.AMBIGUOUS
        if not track.accept(match, step, spare / PER_NAT):
            return Refusal.DISAGREES
        if math.isinf(spare) or track.latest >= _SURE_SIGNIFICANCE:
            track.vouch(step)
        return match


def _adrift(track: Track) -> bool:
    state = track.state
    return not track.filter.following or math.hypot(state.sigma(at.CURRENT), *state.x[at.CURRENT]) > _ADRIFT_M_S

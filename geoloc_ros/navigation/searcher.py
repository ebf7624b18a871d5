"""When to search the map and how widely, and bringing a search's late answer up to the present."""

import itertools
import math
from dataclasses import dataclass, field

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.step import Step
from geoloc_ros.geometry.rectify import Picture
from geoloc_ros.navigation.acquisition import (
    FURTHER,
    HEIGHTS,
    NEAR,
    ROUND,
    SECOND_OPINION,
    Acquisition,
    Expected,
    Sweep,
    Work,
)
from geoloc_ros.navigation.integrity import PLAUSIBLE, REPORTED, Tracks
from geoloc_ros.navigation.track import FULL_SUPPORT, Track

_OPINION_S = 2.0  # between second opinions while a track matches
_COASTING_S = 1.0  # between searches while it does not
_COST_PER_S = 400.0
# For one frame of video, so that the next is not kept waiting: this much, or half of a slower camera's period.
_LIVE_COST = 20.0
_MAX_STEPS = 300  # that a search may lag by
_HEADING_KNOWN_RAD = math.radians(15)


@dataclass
class _Search:
    work: Work
    step: Step
    belief: Track  # as it was at that step
    since: list[Step] = field(default_factory=list)


class Searcher:
    def __init__(self, acquisition: Acquisition, live: bool) -> None:
        self._acquisition, self._live = acquisition, live
        self._search: _Search | None = None
        self._wider = itertools.cycle((ROUND[0], HEIGHTS, FURTHER[0], *ROUND[1:]))
        self._period_s, self._stamp_s = 0.0, -math.inf
        self._began_s, self._credit, self._near_next = -math.inf, 0.0, True

    def step(self, step: Step, picture: Picture | None, tracks: Tracks, hint: Array | None) -> bool:
        """Do this frame's share of the work, and say whether a search ended. Without a picture, none is begun."""
        if self._search:
            self._search.since.append(step)
            if step.broken or len(self._search.since) > _MAX_STEPS:
                self._search = None
        alone = step.alone and not self._live
        allowance = math.inf if alone else min(_COST_PER_S * step.dt_s, self._frame_cost(step))
        self._credit = min(self._credit, 0) + allowance
        self._stamp_s = step.stamp_s
        tried: list[Sweep] = []
        ended = False
        while self._credit > 0:
            if self._search is None:
                sweep = None if picture is None else self._choose(step, tracks, tried, alone)
                if picture is None or sweep is None:
                    break
                tried.append(sweep)
                self._begin(step, picture, tracks, hint, sweep)
            ended |= self._work(tracks)
        return ended

    def _frame_cost(self, step: Step) -> float:
        """The camera's period is the shortest step seen, as a longer one may be our own dropped frames."""
        if not step.alone:
            self._period_s = min(self._period_s or math.inf, step.stamp_s - self._stamp_s)
        return max(_LIVE_COST, _COST_PER_S * self._period_s / 2) if self._live else math.inf

    def _choose(self, step: Step, tracks: Tracks, tried: list[Sweep], alone: bool) -> Sweep | None:
        # No later frame checks a still, so a weak place must outlast the wider sweeps, which may hold the true one.
        leader, enough = tracks.leader, FULL_SUPPORT if alone else REPORTED
        if leader and not leader.suspect:
            if step.stamp_s - self._began_s < (_COASTING_S if leader.misses else _OPINION_S) - 1e-3:
                return None
            if not leader.misses:
                return SECOND_OPINION
        elif any(r.support >= enough if tried else tracks.clear(r) and not r.misses for r in tracks.rivals):
            if tried or step.stamp_s - self._began_s < _COASTING_S:
                return None
            return NEAR
        blind = not _heading_known(step, tracks.belief)
        if alone:
            sweeps = ROUND if blind else (NEAR, *FURTHER, HEIGHTS, *ROUND)
            return next((sweep for sweep in sweeps if sweep not in tried), None)
        self._near_next = not self._near_next
        if not self._near_next and not blind and NEAR not in tried:
            return NEAR
        sweep = next(self._wider)
        return None if sweep in tried else sweep

    def _begin(self, step: Step, picture: Picture, tracks: Tracks, hint: Array | None, sweep: Sweep) -> None:
        belief = tracks.belief.copy()
        state, exposure = belief.state, belief.filter.exposure
        height_m, barometer_m = state.above_ground_m, -float(state.x[at.DOWN])
        if not tracks.leader:  # ground that rose toward the last place may not have risen here
            height_m = max(height_m, barometer_m / 2)
            if (
                belief.seen is None
                and not state.terrain.known
                and abs(height_m - barometer_m) < 2 * state.above_ground_sigma_m
            ):
                height_m = barometer_m  # inertia has not shown that the ground is any higher or lower than at take-off
        hint = belief.place.copy() if tracks.leader or belief.seen else hint
        expected = Expected(
            exposure.ned_from_camera, height_m, hint, _heading_known(step, belief), sweep is SECOND_OPINION
        )
        self._search = _Search(self._acquisition.search(picture, expected, sweep), step, belief)
        self._began_s = step.stamp_s

    def _work(self, tracks: Tracks) -> bool:
        """One piece of the search. At its end, each finding starts a track at its own stamp, which then catches up."""
        search = self._search
        assert search is not None
        try:
            self._credit -= next(search.work)
        except StopIteration as end:
            newcomers = [
                search.belief.moved_to(found.match, search.step, found.significance, found.surprise)
                for found in end.value
            ]
            for track, step in itertools.product((new for new in newcomers if new.support >= PLAUSIBLE), search.since):
                track.advance(step)
            tracks.admit(newcomers)
            self._search = None
        return self._search is None


def _heading_known(step: Step, belief: Track) -> bool:
    learned = (
        belief.seen is not None and belief.state.sigma(belief.state.attitude_errors.stop - 1) <= _HEADING_KNOWN_RAD
    )
    return learned or step.compass_slip_rad is not None

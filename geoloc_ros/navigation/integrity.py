"""Which track to believe, if any.

Levels are on the scale of `registration.significance`. They were chosen on the best places that views find on maps
which do not hold them; `python -m benchmarks.stills` prints how near those come. No level alone is safe, since fields
and estates resemble each other more than woods do. So a place must also stand clear of `Tracks.chance`.
"""

import itertools
import math
from dataclasses import dataclass

from geoloc_ros.estimation.step import Step
from geoloc_ros.navigation.track import Track
from geoloc_ros.registration.pose import Match

PLAUSIBLE = 6.0  # worth following
REPORTED = 8.4  # a position, with no velocity
CONFIRMED = 11.5  # with `_LINKS` matches joined by odometry: fit to fly on
_LINKS = 3
_LEAD = 2.6  # by which a place must beat the next
_TWIN_RATIO = 0.75  # a second place that scores this share of the first is the same ground to look at
_LEAST_CHANCE = 5.5
_PLAIN_SURPRISE = 0.5  # of a heading and a height that a narrow search would have found
_MOST_CHANCE = 14.0  # that is remembered: twins that score more are there to be compared as rivals
_CHANCE_MEMORY_S = 45.0
_BEYOND_DOUBT = 1.8  # times the next best
_SLACK = 0.5  # for the track that is being reported, so that it does not flicker
_PATIENCE = 3  # attempts in a row
_MAX_RIVALS = 4
_SAME_PLACE_HEIGHTS, _LAYERS_HEIGHTS = 0.06, 0.5


@dataclass(frozen=True)
class Finding:
    """A search's match. `surprise` is what its heading and height, being unexpected, take off its significance."""

    match: Match
    significance: float
    surprise: float

    @property
    def support(self) -> float:
        return self.significance - self.surprise


def rivalled(support: float, other: float) -> bool:
    """Whether a place that scores `other` leaves one that scores `support` in doubt."""
    return other > min(support - _LEAD, support * _TWIN_RATIO)


class Tracks:
    """The confirmed `leader`, if there is one, and its `rivals`. `belief` holds what is known of the sensors."""

    def __init__(self, belief: Track) -> None:
        self.belief = belief
        self.leader: Track | None = None
        self.rivals: list[Track] = []
        self.chance = _LEAST_CHANCE  # the most that a second-best place has lately scored on the same frame
        self._alone = True  # the frame is a still, with no neighbours to wait for

    @property
    def all(self) -> list[Track]:
        return [self.leader, *self.rivals] if self.leader else self.rivals

    def lead_with(self, track: Track) -> None:
        self.leader = self.belief = track
        self.rivals = []

    def drop(self, track: Track) -> None:
        if track is self.leader:
            self.leader = None
        else:
            self.rivals.remove(track)

    def advance(self, step: Step) -> None:
        kept = 0 if step.alone else math.exp(-step.dt_s / _CHANCE_MEMORY_S)
        self.chance = _LEAST_CHANCE + (min(self.chance, _MOST_CHANCE) - _LEAST_CHANCE) * kept
        self._alone = step.alone
        for track in self.all:
            track.advance(step)
        if self.belief not in self.all:
            self.belief.advance(step, placed=False)
        if step.broken and not self.belief.filter.inertial:
            self.rivals = []

    def admit(self, newcomers: list[Track]) -> None:
        """Tracks from one search, best first, brought up to the present."""
        self._note_runner_up(newcomers)
        for track in newcomers:
            known = next((other for other in self.all if _same_place(other, track)), None)
            followed = known is not None and known.misses == 0 and (known is self.leader or known.links > 1)
            if known is not None and (followed or known.matched_s >= track.matched_s) and not known.suspect:
                known.support, known.surprise = max(known.support, track.support), min(known.surprise, track.surprise)
            elif track.support >= (REPORTED - 1 if self.leader and not self.leader.suspect else PLAUSIBLE):
                self.rivals = [other for other in self.rivals if other is not known] + [track]
        self.rivals = sorted(self.rivals, key=lambda track: -track.support)[:_MAX_RIVALS]
        self._note_spread()

    def judge(self) -> None:
        """After every track has had an attempt at the same frame: drop the failed, and promote a clear winner."""
        leader, ranked = self.leader, self.all
        # Two tracks that have slid onto one place are one track.
        self.rivals = [
            rival
            for rival in self.rivals
            if not any(_same_place(other, rival) and not other.misses for other in ranked[: ranked.index(rival)])
        ]
        if self.rivals:
            self._note_runner_up(self.all)
        for rival in self.rivals if leader else ():
            assert leader is not None
            ahead = rival.misses == 0 and not rivalled(rival.latest, leader.latest)
            rival.wins, rival.losses = (rival.wins + 1, 0) if ahead else (0, rival.losses + 1)
        self.rivals = [
            rival
            for rival in self.rivals
            if max(rival.misses, rival.losses) < _PATIENCE and rival.support >= _LEAST_CHANCE - 1
        ]
        if leader and leader.misses and not leader.proven and leader.support < PLAUSIBLE:
            self.leader = leader = None  # a look-alike ends like this, so it is not coasted on
        best = self._best_rival()
        if best and best.support >= CONFIRMED and best.links >= _LINKS and (not leader or best.wins >= _PATIENCE - 1):
            self.lead_with(best)

    def clear(self, track: Track) -> bool:
        """Whether a rival stands clear of chance and of the other rivals.

        In video the search goes on for as long as it fails, and in the end it is lucky. So a place that it found at an
        odd heading or height must score more, and one among look-alikes must also hold on new ground.
        """
        next_best = max([self.chance, *(other.support for other in self.rivals if other is not track)])
        support, reported = track.support, track is self.belief
        if not (self._alone or reported):
            odd = track.surprise > _PLAIN_SURPRISE and support < CONFIRMED
            untested = track.first_ground or track.latest < next_best
            if odd or (next_best >= REPORTED - 1 and untested and support < _BEYOND_DOUBT * next_best):
                return False
        return support >= REPORTED - _SLACK * reported and not rivalled(support, next_best)

    def trusted(self, agreement_m: float) -> Track | None:
        """The track to report. A rival that is winning silences the leader, unless it is within `agreement_m`."""
        leader = self.leader
        if leader and not leader.suspect:
            best = self._best_rival()
            winning = best and not best.losses and (best.wins or leader.misses)
            return None if best and winning and math.dist(best.place, leader.place) > agreement_m else leader
        best = next(filter(self.clear, self.rivals), None)
        self.belief = best or self.belief
        return best

    def _best_rival(self) -> Track | None:
        return next((rival for rival in self.rivals if not rival.misses and self.clear(rival)), None)

    def _note_spread(self) -> None:
        """Two good matches close together are one view in two layers: ground, and leaning roofs or moved cranes."""
        for track, other in itertools.permutations(self.rivals, 2):
            apart_m, good = math.dist(track.place, other.place), max(REPORTED, track.support / _BEYOND_DOUBT)
            if other.support >= good and apart_m < _LAYERS_HEIGHTS * track.state.above_ground_m:
                track.spread_m = max(track.spread_m, apart_m)

    def _note_runner_up(self, tracks: list[Track]) -> None:
        """Of two places, at least one is wrong. A twin counts in full only until it is measured again."""
        if len(tracks) > 1:
            runner_up = sorted(track.latest - track.surprise for track in tracks)[-2]
            self.chance = max(min(self.chance, CONFIRMED), runner_up)


def _same_place(one: Track, other: Track) -> bool:
    """A track that has not been tried since it was found may have drifted by its own sigma, too."""
    doubt_m = max(0 if one.misses else one.sigma_m, other.sigma_m)
    return math.dist(one.place, other.place) < _SAME_PLACE_HEIGHTS * other.state.above_ground_m + doubt_m

"""Which track to believe, if any.

Levels are on the scale of `registration.significance`. They were chosen on the best places that views find on maps
which do not hold them; `python -m benchmarks.stills` prints how near those come.
"""

import math
from dataclasses import dataclass

from geoloc_ros.navigation.odometry import Step
from geoloc_ros.navigation.track import Track
from geoloc_ros.registration.pose import Match

PLAUSIBLE = 5.8  # worth following
REPORTED = 8.0  # a position, with no velocity
CONFIRMED = 9.2  # with `_LINKS` matches joined by odometry: fit to fly on
_LINKS = 3
_LEAD = 1.5  # by which a place must beat the next
_TWIN_RATIO = 0.75  # a second place that scores this share of the first is the same ground to look at
_PATIENCE = 3  # attempts in a row
_MAX_RIVALS = 4
_SAME_PLACE_HEIGHTS = 0.06


@dataclass(frozen=True)
class Finding:
    """A search's match. `support` is its significance, less what the search's width makes of luck."""

    match: Match
    support: float


def rivalled(support: float, other: float) -> bool:
    """Whether a place that scores `other` leaves one that scores `support` in doubt."""
    return other > min(support - _LEAD, max(support * _TWIN_RATIO, REPORTED - _LEAD))


class Tracks:
    """The confirmed `leader`, if there is one, and its `rivals`. `belief` holds what is known of the sensors."""

    def __init__(self, belief: Track) -> None:
        self.belief = belief
        self.leader: Track | None = None
        self.rivals: list[Track] = []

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
        for track in self.all:
            track.advance(step)
        if self.belief not in self.all:
            self.belief.filter.x[3:5] = 0  # its place is only a hint now, and must not run away
            self.belief.advance(step, flow=False)
        if step.broken:
            self.rivals = []

    def admit(self, newcomers: list[Track]) -> None:
        """Tracks from one search, best first, brought up to the present."""
        supports = [track.support for track in newcomers]
        for index, track in enumerate(newcomers):
            others = max(supports[:index] + supports[index + 1 :], default=0.0)
            track.twin = others >= REPORTED - _LEAD and rivalled(track.support, others)
            known = next((other for other in self.all if _same_place(other, track)), None)
            if known is not None and (known.misses == 0 or known.matched_s >= track.matched_s) and not known.suspect:
                known.twin, known.support = track.twin, max(known.support, track.support)
            elif track.support >= (REPORTED - 1 if self.leader and not self.leader.suspect else PLAUSIBLE):
                self.rivals = [other for other in self.rivals if other is not known] + [track]
        self.rivals = sorted(self.rivals, key=lambda track: -track.support)[:_MAX_RIVALS]

    def judge(self) -> None:
        """After every track has had an attempt at the same frame: drop the failed, and promote a clear winner."""
        leader = self.leader
        for rival in self.rivals if leader else ():
            assert leader is not None
            ahead = rival.misses == 0 and not rivalled(rival.latest, leader.latest)
            rival.wins, rival.losses = (rival.wins + 1, 0) if ahead else (0, rival.losses + 1)
            leader.twin |= not ahead and rival.latest >= REPORTED and rivalled(leader.latest, rival.latest)
        self.rivals = [
            rival
            for rival in self.rivals
            if max(rival.misses, rival.losses) < _PATIENCE and rival.support >= PLAUSIBLE - _LEAD
        ]
        best = self._best_rival()
        if best and best.support >= CONFIRMED and best.links >= _LINKS and (not leader or best.wins >= _PATIENCE - 1):
            self.lead_with(best)

    def _best_rival(self) -> Track | None:
        """The one that stands clear of chance and of the others."""
        best, *others = sorted(self.rivals, key=lambda track: -track.support) or [None]
        if best is None or best.twin or best.misses or best.support < REPORTED:
            return None
        return None if any(rivalled(best.support, other.support) for other in others if other) else best

    def trusted(self, agreement_m: float) -> Track | None:
        """The track to report. A rival that is winning silences the leader, unless it is within `agreement_m`."""
        leader = self.leader
        if leader and not leader.suspect:
            challengers = (r for r in self.rivals if r.support >= REPORTED and not r.misses and not r.losses)
            contested = any(
                (rival.wins or leader.misses) and math.dist(rival.place, leader.place) > agreement_m
                for rival in challengers
            )
            return None if contested else leader
        best = self._best_rival()
        self.belief = best or self.belief
        return best


def _same_place(one: Track, other: Track) -> bool:
    return math.dist(one.place, other.place) < _SAME_PLACE_HEIGHTS * other.filter.above_ground_m + other.sigma_m

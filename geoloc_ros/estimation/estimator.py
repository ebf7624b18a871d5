"""The filter, kept from following ground that moves.

By the time that features are seen to defy the IMU, they have already done harm. So the estimator goes back a few
seconds, and comes forward again without them. A copy of the filter then tries them out, until they lie still.
"""

import copy
import math
from dataclasses import dataclass

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.filter import Filter
from geoloc_ros.estimation.state import Innovation, State
from geoloc_ros.estimation.step import Step
from geoloc_ros.estimation.surface import current_in_doubt
from geoloc_ros.registration.pose import Match

_CHECKPOINTS, _CHECKPOINT_S = 10, 1.0
_UNDONE = 4  # checkpoints, at least
_STRAINED = 1.3  # a little more than chance gives
_UNSEEN_S = 2.0  # after this long with no features, the next ones may lie on anything
_TRIAL_S = 1.2
_STILL_SIGMAS = 2.5
_KNOWN_M_S, _KNOWN_SPEED = 0.8, 0.06  # how well a trial must know the ground's velocity; the second is a share of ours
_RIGID = 3.0  # times the features' noise on still ground. Waves and cloud change shape as they move.
_LEAST_NOISE_PX = 0.06
# The drift that the map must rule out. A cloud at a third of the height adds half of our speed.
_VETTED_M_S, _VETTED_HEIGHTS_S = 4.0, 0.03
_SLIPPED_MATCHES = 8  # ground that matches the map so often is hardly moving, so the camera's clock may have slipped


@dataclass(frozen=True)
class _Checkpoint:
    filter: Filter
    since: tuple[Step | tuple[Match, Array], ...] = ()


class Estimator:
    def __init__(self, first: Filter, setbacks: int = 0) -> None:
        self.filter = first
        self._checkpoints: tuple[_Checkpoint, ...] = ()
        self._trial: Filter | None = None
        self._trial_s = self._unseen_s = 0.0
        self._unfollowed_matches = 0
        self.setbacks = setbacks  # times that the features have defied the IMU
        self.vetted = False  # it has stood on the ground, or the map has shown that the features give its velocity
        self.unsound = False  # it began in the air, on features that have since been found to move

    @property
    def state(self) -> State:
        return self.filter.state

    def copy(self) -> "Estimator":
        """For another hypothesis, which has no past to go back to."""
        twin = copy.copy(self)
        twin.filter, twin._checkpoints, twin._trial = self.filter.copy(), (), None
        return twin

    def advance(self, step: Step) -> None:
        if (
            self.filter.inertial
            and self._unseen_s > _UNSEEN_S
            and self.filter.following
            and self.state.sigma(at.GROUND_VELOCITY) < self.state.noise.climb_m_s
        ):
            self.filter.stop_following()
        self._unseen_s = 0 if step.features or step.landed else self._unseen_s + step.dt_s
        self.vetted |= step.landed
        self.filter.advance(step)
        self._remember(step)
        if self.filter.misled:
            self._go_back()
        if self.filter.following:
            self._trial = None
        else:
            self._try(step)

    def correct(self, match: Match, widen: Array) -> None:
        self._unfollowed_matches = 0 if self.filter.following else self._unfollowed_matches + 1
        if self._unfollowed_matches == _SLIPPED_MATCHES:
            self.filter.calibration.doubt_delay(self.state)
        followed = self.filter.following
        self.filter.correct(match, widen)
        self.unsound |= followed and not (self.filter.following or self.vetted)
        most_m_s = max(_VETTED_M_S, _VETTED_HEIGHTS_S * self.state.above_ground_m)
        self.vetted |= not self.unsound and (not followed or self.filter.map_test.most_m_s < most_m_s)
        self._remember((match, widen))

    def _remember(self, event: Step | tuple[Match, Array]) -> None:
        now, past = self.filter, self._checkpoints
        if not (now.inertial and now.following) or now.step.landed:
            self._checkpoints = ()
        elif past and (now.misled or now.step.t_s - past[-1].filter.step.t_s < _CHECKPOINT_S):
            self._checkpoints = (*past[:-1], _Checkpoint(past[-1].filter, (*past[-1].since, event)))
        elif not now.misled:
            ended = [_Checkpoint(each.filter, (*each.since, event)) for each in past[-1:]]
            self._checkpoints = (*past[1 - _CHECKPOINTS : -1], *ended, _Checkpoint(now.copy()))

    def _go_back(self) -> None:
        self.unsound |= not self.vetted
        past, self._checkpoints, self.setbacks = self._checkpoints, (), self.setbacks + 1
        # Water that enters the view slowly has been pulling since before the test first felt it.
        first = max(len(past) - _UNDONE, 0)
        while first and _suspect(past[first + 1].filter):
            first -= 1
        past = past[first:]
        self.filter = past[0].filter.copy() if past else self.filter
        self.filter.stop_following()
        for event in (event for checkpoint in past for event in checkpoint.since):
            if isinstance(event, Step):
                self.filter.advance(event)
            else:
                self.filter.correct(*event)

    def _try(self, step: Step) -> None:
        trial, noise = self._trial, self.state.noise
        if self._unseen_s > _UNSEEN_S or (trial is None and step.features is None):
            self._trial = None
        elif self.state.sigma(at.GROUND_VELOCITY) > noise.current_m_s:  # inertia has nothing left to say
            self.filter.follow(noise.current_m_s / 2)
        elif trial is None:
            self._trial, self._trial_s = self.filter.copy(), 0.0
            self._trial.follow(noise.current_m_s, on_trial=True)
        else:
            trial.advance(step)
            self._trial_s += step.dt_s
            if trial.misled or (self._trial_s >= _TRIAL_S and trial.landmarks.nis):
                self._trial = None
                if not trial.misled and self._lies_still(trial):
                    self.filter.follow(math.hypot(trial.state.sigma(at.CURRENT), *trial.state.x[at.CURRENT]))

    def _lies_still(self, trial: Filter) -> bool:
        state, current = trial.state, trial.state.x[at.CURRENT]
        known = state.sigma(at.CURRENT) < _KNOWN_M_S + _KNOWN_SPEED * state.speed_m_s
        rigid = trial.landmarks.noise_px < _RIGID * max(self.filter.landmarks.noise_px, _LEAST_NOISE_PX)
        return known and rigid and state.distance2(Innovation.direct(at.CURRENT, current, 0.1)) < _STILL_SIGMAS**2


def _suspect(earlier: Filter) -> bool:
    return earlier.inertia_test.strain > _STRAINED or current_in_doubt(earlier.state)

"""Two tests of whether features lie on the ground or on water, fog or cloud that moves, and what they can miss."""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.state import Innovation, State, worst_sigma

WATCHED = np.r_[at.GROUND_VELOCITY, at.ATTITUDE]
_MEMORIES_S = np.array([0.5, 2.5])
_GATE = 30.0  # chi-squared of five. Rendered flights over trees reach 17, and water that enters in 6 s gives 40.
_MATTERS = np.array([0.25, 0.25, *np.radians([0.15, 0.15, 0.5])])  # m/s and radians
_FLOOR = np.diag((_MATTERS / 100) ** 2)

DOUBT_S = 3.0  # over which the doubt about the ground grows, once the map stops vouching for it
_LEAST_VIEW_M = 30.0

_NARROW_M_S = 1e-3
_ONSET_EVERY_S = 3.0
_PROOF_NATS = 9.0
_LEAST_M_S = 1.0  # of a drift that matters. Less can be the map's own distortion.
_STILL_GATE = 3.0**2
_SETTLED_M_S = 0.15
_ONSETS = np.arange(at.ONSET.start, at.ONSET.stop).reshape(-1, 2)


class InertiaTest:
    """While features agree with the IMU, the corrections that they make are white noise, whose sums stay small."""

    def __init__(self) -> None:
        self._sums = np.zeros((len(_MEMORIES_S), len(WATCHED)))
        self._covariances = np.zeros((len(_MEMORIES_S), len(WATCHED), len(WATCHED)))
        self.strain = 0.0  # the size of the longer sum, which chance makes 1 on average

    def fails(self, dt_s: float, change: Array, covariance: Array) -> bool:
        """`change` is a correction of the `WATCHED` states, and `covariance` what it took off theirs."""
        kept = np.exp(-dt_s / _MEMORIES_S)[:, None]
        self._sums = self._sums * kept + change
        self._covariances = self._covariances * kept[:, None] ** 2 + covariance
        lengths2 = (self._sums[:, None] @ np.linalg.solve(self._covariances + _FLOOR, self._sums[:, :, None])).ravel()
        self.strain = float(lengths2[-1]) / len(WATCHED)
        return bool(((np.abs(self._sums) > _MATTERS).any(1) & (lengths2 > _GATE)).any())


class MapTest:
    """Whether we and the features drift together, which only the map can show.

    The state holds a drift from each of a few recent instants, with a prior so narrow that it changes no estimate.
    The ordinary updates then gather its likelihood. When one is far likelier to be large, it gets a wide prior after
    the fact, which undoes what following it had done. This is Willsky and Jones's generalised likelihood ratio.
    """

    def __init__(self) -> None:
        self._opened, self._age_s = -1, 0.0
        self._suspected = False
        self.most_m_s = math.inf  # the fastest lasting drift that the matches allow, at two sigmas

    def advance(self, state: State, dt_s: float) -> None:
        self._age_s += dt_s
        if (due := int(self._age_s / _ONSET_EVERY_S)) != self._opened:
            self._opened, onset = due, _ONSETS[due % at.ONSETS]
            state.reset(onset, 0.0, 0.0)
            for axis, index in enumerate(onset.tolist()):
                tied = [index, at.CURRENT.start + axis, at.VELOCITY.start + axis]
                state.p[np.ix_(tied, tied)] += _NARROW_M_S**2

    def fails(self, state: State) -> bool:
        """After a match. If it does fail, the state is mended."""
        opened = _ONSETS[state.p.diagonal()[_ONSETS[:, 0]] > 0]
        if not len(opened):
            return False
        narrow, drifts = state.p[opened[:, :, None], opened[:, None]], state.x[opened, None]
        wide_m_s, information = math.hypot(state.noise.current_m_s, state.speed_m_s), np.linalg.inv(narrow)
        pulls = information @ drifts
        wide = np.linalg.inv(information + np.eye(2) * (wide_m_s**-2 - _NARROW_M_S**-2))
        sizes = wide @ pulls
        nats = ((pulls * sizes).sum((1, 2)) + np.linalg.slogdet(wide / wide_m_s**2)[1]) / 2
        self.most_m_s = min(
            math.hypot(*size[:, 0]) + 2 * worst_sigma(each) for size, each in zip(sizes, wide, strict=True)
        )
        best = int(np.argmax(nats))
        already = self._suspected
        self._suspected = bool(nats[best] >= _PROOF_NATS and np.linalg.norm(sizes[best]) >= _LEAST_M_S)
        if not (already and self._suspected):  # one wrong match looks like a drift too
            return False
        effect = state.p[:, opened[best]] @ information[best]
        state.p += effect @ (wide[best] - narrow[best]) @ effect.T
        state.shift((effect @ (sizes[best] - drifts[best]))[:, 0])
        self._close(state)
        return True

    def settle(self, state: State, matched: bool) -> None:
        """Take the ground as still, if its velocity is in doubt but either it or the map says so."""
        shown = current_in_doubt(state) and (matched or state.sigma(at.CURRENT) < _SETTLED_M_S)
        if shown and not _current_matters(state) and state.update(_no_current(state), _STILL_GATE):
            self._close(state)

    def _close(self, state: State) -> None:
        state.reset(at.ONSET, 0.0, 0.0)
        self._opened, self._suspected = -1, False


class UnseenDrift:
    """The drift that the tests may have missed since the map last vouched for the features.

    It widens the doubt of the place and the landmarks together. Only the map can see that, so no estimate changes.
    """

    def __init__(self) -> None:
        self.m_s = self._from_100_m_s = self._m = 0.0

    def grow(self, state: State, dt_s: float, mapped: bool) -> None:
        """If the view is `mapped` and yet does not match, it is likelier to be of something that moves."""
        noise, height_m = state.noise, state.above_ground_m
        most = noise.unmatched_drift_m_s if mapped else noise.unmapped_drift_m_s[state.body is not None]
        share = dt_s / DOUBT_S if mapped else state.speed_m_s * dt_s / max(height_m, _LEAST_VIEW_M)
        self._from_100_m_s = max(self._from_100_m_s, min(self._from_100_m_s + share * most, most))
        self.m_s = self._from_100_m_s * math.sqrt(height_m / 100)  # water enters a wider view more slowly
        before_m = min(self._m, state.sigma(at.PLACE))  # a faint match limits it too
        self._m = before_m + self.m_s * dt_s
        for axis in range(2):
            tied = [at.PLACE.start + axis, at.CARRIED.start + axis]
            state.p[np.ix_(tied, tied)] += self._m**2 - before_m**2


def current_in_doubt(state: State) -> bool:
    return state.sigma(at.CURRENT) > 20 * _NARROW_M_S


def current_shown(state: State) -> bool:
    """Whether ground that was given the benefit of the doubt has turned out to move."""
    return _current_matters(state) and state.distance2(_no_current(state)) > _STILL_GATE


def _current_matters(state: State) -> bool:
    return math.hypot(*state.x[at.CURRENT].tolist()) > _LEAST_M_S


def _no_current(state: State) -> Innovation:
    return Innovation.direct(at.CURRENT, -state.x[at.CURRENT], _NARROW_M_S)


def allow_current(state: State, sigma_m_s: float, share: float = 1.0) -> None:
    """Raise the doubt about the ground's velocity toward this sigma, by at most a share of its variance."""
    missing = sigma_m_s**2 - state.sigma(at.CURRENT) ** 2
    if missing > 0:
        state.widen(at.CURRENT, math.sqrt(min(missing, share * sigma_m_s**2)))

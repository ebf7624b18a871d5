"""Raw IMU samples, summed into the change of attitude, velocity and position between two instants."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.attitude import cross_matrices, turn
from geoloc_ros.sensors.samples import IMU_DECIMALS, no_samples
from geoloc_ros.sensors.telemetry import CLOCK_RESET_S

_LONGEST_S = 0.125  # of one increment, so that its rotation stays small enough for a series of two terms
_MAX_GAP_S = 0.25  # between samples. A whole manoeuvre can hide in more.
_KEPT_S = 5.0
_RATE_WINDOW_S = 0.06
_NOISE_OVER_S, _NOISE_EVERY_S = 1.0, 0.25
_UNSEEN = np.array([5.0, 20.0])  # rad/s² and m/s³: how fast the readings may change within a gap


@dataclass(frozen=True)
class Increment:
    """In the body's axes at its start, without gravity, and with the sensors' biases still in it."""

    dt_s: float
    rotation: Array  # (3, 3) start from end
    mean_rotation: Array  # (3, 3) through which a bias acts
    velocity: Array
    position: Array
    rate: Array  # the mean reading of the gyro
    force: Array  # and of the accelerometer
    angle_variance: float  # about each axis, from noise and lost samples
    velocity_variance: float
    repeats: bool = False  # all its samples are the same, as no real ones are in flight


class ImuBuffer:
    """The last few seconds of samples. Their noise is measured from the samples themselves, as vibration sets it."""

    def __init__(self) -> None:
        self._rows, self._epoch_s = no_samples(), 0.0
        self._variances, self._period_s, self._measured_s = np.zeros(2), 0.0, -math.inf

    def count_from(self, epoch_s: float) -> None:
        """From now on, every instant that is asked about is the time since this stamp."""
        rows, self._rows, self._measured_s = self._rows, no_samples(), -math.inf
        rows[:, 0] += self._epoch_s
        self._epoch_s = epoch_s
        self.add(rows)

    def add(self, rows: Array) -> None:
        """(N, 7) as `IMU_COLUMNS`. A sample that is out of order, or holds a NaN, is dropped."""
        rows = (rows[np.isfinite(rows).all(1)] - (self._epoch_s, 0, 0, 0, 0, 0, 0)).round(IMU_DECIMALS)
        if not len(rows):
            return
        if len(self._rows) and rows[0, 0] < self._rows[-1, 0] - CLOCK_RESET_S:
            self._rows, self._measured_s = no_samples(), -math.inf
        rows = np.concatenate([self._rows[self._rows[:, 0].searchsorted(rows[0, 0] - _KEPT_S) :], rows])
        self._rows = rows[np.diff(np.maximum.accumulate(rows[:, 0]), prepend=-math.inf) > 0]
        if self._rows[-1, 0] - self._measured_s >= _NOISE_EVERY_S:
            self._measure_noise()

    def _measure_noise(self) -> None:
        """Second differences hold six times the variance of white noise, and almost none of the motion."""
        recent = self._rows[self._rows[:, 0].searchsorted(self._rows[-1, 0] - _NOISE_OVER_S) :]
        if len(recent) >= 4:
            self._variances = (np.diff(recent[:, 1:], 2, axis=0) ** 2).mean(0).reshape(2, 3).mean(1) / 6
            self._period_s, self._measured_s = float(np.median(np.diff(recent[:, 0]))), recent[-1, 0]

    def between(self, start_s: float, end_s: float) -> list[Increment] | None:
        """None unless samples cover the whole time."""
        t_s = self._rows[:, 0]
        first, last = t_s.searchsorted((start_s, end_s)).tolist()
        near = self._rows[max(first - 1, 0) : last + 1]
        if not len(near) or self._period_s == 0:
            return None
        before_s, after_s = min(near[0, 0], start_s - _MAX_GAP_S / 2), max(near[-1, 0], end_s + _MAX_GAP_S / 2)
        if np.diff(near[:, 0], prepend=before_s, append=after_s).max() > _MAX_GAP_S:
            return None
        edges = np.concatenate([[-math.inf], (near[1:, 0] + near[:-1, 0]) / 2, [math.inf]])
        count = math.ceil((end_s - start_s) / _LONGEST_S - 1e-6)
        cuts = [start_s + (end_s - start_s) * i / count for i in range(count + 1)] if count > 0 else [start_s]
        return [self._sum(near[:, 1:], np.diff(edges.clip(a, b))) for a, b in pairwise(cuts)]

    def _sum(self, readings: Array, spans_s: Array) -> Increment:
        """Each reading holds for its span."""
        readings, spans_s = readings[spans_s > 0], spans_s[spans_s > 0]
        dt_s, parts = float(spans_s.sum()), readings * spans_s[:, None]
        turns, pushes = parts[:, :3], parts[:, 3:, None]
        crossed = cross_matrices(turns.cumsum(0) - turns / 2)  # the turn so far, at the middle of each span
        coning = (crossed @ turns[:, :, None]).sum(0)[:, 0] / 2
        rotations = np.eye(3) + crossed + crossed @ crossed / 2
        gains = (rotations @ pushes)[:, :, 0]
        unseen_s2 = np.maximum(spans_s - self._period_s, 0) ** 2
        variances = self._variances * (spans_s @ np.maximum(spans_s, self._period_s)) + _UNSEEN**2 * (
            unseen_s2 @ unseen_s2
        )
        sums = parts.sum(0)
        return Increment(
            dt_s,
            turn(sums[:3] + coning),
            (spans_s @ rotations.reshape(-1, 9)).reshape(3, 3) / dt_s,
            gains.sum(0),
            (dt_s - spans_s.cumsum() + spans_s / 2) @ gains,
            sums[:3] / dt_s,
            sums[3:] / dt_s,
            float(variances[0]),
            float(variances[1]),
            len(readings) > 1 and bool((readings == readings[0]).all()),
        )

    def turns(self, starts_s: Array, ends_s: Array) -> Array | None:
        """(N, 3): the gyro's readings summed over each of some short times. None unless samples cover them all."""
        rows = self._rows[max(self._rows[:, 0].searchsorted(starts_s.min()) - 1, 0) :]
        if len(rows) < 2 or rows[0, 0] > starts_s.min() or rows[-1, 0] < ends_s.max() - _RATE_WINDOW_S:
            return None
        edges_s = np.concatenate([rows[:1, 0], (rows[1:, 0] + rows[:-1, 0]) / 2, rows[-1:, 0] + _RATE_WINDOW_S])
        sums = np.vstack([np.zeros(3), (rows[:, 1:4] * np.diff(edges_s)[:, None]).cumsum(0)])
        return np.column_stack(
            [np.interp(ends_s, edges_s, each) - np.interp(starts_s, edges_s, each) for each in sums.T]
        )

    def rate(self, t_s: float) -> tuple[Array, float]:
        """The gyro's reading near an instant that `between` has covered, averaged against vibration, and its sigma."""
        stamps = self._rows[:, 0]
        last = max(int(stamps.searchsorted(t_s + _RATE_WINDOW_S / 2)), 1)
        first = stamps.searchsorted(stamps[last - 1] - _RATE_WINDOW_S + self._period_s / 2)
        rates = self._rows[min(first, last - 1) : last, 1:4]
        return rates.mean(0), math.sqrt(self._variances[0] / len(rates))

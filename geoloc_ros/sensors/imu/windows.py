"""An IMU's means over short windows, and what the recorded attitude says of the same windows."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from geoloc_ros.arrays import Array
from geoloc_ros.sensors.imu.stamps import gap_s

WINDOW_S = 0.5  # averages vibration out, and leaves manoeuvres in
_LONGEST_S = 2.5
_MOST_WINDOWS = 20_000
_INTEGRAL_STEP_S = 0.01
_LARGEST = 1e7  # in any unit; one damaged number must not drown the sums after it


class Means:
    def __init__(self, imu: Array) -> None:
        stamps, steps = imu[:, 0], np.diff(imu[:, 0])
        period_s, whole = float(np.median(steps)), steps <= gap_s(stamps)
        kept = np.arange(len(imu)) % max(1, round(_INTEGRAL_STEP_S / period_s)) == 0
        kept |= np.r_[True, ~whole] | np.r_[~whole, True]
        steps *= whole
        self.stamps = stamps[kept]
        self._covered_s = np.r_[0, np.cumsum(steps)][kept]
        columns = (column.clip(-_LARGEST, _LARGEST) for column in imu.T[1:])
        self._integrals = [np.r_[0, np.cumsum((each[1:] + each[:-1]) / 2 * steps)][kept] for each in columns]
        jitter = np.percentile(np.abs(np.diff(imu[:, 1:4], axis=0)[:: 1 + len(imu) // 100_000]), 90, axis=0)
        # Of a window's mean rate, if the steps between samples are white noise, whose 90th percentile is 2.33 sigma.
        self.gyro_sigma: Array = jitter / 2.33 * np.sqrt(min(1, period_s / WINDOW_S))

    def __call__(self, starts_s: Array, ends_s: Array) -> Array:
        """(N, 6) rates and forces. NaN where samples are missing."""
        covered_s, *sums = (
            np.interp(ends_s, self.stamps, each) - np.interp(starts_s, self.stamps, each)
            for each in (self._covered_s, *self._integrals)
        )
        return np.asarray(
            np.column_stack(sums) / np.where(covered_s > 0.9 * (ends_s - starts_s), covered_s, np.nan)[:, None]
        )

    def throughout(self, first_s: float, last_s: float) -> Array:
        """(N, 6) for those windows between two times that have samples."""
        within = self.stamps[(self.stamps >= first_s - WINDOW_S) & (self.stamps <= last_s)]
        starts_s = within[np.unique(within // WINDOW_S, return_index=True)[1]]
        means = self(starts_s, starts_s + WINDOW_S)
        return np.asarray(means[~np.isnan(means[:, 0])])


@dataclass(frozen=True)
class Windows:
    """Each lies between two recorded attitudes."""

    starts_s: Array
    ends_s: Array
    rates: Array  # (N, 3) rad/s about the body's axes
    tilts: Array  # (N, 3, 3) `ned_from_body` in the middle, facing north
    headed: Array  # False where the turn about the vertical is unknown

    @classmethod
    def of(cls, attitudes: Array) -> "Windows":
        """`attitudes` is (N, 4): seconds, then yaw, pitch and roll in degrees, which are NaN where unknown."""
        known = attitudes[np.isfinite(attitudes[:, 2:]).all(axis=1)]
        known = known[np.unique(known[:, 0] // WINDOW_S, return_index=True)[1]]
        steps = np.diff(known[:, 0])
        at = np.flatnonzero((steps > WINDOW_S / 2) & (steps < _LONGEST_S))[:_MOST_WINDOWS]
        if not len(at):
            return cls(np.zeros(0), np.zeros(0), np.zeros((0, 3)), np.zeros((0, 3, 3)), np.zeros(0, bool))
        before, after = known[at], known[at + 1]
        headed = np.isfinite(before[:, 1] + after[:, 1])
        before[~headed, 1] = after[~headed, 1] = 0
        first, last = (Rotation.from_euler("ZYX", ends[:, 1:], degrees=True) for ends in (before, after))
        turns = (first.inv() * last).as_rotvec()
        middle = (first * Rotation.from_rotvec(turns / 2)).as_matrix()
        facing_north = Rotation.from_rotvec(np.outer(np.arctan2(middle[:, 1, 0], middle[:, 0, 0]), (0, 0, -1)))
        return cls(before[:, 0], after[:, 0], turns / steps[at, None], facing_north.as_matrix() @ middle, headed)

    @property
    def down(self) -> Array:
        """(N, 3) in the body's axes."""
        return self.tilts[:, 2]

    def seen(self, rates: Array) -> Array:
        """As much of (N, 3) rates as the attitude could show."""
        return np.asarray(rates - self.down * (np.sum(rates * self.down, axis=1) * ~self.headed)[:, None])

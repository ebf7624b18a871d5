"""The gyroscope against the recorded attitude.

Angles wander and gyroscopes shake, so disagreement alone proves little. A fault is named when mending it, by a unit, an
order of axes or a shift in time, explains turns that the samples as they stand do not.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sensors.imu.axes import MIX_UPS
from geoloc_ros.sensors.imu.windows import WINDOW_S, Means, Windows

_DISTINCT = 0.05  # rad/s between two readings of a window; bias and a wandering attitude give less
_BRISK = 0.15  # rad/s, which the angles cannot miss
_NOISE = 0.01  # rad/s
_ODDS = 4  # windows for a mend, to each that is against it
_MARGIN, _SHIFT_MARGIN = 8, 16  # windows to spare. Shifts need more, as so many are tried
_MOST_STEPS = 400_000
_PEAKS = 3


@dataclass(frozen=True)
class Mend:
    axes: Array = field(default_factory=lambda: np.eye(3))
    scale: float = 1.0
    late_s: float = 0.0  # of the IMU's stamps


class Comparison:
    def __init__(self, means: Means, windows: Windows) -> None:
        self._means, self._windows = means, windows
        self._angles = windows.seen(windows.rates)
        self._gyro = self._read(Mend())

    def best_mend(self) -> Mend | None:
        mends = [Mend(axes) for axes in MIX_UPS[1:]]
        mends.append(Mend(scale=math.radians(1)))
        shifts = (self._refine(late_s) for late_s in (0.0, *self._rough_shifts()))
        mends += [mend for mend in shifts if mend.late_s]
        support, best = max(((self._support(mend), mend) for mend in mends), key=lambda pair: pair[0])
        return best if support > 0 else None

    def excess(self) -> float | None:
        """How many times faster than the angles the gyroscope turns, if they fail to follow most of its brisk turns."""
        brisk = np.abs(self._gyro) > _BRISK + 3 * self._means.gyro_sigma
        gyro, angles = self._gyro[brisk], self._angles[brisk]
        if brisk.sum() < max(_SHIFT_MARGIN, 0.05 * len(brisk)):
            return None
        if np.mean(np.abs(gyro - angles) > np.abs(gyro) / 2) < 0.7:
            return None
        return float(np.median(np.abs(gyro)) / max(np.median(np.abs(angles)), _NOISE))

    def tilts_apart(self) -> bool:
        """Whether one keeps pitching or rolling while the other is still, as an airframe and its gimbal do."""
        gyro, angles = np.abs(self._gyro[:, :2]), np.abs(self._angles[:, :2])
        noise = 3 * self._means.gyro_sigma[:2]
        for moving, other, least in ((gyro, angles, _DISTINCT + noise), (angles, gyro, _BRISK + noise)):
            moves = (moving > least) & ~np.isnan(gyro)
            if moves.sum() >= _SHIFT_MARGIN and np.mean((other < moving / 2)[moves]) > 0.7:
                return True
        # A wing is never still, but it does not follow a gimbal that nods either.
        brisk = (angles > 2 * _BRISK + noise) & ~np.isnan(gyro)
        opposed = (self._gyro * self._angles)[:, :2] < 0
        return bool(((brisk.sum(0) >= 4 * _SHIFT_MARGIN) & ((brisk & opposed).sum(0) > 0.4 * brisk.sum(0))).any())

    def is_dead(self) -> bool:
        """The gyroscope reads exactly nothing while the angles turn."""
        turning = np.abs(self._angles).max(axis=1) > _BRISK
        return (turning & ~np.isnan(self._gyro[:, 0])).sum() > _SHIFT_MARGIN and not np.nanmax(np.abs(self._gyro))

    def agrees(self) -> bool:
        brisk = np.abs(self._gyro) > _BRISK
        return bool(brisk.any() and np.mean((np.abs(self._gyro - self._angles) < np.abs(self._gyro) / 2)[brisk]) > 0.5)

    def _read(self, mend: Mend) -> Array:
        windows = self._windows
        rates = self._means(windows.starts_s + mend.late_s, windows.ends_s + mend.late_s)[:, :3]
        rates = rates @ mend.axes.T * mend.scale
        return windows.seen(rates)

    def _support(self, mend: Mend) -> float:
        """Each axis of each window votes. Positive if the mend is beyond doubt."""
        mended = self._read(mend)
        before, after = np.abs(self._gyro - self._angles), np.abs(mended - self._angles)
        distinct = np.abs(mended - self._gyro) > _DISTINCT
        turns = np.abs(mended) > _NOISE
        explained = turns & (after < np.abs(self._angles) / 2)
        wins, losses = np.sum(distinct & explained & (after < before / 2)), np.sum(distinct & (before < after / 2))
        # A vibrating gyroscope is always nearer the angles once it is scaled down, and sometimes lands on them.
        if mend.scale != 1 and wins < 0.3 * np.sum(turns):
            return 0.0
        margin = _SHIFT_MARGIN if mend.late_s else _MARGIN
        # The mend that changes least wins where the flight does not show every axis.
        changes = np.abs(mend.axes - np.eye(3)).sum() / 2 + (mend.axes < 0).sum() / 2
        return float(wins - losses - changes) if wins >= margin + _ODDS * losses else 0.0

    def _refine(self, late_s: float) -> Mend:
        def misfit(mend: Mend) -> float:
            """Cauchy's, which an outlier hardly moves. A window with no samples counts as one with no turn."""
            return float(np.log(np.square(np.nan_to_num(self._read(mend)) - self._angles) + _NOISE**2).sum())

        for step_s in (0.1, 0.01):
            late_s = min((Mend(late_s=late_s + step_s * steps) for steps in range(-6, 7)), key=misfit).late_s
        return Mend(late_s=late_s)

    def _rough_shifts(self) -> list[float]:
        """The highest peaks of the normalised correlation, as a flight may repeat its turns."""
        windows, stamps = self._windows, self._means.stamps
        spans_s = windows.ends_s[-1] - windows.starts_s[0], stamps[-1] - stamps[0]
        step_s = max(WINDOW_S / 2, sum(spans_s) / _MOST_STEPS)
        times_s, starts_s = (
            first + np.arange(0, span, step_s)
            for first, span in zip((windows.starts_s[0], stamps[0]), spans_s, strict=True)
        )
        at = np.searchsorted(windows.starts_s, times_s, "right") - 1
        shown = np.outer(times_s < windows.ends_s[at], np.array([True, True, windows.headed.any()]))
        angles = self._angles[at].clip(-1, 1) * shown
        half_s = float(np.median(windows.ends_s - windows.starts_s)) / 2
        gyro = np.nan_to_num(self._means(starts_s - half_s, starts_s + half_s)[:, :3]).clip(-1, 1)
        size = len(angles) + len(gyro)

        def correlation(of_gyro: Array, of_angles: Array) -> Array:
            spectrum = np.fft.rfft(of_gyro, size, axis=0) * np.fft.rfft(of_angles, size, axis=0).conj()
            return np.fft.irfft(spectrum.sum(axis=1), size)

        scores = correlation(gyro, angles) / np.sqrt(correlation(gyro**2, shown).clip(0) + _BRISK**2)
        peaks = np.flatnonzero((scores > np.roll(scores, 1)) & (scores >= np.roll(scores, -1)))
        best = peaks[np.argsort(-scores[peaks])[:_PEAKS]]
        return list(stamps[0] - times_s[0] + step_s * np.where(best < len(gyro), best, best - size))

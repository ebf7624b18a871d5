"""An IMU's stamps against the frames': their order, unit, rate and coverage."""

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sensors.imu.fault import ImuFault

MIN_RATE_HZ = 40.0
_GAP_S = 0.5  # real logs of sound flights drop up to 0.4 s
_PAUSE_S = 2.5  # with no frame for this long, and for three of its periods, the camera is off too
_REPEATED_SHARE = 0.2  # arrival stamps sometimes coincide, but not this often
_UNITS = {"nanoseconds": 1e9, "microseconds": 1e6, "milliseconds": 1e3}
_RUN = 100  # samples over which a rate is taken


def in_order(imu: Array) -> Array:
    """The samples without repeated stamps."""
    steps = np.diff(imu[:, 0])
    for at in np.flatnonzero(steps < 0)[:1]:
        raise ImuFault(
            f"has stamps out of order: {imu[at + 1, 0]:.3f} follows {imu[at, 0]:.3f}",
            "Sort the rows by t_s or, if the clock was reset there, split the flight",
        )
    repeated = np.flatnonzero(steps == 0)
    if np.any(imu[repeated] != imu[repeated + 1], axis=1).sum() > _REPEATED_SHARE * len(imu):
        raise ImuFault("gives many samples the same stamp, so t_s was probably rounded", "Write t_s with six decimals")
    return np.delete(imu, repeated + 1, axis=0) if len(repeated) else imu


def check_clock(stamps: Array, frames_s: Array) -> None:
    step, span = float(np.median(np.diff(stamps))), stamps[-1] - stamps[0]
    for unit, per_second in _UNITS.items():
        # A step of 1 is also that of 1 Hz in seconds, but then the span is nothing like the flight's.
        if step / per_second > 2e-4 and (step > 2 or span / per_second > 0.3 * np.ptp(frames_s)):
            raise ImuFault(
                f"steps by {step:g} from one stamp to the next, so t_s is probably in {unit}",
                f"Divide t_s by {per_second:,.0f}",
            )
    if stamps[0] > frames_s[-1] + _GAP_S or stamps[-1] < frames_s[0] - _GAP_S:
        raise ImuFault(
            f"runs from {stamps[0]:.1f} to {stamps[-1]:.1f} s, but the frames from {frames_s[0]:.1f} to "
            f"{frames_s[-1]:.1f} s, so it is probably on another clock",
            "Stamp both in seconds from one clock",
        )


def gap_s(stamps: Array) -> float:
    """A longer step between samples is a gap."""
    return max(_GAP_S, 3 * float(np.median(np.diff(stamps))))


def slowness(stamps: Array, frames_s: Array) -> str | None:
    """Where the rate is too low while there are frames."""
    first, last = np.searchsorted(stamps, (frames_s[0] - _PAUSE_S, frames_s[-1] + _PAUSE_S))
    steps = np.diff(stamps[first:last])
    usual = np.flatnonzero(steps <= gap_s(stamps))
    if not len(usual):
        return None
    steps, starts = steps[usual], stamps[first + usual]
    runs = steps[: len(steps) // _RUN * _RUN].reshape(-1, _RUN).mean(axis=1) * MIN_RATE_HZ
    slow = np.flatnonzero(np.repeat(runs > 1.25, _RUN))
    # Lost samples lengthen the mean step, and stamps that come in bursts shorten the median.
    mean, median = steps.mean() * MIN_RATE_HZ, np.median(steps) * MIN_RATE_HZ
    if not (runs < 1.02).any() and mean > (1.02 if median > 1.02 else 1.1):
        slow = np.arange(len(steps))
    if not len(slow):
        return None
    return (
        f"comes at {1 / steps[slow].mean():.3g} Hz from {starts[slow[0]]:.1f} to {starts[slow[-1]]:.1f} s, "
        f"where {MIN_RATE_HZ:g} Hz or more is needed"
    )


def gaps(stamps: Array, frames_s: Array) -> str | None:
    """Where samples are missing while there are frames."""
    periods, longest_s = np.diff(frames_s), gap_s(stamps)
    running = periods <= max(_PAUSE_S, 3 * np.median(periods) if len(periods) else 0)
    filmed_s = np.r_[0, np.cumsum(periods * running)]
    edges = np.r_[min(frames_s[0], stamps[0]), stamps, max(frames_s[-1], stamps[-1])]
    at = np.flatnonzero(np.diff(edges) > longest_s)
    missed_s = np.interp(edges[at + 1], frames_s, filmed_s) - np.interp(edges[at], frames_s, filmed_s)
    at, missed_s = at[missed_s > longest_s], missed_s[missed_s > longest_s]
    if not len(at):
        return None
    worst = at[missed_s.argmax()]
    if worst in (0, len(stamps)):
        where = (
            f"covers only {stamps[0]:.1f} to {stamps[-1]:.1f} s of frames that run from {frames_s[0]:.1f} to "
            f"{frames_s[-1]:.1f} s, so it was cut or is on another clock"
        )
    else:
        where = f"has a gap from {edges[worst]:.1f} to {edges[worst + 1]:.1f} s"
    return where + (f" ({len(at):,} gaps, {missed_s.sum():.1f} s in all)" if len(at) > 1 else "")

"""One verdict on a recorded IMU: fit to use, usable with a remark, or at fault."""

from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sensors.imu import accelerometer, stamps
from geoloc_ros.sensors.imu.axes import FROM_FORWARD_LEFT_UP, describe
from geoloc_ros.sensors.imu.fault import IF_OF_A_GIMBAL, ImuFault, of_another_body
from geoloc_ros.sensors.imu.gyro import Comparison, Mend
from geoloc_ros.sensors.imu.windows import WINDOW_S, Means, Windows

_LATE_S, _OTHER_CLOCK_S = 0.1, 0.3  # a camera's delay can reach the first, but hardly the second
# Percentiles of the rate of turn, and rad/s that no aircraft with a camera keeps up for that share of a flight.
_TOO_FAST = {50: 2.0, 90: 4.0, 99.5: 15.0}
_UNDER_A_GIMBAL = 0.7  # rad/s: a wing at 45° of bank and 15 m/s turns at less
_STEADY_S, _LEAST_WINDOWS = 30.0, 10  # one manoeuvre can fill less
_RANGE = (70.0,) * 3 + (320.0,) * 3  # 4,000°/s and 32 g: a larger number is damage
_IN_DEGREES = "Multiply gx, gy and gz by 0.0174533"


@dataclass(frozen=True)
class Checked:
    """The remarks follow the IMU's name in a sentence."""

    imu: Array
    slowness: str | None
    remarks: list[str]  # `slowness` among them


def check_imu(imu: Array, frames_s: Array, attitudes: Array) -> Checked:
    """Raises `ImuFault`. `attitudes` is as for `Windows.of`, and of the body that carries the IMU."""
    frames_s, finite = np.unique(frames_s), np.isfinite(imu).all(axis=1)
    imu = stamps.in_order(imu if finite.all() else imu[finite])
    if len(imu) < 2:
        raise ImuFault("holds no samples with all seven numbers", "Fill in every column", certain=False)
    stamps.check_clock(imu[:, 0], frames_s)
    late_s = _check_motion(imu, frames_s, attitudes)
    if not np.isfinite(attitudes[:, 2:]).all(axis=1).any():
        raise ImuFault("cannot be tied to the camera with no pitch and roll", "Record them", certain=False)
    in_range = np.all([np.abs(column) <= most for column, most in zip(imu.T[1:], _RANGE, strict=True)], axis=0)
    if in_range.mean() < 0.9 or in_range.sum() < 2:
        raise ImuFault("holds numbers beyond any sensor's range", "Give rad/s and m/s²")
    imu = imu if in_range.all() else imu[in_range]
    slowness = stamps.slowness(imu[:, 0], frames_s)
    remarks = [slowness, stamps.gaps(imu[:, 0], frames_s), _shift(late_s) if abs(late_s) >= _LATE_S else None]
    return Checked(imu, slowness, [remark for remark in remarks if remark])


def _check_motion(imu: Array, frames_s: Array, attitudes: Array) -> float:
    """Returns how late the stamps are, where that is too little to be a fault."""
    means, windows = Means(imu), Windows.of(attitudes)
    spare_s = max(0.0, _STEADY_S - float(np.ptp(frames_s))) / 2
    flown = means.throughout(frames_s[0] - spare_s, frames_s[-1] + spare_s)
    flown = flown if len(flown) else np.median(imu[:, 1:], axis=0, keepdims=True)
    matched = means(windows.starts_s, windows.ends_s)
    known = ~np.isnan(matched[:, 0])
    vertical = float(np.median(np.sum(matched[:, 3:] * windows.down, axis=1)[known])) if known.any() else None
    accelerometer.check_size(flown, vertical if known.sum() > _LEAST_WINDOWS else None)
    comparison = Comparison(means, windows) if known.any() else None
    mend = (comparison and comparison.best_mend()) or Mend()
    if gravity := accelerometer.misplaced_gravity(flown[:, 3:], vertical or _vertical_at_stills(means, attitudes)):
        raise _upset(*gravity, mend, comparison is not None and comparison.agrees())
    _check_gyro(flown[:, :3], comparison, mend)
    if comparison:
        accelerometer.check_level_axes(matched, windows)
        if comparison.tilts_apart():
            raise of_another_body("does not pitch and roll with the recorded angles")
    return mend.late_s


def _vertical_at_stills(means: Means, attitudes: Array) -> float | None:
    """The force's usual downward part, by attitudes that are too far apart to make windows."""
    t_s, _, pitch, roll = (attitudes * (1, 0, np.pi / 180, np.pi / 180)).T
    down = np.column_stack([-np.sin(pitch), np.cos(pitch) * np.sin(roll), np.cos(pitch) * np.cos(roll)])
    parts = np.sum(means(t_s - WINDOW_S / 2, t_s + WINDOW_S / 2)[:, 3:] * down, axis=1)
    return float(np.nanmedian(parts)) if np.isfinite(parts).any() else None


def _upset(axis: int, reading: float, mend: Mend, gyro_agrees: bool) -> ImuFault:
    """The gyroscope tells whether the whole IMU is turned, or one column wrong."""
    reads = f"has a{'xyz'[axis]} at {reading:+.1f} where az should be -9.8, so"
    if mend.axes[2, axis] * reading < 0 and not np.array_equal(mend.axes, FROM_FORWARD_LEFT_UP):
        cause, remedy = describe(mend.axes, "g")
        return ImuFault(
            f"{reads} its axes are not forward-right-down: {cause}", f"{remedy}, and likewise for ax, ay and az"
        )
    if axis != 2:
        return ImuFault(f"{reads} its axes are probably swapped", "Give them as forward, right and down")
    if gyro_agrees and np.array_equal(mend.axes, np.eye(3)):
        return ImuFault(
            f"{reads} az is reversed", "Negate az, and also ax and ay if they give gravity in place of specific force"
        )
    return ImuFault(
        f"{reads} its axes are probably forward-left-up, with y and z reversed",
        "Negate gy, gz, ay and az to make them forward-right-down",
    )


def _check_gyro(rates: Array, comparison: Comparison | None, mend: Mend) -> None:
    if abs(mend.late_s) >= _OTHER_CLOCK_S:
        raise ImuFault(f"{_shift(mend.late_s)}, so it is on another clock", f"Add {-mend.late_s:.2f} to its t_s")
    speeds = np.linalg.norm(rates, axis=1)
    too_fast = any(np.percentile(speeds, share) > most for share, most in _TOO_FAST.items())
    if mend.scale != 1 or (too_fast and not (comparison and comparison.agrees())):
        raise ImuFault("turns far faster than the aircraft, so it is probably in degrees a second", _IN_DEGREES)
    if not np.array_equal(mend.axes, np.eye(3)):
        cause, remedy = describe(mend.axes, "g")
        raise ImuFault(f"turns against the recorded angles, so probably {cause}", f"{remedy}, and check ax, ay and az")
    if comparison and comparison.is_dead():
        raise ImuFault("has gx, gy and gz at 0 while the recorded angles turn", "Give the gyroscope's rates in rad/s")
    if comparison and (excess := comparison.excess()) is not None:
        if excess > 10:
            raise ImuFault(
                "turns while the recorded angles hardly do, so it is probably in degrees a second",
                f"{_IN_DEGREES}, or {IF_OF_A_GIMBAL}",
                certain=bool(np.percentile(speeds, 75) > _UNDER_A_GIMBAL),
            )
        raise of_another_body(
            "does not turn with the recorded angles, so it may be of another flight or on a clock that drifts"
        )


def _shift(late_s: float) -> str:
    return f"shows each turn {abs(late_s):.2f} s {'later' if late_s > 0 else 'earlier'} than the recorded angles"

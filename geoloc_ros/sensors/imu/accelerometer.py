"""The accelerometer against gravity: over time, an aircraft's specific force is 9.8 m/s² upward."""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sensors.imu.axes import MIX_UPS, describe
from geoloc_ros.sensors.imu.fault import ImuFault, of_another_body
from geoloc_ros.sensors.imu.windows import Windows
from geoloc_ros.sensors.samples import GRAVITY

_LOAD = 0.7, 2.2  # in g, at the median: from the start of a brisk descent to a turn at 60° of bank
_FASTEST_M_S, _HARDEST_G = 30.0, 6.0  # in a tight turn
_UNITS = {"g": 1.0, "mg": 1000.0, "ft/s²": GRAVITY / 0.3048}  # one g in each
_UPRIGHT = math.cos(math.radians(50))
_STRETCH_S = 20.0
_STRAIGHT_RAD = 0.8  # in a stretch; a lasting turn is a lasting acceleration
_STRAY = 1.2  # m/s² for a whole stretch: 24 m/s gained, or an attitude 7° wrong
_ASKEW = 2.5  # m/s² for most stretches: an attitude 15° wrong
_BLOCK_S, _LEAST_BLOCKS = 2.0, 25
# Correlations with the model of rotor drag, on the worse axis. Two real multicopters give 0.54 and 0.78, and at most
# 0.15 with an axis wrong. A real wing gives under 0.1 whatever the axes.
_FITS, _MISFITS = 0.6, 0.2
_LEVEL_MIX_UPS = [mend for mend in MIX_UPS[1:] if mend[2, 2] == 1]


def check_size(means: Array, vertical: float | None) -> None:
    """`means` is (N, 6). `vertical` is the force's usual downward part by the recorded attitude."""
    sizes = np.linalg.norm(means[:, 3:], axis=1)
    size, usual = float(np.median(sizes)), np.median(means[:, 3:], axis=0)
    unloaded = np.median(sizes - _FASTEST_M_S * np.linalg.norm(means[:, :3], axis=1))
    if _LOAD[1] < size / GRAVITY < _HARDEST_G and max(unloaded, abs(vertical or 0)) < _LOAD[1] * GRAVITY:
        return  # a tight turn: a real wing holds 3 g for half a minute
    along_an_axis = np.abs(usual).max() > 0.85 * size
    steady = np.linalg.norm(usual) > 0.85 * size and (vertical is None or abs(vertical) > size / 4)
    reads = f"reads {size:.4g} where gravity is 9.8 m/s², so"
    for unit, one_g in _UNITS.items():
        if steady and 0.85 < size / one_g < 1.5 and np.percentile(sizes, 25) > 0.75 * one_g:
            raise ImuFault(f"{reads} it is probably in {unit}", f"Multiply ax, ay and az by {GRAVITY / one_g:.6g}")
    if size > _LOAD[1] * GRAVITY:
        raise ImuFault(f"{reads} it is in another unit, such as a sensor's counts", "Give ax, ay and az in m/s²")
    sideways = vertical is not None and abs(vertical) < GRAVITY / 4 and not along_an_axis  # what is left of a turn
    if size < _LOAD[0] * GRAVITY or sideways:
        raise ImuFault(
            "does not show gravity's 9.8 m/s², which was probably removed",
            "Give the accelerometer's own reading, in which az is -9.8 at rest",
        )


def misplaced_gravity(forces: Array, vertical: float | None) -> tuple[int, float] | None:
    """The axis that gravity is on, and its reading, unless that is upward by the body or by the recorded attitude."""
    usual = np.median(forces, axis=0)
    if -usual[2] > _UPRIGHT * np.linalg.norm(usual) or (vertical is not None and -vertical > _UPRIGHT * GRAVITY):
        return None
    axis = int(np.abs(usual).argmax())
    return axis, float(usual[axis])


def check_level_axes(means: Array, windows: Windows) -> None:
    """A wrong ax or ay turns a lasting tilt into a lasting acceleration. `means` is (N, 6), for `windows`."""
    known = ~np.isnan(means[:, 0])
    means, tilts, starts_s = means[known], windows.tilts[known], windows.starts_s[known]
    seconds = windows.ends_s[known] - starts_s
    turns = np.sum(means[:, :3] * tilts[:, 2], axis=1) * seconds
    heading = np.exp(1j * (np.cumsum(turns) - turns / 2))  # the gyroscope's, as a compass may be absent or wrong
    firsts = np.unique((starts_s - starts_s[0]) // _STRETCH_S, return_index=True)[1]
    lasted_s = np.add.reduceat(seconds, firsts)
    straight = (lasted_s > 0.8 * _STRETCH_S) & (np.abs(np.add.reduceat(turns, firsts)) < _STRAIGHT_RAD)

    def strays(mend: Array) -> Array:
        north, east, _ = np.einsum("nij,nj->in", tilts, means[:, 3:] @ mend.T)
        return np.asarray(np.abs(np.add.reduceat((north + 1j * east) * heading * seconds, firsts)) / lasted_s)[straight]

    before = strays(np.eye(3))
    mend = min(_LEVEL_MIX_UPS, key=lambda mend: strays(mend).sum() * (1 + 0.1 * np.abs(mend - np.eye(3)).sum()))
    after = strays(mend)
    wins, losses = np.sum((before > _STRAY) & (after < before / 3)), np.sum((after > _STRAY) & (before < after / 2))
    if wins < 2 + 4 * losses or after.sum() > before.sum() / 2:
        mend = _mend_by_drag(means, -GRAVITY * tilts[:, 2], starts_s)
    if not np.array_equal(mend, np.eye(3)):
        cause, remedy = describe(mend, "a")
        raise ImuFault(f"leans against the recorded pitch and roll, so probably {cause}", remedy)
    if len(before) and np.median(before) > _ASKEW:
        raise of_another_body("keeps a tilt of 15° or more from the recorded pitch and roll")


def _mend_by_drag(means: Array, leans: Array, starts_s: Array) -> Array:
    """For a multicopter that never flies straight. Its ax and ay are rotor drag, which follows its lean with a lag."""
    blocks, firsts, counts = np.unique(starts_s // _BLOCK_S, return_index=True, return_counts=True)
    means, leans = (np.add.reduceat(each, firsts) / counts[:, None] for each in (means, leans))
    at = np.flatnonzero(np.diff(blocks) == 1)
    if len(at) < _LEAST_BLOCKS:
        return np.eye(3)

    def fit(mend: Array) -> float:
        drag, lean = (each @ np.array([1, 1j, 0]) for each in (means[:, 3:] @ mend.T, leans))
        turning, gap = ((each[at] + each[at + 1]) / 2 for each in (1j * means[:, 2] * drag, lean - drag))
        change = (drag[at + 1] - drag[at]) / _BLOCK_S + turning
        pairs = (change.real, gap.real), (change.imag, gap.imag)
        return min(np.corrcoef(a, b)[0, 1] if min(a.std(), b.std()) > 1e-6 else 0.0 for a, b in pairs)

    best = max(_LEVEL_MIX_UPS, key=fit)
    return best if fit(best) > _FITS and fit(np.eye(3)) < _MISFITS else np.eye(3)

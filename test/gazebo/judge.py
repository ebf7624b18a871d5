"""What a mission must show, from the record of one flight."""

from dataclasses import dataclass, field

import numpy as np
from scipy.spatial import KDTree

from geoloc_ros.flights.score import FALSE_M, FALSE_SIGMAS
from geoloc_ros.sensors.imu.check import check_imu
from geoloc_ros.sensors.imu.fault import ImuFault
from geoloc_ros.sim.demo import HEIGHT_M

ROUTE_M = 5.0  # at the usual height
PAD_M = 3.0
QUIET_S = 2.0
ZERO_M = 2.0  # a lost zero would show as the whole height
DRIFT_SHARE = 0.2
NEAR_PAD_M = 40.0  # takes in a start that is 30 m wrong


@dataclass
class Log:
    """Places are (north, east) from the pad."""

    times_s: list = field(default_factory=list)
    true_ned: list = field(default_factory=list)
    phases: list = field(default_factory=list)
    frames: list = field(default_factory=list)  # pilot.Gps, as they reached the autopilot
    kills: dict = field(default_factory=dict)  # node: (killed, started again) in seconds
    drift_s: list = field(default_factory=list)  # the times at which it drifted
    wrong_start: bool = False
    imu: list = field(default_factory=list)  # rows of imu.csv, as they were published
    attitudes: list = field(default_factory=list)  # (t_s, yaw, pitch, roll) at each frame

    def truth(self, t_s):
        return np.stack([np.interp(t_s, self.times_s, axis) for axis in np.transpose(self.true_ned)], -1)


def leeway(height_m):
    """By which limits in the air are multiplied, as a camera's errors grow with its height."""
    return height_m / HEIGHT_M


def judge(log, route):
    """A list of (passed, one line)."""
    valid = [gps for gps in log.frames if gps.valid]
    if not valid or log.phases[-1] != "done":
        return [(False, f"The mission stopped in its {log.phases[-1]} phase, after {len(valid)} valid frames.")]
    sent = _Sent(log, valid)
    checks = [*_route(log, route)]
    trusted = np.ones(len(valid), bool)
    if log.wrong_start:
        # Until vision locks nothing can know that the start is wrong, so false fixes count from then.
        caught = int(np.argmax(~sent.false))
        mended = int(np.argmax(sent.errors_m < ROUTE_M))
        trusted[:caught] = False
        in_climb = log.phases[np.searchsorted(log.times_s, sent.times_s[caught])] == "climb"
        line = (
            f"The start was {sent.errors_m[0]:.0f} m wrong, which made the first {caught} frames false. "
            f"It was caught {-sent.truth[caught, 2]:.0f} m up, "
            f"and corrected to {ROUTE_M:.0f} m within {sent.times_s[mended] - sent.times_s[caught]:.0f} s."
        )
        checks.append((0 < caught <= mended and in_climb, line))
    false, errors_m = int(sent.false[trusted].sum()), sent.errors_m[trusted]
    which = "later" if log.wrong_start else "valid"
    line = f"{false} false fixes in {len(errors_m):,} {which} frames; median error {np.median(errors_m):.1f} m."
    checks.append((not false, line))
    if log.drift_s:
        checks.append(_drift(log, sent))
    for node, (killed_s, started_s) in log.kills.items():
        checks.append(_kill(sent, node, killed_s, started_s))
    return checks


def judge_imu(log):
    """By the check that a recorded IMU must pass."""
    try:
        remarks = check_imu(np.array(log.imu), np.array(log.times_s), np.array(log.attitudes)).remarks
    except ImuFault as fault:
        remarks = [fault.cause]
    agrees = f"agrees with gravity and the attitude in {len(log.imu):,} samples"
    return not remarks, f"The IMU {', and '.join(remarks) or agrees}."


class _Sent:
    def __init__(self, log, valid):
        self.times_s, self.arrived_s, self.places, altitudes_m, eph_m = (
            np.array([getattr(gps, name) for gps in valid])
            for name in ("t_s", "arrived_s", "place", "altitude_m", "eph_m")
        )
        self.truth = log.truth(self.times_s)
        self.errors_m = np.linalg.norm(self.places - self.truth[:, :2], axis=1)
        self.false = self.errors_m > np.maximum(FALSE_SIGMAS * eph_m, FALSE_M)
        self.zeros_m = altitudes_m + self.truth[:, 2]


def _route(log, route):
    places = np.array(log.true_ned)[:, :2]
    line = np.linspace(route[:-1, :2], route[1:, :2], 50).reshape(-1, 2)
    # A drift, or a wrong start, is meant to carry it away in the climb.
    begin = log.phases.index("route") if log.drift_s or log.wrong_start else 0
    worst_m = KDTree(line).query(places[begin:])[0].max()
    missed_m = KDTree(places).query(line)[0].max()  # so that cutting the route short fails too
    length_m = np.linalg.norm(np.diff(route, axis=0), axis=1).sum()
    span = "from its start to touchdown" if begin else "from take-off to touchdown"
    off_m, limit_m = max(worst_m, missed_m), ROUTE_M * leeway(route[0, 2])
    yield off_m <= limit_m, f"Within {off_m:.1f} m of the {length_m:,.0f} m route {span} (limit {limit_m:.0f} m)."
    landing_m = np.linalg.norm(places[-1])
    yield landing_m <= PAD_M, f"Landed {landing_m:.1f} m from the pad (limit {PAD_M:.0f} m)."


def _drift(log, sent):
    first, last = np.searchsorted(sent.times_s, (log.drift_s[0], log.drift_s[-1])).clip(max=len(sent.times_s) - 1)
    true, shown = (places[last, :2] - places[first, :2] for places in (sent.truth, sent.places))
    true_m, shown_m, apart_m = np.linalg.norm([true, shown, shown - true], axis=1)
    line = f"It drifted {true_m:.1f} m in the climb. The frames showed {shown_m:.1f} m, ending {apart_m:.1f} m off."
    return true_m > ROUTE_M and apart_m <= DRIFT_SHARE * true_m, line


def _kill(sent, node, killed_s, started_s):
    before, after = sent.arrived_s <= started_s, sent.arrived_s > started_s
    if not after.any():
        return False, f"No valid fix came after the {node} was started again."
    quiet_s, back_s = max(sent.arrived_s[before][-1] - killed_s, 0), sent.arrived_s[after][0] - started_s
    zero_m = np.median(sent.zeros_m[after][:50]) - np.median(sent.zeros_m[before][-50:])
    away = (sent.arrived_s > killed_s) & (np.linalg.norm(sent.truth[:, :2], axis=1) > 2 * NEAR_PAD_M)
    at_pad = int((np.linalg.norm(sent.places[away], axis=1) < NEAR_PAD_M).sum())
    line = (
        f"Killed the {node}: no valid frame after {quiet_s:.1f} s, and one again {back_s:.1f} s after its restart. "
        f"{at_pad} frames gave the pad's position. The height's zero moved {abs(zero_m):.1f} m."
    )
    return quiet_s <= QUIET_S and not at_pad and abs(zero_m) <= ZERO_M, line

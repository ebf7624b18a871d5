"""Real IMU logs, scored by what the autopilot would be sent: `python -m benchmarks.real_imu`."""

import argparse
import math

import numpy as np

from benchmarks.campaign import sites
from benchmarks.campaign.figures import availability, events, outages_s, rms
from benchmarks.real_imu.flying import CASES, fly
from benchmarks.real_imu.logs import Log
from benchmarks.real_imu.smoother import AT
from benchmarks.table import met, one_thread, show

_TARGET_HEIGHTS, _TARGET_M = 0.015, 1.0
_LEAST_S = 1.0  # of flight
_PATHS = (
    *("Log", "Receiver less path, RMS: horizontal, m", "velocity, m/s", "Barometer less path, m"),
    *("Delays, s: velocity", "position", "barometer", "Largest gyro bias, mrad/s"),
)
_FLIGHTS = (
    *("Flight", "Imagery", "In the air, s", "Sent", "Longest outage, s", "Median height, m", "Error, m: median"),
    *("target", "", "99%", "Velocity, m/s RMS", "Events", "Chief reason for not sending"),
)


def _path_row(log: Log) -> list[str]:
    """How well the truth fits the log."""
    residuals, states = log.smoothed.residuals, log.smoothed.states
    misses = (rms(np.linalg.norm(residuals[:, columns], axis=1)) for columns in ([4, 5], [1, 2], [7]))
    figures = (f"{value:.2f}" for value in (*misses, *states[0, AT["delays"]]))
    return [f"`{log.name}`", *figures, f"{1000 * np.abs(states[:, AT['gyro_bias']]).max():.1f}"]


def _flight_row(name: str, seconds: float, seed: int) -> list[object]:
    flown, heights_m = fly(CASES[name], seconds, seed)
    row, sent = [f"`{name}`", flown.imagery, f"{flown.duration_s:.0f}", f"{availability([flown]):.1%}"], flown.sent
    if not len(sent):
        return [*row, *[""] * 4, met(False), "", "", 0, flown.withheld]
    height_m, (median_m, high_m) = np.median(heights_m), np.percentile(sent["error_m"], [50, 99])
    target_m = max(_TARGET_HEIGHTS * height_m, _TARGET_M)
    row += [f"{outages_s(flown).max(initial=0):.0f}", f"{height_m:.0f}", f"{median_m:.2f}", f"{target_m:.2f}"]
    row += [met(median_m <= target_m), f"{high_m:.1f}", f"{rms(sent['velocity_error_m_s']):.2f}"]
    return [*row, events(sent), flown.withheld]


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.real_imu", description=__doc__)
    parser.add_argument(
        "--only", nargs="+", default=list(CASES), choices=CASES, metavar="FLIGHT", help=", ".join(CASES)
    )
    parser.add_argument("--seconds", type=float, default=math.inf, help="stop this long after take-off")
    parser.add_argument("--seed", type=int, default=0, help="another turns the imagery, and may swap its dates")
    options = parser.parse_args()
    if not options.seconds >= _LEAST_S or options.seed < 0:
        parser.error(f"Give --seconds of {_LEAST_S:g} or more, and no negative seed.")
    if not sites.has_data():
        print(f"Skipped: {', '.join(options.only)}, which need the real logs and their imagery. Set GEOLOC_DATA.")
        return
    one_thread()
    show(_PATHS, map(_path_row, dict.fromkeys(CASES[name].log for name in options.only)))
    show(_FLIGHTS, (_flight_row(name, options.seconds, options.seed) for name in options.only))


if __name__ == "__main__":
    main()

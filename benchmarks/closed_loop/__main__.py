"""Is the loop through the autopilot's estimator steady? `python -m benchmarks.closed_loop`."""

import argparse
from collections.abc import Callable

from benchmarks.campaign import sites
from benchmarks.closed_loop.estimator import Estimator, Tuning
from benchmarks.closed_loop.loop import fly
from benchmarks.closed_loop.plain import PlainFilter
from benchmarks.closed_loop.verdict import print_table
from benchmarks.table import one_thread

_HEIGHTS_M, _MINUTES = (40, 5000), (0.5, 120)


def main(make_estimator: Callable[[Tuning], Estimator] = PlainFilter) -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.closed_loop", description=__doc__)
    parser.add_argument("--heights", type=float, nargs="+", default=[100, 500, 2000], metavar="M")
    parser.add_argument("--minutes", type=float, default=10.0, help="at each height")
    parser.add_argument("--seed", type=int, default=0, help="another gives other flights")
    parser.add_argument("--no-imu", action="store_true", help="give the localiser no IMU, and lift the ceiling")
    parser.add_argument("--built-in", action="store_true", help="fly over the built-in world, as without GEOLOC_DATA")
    options = parser.parse_args()
    if not all(_HEIGHTS_M[0] <= height_m <= _HEIGHTS_M[1] for height_m in options.heights):
        parser.error("Give --heights from {} to {} m.".format(*_HEIGHTS_M))
    if not _MINUTES[0] <= options.minutes <= _MINUTES[1] or options.seed < 0:
        parser.error("Give --minutes from {} to {}, and no negative seed.".format(*_MINUTES))
    built_in = options.built_in or not sites.has_data()
    if built_in and not options.built_in:
        print("Skipped: all imagery but the built-in world, which is enlarged with the height. Set GEOLOC_DATA for it.")
    one_thread()
    print_table(
        fly(make_estimator(Tuning.of_px4()), height_m, options.minutes, options.seed, built_in, not options.no_imu)
        for height_m in options.heights
    )


if __name__ == "__main__":
    main()

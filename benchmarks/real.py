"""Every real flight that has a map, as `replay` flies it by default: `python -m benchmarks.real [--only FLIGHT...]`."""

import argparse

import numpy as np

from benchmarks import places
from benchmarks.flights import errors_m, flown
from benchmarks.table import in_parallel, show

# The map, and the error over which a position is false. With none, the truth is good enough to judge by the sigma.
FLIGHTS = (
    ("arroio", "arroio-january", 35),
    ("arroio", "arroio-march", 35),
    ("campus", "campus", None),
    ("seneca", "seneca", 35),
    ("campus-low", "campus", None),
    ("town-a", "town", 35),
    ("town-b", "town", 35),
    ("paddies", "paddies", 50),
    ("farm", "farm", None),
    ("mountains", "mountains", None),
)


def _line(job: tuple[str, str, float | None]) -> list:
    name, map_name, false_m = job
    result = flown(places.flight(name), places.area(map_name))
    errors = errors_m(result)
    placed = errors[np.isfinite(errors)]
    figures = [f"{each:.1f}" for each in np.percentile(placed, [50, 100])] if len(placed) else ["", ""]
    false = result.false_fixes if false_m is None else (placed > false_m).sum()
    return [f"`{name}`", f"`{map_name}`", f"{len(placed)} of {len(errors)}", *figures, false]


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.real", description=__doc__)
    parser.add_argument("--only", nargs="+", default=[], metavar="FLIGHT")
    only = parser.parse_args().only
    jobs = [job for job in FLIGHTS if not only or job[0] in only]
    for _, map_name, _ in jobs:
        places.area(map_name)
    show(("Flight", "Map", "Placed", "Median, m", "Worst, m", "False"), in_parallel(_line, jobs))

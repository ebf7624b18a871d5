"""What each frame shows alone, as `replay --cold` has it: `python -m benchmarks.stills [--views 20]`."""

import argparse
import math

import numpy as np

from benchmarks import places
from benchmarks.handmade import HandMadeMap
from benchmarks.table import in_parallel, met, show
from geoloc_ros.flights.score import miss
from geoloc_ros.onboard.companion import Companion, Setup

TOWN_FALSE_M = 35  # its camera's tilt was not logged
_STRANGERS = (
    ("town-a", "farm"),
    ("town-b", "campus"),
    ("town-b", "namie"),
    ("farm", "town"),
    ("axes", "joplin-before"),
)


def _run(job: tuple[str, str, str, int]) -> np.ndarray:
    """For each frame: the error (infinite if not placed), whether it is false, and the best place's support."""
    source, map_name, how, count = job
    area = places.area(map_name)
    if count:
        camera, frames = places.VIEW_130_M, places.views(source, count)
    else:
        flight = places.flight(source)
        flight = places.middle_third(flight, how == "both") if how in ("both", "width") else flight
        camera, frames = flight.camera, ((frame, flight.truth[name]) for name, frame in flight.frames())
    companion, rows = Companion(HandMadeMap(area) if how == "hand-made" else area, camera, Setup(cold=True)), []
    for frame, truth in frames:
        position = next(companion.fly([frame])).estimate.position
        missed = position and miss(position, truth)
        false = missed and (missed.error_m > TOWN_FALSE_M if map_name == "town" else missed.false)
        rows.append((missed.error_m if missed else math.inf, bool(false), companion.navigator.localizer.best_support))
    return np.array(rows)


def _placed(rows: np.ndarray) -> int:
    return int(np.isfinite(rows[:, 0]).sum() - rows[:, 1].sum())


def _count(rows: np.ndarray) -> str:
    return f"{_placed(rows)} of {len(rows)} ({_placed(rows) / len(rows):.0%}), {rows[:, 1].sum():.0f} false"


def table(views: int, only: list[str]) -> list[tuple]:
    pairs = [(f"{name}-b", f"{name}-a") for name in places.season_pairs()]
    joplin = [("joplin-after", "joplin-before"), ("joplin-before", "joplin-after")]
    groups = {
        "axes": [("axes", "namie", "", 0)],
        "farm": [("farm", "farm", "", 0)],
        **{f"town {how}".strip(): [(f, "town", how, 0) for f in ("town-a", "town-b")] for how in ("", "width", "both")},
        "wrong": [(*pair, "", 0) for pair in _STRANGERS],
        "wrong views": [
            (flown, other, "", views // 2) for (flown, _), (_, other) in zip(pairs, pairs[::-1], strict=True)
        ],
    }
    for how in ("", "hand-made"):
        groups[f"season-pairs {how}".strip()] = [(*pair, how, views) for pair in pairs]
        groups[f"joplin {how}".strip()] = [(*pair, how, 4 * views) for pair in joplin]
    groups = {name: jobs for name, jobs in groups.items() if not only or name in only}
    jobs = [job for group in groups.values() for job in group]
    for source, map_name, _, count in jobs:
        places.area(map_name), count and places.raster(source)
    results = dict(zip(jobs, in_parallel(_run, jobs), strict=True))
    found = {name: np.concatenate([results[job] for job in group]) for name, group in groups.items()}
    return [line for name, rows in found.items() for line in _lines(name, rows, found)]


def _lines(name: str, rows: np.ndarray, found: dict[str, np.ndarray]) -> list[tuple]:
    worst_m, clean = rows[:, 0].max(), not rows[:, 1].any()
    if name in ("axes", "farm"):
        limit_m = 0.5 if name == "axes" else 10
        return [
            (f"`{name}`", f"all within {limit_m} m", f"{_count(rows)}, worst {worst_m:.2f} m", met(worst_m <= limit_m))
        ]
    if name == "town":
        median_m = np.median(rows[-11:, 0])
        return [
            ("`town-a` and `town-b`", "40 of 42, none false", _count(rows), met(_placed(rows) >= 40 and clean)),
            ("`town-b`, median error", "7 m", f"{median_m:.1f} m", met(median_m <= 7)),
        ]
    if name.startswith("town"):
        label = "`town` cut to the middle third of its " + ("width" if "width" in name else "width and height")
        return [(label, "70%, none false", _count(rows), met(_placed(rows) >= 0.7 * len(rows) and clean))]
    if name.startswith("wrong"):
        label = "Rendered views" if "views" in name else "Real flights"
        placed = np.isfinite(rows[:, 0]).sum()
        result = (
            f"{placed} of {len(rows)}; best support {np.median(rows[:, 2]):.1f} median, {rows[:, 2].max():.1f} at most"
        )
        return [(f"{label} on maps of other places", "no position", result, met(not placed))]
    if "hand-made" in name:
        return [(f"`{name.split()[0]}`, with hand-made channels", "the baseline", _count(rows), "")]
    missed = 1 - _placed(rows) / len(rows)
    baseline = found.get(f"{name} hand-made", rows)
    theirs = 1 - _placed(baseline) / len(baseline)
    passed = clean and (missed <= 0.05 or (theirs > 0.1 and missed <= theirs / 2))
    return [(f"`{name}`, views 130 m wide", "95% or half the baseline's misses, none false", _count(rows), met(passed))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--views", type=int, default=12, help="for each season pair; four times as many for joplin")
    parser.add_argument("--only", nargs="+", default=[], help="groups, such as town, wrong or 'joplin hand-made'")
    options = parser.parse_args()
    show(("Check", "Target", "Measured", ""), table(options.views, options.only))

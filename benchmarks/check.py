"""Whether `geoloc map check` predicts where matches fail: `python -m benchmarks.check [--design | --drift]`.

Flights are simulated over one date and matched against a map of another. Every frame without a match counts as failed,
whatever the reason. The thresholds were chosen on the places of --design, which the default run leaves out.
"""

import argparse
import math

import numpy as np

from benchmarks import places, scenarios
from benchmarks.scenarios import Scenario
from benchmarks.table import in_parallel, met, one_thread, show
from geoloc_ros.flights.preflight.route import drift_m
from geoloc_ros.flights.preflight.strength import BLIND, WEAK, Outlook

FOV_DEG = 70  # the simulator's camera
FLIGHT_S = 100


def flights(design: bool, repeats: int) -> list[Scenario]:
    seasons = places.season_pairs()[0 if design else 1 :: 2]
    plan = [("season-pairs", f"{name}-b", f"{name}-a") for name in seasons] * repeats
    if not design:
        plan += [("joplin", *pair) for pair in scenarios.JOPLIN] * repeats
        plan += [("prairie", f"prairie-{flown}", f"prairie-{mapped}") for flown, mapped in scenarios.PRAIRIE]
    return [Scenario(*each, seed, FLIGHT_S) for seed, each in enumerate(plan, 1000)]


def fly(chosen: list[Scenario]) -> list[np.ndarray]:
    for name in {each.map for each in chosen}:
        places.area(name)
    for name in {each.ground for each in chosen}:
        places.raster(name)
    return in_parallel(scenarios.run, chosen)


def judged(scenario: Scenario, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each frame whether it failed and the strength drawn below it, and the strengths of the whole map."""
    area = places.area(scenario.map)
    grid, strengths, mapped = Outlook(area, FOV_DEG).over(area.grid, area.height_m)
    x, y = np.rint(grid.to_pixels(np.column_stack([rows["north_m"], rows["east_m"]]))).astype(int).T
    return ~rows["matched"], strengths[y, x], strengths[mapped]


def _share(flags: np.ndarray) -> str:
    return f"{flags.mean():.1%}" if len(flags) else "none"


def predictions(design: bool, repeats: int) -> None:
    chosen = flights(design, repeats)
    results = list(map(judged, chosen, fly(chosen)))
    kinds = {each.kind: [] for each in chosen} | {"all": results}
    for scenario, result in zip(chosen, results, strict=True):
        kinds[scenario.kind].append(result)
    table = []
    for kind, group in kinds.items():
        failed, below, whole = map(np.concatenate, zip(*group, strict=True))
        marked = [_share(strengths < WEAK) for strengths in (below[failed], below, whole)]
        classes = (below >= WEAK, (below >= BLIND) & (below < WEAK), below < BLIND)
        table.append((kind, f"{failed.sum():,} of {len(failed):,}", *marked, *(_share(failed[c]) for c in classes)))
    marks = ("Failed frames over marked ground", "All frames over marked ground", "Share of the maps marked")
    show(("Places", "Failed", *marks, "Failing over good ground", "Over weak", "Over blind"), table)
    print(f"\nAt least 80% of failed matches over marked ground: {met((below[failed] < WEAK).mean() >= 0.8)}")
    if design:
        print(f"85% of the failures lie below a strength of {np.percentile(below[failed], 85):.3f}.")
        edges = [0, 0.02, 0.03, 0.045, 0.06, 0.08, 0.1, 0.12, 1]
        bands = np.digitize(below, edges[1:])
        rates = [(f"{edges[i]} to {edges[i + 1]}", (bands == i).sum(), _share(failed[bands == i])) for i in range(8)]
        show(("Strength", "Frames", "Failing"), rates)


def drift(repeats: int) -> None:
    """Over a band of the map that has no imagery. The simulated ground is level."""
    pairs = enumerate(scenarios.JOPLIN * repeats, 1000)
    results = fly([Scenario("gap", flown, f"{mapped}+gap", seed, 60) for seed, (flown, mapped) in pairs])
    table = []
    for blind_m in (100, 200, 300):
        drifts_m, sigmas_m = [], []
        for rows in results:
            first, last = rows[(rows["east_m"] > -150) & (rows["east_m"] < blind_m - 150)][[0, -1]]
            drifts_m.append(math.hypot(*(last[axis] - first[axis] for axis in ("off_north", "off_east"))))
            sigmas_m.append(math.sqrt(max(last["sigma_m"] ** 2 - first["sigma_m"] ** 2, 0)))
        figures = (drift_m(blind_m, 100, False), np.mean(sigmas_m), np.sqrt(np.mean(np.square(drifts_m))))
        table.append((blind_m, *(f"{figure:.1f}" for figure in (*figures, np.max(drifts_m)))))
    show(("Blind for, m", "Forecast, m", "Growth of the Localizer's sigma, m", "Drift, RMS m", "Worst m"), table)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--design", action="store_true", help="fly the places on which the thresholds are chosen")
    parser.add_argument("--drift", action="store_true", help="compare the forecast drift with simulated flights")
    parser.add_argument("--repeats", type=int, default=3, help="flights over each place")
    options = parser.parse_args()
    one_thread()
    drift(options.repeats) if options.drift else predictions(options.design, options.repeats)

"""Accuracy and integrity, simulated and real: `python -m benchmarks.flights [--share 0.2] [--only KIND]`."""

import argparse
import math
import tempfile
from pathlib import Path

import numpy as np

from benchmarks import places, scenarios
from benchmarks.table import in_parallel, met, one_thread, rms, show
from geoloc_ros.flights.calibrate import calibrate
from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.replay import replay
from geoloc_ros.flights.score import Score, score
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.settings import Settings
from geoloc_ros.onboard.companion import Setup

FRIENDLY = ("joplin", "season-pairs", "prairie")


def _first_s(rows: np.ndarray) -> float:
    return rows["t_s"][rows["sent"]].min(initial=math.inf)


def _slip_m_s(rows: np.ndarray) -> float:
    return rms(rows["slip_m_s"][np.isfinite(rows["slip_m_s"])])


def _seconds(waits) -> str:
    worst = f"{max(waits):.1f} s" if max(waits) < math.inf else "never"
    return f"{sum(wait <= 2 for wait in waits)} of {len(waits)} flights; median {np.median(waits):.1f} s, worst {worst}"


def _line(scenario: scenarios.Scenario, rows: np.ndarray) -> list:
    placed, after = rows[rows["sent"]], rows[rows["t_s"] >= _first_s(rows)]
    line = [scenario.seed, scenario.kind, scenario.ground, scenario.map, f"{_first_s(rows):.1f}"]
    if not len(placed):
        return line
    figures = (after["sent"].mean(), after["fix"].mean(), np.median(placed["error_m"]), placed["error_m"].max())
    figures += (np.median(placed["sigma_m"]), _slip_m_s(placed), placed["in_ellipse"].mean())
    return [*line, *(f"{figure:.2f}" for figure in figures), rows["false"].sum()]


def _friendly(kind: str, flights: list[np.ndarray]) -> list[tuple]:
    firsts = np.array([_first_s(rows) for rows in flights])
    after = np.concatenate([rows[rows["t_s"] >= first] for rows, first in zip(flights, firsts, strict=True)])
    placed = after[after["sent"]]
    if not len(placed):
        error = np.median(np.concatenate([rows["error_m"][rows["placed"]] for rows in flights]))
        return [
            (
                f"`{kind}`: frames sent",
                "99%",
                f"none; the positions held back are a median of {error:.1f} m off",
                met(False),
            )
        ]
    error, sigma = np.median(placed["error_m"]), np.median(placed["sigma_m"])
    slip = _slip_m_s(placed)
    covers = np.array([rows["in_ellipse"][rows["sent"]].mean() for rows in flights if rows["sent"].any()])
    cover = f"{(covers >= 0.9).sum()} of {len(covers)} flights; worst {covers.min():.0%}"
    limit = 10 if kind == "prairie" else 2
    rows = [
        ("first sent fix", "within 2 s", _seconds(firsts), met(firsts.max() <= 2)),
        ("frames sent after it", "99%", f"{after['sent'].mean():.1%}", met(after["sent"].mean() >= 0.99)),
        ("median error", f"{limit} m", f"{error:.2f} m", met(error <= limit)),
        ("95% ellipse holds the truth", "90% on each flight", cover, met(covers.min() >= 0.9)),
    ]
    if kind != "prairie":
        rows.append(("median sigma", "5 m", f"{sigma:.1f} m", met(sigma <= 5)))
        rows.append(("velocity, RMS in three axes", "0.5 m/s", f"{slip:.2f} m/s", met(slip <= 0.5)))
    return [(f"`{kind}`: {row[0]}", *row[1:]) for row in rows]


def _gap(flights: list[np.ndarray]) -> list[tuple]:
    """Drift counts from the last frame that sees the map to the first that sees it again, 300 m on."""
    drifts, waits = [], []
    for rows in flights:
        blind = rows[np.abs(rows["east_m"]) < 150]
        drift_m = math.dist(*(tuple(blind[["off_north", "off_east"]][end]) for end in (0, -1)))
        drifts.append(drift_m / 300 if blind["sent"].all() else math.inf)
        over = rows[rows["east_m"] > places.GAP_M / 2]
        waits.append(over["t_s"][over["fix"] & over["sent"]].min(initial=math.inf) - over["t_s"][0])
    return [
        ("30 s over unmapped ground: drift", "2%", f"{max(drifts):.1%} at worst", met(max(drifts) < 0.02)),
        ("a fix again, once over mapped ground", "2 s", _seconds(waits), met(max(waits) <= 2)),
    ]


def simulated(share: float, only: list[str], seed: int) -> list[tuple]:
    chosen = [each for each in scenarios.scenarios(share, seed) if not only or {each.kind, str(each.seed)} & set(only)]
    for name in {each.map for each in chosen}:
        places.area(name)
    for name in {each.ground for each in chosen}:
        places.raster(name)
    results = in_parallel(scenarios.run, chosen)
    header = (
        "",
        "Kind",
        "Flown",
        "Map",
        "First s",
        "Sent",
        "Fix",
        "Median m",
        "Worst m",
        "Sigma m",
        "m/s",
        "Ellipse",
    )
    show((*header, "False"), map(_line, chosen, results))
    kinds: dict[str, list[np.ndarray]] = {}
    for scenario, rows in zip(chosen, results, strict=True):
        kinds.setdefault(scenario.kind, []).append(rows)
    table = [row for kind in FRIENDLY if kind in kinds for row in _friendly(kind, kinds[kind])]
    frames, false = sum(map(len, results)), sum(rows["false"].sum() for rows in results)
    hostile = sum(len(rows) for kind in scenarios.HOSTILE for rows in kinds.get(kind, ()))
    found = f"{false} in {frames:,} frames, {hostile:,} of them hostile"
    table.append(("False fixes", "none in 50,000 frames", found, met(not false and frames >= 50_000)))
    return table + (_gap(kinds["gap"]) if "gap" in kinds else [])


def flown(flight: Flight, area: Map, settings: Settings | None = None, cold: bool = False) -> Score:
    return score(replay(flight, area, Setup(settings or Settings(), cold=cold), previews=False), flight)


def errors_m(result: Score) -> np.ndarray:
    """For every frame: infinite where there is no position."""
    return np.array([miss.error_m if miss else math.inf for miss in result.misses])


def _calibrated_m(flight: Flight, area: Map, split: str = "first half") -> float:
    """The median error on the other frames, after calibrating on half of them."""
    first, second = slice(len(flight.records) // 2), slice(len(flight.records) // 2, None)
    splits = {"first half": (first, second), "second half": (second, first), "even frames": np.s_[::2, 1::2]}
    fitted, scored = (places.part(flight, frames) for frames in splits[split])
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "calibration.yaml")
        calibrate(fitted, area, Settings()).calibration.write(path)
        return np.median(errors_m(flown(scored, area, Settings(calibration=path))))


def real() -> list[tuple]:
    flight, area = places.flight("campus"), places.area("campus")
    result = flown(flight, area)
    near = (errors_m(result)[[record.height_m > 80 for record in flight.records]] <= 25).mean()
    campus_m = _calibrated_m(flight, area)
    flight, area = places.flight("town-a"), places.area("town")
    town_m = {split: _calibrated_m(flight, area, split) for split in ("first half", "second half", "even frames")}
    late_m = np.median(errors_m(flown(flight, area))[-15:])
    peaks_m = errors_m(flown(places.flight("mountains"), places.area("mountains")))
    paddies = flown(places.flight("paddies"), places.area("paddies"))
    worst_m, false = paddies.errors_m.max(initial=0), result.false_fixes
    return [
        (
            "`campus` above 80 m, within 25 m",
            "90%, none false",
            f"{near:.0%}, {false} false",
            met(near >= 0.9 and not false),
        ),
        ("`campus`, second half, calibrated on the first", "median 8 m", f"{campus_m:.1f} m", met(campus_m <= 8)),
        *(
            (f"`town-a`, calibrated on its {split}: the rest", "median 2.5 m", f"{m:.1f} m", met(m <= 2.5))
            for split, m in town_m.items()
        ),
        ("`town-a`, last 15 frames, no calibration", "median 9 m", f"{late_m:.1f} m", met(late_m <= 9)),
        (
            "`mountains` with its elevation model",
            "4 of 4 within 15 m",
            f"worst {peaks_m.max():.1f} m",
            met(peaks_m.max() <= 15),
        ),
        ("`paddies`", "none over 50 m", f"{paddies.placed} of 15 placed, worst {worst_m:.0f} m", met(worst_m <= 50)),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--share", type=float, default=1.0, help="of each simulated flight's length")
    parser.add_argument("--seed", type=int, default=0, help="of the first flight: another gives other routes")
    parser.add_argument("--only", nargs="+", default=[], help="kinds or numbers of simulated flights, or 'real'")
    options = parser.parse_args()
    one_thread()
    table = [] if options.only == ["real"] else simulated(options.share, options.only, options.seed)
    show(("Check", "Target", "Measured", ""), table + (real() if not options.only or "real" in options.only else []))

"""A campaign's tables and its plot."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from scipy.stats import chi2

from benchmarks.campaign.flying import Flown
from benchmarks.campaign.kinds import FRIENDLY, HOSTILE
from benchmarks.table import met, rms, show
from geoloc_ros.autopilot.sender import PERIOD_S
from geoloc_ros.flights.score import OUTAGE_S, bound_m, gaps_s

_RENDERING_MINUTES = 5.0
_HEADER = (
    *("Flights", "Hours", "Events", "An hour", "95% bound", "Flights misled", "Sent", "First fix, s", "Never"),
    *(
        "Outages an hour",
        "Longest, s",
        "Error, m: median",
        "99%",
        "worst",
        "Velocity, m/s: RMS",
        "worst",
        "All positions: events",
        "median error, m",
    ),
)


def misleading(samples: np.ndarray) -> np.ndarray:
    return samples["error_m"] > bound_m(samples["sigma_m"])


def events(samples: np.ndarray) -> int:
    """Runs of misleading positions. Only a sound position ends one: silence does not."""
    return int((np.diff(misleading(samples).astype(int), prepend=0) > 0).sum())


def upper_bound(count: int, hours: float) -> float:
    """The rate of a Poisson process that would give so few events only one time in twenty."""
    return float(chi2.ppf(0.95, 2 * (count + 1)) / 2 / hours)


def outages_s(flight: Flown) -> np.ndarray:
    """After the first fix. One that lasts to the flight's end counts too."""
    gaps = gaps_s(flight.sent["t_s"], flight.duration_s)
    return gaps[gaps > OUTAGE_S]


def availability(flights: list[Flown]) -> float:
    """The share of the bridge's ticks that carry a valid fix, from switching on, with none left out."""
    return sum(len(flight.sent) for flight in flights) * PERIOD_S / sum(flight.duration_s for flight in flights)


def _row(flights: list[Flown]) -> list[str]:
    hours, sent = sum(flight.duration_s for flight in flights) / 3600, np.concatenate([each.sent for each in flights])
    counts = [events(flight.sent) for flight in flights]
    firsts_s = [flight.sent["t_s"].min(initial=math.inf) for flight in flights]
    outages = np.concatenate([outages_s(flight) for flight in flights])
    row = [len(flights), f"{hours:.2f}", sum(counts), f"{sum(counts) / hours:.1f}"]
    row += [f"{upper_bound(sum(counts), hours):.1f}", np.count_nonzero(counts), f"{availability(flights):.1%}"]
    row += [f"{np.median(firsts_s):.1f}".replace("inf", "never"), np.isinf(firsts_s).sum()]
    if len(sent):
        row += [f"{len(outages) / hours:.0f}", f"{outages.max(initial=0):.0f}"]
        row += [f"{error_m:,.1f}" for error_m in np.percentile(sent["error_m"], [50, 99, 100])]
        errors_m_s = sent["velocity_error_m_s"]
        row += [f"{rms(errors_m_s):.2f}", f"{errors_m_s.max():.1f}"]
    row += [""] * (len(_HEADER) - 2 - len(row))
    reported_m = np.concatenate([flight.reported["error_m"] for flight in flights])
    median = f"{np.median(reported_m):.1f}" if len(reported_m) else ""
    return [*row, sum(events(flight.reported) for flight in flights), median]


def _groups(flights: list[Flown]) -> Iterable[tuple[str, list[Flown]]]:
    groups: dict[str, Callable[[Flown], bool]] = {}
    for name, kinds in (("friendly", FRIENDLY), ("hostile", HOSTILE)):
        groups |= {f"`{kind}`": lambda flight, kind=kind: flight.kind == kind for kind in kinds}
        groups[f"**All {name}**"] = lambda flight, kinds=kinds: flight.kind in kinds

    groups["Friendly, on a map of another date"] = lambda flight: not flight.hostile and flight.dates > 1
    groups["Those with no things added"] = lambda flight: not (flight.hostile or flight.added) and flight.dates > 1
    groups["**All**"] = lambda flight: True
    return ((name, chosen) for name, test in groups.items() if (chosen := list(filter(test, flights))))


def _consistency(flights: list[Flown]) -> list:
    sums = (sum((getattr(flight, name) for flight in flights), np.zeros(2)) for name in ("nees", "nis"))
    return [len(flights), *(f"{total / freedom:.2f}" if freedom else "" for total, freedom in sums)]


def print_tables(flights: list[Flown]) -> None:
    show(("Kind", *_HEADER), ([name, *_row(chosen)] for name, chosen in _groups(flights)))
    halves = {"Friendly": False, "Hostile": True}.items()
    rows = ([name, *_consistency([each for each in flights if each.hostile == hostile])] for name, hostile in halves)
    show(("Consistency: 1 is right, and less is cautious", "Flights", "NEES of velocity", "NIS of features"), rows)
    misled = [flight for flight in flights if events(flight.sent)]
    worst = {}
    for flight in sorted(misled, key=lambda flight: -flight.sent["error_m"][misleading(flight.sent)].max()):
        worst.setdefault(flight.kind, flight)
    if worst:
        header = ("Worst misled flight", "Seed", "Imagery", "Height, m", "From, s", "Error, m", "Sigma, m")
        show(header, map(_misled_row, worst.values()))
    reasons = Counter(flight.withheld for flight in flights if flight.withheld and availability([flight]) < 0.9)
    if reasons:
        show(("Chief reason, in flights under 90% sent", "Flights"), reasons.most_common())
    hours = sum(flight.duration_s for flight in flights) / 3600
    parts = ("staging_s", "rendering_s", "mapping_s", "flying_s")
    minutes = [sum(getattr(flight, part) for flight in flights) / 60 / hours for part in parts]
    rendering = minutes[0] + minutes[1]
    header = ("Minutes of one core for an hour of flight: scenes", "frames", "both", "maps", "localiser")
    both = f"{rendering:.1f} ({_RENDERING_MINUTES:g}: {met(rendering <= _RENDERING_MINUTES)})"
    show(header, [[f"{minutes[0]:.1f}", f"{minutes[1]:.1f}", both, f"{minutes[2]:.1f}", f"{minutes[3]:.1f}"]])


def _misled_row(flight: Flown) -> list:
    wrong = flight.sent[misleading(flight.sent)]
    worst = wrong[wrong["error_m"].argmax()]
    figures = f"{flight.height_m:.0f}", f"{wrong['t_s'][0]:.1f}", f"{worst['error_m']:,.0f}", f"{worst['sigma_m']:.1f}"
    return [f"`{flight.kind}`", flight.seed, flight.imagery, *figures]


def plot(flights: list[Flown], path: Path) -> None:
    """Each fix's error against the bound that it stated. Everything above the diagonal misled the autopilot."""
    from matplotlib.colors import LogNorm
    from matplotlib.figure import Figure

    figure = Figure((11, 5), layout="constrained")
    bounds_m, errors_m = np.geomspace(8, 500, 70), np.geomspace(0.1, 1000, 90)
    for axes, hostile in zip(figure.subplots(1, 2, sharey=True), (False, True), strict=True):
        chosen = [flight.sent for flight in flights if flight.hostile == hostile]
        sent = np.concatenate(chosen or [flights[0].sent[:0]])
        x, y = np.clip(bound_m(sent["sigma_m"]), 8, 500), np.clip(sent["error_m"], 0.1, 1000)
        counts = np.histogram2d(x, y, (bounds_m, errors_m))[0].T
        axes.fill_between(bounds_m, bounds_m, 1000, color="#fde3e0")
        mesh = axes.pcolormesh(
            bounds_m, errors_m, np.ma.masked_equal(counts, 0), norm=LogNorm(1, counts.max(initial=10))
        )
        axes.plot(bounds_m, bounds_m, color="#c0392b", linewidth=1)
        title = f"{'Hostile' if hostile else 'Friendly'}: {misleading(sent).sum():,} of {len(sent):,} fixes misled"
        axes.set(xscale="log", yscale="log", title=title, xlabel="Stated bound, m: 5 sigmas, and at least 10")
        axes.set(ylabel="" if hostile else "Error, m (the top row holds all over 1 km)")
        axes.text(0.97, 0.93, "misleading", color="#c0392b", ha="right", transform=axes.transAxes)
        figure.colorbar(mesh, label="Fixes sent")
    figure.savefig(path, dpi=110)

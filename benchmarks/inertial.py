"""What inertial navigation must show: `python -m benchmarks.inertial [--seed S] [--flights N] [--only ROW...]`.

Each row is a short flight of the campaign's sort, judged over one stretch by what the autopilot would be sent.
"""

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from benchmarks.campaign.figures import events
from benchmarks.campaign.flying import Flown
from benchmarks.campaign.kinds import as_wing, ordinary, perhaps_hills
from benchmarks.campaign.plan import FLIGHTS_PER_SEED, Plan
from benchmarks.campaign.running import add_options, conduct, count
from benchmarks.campaign.staging import WING_SPARE
from benchmarks.table import met, rms, show
from geoloc_ros.autopilot.sender import PERIOD_S

FLIGHTS_PER_ROW = 1000
_FOUND_S = 10.0  # allowed for finding the place, from a start in the air
_TURN_S, _HAZARD_S = 15.0, 45.0  # when the aircraft turns, and when the hazard is complete
_AFTER_S = 1.0  # flown after the stretch, so that the bridge describes all of it
_SPARE_S = 10.0  # of course after the flight's end, so that a multicopter has not begun to stop
_BEHIND_HEIGHTS = 0.75  # how far behind it a multicopter sees, as it leans forward
_UNMAPPED_M, _UNMAPPED_M_S = 1000.0, 12.5
_MOST = 0.95  # of the flights


@dataclass(frozen=True)
class Stretch:
    """The judged part of one flight."""

    flight: Flown
    from_s: float
    to_s: float

    def cut(self, samples: np.ndarray) -> np.ndarray:
        ticks = np.rint(samples["t_s"] / PERIOD_S)
        return samples[(round(self.from_s / PERIOD_S) <= ticks) & (ticks < round(self.to_s / PERIOD_S))]

    @property
    def sent(self) -> np.ndarray:
        return self.cut(self.flight.sent)

    @property
    def errors_m(self) -> np.ndarray:
        """At each of the bridge's ticks, in no order. It is infinite where no fix was sent."""
        missing = round((self.to_s - self.from_s) / PERIOD_S) - len(self.sent)
        return np.r_[self.sent["error_m"], np.full(max(missing, 0), math.inf)]

    @property
    def drift(self) -> float:
        """The worst error as a share of the distance flown."""
        worst_m = self.errors_m.max()
        return worst_m / np.ptp(self.sent["flown_m"]) if worst_m < math.inf else math.inf


@dataclass(frozen=True)
class Figures:
    """Of all the flights of one row."""

    stretches: list[Stretch]

    @property
    def sent(self) -> float:
        return float(np.isfinite(self._errors_m).mean())

    @property
    def median_m(self) -> float:
        return float(np.median(self._errors_m))

    @property
    def velocity_m_s(self) -> float:
        return rms(np.concatenate([stretch.sent["velocity_error_m_s"] for stretch in self.stretches]))

    @property
    def events(self) -> int:
        """In the whole of each flight."""
        return sum(events(stretch.flight.sent) for stretch in self.stretches)

    def on_most_flights(self, figure: Callable[[Stretch], float]) -> float:
        """What 95% of the flights stay within. With fewer than 20 that is the worst."""
        return sorted(map(figure, self.stretches))[math.ceil(_MOST * len(self.stretches)) - 1]

    @property
    def _errors_m(self) -> np.ndarray:
        return np.concatenate([stretch.errors_m for stretch in self.stretches])


@dataclass(frozen=True)
class Check:
    """A figure, and the most or the least that it may be."""

    name: str
    form: str
    figure: Callable[[Figures], float]
    most: float = math.inf
    least: float = -math.inf

    def passes(self, figures: Figures) -> bool:
        return self.least <= self.figure(figures) <= self.most

    def text(self, figures: Figures) -> str:
        value, limit = self.figure(figures), self.most if self.most < math.inf else self.least
        shown = self.form.format(value) if math.isfinite(value) else "not sent"
        return f"{self.name} {shown} ({self.form.format(limit)})"


_median = partial(Check, "median", "{:.1f} m", lambda figures: figures.median_m)
_velocity = partial(Check, "velocity", "{:.2f} m/s", lambda figures: figures.velocity_m_s)
_sent = partial(Check, "sent", "{:.1%}", lambda figures: figures.sent)
_worst = partial(Check, "worst", "{:.1f} m", lambda figures: figures.on_most_flights(lambda one: one.errors_m.max()))
_drift = partial(Check, "drift", "{:.1%}", lambda figures: figures.on_most_flights(lambda one: one.drift))
_HONEST = Check("events", "{}", lambda figures: figures.events, 0)


@dataclass(frozen=True)
class Row:
    shape: Callable[[Plan], None]  # makes an ordinary multicopter at 100 m into this row's flight
    from_s: float
    to_s: float
    checks: tuple[Check, ...]


def _turning(plan: Plan, turns_s: list[float], least_deg: float = 80, origin_m: float = 0.0) -> None:
    """Straight legs, with turns left and right at these times. The course's origin lies `origin_m` after the last."""
    spare = WING_SPARE if plan.options.get("aircraft") == "wing" else 1
    lengths_m = np.diff([0, *turns_s, plan.route_s * spare + _SPARE_S]) * plan.options["speed"]
    side = plan.rng.choice([-1, 1])
    turns_deg = [plan.between(least_deg, 150) * side * (-1) ** index for index in range(len(turns_s))]
    bearings = np.radians(np.cumsum([0, *turns_deg]) - sum(turns_deg))
    legs = lengths_m[:, None] * np.column_stack([np.cos(bearings), np.sin(bearings)])
    waypoints = np.cumsum([(0, 0), *legs], axis=0)
    plan.course = waypoints - waypoints[-2] - (origin_m, 0)


def _into_hazard(plan: Plan, speed_m_s: float, beyond_m: float = 0.0) -> None:
    """One turn, and then straight on. The origin lies `beyond_m` past the last ground in view as the stretch begins."""
    plan.set(speed=speed_m_s)
    edge_m = (_HAZARD_S - _TURN_S) * speed_m_s - _BEHIND_HEIGHTS * plan.height_m
    _turning(plan, [_TURN_S], origin_m=edge_m + beyond_m)


def _banking(height_m: float, plan: Plan) -> None:
    """Corners this sharp hold it at its steepest bank."""
    plan.height_m = height_m
    as_wing(plan, 20, 35)
    plan.set(tilt_deg=3)
    _turning(plan, [20, 45], least_deg=120)
    perhaps_hills(plan)


def _waves(plan: Plan) -> None:
    side_m = 500  # the flight ends before the far shore is in view
    _into_hazard(plan, plan.between(8, 12), side_m / 2)
    plan.set(water_m=side_m, current=plan.vector(1.5, 4))


def _fog(plan: Plan) -> None:
    _into_hazard(plan, plan.between(8, 12))
    plan.set(fog=1, fog_from_s=_HAZARD_S, fog_share=plan.between(0.2, 0.6), drift=plan.vector(1.5, 5))


def _cloud(plan: Plan) -> None:
    _fog(plan)
    plan.set(fog_contrast=0)


def _dead_camera(plan: Plan) -> None:
    _into_hazard(plan, plan.between(8, 12))
    plan.set(dead_camera=True, fault_at_s=_HAZARD_S, fault_for_s=plan.route_s - _AFTER_S - _HAZARD_S)


def _blind_wing(plan: Plan) -> None:
    """In cloud, as the airspeed comes with the frames."""
    plan.height_m = 150
    as_wing(plan, 16, 24)
    _turning(plan, [_TURN_S], least_deg=120)
    plan.set(fog=1, fog_from_s=_HAZARD_S, fog_contrast=0)


def _unmapped(plan: Plan) -> None:
    plan.mapped, plan.imagery, plan.side_m = "half", ("namie", "landquart"), 1600
    _into_hazard(plan, _UNMAPPED_M_S)


def _unmapped_hills(plan: Plan) -> None:
    _unmapped(plan)
    plan.relief, plan.drop_m = "rolling", plan.between(30, 60)


def _uncalibrated(plan: Plan) -> None:
    axis = plan.rng.standard_normal(3)
    plan.set(mount_error_deg=tuple(5 * axis / np.linalg.norm(axis)), delay_s=0.15, readout_s=0.03)
    plan.set(focal_share=0.1 * plan.rng.choice([-1, 1]), speed=plan.between(8, 12))
    _turning(plan, [35])


def _vibration(plan: Plan) -> None:
    plan.set(readout_s=0.03, shake_deg=0.5)


_BLIND = _HAZARD_S, _HAZARD_S + 20, (_sent(least=1), _worst(15))
_UNMAPPED_S = _HAZARD_S, _HAZARD_S + _UNMAPPED_M / _UNMAPPED_M_S
ROWS = {
    "multicopter": Row(perhaps_hills, _FOUND_S, 60, (_median(1.2), _velocity(0.2))),
    **{
        f"wing-{height_m}": Row(partial(_banking, height_m), _FOUND_S, 65, (_median(height_m / 100), _sent(least=0.99)))
        for height_m in (300, 900, 2000)
    },
    "waves": Row(_waves, *_BLIND),
    "cloud": Row(_cloud, *_BLIND),
    "fog": Row(_fog, *_BLIND),
    "dead-camera": Row(_dead_camera, *_BLIND),
    "blind-wing": Row(_blind_wing, _HAZARD_S, _HAZARD_S + 60, (_drift(0.04),)),
    "unmapped": Row(_unmapped, *_UNMAPPED_S, (_sent(least=1), _drift(0.01))),
    "unmapped-hills": Row(_unmapped_hills, *_UNMAPPED_S, (_HONEST,)),
    "uncalibrated": Row(_uncalibrated, 60, 75, (_median(2), _HONEST)),
    "vibration": Row(_vibration, _FOUND_S, 45, (_velocity(0.4),)),
}


def seed_of(row: str, index: int = 0, seed: int = 0) -> int:
    """Of a row's flight with this index."""
    return seed * FLIGHTS_PER_SEED + list(ROWS).index(row) * FLIGHTS_PER_ROW + index


def draw_plan(seed: int) -> Plan:
    name = list(ROWS)[seed % FLIGHTS_PER_SEED // FLIGHTS_PER_ROW % len(ROWS)]
    plan = ordinary(seed, name, hostile=False)
    plan.height_m, plan.route_s = 100, ROWS[name].to_s + _AFTER_S
    ROWS[name].shape(plan)
    return plan


def line(flights: list[Flown]) -> list:
    """For flights of one row."""
    row = ROWS[flights[0].kind]
    figures = Figures([Stretch(flight, row.from_s, row.to_s) for flight in flights])
    measured = "; ".join(check.text(figures) for check in row.checks)
    verdict = met(all(check.passes(figures) for check in row.checks))
    reported_m = np.concatenate([stretch.cut(stretch.flight.reported)["error_m"] for stretch in figures.stretches])
    positions = "{:.1f}, {:.1f}".format(*np.percentile(reported_m, [50, 100])) if len(reported_m) else ""
    worst = max(figures.stretches, key=lambda stretch: stretch.errors_m.mean()).flight
    besides = f"{figures.sent:.1%}", figures.events, positions, worst.seed
    return [f"`{worst.kind}`", len(flights), measured, verdict, *besides]


def report(flights: list[Flown]) -> None:
    header = (
        "Row",
        "Flights",
        "Measured (target)",
        "",
        "Sent",
        "Events",
        "All positions, m: median, worst",
        "Worst seed",
    )
    rows = ([flight for flight in flights if flight.kind == name] for name in ROWS)
    show(header, map(line, filter(None, rows)))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.inertial", description=__doc__)
    parser.add_argument("--flights", type=count, default=4, help="for each row")
    parser.add_argument("--only", nargs="+", default=list(ROWS), choices=ROWS, metavar="ROW", help=", ".join(ROWS))
    add_options(parser, "inertial")
    options = parser.parse_args()
    if not 1 <= options.flights <= FLIGHTS_PER_ROW:
        parser.error(f"Give --flights from 1 to {FLIGHTS_PER_ROW}.")
    seeds = [
        seed_of(row, index, options.seed) for index in range(options.flights) for row in dict.fromkeys(options.only)
    ]
    conduct(options, draw_plan, seeds, lambda flights, _: report(flights))


if __name__ == "__main__":
    main()

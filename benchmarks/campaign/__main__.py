"""Random flights, scored by what the autopilot would be sent: `python -m benchmarks.campaign --hours H --seed S`."""

import argparse
import sys
from pathlib import Path

from benchmarks.campaign import figures
from benchmarks.campaign.flying import Flown
from benchmarks.campaign.kinds import FRIENDLY, HOSTILE, draw_plan, kind_of
from benchmarks.campaign.plan import FLIGHTS_PER_SEED
from benchmarks.campaign.running import add_options, conduct

_MAX_HOURS = 2000


def seeds(hours: float, seed: int, kinds: list[str]) -> list[int]:
    """The flights that make up at least this many hours. A longer campaign begins with a shorter one's."""
    chosen, left_s = [], hours * 3600
    for flight in range(seed * FLIGHTS_PER_SEED, (seed + 1) * FLIGHTS_PER_SEED):
        if left_s <= 0:
            return chosen
        if not kinds or kind_of(flight) in kinds:
            chosen.append(flight)
            left_s -= draw_plan(flight).least_s
    sys.exit(f"One seed does not hold {hours:g} hours of these kinds. Run several seeds.")


def main() -> None:
    kinds = {kind: [kind] for kind in FRIENDLY | HOSTILE} | {"friendly": list(FRIENDLY), "hostile": list(HOSTILE)}
    parser = argparse.ArgumentParser("python -m benchmarks.campaign", description=__doc__)
    parser.add_argument("--hours", type=float, default=1.0, help="of flight, at least")
    parser.add_argument("--only", nargs="+", default=[], choices=kinds, metavar="KIND", help=", ".join(kinds))
    add_options(parser, "campaign")
    options = parser.parse_args()
    if not 0 < options.hours <= _MAX_HOURS:
        parser.error(f"Give --hours above 0 and up to {_MAX_HOURS}.")

    def report(flights: list[Flown], out: Path) -> None:
        figures.print_tables(flights)
        figures.plot(flights, picture := out / f"seed-{options.seed}.png")
        print(f"\nError against the stated bound: {picture}")

    chosen = seeds(options.hours, options.seed, [kind for name in options.only for kind in kinds[name]])
    conduct(options, draw_plan, chosen, report)


if __name__ == "__main__":
    main()

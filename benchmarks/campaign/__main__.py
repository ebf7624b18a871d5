"""Random flights, scored by what the autopilot would be sent: `python -m benchmarks.campaign --hours H --seed S`."""

import argparse
import hashlib
import os
import sys
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks import places
from benchmarks.campaign import figures, sites
from benchmarks.campaign.flying import Flown, export, fly_into
from benchmarks.campaign.kinds import FRIENDLY, HOSTILE, draw_plan, kind_of
from benchmarks.table import hardware, one_thread
from geoloc_ros.errors import InputError
from geoloc_ros.jobs import rank, share, wait_for

_FLIGHTS_PER_SEED = 1_000_000
_MAX_HOURS = 2000
_ROOT = places.RUNS.parent


def seeds(hours: float, seed: int, kinds: list[str]) -> list[int]:
    """The flights that make up at least this many hours. A longer campaign begins with a shorter one's."""
    chosen, left_s = [], hours * 3600
    for flight in range(seed * _FLIGHTS_PER_SEED, (seed + 1) * _FLIGHTS_PER_SEED):
        if left_s <= 0:
            return chosen
        if not kinds or kind_of(flight) in kinds:
            chosen.append(flight)
            left_s -= draw_plan(flight).least_s
    raise InputError(f"One seed does not hold {hours:g} hours of these kinds. Run several seeds.")


def version(built_in: bool) -> str:
    """Of all that decides a flight's result, so that a campaign never resumes from another program's flights."""
    folders = ("geoloc_ros/**/*.py", "models/*.safetensors", "benchmarks/places.py")
    paths = [path for pattern in folders for path in sorted(_ROOT.glob(pattern))]
    paths += [Path(__file__).with_name(f"{name}.py") for name in ("flying", "kinds", "sites", "staging")]
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in paths))
    return digest.hexdigest()[:10] + "-built-in" * built_in


def run(flights: list[int], built_in: bool, folder: Path, workers: int) -> list[Path]:
    """Fly this process's share of those that have no result yet."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = {flight: folder / f"{flight}.npz" for flight in flights}
    ours = share(list(paths.items()))
    for _, path in ours:
        if path.exists() and Flown.read(path).crash:  # its cause may have passed, as a full disk does
            path.unlink()
    left = [(flight, path) for flight, path in ours if not path.exists()]
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", GEOLOC_RUNTIME="cpu")
    with get_context("spawn").Pool(workers, one_thread) as pool:
        for done, line in enumerate(pool.imap_unordered(partial(fly_into, built_in), left), 1):
            print(f"{done} of {len(left)}: {line}", file=sys.stderr, flush=True)
    return list(paths.values())


def main() -> None:
    kinds = {kind: [kind] for kind in FRIENDLY | HOSTILE} | {"friendly": list(FRIENDLY), "hostile": list(HOSTILE)}
    parser = argparse.ArgumentParser("python -m benchmarks.campaign", description=__doc__)
    parser.add_argument("--hours", type=float, default=1.0, help="of flight, at least")
    parser.add_argument("--seed", type=int, default=0, help="another gives other flights")
    parser.add_argument("--only", nargs="+", default=[], choices=kinds, metavar="KIND", help=", ".join(kinds))
    parser.add_argument("--built-in", action="store_true", help="fly over the built-in world, as without GEOLOC_DATA")
    parser.add_argument("--workers", type=int, help="default: one for each core, or under torchrun one")
    parser.add_argument("--flight", type=int, metavar="SEED", help="only write this flight and its map, for replay")
    parser.add_argument("-o", "--out", type=Path, help="default: under runs/campaign. Under torchrun, a shared folder")
    options = parser.parse_args()
    if not 0 < options.hours <= _MAX_HOURS or min(options.seed, options.flight or 0) < 0 or (options.workers or 1) < 1:
        parser.error(f"Give --hours above 0 and up to {_MAX_HOURS}, and no negative seed or number of workers.")
    built_in, out = options.built_in or not sites.has_data(), options.out or places.RUNS / "campaign"
    if built_in and not options.built_in:
        print("Skipped: all imagery but the built-in world, and all heights above 200 m. Set GEOLOC_DATA for them.")
    if options.flight is not None:
        print(export(options.flight, built_in, options.out or out / f"flight-{options.flight}"))
        return

    flights = seeds(options.hours, options.seed, [kind for name in options.only for kind in kinds[name]])
    workers = options.workers or (1 if "RANK" in os.environ else len(os.sched_getaffinity(0)))
    paths = run(flights, built_in, out / version(built_in), workers)
    if rank() == 0:
        wait_for(paths)
        report([Flown.read(path) for path in paths], out / f"seed-{options.seed}.png")


def report(flights: list[Flown], picture: Path) -> None:
    print(hardware())
    if whole := [flight for flight in flights if not flight.crash]:
        figures.print_tables(whole)
        figures.plot(whole, picture)
        print(f"\nError against the stated bound: {picture}\nTo write a flight for replay, add --flight SEED.")
    if crashed := [flight for flight in flights if flight.crash]:
        sys.exit("\n".join(f"Flight {each.seed} ({each.kind}) raised an error:\n{each.crash}" for each in crashed))


if __name__ == "__main__":
    try:
        main()
    except InputError as error:
        sys.exit(str(error))

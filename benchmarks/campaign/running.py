"""Many flights, shared among cores and machines. Each result is a file, so a run resumes after a kill."""

import argparse
import hashlib
import inspect
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from benchmarks import places
from benchmarks.campaign import sites
from benchmarks.campaign.flying import Flown, export, fly_into
from benchmarks.campaign.plan import Plan
from benchmarks.table import hardware, one_thread
from geoloc_ros.errors import InputError
from geoloc_ros.jobs import rank, share, wait_for

_ROOT = places.RUNS.parent
_DECIDING = (
    *("geoloc_ros/**/*.py", "models/*.safetensors", "benchmarks/places.py"),
    *(f"benchmarks/campaign/{name}.py" for name in ("flying", "kinds", "plan", "sites", "staging")),
)


def count(text: str) -> int:
    if int(text) < 0:
        raise argparse.ArgumentTypeError("it cannot be negative")
    return int(text)


def add_options(parser: argparse.ArgumentParser, name: str) -> None:
    """Those that `conduct` reads."""
    parser.add_argument("--seed", type=count, default=0, help="another gives other flights")
    parser.add_argument("--no-imu", action="store_true", help="give the localiser only the autopilot's attitude")
    parser.add_argument("--built-in", action="store_true", help="fly over the built-in world, as without GEOLOC_DATA")
    parser.add_argument("--workers", type=count, help="default: one for each core, or under torchrun one")
    parser.add_argument("--flight", type=count, metavar="SEED", help="only write this flight and its map, for replay")
    parser.add_argument("-o", "--out", type=Path, help=f"default: under runs/{name}. Under torchrun, a shared folder")
    parser.set_defaults(usual_out=places.RUNS / name)


def conduct(
    options: argparse.Namespace,
    draw: Callable[[int], Plan],
    seeds: Iterable[int],
    report: Callable[[list[Flown], Path], None],
) -> None:
    """Fly the plans that `draw` gives for these seeds. `report` gets those that raised no error, and a folder."""
    built_in, out = options.built_in or not sites.has_data(), options.out or options.usual_out
    if built_in and not options.built_in:
        print("Skipped: all imagery but the built-in world, and all heights above 200 m. Set GEOLOC_DATA for them.")

    def plan(seed: int) -> Plan:
        return replace(draw(seed), imu=not options.no_imu)

    if options.flight is not None:
        try:
            print(export(plan(options.flight), built_in, options.out or out / f"flight-{options.flight}"))
        except InputError as error:
            sys.exit(str(error))
        return
    folder = out / (_version(draw) + "-built-in" * built_in + "-no-imu" * options.no_imu)
    jobs = [(plan(seed), folder / f"{seed}.npz") for seed in seeds]
    folder.mkdir(parents=True, exist_ok=True)
    _run(share(jobs), built_in, options.workers or (1 if "RANK" in os.environ else len(os.sched_getaffinity(0))))
    if rank() == 0:
        wait_for([path for _, path in jobs])
        flights = [Flown.read(path) for _, path in jobs]
        print(hardware())
        if whole := [flight for flight in flights if not flight.crash]:
            report(whole, out)
            print("\nTo write a flight for replay, add --flight SEED.")
        if crashed := [flight for flight in flights if flight.crash]:
            sys.exit("\n".join(f"Flight {each.seed} ({each.kind}) raised an error:\n{each.crash}" for each in crashed))


def _version(draw: Callable[[int], Plan]) -> str:
    """Of all that decides a flight's result, so that a run never resumes from another program's flights."""
    paths = [path for pattern in _DECIDING for path in sorted(_ROOT.glob(pattern))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in [*paths, Path(inspect.getfile(draw))])).hexdigest()[
        :10
    ]


def _run(jobs: list[tuple[Plan, Path]], built_in: bool, workers: int) -> None:
    """Fly those that have no result yet."""
    for _, path in jobs:
        if path.exists() and Flown.read(path).crash:  # its cause may have passed, as a full disk does
            path.unlink()
    left = [(plan, path) for plan, path in jobs if not path.exists()]
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", GEOLOC_RUNTIME="cpu")
    with get_context("spawn").Pool(workers, one_thread) as pool:
        for done, line in enumerate(pool.imap_unordered(partial(fly_into, built_in), left), 1):
            print(f"{done} of {len(left)}: {line}", file=sys.stderr, flush=True)

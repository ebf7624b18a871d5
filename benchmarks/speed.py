"""Every speed ratio: `python -m benchmarks.speed [tracked match retrieval cuda scale large dds]`, on a quiet machine.

Each is taken in one run, on one thread for both sides. `match` needs `pip install ".[benchmark]"`.
"""

import argparse
import os
import subprocess
import sys
import time
from unittest import mock

import cv2
import numpy as np

from benchmarks import places, scenarios
from benchmarks.table import hardware, met, one_thread, show
from geoloc_ros.navigation.acquisition import Acquisition
from geoloc_ros.onboard.companion import Companion
from geoloc_ros.sim.rig import CAMERA

_MODULE = [sys.executable, "-m"]
_OTHERS = {
    "match": [*_MODULE, "benchmarks.matchers"],
    "retrieval": [*_MODULE, "benchmarks.retrieval", "cpu"],
    "cuda": [*_MODULE, "benchmarks.retrieval", "cuda"],
    "scale": [*_MODULE, "benchmarks.retrieval", "scale"],
    "large": [*_MODULE, "benchmarks.maps", "large"],
    "dds": ["bash", "-c", "test/ros/setup.sh && source test/ros/env.sh && isolated python -m benchmarks.dds"],
}


def _timed(work, *arguments):
    began = time.thread_time()
    return work(*arguments), (time.thread_time() - began) * 1000


def _metered(flight, companion, opinions, costs):
    """The frames. For each, `costs` gains its milliseconds up to the MAVLink bytes, its match and its searches."""
    for frame in flight:
        began = time.thread_time()
        yield frame
        costs.append(
            ((time.thread_time() - began) * 1000, companion.navigator.localizer.match is not None, len(opinions))
        )
        opinions.clear()


def tracked() -> list[tuple]:
    """The mean frame of four 40 s flights at 10 Hz, so that each bears its share of matches and retrievals.

    A frame is tracked once its position is sent. Until then the map is being searched.
    """
    frames, theirs, sift = [], [], cv2.SIFT_create()
    for seed, (flown, mapped) in enumerate(scenarios.JOPLIN * 2):
        scenario = scenarios.Scenario("joplin", flown, mapped, seed, 40)
        flight = [frame for frame, _ in scenarios.frames(scenario)]
        area, opinions = places.area(mapped), []
        companion, search = Companion(area, CAMERA), Acquisition.search
        with mock.patch.object(Acquisition, "search", lambda *a, o=opinions, s=search: o.append(1) or s(*a)):
            costs = []
            outcomes = companion.fly(_metered(flight, companion, opinions, costs), imu=scenarios.imu(scenario))
            sent = [not outcome.withheld for outcome in outcomes]
        frames += [(fit, *cost) for fit, cost in zip(sent, costs, strict=True)]
        theirs += [
            _timed(sift.detectAndCompute, cv2.cvtColor(f.image, cv2.COLOR_RGB2GRAY), None)[1] for f in flight[::20]
        ]
    fit, ms, matches, searches = np.array(frames).T
    fit, sift_ms = fit > 0, np.mean(theirs)
    ratio, rates = sift_ms / ms[fit].mean(), (10 * each[fit].mean() for each in (matches, searches))
    work = "{:,} tracked frames, with {:.1f} matches and {:.1f} retrievals a second".format(fit.sum(), *rates)
    return [
        (work, f"{ms[fit].mean():.1f}", f"{sift_ms:.1f}", f"{ratio:.1f}×", f"15×: {met(ratio >= 15)}"),
        (
            f"{(~fit).sum():,} frames before that",
            f"{ms[~fit].mean():.1f}",
            f"{sift_ms:.1f}",
            f"{sift_ms / ms[~fit].mean():.1f}×",
            "",
        ),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["tracked", *_OTHERS])
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    one_thread()
    for part in parser.parse_args().parts:
        print(f"\n## {part}", flush=True)
        if part in _OTHERS:
            subprocess.run(_OTHERS[part], cwd=places.RUNS.parent, check=False)
        elif part == "tracked":
            print(hardware())
            show(("Work", "Ours, ms", "SIFT, ms", "Ratio", "Target"), tracked())
        else:
            parser.error(f"There is no part {part}.")

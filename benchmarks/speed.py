"""Every speed ratio: `python -m benchmarks.speed [tracked match retrieval cuda scale large dds]`, on a quiet machine.

Each is taken in one run, on one thread for both sides. `match` needs `pip install ".[benchmark]"`.
"""

import argparse
import os
import subprocess
import sys
import time
from collections import Counter

import cv2
import numpy as np

from benchmarks import places, scenarios
from benchmarks.table import hardware, met, one_thread, show
from geoloc_ros.navigation.localizer import Localizer
from geoloc_ros.sim.flight import CAMERA

_SETTLED_S = 3.0  # the cold start is timed by itself
_MODULE = [sys.executable, "-m"]
_OTHERS = {
    "match": [*_MODULE, "benchmarks.matchers"],
    "retrieval": [*_MODULE, "benchmarks.retrieval", "cpu"],
    "cuda": [*_MODULE, "benchmarks.retrieval", "cuda"],
    "scale": [*_MODULE, "benchmarks.retrieval", "scale"],
    "large": [*_MODULE, "benchmarks.maps", "large"],
    "dds": ["bash", "-c", "test/ros/setup.sh && source test/ros/env.sh && isolated python benchmarks/dds.py"],
}


def _ms(work, *arguments) -> float:
    began = time.thread_time()
    work(*arguments)
    return (time.thread_time() - began) * 1000


def tracked() -> list[tuple]:
    """The mean frame of two 30 s flights at 10 Hz, so that each bears its share of matches and retrievals."""
    ours, theirs, counts, sift = [], [], Counter(), cv2.SIFT_create()
    for seed, (flown, mapped) in enumerate(scenarios.JOPLIN):
        frames = [frame for frame, _ in scenarios.frames(scenarios.Scenario("joplin", flown, mapped, seed, 33))]
        area = places.area(mapped)
        localizer, locate = Localizer(area, CAMERA, live=True), area.retriever.locate
        area.retriever.locate = lambda *view, locate=locate: counts.update(retrievals=1) or locate(*view)
        for frame in frames:
            before = counts.copy()
            spent = _ms(localizer.step, frame)
            if frame.t_s < _SETTLED_S:
                counts.subtract(counts - before)
                continue
            ours.append(spent)
            counts.update(matches=localizer.match is not None)
        for frame in frames[::15]:
            theirs.append(_ms(sift.detectAndCompute, cv2.cvtColor(frame.image, cv2.COLOR_RGB2GRAY), None))
    ratio, seconds = np.mean(theirs) / np.mean(ours), len(ours) / 10
    work = (
        f"A tracked frame, with {counts['matches'] / seconds:.1f} matches "
        f"and {counts['retrievals'] / seconds:.1f} retrievals a second"
    )
    return [
        (
            work,
            "SIFT describing it",
            f"{np.mean(ours):.2f}",
            f"{np.mean(theirs):.1f}",
            f"{ratio:.1f}×",
            "15×",
            met(ratio >= 15),
        )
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
            show(("Work", "Against", "Ours, ms", "Theirs, ms", "Ratio", "Target", ""), tracked())
        else:
            parser.error(f"There is no part {part}.")

"""How the benchmarks run their jobs, and sum up and print their results."""

import os
import platform
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ProcessPoolExecutor
from itertools import chain
from multiprocessing import get_context
from pathlib import Path

import cv2
import numpy as np


def one_thread() -> None:
    cv2.setNumThreads(1)


def in_parallel(job: Callable, arguments: Iterable) -> list:
    """One process for each core, with one thread each."""
    os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=one_thread) as pool:
        return list(pool.map(job, arguments))


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(values)))) if values.size else np.nan


def hardware() -> str:
    names = (line for line in Path("/proc/cpuinfo").read_text().splitlines() if line.startswith("model name"))
    return f"{next(names, platform.machine()).split(':')[-1].strip()}, {os.cpu_count()} cores"


def show(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """As Markdown, ready for the docs."""
    print()
    for row in chain((header, ["---"] * len(header)), rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)


def met(passed: object) -> str:
    return "met" if passed else "**short**"

"""Retrieval by itself: `python -m benchmarks.retrieval recall | cpu | scale | loading | cuda`.

All but `cuda` run on one thread and count CPU time.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from unittest import mock

import numpy as np
import torch

from benchmarks import retrieval_places, retrieval_scale, retrieval_trainer
from benchmarks.retrieval_places import Trial
from benchmarks.table import hardware, met, one_thread, show
from geoloc_ros.retrieval import gallery
from geoloc_ros.retrieval.export import load_tower
from geoloc_ros.retrieval.gpu import cuda_runner
from geoloc_ros.retrieval.retriever import Retriever
from geoloc_ros.retrieval.runtime import Runner
from geoloc_ros.retrieval.spec import Side, read_checkpoint, shipped_checkpoint

_VIEWS, _ASKED = 300, 60  # for each place; and the answers that the localizer asks for


def eager(checkpoint: Path, side: Side, device: str) -> Runner:
    """The baseline: the same tower in plain torch and float32."""
    tower = load_tower(checkpoint, side).to(device)

    @torch.inference_mode()
    def run(rgb, mask, target):
        inputs = (torch.tensor(value, device=device) for value in (rgb[None], mask[None], target))
        return tuple(output[0].cpu().numpy() for output in tower(*inputs))

    return run


def _trials(checkpoint: Path) -> list[Trial]:
    side = read_checkpoint(checkpoint).spec.image_px
    return [
        *retrieval_places.held_out(side, _VIEWS),
        retrieval_places.joplin(side, _VIEWS),
        retrieval_places.town(side),
    ]


def _built(trial: Trial, checkpoint: Path) -> Retriever:
    with tempfile.TemporaryDirectory() as folder:
        gallery.build_gallery(Path(folder), trial.grid, trial.read, trial.height_m, checkpoint)
        return Retriever(Path(folder))


def _asked(retriever: Retriever, trial: Trial, clock: Callable[[], float]) -> tuple[tuple[float, float], list[float]]:
    """Recall at 1 and 10, and each view's milliseconds."""
    answers, ms = [], []
    for view, _ in trial.views:
        start = clock()
        answers.append(retriever.locate(*view, _ASKED)[0])
        ms.append(1000 * (clock() - start))
    return retrieval_places.recalls(trial, answers), ms


def recall(checkpoint: Path) -> None:
    rows = []
    for trial in _trials(checkpoint):
        shares, _ = _asked(_built(trial, checkpoint), trial, time.process_time)
        rows.append((trial.name, len(trial.views), *(f"{share:.3f}" for share in shares)))
    show(("Place", "Views", "Top 1", "Top 10"), rows)


def cpu(checkpoint: Path) -> None:
    """Each side builds its own gallery, so the loss of recall counts both the tiles' rounding and the views'."""
    drone, satellite = eager(checkpoint, "drone", "cpu"), eager(checkpoint, "satellite", "cpu")
    right, ms = np.zeros(2), ([], [])
    for trial in _trials(checkpoint):
        with mock.patch.object(gallery, "Runtime", lambda *_: satellite):
            plain = _built(trial, checkpoint)
        plain.runtime = drone
        for which, retriever in enumerate((plain, _built(trial, checkpoint))):
            (first, _), times = _asked(retriever, trial, time.process_time)
            right[which] += first * len(times)
            ms[which].extend(times)
    (theirs, ours), (before, after) = np.median(ms, axis=1), 100 * right / len(ms[0])
    rows = [
        (
            "Colour transfer, encoder and search",
            f"{theirs:.1f} ms",
            f"{ours:.1f} ms",
            f"{theirs / ours:.1f}×",
            f"3×: {met(theirs >= 3 * ours)}",
        ),
        (
            f"Top 1 of {len(ms[0])} views",
            f"{before:.1f}%",
            f"{after:.1f}%",
            f"{after - before:+.1f}",
            f"-1: {met(after >= before - 1)}",
        ),
    ]
    show(("On one CPU thread", "Eager float32", "Ours", "Change", "Target"), rows)


def cuda_frames(checkpoint: Path, device: str, frames: int) -> list[tuple]:
    """On 1 km² of noise, as the time does not depend on what a picture shows. Both sides have the same search."""
    retriever = _built(trial := retrieval_places.noise(read_checkpoint(checkpoint).spec.image_px, frames), checkpoint)
    ms = []
    for runner in (eager(checkpoint, "drone", device), cuda_runner(checkpoint, "drone")):
        retriever.runtime.gpu = runner
        ms.append(_asked(retriever, trial, time.perf_counter)[1][frames // 10 :])  # the first ones warm up
    if retriever.gpu_error:
        raise SystemExit(f"Not measured: {retriever.gpu_error}.")
    (theirs, ours), worst = np.median(ms, axis=1), np.percentile(ms[1], 99)
    return [
        (
            "One frame, median",
            f"{theirs:.2f} ms",
            f"{ours:.2f} ms",
            f"{theirs / ours:.1f}×",
            f"4×: {met(theirs >= 4 * ours)}",
        ),
        ("One frame, 99th percentile", "", f"{worst:.2f} ms", "", f"2 ms on an H100: {met(worst < 2)}"),
    ]


def cuda(checkpoint: Path) -> None:
    if not torch.cuda.is_available():
        raise SystemExit("Not measured: torch sees no GPU.")
    rows = [*cuda_frames(checkpoint, "cuda", 2000), retrieval_trainer.evaluation([], 37_855, 951)]
    show((f"On {torch.cuda.get_device_name()}", "Eager float32", "Ours", "Change", "Target"), rows)


if __name__ == "__main__":
    tables = {
        "recall": recall,
        "cpu": cpu,
        "scale": retrieval_scale.run,
        "loading": retrieval_trainer.loading,
        "cuda": cuda,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", choices=tables)
    parser.add_argument("--encoder", type=Path, default=shipped_checkpoint(), help="default: the shipped one")
    options = parser.parse_args()
    print(hardware())
    if options.table == "cuda":
        cuda(options.encoder)
    else:
        one_thread()
        torch.set_num_threads(1)
        with mock.patch.dict("os.environ", GEOLOC_RUNTIME="cpu"):
            tables[options.table](options.encoder)

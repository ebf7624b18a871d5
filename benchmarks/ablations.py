"""The papers' ablations, rerun small on naip-years: `python -m benchmarks.ablations [--seeds 3]`.

Every weight of a DINOv2-small is trained, on 56-pixel pictures, for one epoch. A site's last year is its satellite
picture. Each other year gives a drone view, at any heading. Chico and Riverside are the test.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np

from benchmarks import places
from benchmarks.table import hardware, one_thread
from geoloc_ros.training import runs
from geoloc_ros.training.data import Dataset
from geoloc_ros.training.evaluate import evaluate
from geoloc_ros.training.folders import open_folder
from geoloc_ros.training.recipe import load_recipe

_SIDE, _TEST_CITIES = 56, ("chico", "riverside")
_SMALL = [
    "encoder.backbone=vit_small_patch14_dinov2.lvd142m",
    f"encoder.image_px={_SIDE}",
    "encoder.dimensions=256",
    "schedule.epochs=1",
    "schedule.batch=32",
    "schedule.learning_rate=2e-5",
    "schedule.warm_up=0.1",
]
_CHANGES = {
    "None: shared weights, Symmetric DCL, MSM's augmentation": [],
    "Separate weights": ["encoder.shared=false"],
    "One-way DCL": ["loss.name=dcl"],
    "InfoNCE": ["loss.name=infonce"],
    "Triplet": ["loss.name=triplet", "loss.margin=0.3"],
    "Soft-margin triplet": ["loss.name=soft_triplet"],
    "Advanced triplet": ["loss.name=advanced_triplet"],
    "Piecewise triplet": ["loss.name=piecewise_triplet"],
    "Colour transfer": ["encoder.colour_transfer=drone"],
    "No augmentation": ["augment.paired_turns=false", "augment.dropout=0", "augment.jitter=0"],
    "CCA's augmentation": [
        "augment.paired_turns=false",
        "augment.dropout=0",
        "augment.jitter=0",
        "augment.satellite_turns=true",
    ],
}


def _quiet(stage: str, done: int, total: int) -> None:
    pass


def _lay_out(root: Path) -> None:
    sites, rng = defaultdict(list), np.random.default_rng(0)
    for path in sorted((places.data() / "imagery" / "naip-years").glob("*.jpg")):
        sites[path.stem.rpartition("_")[0]].append(path)
    for site, (*earlier, last) in sites.items():
        pictures = [("satellite", last, 0.0, 1.0)] * bool(earlier)
        pictures += [("drone", path, rng.uniform(0, 360), rng.uniform(1, 1.15)) for path in earlier]
        for number, (side, path, heading_deg, zoom) in enumerate(pictures):
            warp = cv2.getRotationMatrix2D((127.5, 127.5), heading_deg, zoom)
            middle = cv2.warpAffine(cv2.imread(str(path)), warp, (256, 256))[38:-38, 38:-38]  # no corner is blank
            folder = root / ("test" if site.startswith(_TEST_CITIES) else "train") / side / site
            folder.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / f"{number}.bmp"), cv2.resize(middle, (_SIDE,) * 2, interpolation=cv2.INTER_AREA))


def _row(label: str, results: list) -> list[str]:
    figures = 100 * np.array([(each.recall.at_1, each.recall.at_10, each.recall.average_precision) for each in results])
    return [label, *(f"{column.mean():.1f} ± {column.std(ddof=1):.1f}" for column in figures.T)]


def _rows(data: Dataset, seeds: int):
    for label, changes in {"No training": None, **_CHANGES}.items():
        results = []
        for seed in range(seeds):
            recipe = load_recipe("msm-tiny", [*_SMALL, *(changes or []), f"schedule.seed={seed}"])
            if changes is None:
                results += evaluate(runs.new_encoder(recipe, data.training), data.tasks, _quiet)
            else:
                with tempfile.TemporaryDirectory() as folder:
                    results += runs.train(recipe, data, Path(folder), _quiet)
        yield _row(label, results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    seeds = parser.parse_args().seeds
    one_thread()
    with tempfile.TemporaryDirectory() as root:
        _lay_out(Path(root))
        whole = open_folder(Path(root), _SIDE, _quiet)
        task = whole.tasks[0]
        sizes = (len(each.positions) for each in (whole.training, task.queries, task.gallery))
        print("{:,} pairs to train on, {} queries, {} tiles;".format(*sizes), hardware())
        print(f"Mean ± standard deviation of {seeds} seeds, drone → satellite")
        lines = _rows(Dataset(whole.training, [task]), seeds)
        print("\n| Change | R@1 | R@10 | AP |\n| --- | --- | --- | --- |")
        for line in lines:  # as they come, since each takes a minute
            print("|", " | ".join(line), "|", flush=True)

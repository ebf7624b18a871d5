"""The trainer's speed: reading its data, and the papers' evaluation."""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from torch.utils.data import DataLoader
from torchvision import datasets, transforms

from benchmarks import places
from benchmarks.table import met, show
from geoloc_ros.retrieval.encoder import Encoder
from geoloc_ros.retrieval.spec import read_checkpoint
from geoloc_ros.training import ranks
from geoloc_ros.training.augment import augmented
from geoloc_ros.training.evaluate import evaluate
from geoloc_ros.training.recipe import Recipe, load_recipe
from geoloc_ros.training.sources import open_data

_WORKERS = 8  # as MSM-Transformer has


def _quiet(stage: str, done: int, total: int) -> None:
    pass


def _write_folder(root: Path, views: int, classes: int, size: tuple[int, int]) -> None:
    """Paired views of noise, with about as many bytes to a pixel as photographs."""
    noise = np.random.default_rng(0).integers(0, 255, (size[1] // 6, size[0] // 6, 3), np.uint8)
    content = cv2.imencode(".jpg", cv2.resize(noise, size), [cv2.IMWRITE_JPEG_QUALITY, 85])[1].tobytes()
    for side, count in (("drone", views), ("satellite", classes)):
        for number in range(count):
            path = root / side / f"{number % classes:04}" / f"{number}.jpg"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)


def _timed(label: str, path: Path, recipe: Recipe) -> tuple[str, str, str]:
    start = time.process_time()
    pairs = open_data([path], recipe.encoder.image_px, recipe.views, _quiet).training
    opened, rng = time.process_time(), np.random.default_rng(0)
    for index in rng.integers(len(pairs.positions), size=60):
        augmented(*pairs.pair(index, rng), recipe.augment, rng)
    return label, f"{opened - start:.1f}", f"{1000 * (time.process_time() - opened) / 60:.1f}"


def loading(checkpoint: Path) -> None:
    rows = []
    for views, size in ((400, (512, 512)), (4000, (512, 512)), (40, (3840, 2160)), (400, (3840, 2160))):
        with tempfile.TemporaryDirectory() as root:
            _write_folder(Path(root), views, views // 4, size)
            rows.append(_timed(f"{views * 5 // 4:,} JPEGs of {size[0]}×{size[1]}", Path(root), load_recipe("msm-tiny")))
    flight = load_recipe("flight", [f"encoder.image_px={read_checkpoint(checkpoint).spec.image_px}"])
    rows += [_timed(f"`{name}.tif`", places.raster(name), flight) for name in ("town", "landquart")]
    show(("Data", "Opening and checking, s", "One augmented pair, ms"), rows)


@torch.no_grad()
def _plain_loop(encoder: Encoder, root: Path) -> None:
    """As the papers' code has it: torchvision's transforms, float32, and each picture with its mirror image."""
    tower, side, vectors = encoder.drone, encoder.spec.image_px, []
    mean, spread = (tower.backbone.pretrained_cfg[name] for name in ("mean", "std"))
    steps = [transforms.Resize((side, side)), transforms.ToTensor(), transforms.Normalize(mean, spread)]
    for name in ("drone", "satellite"):
        folder, parts = datasets.ImageFolder(root / name, transforms.Compose(steps)), []
        for images, _ in DataLoader(folder, 128, num_workers=_WORKERS * torch.cuda.is_available()):
            images = images.to(ranks.device())
            summed = sum(tower.head(tower.backbone(each)) for each in (images, images.flip(3)))
            parts.append(torch.nn.functional.normalize(summed).cpu())
        vectors.append(torch.cat(parts))
    (vectors[0] @ vectors[1].T).argsort(1)


def evaluation(overrides: list[str], views: int, classes: int) -> tuple[str, ...]:
    """Drone → satellite with `msm-tiny`, from random weights, by the clock on the wall."""
    recipe = load_recipe("msm-tiny", overrides)
    encoder, side = Encoder(recipe.encoder, download=False).to(ranks.device()).train(False), recipe.encoder.image_px
    encoder.drone.backbone(torch.zeros(1, 3, side, side, device=ranks.device()))  # starts the device for both
    with tempfile.TemporaryDirectory() as root:
        _write_folder(Path(root, "test"), views, classes, (512, 512))
        start = time.perf_counter()
        _plain_loop(encoder, Path(root, "test"))
        middle = time.perf_counter()
        result = evaluate(
            encoder, open_data([Path(root)], side, recipe.views, _quiet, training=False).tasks[:1], _quiet
        )[0]
        theirs, ours = middle - start, time.perf_counter() - middle
    label = f"Evaluating {result.queries:,} views against {result.gallery} tiles"
    return label, f"{theirs:.1f} s", f"{ours:.1f} s", f"{theirs / ours:.1f}×", f"2×: {met(theirs >= 2 * ours)}"

"""Tiny data sets and a tiny model. Each place is a pattern of its own, and its drone views are noisy copies."""

import cv2
import numpy as np
import pytest
import rasterio
from affine import Affine
from typer.testing import CliRunner

from geoloc_ros.cli.train import app

TINY = """
encoder: {backbone: test_vit, pretrained: false, image_px: 32, dimensions: 16}
loss: {name: symmetric_dcl}
augment: {jitter: 0.1, dropout: 0.3}
views: {pairs: 16, held_out: 6}
schedule: {epochs: 3, batch: 4, learning_rate: 1.0e-3}
"""


def _write(folder, places, count):
    for place in places:
        (folder / f"{place:04}").mkdir(parents=True)
        pattern = cv2.resize(np.random.default_rng(place).uniform(40, 215, (4, 4, 3)), (72, 72))
        for view in range(count):
            noisy = pattern + np.random.default_rng([place, view, count]).normal(0, 8, pattern.shape)
            cv2.imwrite(str(folder / f"{place:04}" / f"image-{view:02}.jpeg"), noisy.clip(0, 255).astype(np.uint8))


@pytest.fixture
def university(tmp_path):
    """4 places to train on, 3 to test on, and 2 distractors."""
    root = tmp_path / "University-Release"
    for name, places in {"train/": range(4), "test/query_": range(4, 7), "test/gallery_": range(4, 9)}.items():
        _write(root / f"{name}drone", places, 2)
        _write(root / f"{name}satellite", places, 1)
    return root


@pytest.fixture
def paired(tmp_path):
    _write(tmp_path / "pairs" / "drone", range(10), 2)
    _write(tmp_path / "pairs" / "satellite", range(10), 1)
    return tmp_path / "pairs"


@pytest.fixture
def tiny(tmp_path):
    (tmp_path / "tiny.yaml").write_text(TINY)
    return tmp_path / "tiny.yaml"


@pytest.fixture
def imagery(tmp_path):
    """Writes a GeoTIFF of 1 m pixels, and returns its path."""

    def write(name="area.tif", rows=200, columns=600, gain=1.0):
        rng = np.random.default_rng(0)
        noise = sum(cv2.resize(rng.normal(size=(rows // n, columns // n, 3)), (columns, rows)) for n in (3, 9, 27))
        place = Affine(1, 0, 500_000, 0, -1, 5_000_000)
        with rasterio.open(tmp_path / name, "w", "GTiff", columns, rows, 3, "EPSG:32632", place, "uint8") as file:
            file.write(np.moveaxis((gain * (125 + 30 * noise)).clip(10, 245), -1, 0).astype(np.uint8))
        return tmp_path / name

    return write


@pytest.fixture
def train():
    """Runs geoloc-train in this process, and returns what it printed."""

    def run(*words, **overrides):
        sets = [f"--set={key.replace('__', '.')}={value}" for key, value in overrides.items()]
        result = CliRunner().invoke(app, [*map(str, words), *sets], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.stdout

    return run

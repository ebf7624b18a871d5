import cv2
import numpy as np
import pytest

from geoloc_ros.geometry.grid import Grid
from geoloc_ros.retrieval.gallery import build_gallery
from geoloc_ros.retrieval.retriever import Retriever


class Ground:
    """400 x 500 m of coloured noise, with its north-west corner at (0, 0)."""

    grid = Grid(0, 0, 1.0, 400, 500)

    def __init__(self):
        rng = np.random.default_rng(0)
        noise = sum(cv2.resize(rng.normal(size=(400 // n, 500 // n, 3)), (500, 400)) for n in (4, 10, 25))
        self.rgb = (125 + 30 * noise).clip(10, 245).astype(np.uint8)

    def read(self, grid):
        y, x = (np.mgrid[: grid.rows, : grid.columns] + 0.5) * grid.gsd_m
        x, y = np.float32(x + grid.east_m - 0.5), np.float32(y - grid.north_m - 0.5)
        return cv2.remap(self.rgb, x, y, cv2.INTER_LINEAR), (x >= 0) & (x <= 499) & (y >= 0) & (y <= 399)

    def view(self, retriever, north_m, east_m):
        return self.read(Grid.around(north_m, east_m, retriever.view_gsd_m, retriever.view_px, retriever.view_px))


@pytest.fixture(autouse=True)
def _on_the_cpu(monkeypatch):
    monkeypatch.setenv("GEOLOC_RUNTIME", "cpu")


@pytest.fixture(scope="session")
def ground():
    return Ground()


@pytest.fixture(scope="session")
def gallery(ground, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gallery")
    with pytest.MonkeyPatch.context() as patch:  # this is made before `_on_the_cpu` runs
        patch.setenv("GEOLOC_RUNTIME", "cpu")
        build_gallery(folder, ground.grid, ground.read, 100)
    return folder


@pytest.fixture
def retriever(gallery):
    return Retriever(gallery)

"""One patch of made-up ground, saved as users save imagery. Positions come from pyproj alone."""

import subprocess
import sys
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
import pyproj
import pytest
import rasterio
from affine import Affine

from geoloc_ros.maps.build import build_map
from geoloc_ros.maps.map import Map

TEXTURE_PX, TEXTURE_M = 2048, 0.5


@cache
def texture():
    random, total = np.random.default_rng(0), 0
    for cells in (16, 64, 256, 512):
        noise = random.normal(size=(cells, cells, 1)) + 0.3 * random.normal(size=(cells, cells, 3))
        total = total + cv2.resize(noise.astype(np.float32), (TEXTURE_PX,) * 2, interpolation=cv2.INTER_CUBIC)
    return np.clip(125 + 18 * total, 20, 235).astype(np.float32)


@cache
def transformer(source, target):
    return pyproj.Transformer.from_crs(source, target, always_xy=True)


@dataclass(frozen=True)
class Ground:
    lat: float = 47.4
    lon: float = 8.5

    @property
    def plane(self):
        return f"+proj=tmerc +lat_0={self.lat} +lon_0={self.lon} +datum=WGS84"

    def metres(self, crs, transform, shape):
        """(east, north) of each pixel of a raster."""
        columns, rows = np.meshgrid(np.arange(shape[1]) + 0.5, np.arange(shape[0]) + 0.5)
        a, b, c, d, e, f = transform[:6]
        return transformer(crs, self.plane).transform(a * columns + b * rows + c, d * columns + e * rows + f)

    def render(self, crs, transform, shape):
        east, north = self.metres(crs, transform, shape)
        x, y = (np.float32(metres / TEXTURE_M + TEXTURE_PX / 2) for metres in (east, -north))
        return np.rint(cv2.remap(texture(), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)).astype(np.uint8)

    def transform(self, crs, side_px=320, gsd_m=0.5):
        """Of a square raster about this ground's centre."""
        (x, right, _), (y, _, up) = transformer(self.plane, crs).transform([0, -gsd_m, 0], [0, 0, gsd_m])
        return Affine(x - right, 0, x - (x - right) * side_px / 2, 0, y - up, y + (up - y) * side_px / 2)

    def picture(self, crs="EPSG:32632", side_px=320, gsd_m=0.5):
        transform = self.transform(crs, side_px, gsd_m)
        return self.render(crs, transform, (side_px, side_px)), {"crs": crs, "transform": transform}

    def save(self, path, crs="EPSG:32632", side_px=320, gsd_m=0.5, **options):
        rgb, place = self.picture(crs, side_px, gsd_m)
        return self.write(path, rgb, **place, **options)

    @staticmethod
    def write(path, pixels, driver="GTiff", **options):
        bands = np.atleast_3d(pixels).transpose(2, 0, 1)
        shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
        path.parent.mkdir(parents=True, exist_ok=True)
        with rasterio.open(path, "w", driver=driver, dtype=bands.dtype, **shape, **options) as file:
            file.write(bands)
        return path

    def tile(self, zoom, x, y):
        side = 40075016.68557849 / 2**zoom
        transform = Affine(side / 256, 0, (x - 2**zoom / 2) * side, 0, -side / 256, (2**zoom / 2 - y) * side)
        return self.render("EPSG:3857", transform, (256, 256))

    def save_tiles(self, folder, name=lambda x, y: f"18/{x}/{y}.png", reach=(0, 1)):
        x = int((self.lon + 180) / 360 * 2**18 - 0.5)
        y = int((1 - np.arcsinh(np.tan(np.radians(self.lat))) / np.pi) / 2 * 2**18 - 0.5)
        for column, row in [((x + right) % 2**18, y + down) for right in reach for down in reach]:
            path = folder / name(column, row)
            path.parent.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(path), self.tile(18, column, row)[..., ::-1])
        return folder

    def truth(self, frame, grid, fine=1):
        """The colours that a grid should hold, each the mean of `fine` x `fine` samples."""
        side = grid.gsd_m / fine
        transform = Affine(side, 0, grid.east_m, 0, -side, grid.north_m)
        rgb = self.render(frame.crs, transform, (grid.rows * fine, grid.columns * fine))
        return rgb.reshape(grid.rows, fine, grid.columns, fine, 3).mean((1, 3))

    def offset_px(self, reader, grid, fine=1):
        """How far what `reader` shows on a grid lies from where it belongs, whatever its brightness."""
        rgb, mask = reader.read(grid)
        assert mask.all()
        seen, truth = (
            cv2.blur(np.float32(image[..., 1]), (3, 3)) for image in (rgb, self.truth(reader.frame, grid, fine))
        )
        assert np.corrcoef(seen.ravel(), truth.ravel())[0, 1] > 0.97
        terms = [*np.gradient(truth), truth, np.ones_like(truth), cv2.Laplacian(truth, -1)]
        fit = np.linalg.lstsq(np.stack(terms, -1)[2:-2, 2:-2].reshape(-1, 5), seen[2:-2, 2:-2].ravel(), rcond=None)[0]
        return np.hypot(*fit[:2]) / fit[2]


@pytest.fixture(scope="session")
def ground():
    """Call `type(ground)(lat, lon)` for the same ground elsewhere."""
    return Ground()


@pytest.fixture(scope="session")
def orthophoto(ground, tmp_path_factory):
    """600 m across, so that it spans several chunks, with a masked square."""
    rgb, place = ground.picture(side_px=1200)
    rgb[40:100, 40:100] = 0
    return ground.write(tmp_path_factory.mktemp("imagery") / "ortho.tif", rgb, nodata=0, **place)


@pytest.fixture(scope="session")
def built(orthophoto, tmp_path_factory):
    out = tmp_path_factory.mktemp("built") / "map"
    build_map([orthophoto], out)
    return Map.open(out)


@pytest.fixture(scope="session")
def geoloc():
    """Runs the command as a user does."""

    def run(*arguments, before="", **options):
        code = f"{before}\nfrom geoloc_ros.cli.main import main; main()"
        return subprocess.run(
            [sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, **options
        )

    return run

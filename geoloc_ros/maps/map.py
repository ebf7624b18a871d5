"""A built map, opened lazily and read by window."""

from collections.abc import Callable
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.terrain import FLAT, Terrain
from geoloc_ros.maps import resample
from geoloc_ros.maps.blocks import BLOCK_CELLS, BLOCK_PX, Blocks, decode_features, decode_image
from geoloc_ros.maps.manifest import Entry, Manifest, damaged, read_manifest
from geoloc_ros.registration.features import CHANNELS, DenseFeatures

if TYPE_CHECKING:
    from geoloc_ros.retrieval.retriever import Retriever

IMAGERY, FEATURES, NETWORK, TERRAIN, GALLERY = (
    "imagery.blocks",
    "features.blocks",
    "dense.onnx",
    "terrain.f32",
    "gallery",
)
_CACHED_FEATURE_BLOCKS = 256  # 128 MB
_CACHED_IMAGE_BLOCKS = 128  # 32 MB


class Map:
    """Level L lies on `grid.coarser(2**L)`. Reading raises InputError on meeting a damaged block."""

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self.id, self.frame, self.grid, self.levels = manifest.id, manifest.frame, manifest.grid, manifest.levels
        self.height_m, self.source_gsd_m = manifest.height_m, manifest.source_gsd_m
        self._folder = path / manifest.build
        for name, entry in manifest.files.items():
            file = self._folder / name
            if not file.is_file():
                raise damaged(file, "is missing")
            if file.stat().st_size != entry.size:
                raise damaged(file, f"has {file.stat().st_size:,} bytes in place of {entry.size:,}")
        self._network = self._checked(NETWORK).read_bytes()
        self._image_block = self._decoder(IMAGERY, decode_image, _CACHED_IMAGE_BLOCKS)
        self._feature_block = self._decoder(FEATURES, decode_features, _CACHED_FEATURE_BLOCKS)
        self.terrain = FLAT
        if manifest.terrain_grid:
            heights = np.fromfile(self._checked(TERRAIN), "<f4").reshape(manifest.terrain_grid.shape)
            self.terrain = Terrain(manifest.terrain_grid, heights)

    @classmethod
    def open(cls, path: Path) -> "Map":
        return cls(Path(path), read_manifest(Path(path)))

    @cached_property
    def describe(self) -> DenseFeatures:
        """The network that made the map's features."""
        return DenseFeatures(self._network)

    @cached_property
    def retriever(self) -> "Retriever":
        from geoloc_ros.retrieval.retriever import Retriever

        self.verify(GALLERY)
        return Retriever(self._folder / GALLERY)

    def features(self, level: int, row: int, column: int, rows: int, columns: int) -> Array:
        """float32 (rows, columns, CHANNELS): cells of `grid.coarser(2**(level + 1))`, 0 where there is no imagery."""
        cells = resample.from_blocks(partial(self._feature_block, int(level)), BLOCK_CELLS, row, column, rows, columns)
        return np.zeros((rows, columns, CHANNELS), np.float32) if cells is None else cells

    def read(self, grid: Grid) -> tuple[Array, Array]:
        """uint8 RGB (rows, columns, 3) and its bool mask, for any grid on `frame`."""
        return resample.from_pyramid(self._window, self.grid, self.levels, grid)

    def verify(self, prefix: str = "") -> None:
        """Read whole every file whose name starts with `prefix`, and raise InputError if one has changed."""
        for name in self.manifest.files:
            if name.startswith(prefix):
                self._checked(name)

    def _window(self, level: int, row: int, column: int, rows: int, columns: int) -> Array | None:
        return resample.from_blocks(partial(self._image_block, level), BLOCK_PX, row, column, rows, columns)

    def _checked(self, name: str) -> Path:
        path = self._folder / name
        if not path.is_file():
            raise damaged(path, "is missing")
        if Entry.of(path) != self.manifest.files.get(name):
            raise damaged(path, "has been altered")
        return path

    def _decoder(self, name: str, decode: Callable[[bytes], Array], size: int) -> Callable[..., Array | None]:
        index = self._checked(str(Path(name).with_suffix(".index")))
        blocks = Blocks(self._folder / name, index.read_bytes())

        @lru_cache(size)
        def block(level: int, row: int, column: int) -> Array | None:
            content = blocks.read(level, row, column)
            return None if content is None else decode(content)

        return block

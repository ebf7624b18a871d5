"""The pyramid while it is being built: lossless chunks on disk, from which the map's blocks are made."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from safetensors import safe_open
from safetensors.numpy import load_file, save

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps import resample
from geoloc_ros.maps.blocks import BLOCK_CELLS, BLOCK_PX, block_key, encode_features, encode_image
from geoloc_ros.maps.imagery import Imagery
from geoloc_ros.maps.map import FEATURES, IMAGERY
from geoloc_ros.maps.scale import LEVELS
from geoloc_ros.registration.features import MARGIN_PX, STRIDE, DenseFeatures

_CHUNK_BLOCKS = 4  # the network's margin then adds 16% to its work
_CHUNK_PX = _CHUNK_BLOCKS * BLOCK_PX

Jobs = dict[Path, Callable[[], bytes]]


class Pyramid:
    """A chunk holds one square of level 0 and the same ground at each other level. A part holds finished blocks."""

    def __init__(self, folder: Path, imagery: Imagery, grid: Grid) -> None:
        self._folder, self._imagery, self._grid = folder, imagery, grid
        places = np.ndindex(grid.coarser(_CHUNK_PX).shape)
        self._chunks = {
            place: folder / "chunk-{}-{}".format(*place) for place in places if imagery.touches(self._at(*place))
        }
        parts = {(level, row >> level, column >> level) for level in range(LEVELS) for row, column in self._chunks}
        self._parts = {folder / "part-{}-{}-{}".format(*part): part for part in sorted(parts)}

    def chunk_jobs(self) -> Jobs:
        return {path: partial(self._make_chunk, *place) for place, path in self._chunks.items()}

    def part_jobs(self, describe: DenseFeatures) -> Jobs:
        """These need every chunk."""
        return {path: partial(self._make_part, describe, *part) for path, part in self._parts.items()}

    def read(self, grid: Grid) -> tuple[Array, Array]:
        """As `Map.read`."""
        return resample.from_pyramid(self._window, self._grid, LEVELS, grid)

    def blocks(self, store: str) -> Iterator[tuple[int, bytes]]:
        """(key, block) for all of IMAGERY or FEATURES."""
        for path in self._parts:
            for name, block in sorted(load_file(path).items()):
                if name.startswith(store):
                    yield int(name.removeprefix(store)), block.tobytes()

    def _at(self, row: int, column: int) -> Grid:
        top, left = row * _CHUNK_PX, column * _CHUNK_PX
        return self._grid.window(
            top, left, min(_CHUNK_PX, self._grid.rows - top), min(_CHUNK_PX, self._grid.columns - left)
        )

    def _make_chunk(self, row: int, column: int) -> bytes:
        rgb, mask = self._imagery.read(self._at(row, column))
        if not mask.any():
            return save({})
        levels = [np.zeros((_CHUNK_PX, _CHUNK_PX, 4), np.uint8)]
        levels[0][: len(mask), : mask.shape[1]] = resample.join(rgb, mask)
        while len(levels) < LEVELS:
            levels.append(resample.shrink(levels[-1], 2, 2))
        return save({str(level): rgba for level, rgba in enumerate(levels)})

    def _window(self, level: int, row: int, column: int, rows: int, columns: int) -> Array | None:
        def chunk(*place: int) -> Array | None:
            if place not in self._chunks:
                return None
            with safe_open(self._chunks[place], "np") as file:
                return file.get_tensor(str(level)) if file.keys() else None

        return resample.from_blocks(chunk, _CHUNK_PX >> level, row, column, rows, columns)

    def _make_part(self, describe: DenseFeatures, level: int, row: int, column: int) -> bytes:
        top, left, margin = row * _CHUNK_PX, column * _CHUNK_PX, MARGIN_PX
        side = _CHUNK_PX + 2 * margin
        rgb, mask = self.read(self._grid.coarser(2**level).window(top - margin, left - margin, side, side))
        inner = np.s_[margin:-margin, margin:-margin]
        if not mask[inner].any():
            return save({})

        # The network is the costly step, so it runs only on the box that holds imagery.
        x, y, width, height = cv2.boundingRect(mask[inner].astype(np.uint8))
        y0, x0, y1, x1 = y // STRIDE, x // STRIDE, -(-(y + height) // STRIDE), -(-(x + width) // STRIDE)
        box = np.s_[y0 * STRIDE : y1 * STRIDE + 2 * margin, x0 * STRIDE : x1 * STRIDE + 2 * margin]
        trim = margin // STRIDE
        described = describe(cv2.cvtColor(rgb[box], cv2.COLOR_RGB2GRAY), mask[box])[trim:-trim, trim:-trim]
        cells = np.pad(described, ((y0, _CHUNK_PX // STRIDE - y1), (x0, _CHUNK_PX // STRIDE - x1), (0, 0)))

        blocks = {}
        for down, across in np.ndindex(_CHUNK_BLOCKS, _CHUNK_BLOCKS):
            valid = _block(mask[inner], down, across, BLOCK_PX)
            if valid.any():
                key = block_key(level, row * _CHUNK_BLOCKS + down, column * _CHUNK_BLOCKS + across)
                blocks[f"{IMAGERY}{key}"] = encode_image(_block(rgb[inner], down, across, BLOCK_PX), valid)
                blocks[f"{FEATURES}{key}"] = encode_features(_block(cells, down, across, BLOCK_CELLS))
        return save({name: np.frombuffer(block, np.uint8) for name, block in blocks.items()})


def _block(image: Array, row: int, column: int, side: int) -> Array:
    return image[row * side : (row + 1) * side, column * side : (column + 1) * side]

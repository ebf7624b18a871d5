"""Where an encoder's cells lie: in a window of the map, in a gallery tile, and in a view."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from geoloc_ros.arrays import Array
from geoloc_ros.retrieval.spec import EncoderSpec

VIEW_PER_HEIGHT = 1.375  # the ground that a 69 degree lens sees across, per metre of height
_CORNERS = ((0, 0), (0, 1), (1, 0), (1, 1))  # the first cells of the tiles in a view


@dataclass(frozen=True)
class Tiling:
    """A grid encoder's tiles are cut from one mosaic of cells, so a pass of the backbone serves many of them.
    A one-vector encoder needs a pass for each tile."""

    spec: EncoderSpec
    height_m: float

    @property
    def gsd_m(self) -> float:
        return self.height_m * VIEW_PER_HEIGHT / self.spec.image_px

    @property
    def spacing_px(self) -> int:
        """Between tiles, and between the mosaic's cells."""
        side, grid = self.spec.image_px, self.spec.grid
        return side // 4 if grid == 1 else 2 * side // (2 * grid + 1)

    @property
    def spacing_m(self) -> float:
        return self.spacing_px * self.gsd_m

    @property
    def kept(self) -> int:
        """The cells along a window's side that go into the mosaic."""
        return max(self.spec.grid - 1, 1)

    @property
    def first_tile_px(self) -> float:
        """From the corner of a mosaic's first window to the centre of its first tile."""
        return self.spec.image_px / 2 + (self.spacing_px / 4 if self.spec.grid > 1 else 0)

    def keep(self, cells: Array) -> Array:
        """A window's (kept, kept, dimensions) cells. Those at its edge saw too little around them."""
        return cells if self.spec.grid == 1 else cells[1:-1:2, 1:-1:2]

    def tiles(self, mosaic: Array) -> Array:
        """(R, C, dimensions) → a view of (R - grid + 1, C - grid + 1, grid, grid, dimensions)."""
        return np.moveaxis(sliding_window_view(mosaic, (self.spec.grid,) * 2, (0, 1)), 2, -1)  # type: ignore[call-overload]

    @cached_property
    def offsets(self) -> Array:
        """(Q, 2) metres north and east, from each of a view's `queries` to its centre."""
        return np.zeros((1, 2)) if self.spec.grid == 1 else (np.array(_CORNERS) - 0.5) * (1, -1) * self.spacing_m / 2

    def queries(self, cells: Array) -> Array:
        """A view's cells → (Q, grid * grid * dimensions) tiles.

        A grid view holds four tiles, a token apart, which halves the gallery's spacing at no cost in memory.
        """
        if self.spec.grid == 1:
            return cells.reshape(1, -1)
        tiles = np.stack([cells[row::2, column::2] for row, column in _CORNERS])
        seen = np.linalg.norm(tiles, axis=-1).sum((1, 2)).max()  # so that a score is a mean cosine
        return tiles.reshape(4, -1) / max(float(seen), 1e-6)

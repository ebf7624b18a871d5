"""A north-up raster's place on the local plane."""

from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array


@dataclass(frozen=True)
class Grid:
    """`north_m` and `east_m` are the outer corner of the top left pixel, and `gsd_m` is a pixel's side."""

    north_m: float
    east_m: float
    gsd_m: float
    rows: int
    columns: int

    @classmethod
    def around(cls, north_m: float, east_m: float, gsd_m: float, rows: int, columns: int) -> "Grid":
        """A grid with this centre."""
        return cls(north_m + rows * gsd_m / 2, east_m - columns * gsd_m / 2, gsd_m, rows, columns)

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def centre(self) -> Array:
        """(north, east)."""
        return np.array([self.north_m - self.rows * self.gsd_m / 2, self.east_m + self.columns * self.gsd_m / 2])

    def window(self, row: int, column: int, rows: int, columns: int) -> "Grid":
        """Part of this grid. It may reach past the edges."""
        return Grid(self.north_m - row * self.gsd_m, self.east_m + column * self.gsd_m, self.gsd_m, rows, columns)

    def coarser(self, factor: int) -> "Grid":
        """The same corner, with pixels `factor` times as wide. A part pixel at the far edges counts."""
        return Grid(self.north_m, self.east_m, self.gsd_m * factor, -(-self.rows // factor), -(-self.columns // factor))

    def to_ground(self, pixels: Array) -> Array:
        """(..., 2) as (x, y), with whole numbers at pixels' centres → (..., 2) as (north, east)."""
        return np.asarray((pixels[..., ::-1] + 0.5) * (-self.gsd_m, self.gsd_m) + (self.north_m, self.east_m))

    def to_pixels(self, ground: Array) -> Array:
        """The inverse of `to_ground`."""
        return np.asarray((ground[..., ::-1] - (self.east_m, self.north_m)) / (self.gsd_m, -self.gsd_m) - 0.5)

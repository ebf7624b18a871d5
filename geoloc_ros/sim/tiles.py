"""An endless raster at many levels, made a tile at a time as it is looked at."""

from collections import OrderedDict
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from geoloc_ros.arrays import Array

TILE_PX = 256


class Window(NamedTuple):
    """Pixels of one level, counted from the imagery's top left corner."""

    row: int
    column: int
    rows: int
    columns: int

    @classmethod
    def spanning(cls, low: Array, high: Array) -> "Window":
        """The pixels needed to interpolate from (x, y) `low` to `high`."""
        (left, top), (right, bottom) = np.floor(low).astype(int).tolist(), np.floor(high).astype(int).tolist()
        return cls(top, left, bottom - top + 2, right - left + 2)

    def holds(self, other: "Window") -> bool:
        return self.shared(other) == other

    def shared(self, other: "Window") -> "Window":
        """The overlap, which has no rows or no columns if there is none."""
        row, column = max(self.row, other.row), max(self.column, other.column)
        bottom = min(self.row + self.rows, other.row + other.rows)
        right = min(self.column + self.columns, other.column + other.columns)
        return Window(row, column, max(bottom - row, 0), max(right - column, 0))

    def grown(self, margin: int) -> "Window":
        return Window(self.row - margin, self.column - margin, self.rows + 2 * margin, self.columns + 2 * margin)

    def aligned(self, step: int) -> "Window":
        """Grown until its edges are multiples of `step`."""
        row, column = self.row // step * step, self.column // step * step
        rows, columns = self.row + self.rows - row, self.column + self.columns - column
        return Window(row, column, -(-rows // step) * step, -(-columns // step) * step)

    def split(self, side: int) -> list["Window"]:
        """The squares of a lattice of this side that it touches."""
        row, column, rows, columns = self.aligned(side)
        corners = product(range(row, row + rows, side), range(column, column + columns, side))
        return [Window(*corner, side, side) for corner in corners]

    def within(self, outer: "Window") -> tuple[slice, slice]:
        """The index of these pixels in an array that holds `outer`."""
        row, column = self.row - outer.row, self.column - outer.column
        return slice(row, row + self.rows), slice(column, column + self.columns)


_Make = Callable[[int, Window], Array]


class Tiles:
    """Keeps the `most` tiles that were used last."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: OrderedDict[tuple[int, Window], Array] = OrderedDict()

    def read(self, level: int, window: Window, make: _Make) -> Array:
        """A new array of exactly this window. `make` gives a missing tile, from its level and its window."""
        whole = None
        for square in window.split(TILE_PX):
            tile, part = self._tile(level, square, make), window.shared(square)
            if whole is None:
                whole = np.empty((window.rows, window.columns, *tile.shape[2:]), tile.dtype)
            whole[part.within(window)] = tile[part.within(square)]
        return np.asarray(whole)

    def _tile(self, level: int, square: Window, make: _Make) -> Array:
        if (level, square) not in self._kept:
            self._kept[level, square] = make(level, square)
            if len(self._kept) > self._most:
                self._kept.popitem(last=False)
        self._kept.move_to_end((level, square))
        return self._kept[level, square]

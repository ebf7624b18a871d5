"""Resampling that keeps positions exact. An RGBA image here is premultiplied: alpha is the share that is imagery."""

from collections.abc import Callable

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid

REACH_PX = 6  # of `soften` and the cubic kernel together, when pixels grow less than threefold
_SOFTEN_SIGMA = 0.4  # in new pixels: as wide as their box, with less aliasing
_TILE_PX = 1280  # keeps the float copies of a large read small

Window = Callable[[int, int, int, int, int], Array | None]  # (level, row, column, rows, columns) → uint8 RGBA


def join(rgb: Array, mask: Array) -> Array:
    """uint8 (H, W, 3) and bool (H, W) → uint8 RGBA."""
    rgba = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA)
    return np.asarray(rgba if mask.all() else cv2.bitwise_and(rgba, rgba, mask=mask.view(np.uint8)))


def split(rgba: Array) -> tuple[Array, Array]:
    """uint8 or float32 RGBA → uint8 RGB, black outside its bool mask: the pixels that are at least half imagery."""
    alpha = cv2.extractChannel(rgba, 3)
    rgb, mask = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB), alpha > 127
    if alpha.min() < 254.9 or alpha.max() > 255.1:
        rgb = cv2.multiply(
            rgb, cv2.merge([mask * np.float32(255) / np.maximum(alpha, np.float32(1))] * 3), dtype=cv2.CV_8U
        )
    return (rgb if rgb.dtype == np.uint8 else cv2.add(rgb, (0.0,) * 4, dtype=cv2.CV_8U)), mask


def shrink(image: Array, across: int, down: int) -> Array:
    """The mean of each box of pixels. The image's sides are multiples of the box's."""
    size = image.shape[1] // across, image.shape[0] // down
    return image if across == down == 1 else cv2.resize(image, size, interpolation=cv2.INTER_AREA)


def soften(rgba: Array, across: float, down: float) -> Array:
    """A float32 copy without the detail that pixels this many times as large cannot hold."""
    sigmas = [_SOFTEN_SIGMA * max(ratio**2 - 1, 1e-6) ** 0.5 for ratio in (across, down)]
    image = rgba.astype(np.float32)
    return image if max(sigmas) < 0.25 else cv2.GaussianBlur(image, (7, 7), sigmas[0], sigmaY=sigmas[1])


def by_tiles(grid: Grid, read: Callable[[Grid], Array | None], side: int = _TILE_PX) -> tuple[Array, Array]:
    """(rgb, mask) of a grid, from a reader that gives a part of it as RGBA, or None where there is nothing."""
    rgb, mask = np.zeros((*grid.shape, 3), np.uint8), np.zeros(grid.shape, bool)
    for row in range(0, grid.rows, side):
        for column in range(0, grid.columns, side):
            rgba = read(grid.window(row, column, min(side, grid.rows - row), min(side, grid.columns - column)))
            if rgba is not None:
                part = np.s_[row : row + side, column : column + side]
                rgb[part], mask[part] = split(rgba)
    return rgb, mask


def from_blocks(
    block: Callable[[int, int], Array | None], side: int, row: int, column: int, rows: int, columns: int
) -> Array | None:
    """A window of an image held as square blocks, with 0 where there is none; None if it meets none at all."""
    out, whole = None, True
    for block_row in range(row // side, -(-(row + rows) // side)):
        top = block_row * side - row
        y0, y1 = max(top, 0), min(top + side, rows)
        for block_column in range(column // side, -(-(column + columns) // side)):
            left = block_column * side - column
            x0, x1 = max(left, 0), min(left + side, columns)
            values = block(block_row, block_column)
            if out is None and values is not None:
                out = (np.empty if whole else np.zeros)((rows, columns, values.shape[2]), values.dtype)
            whole &= values is not None
            if out is not None:
                out[y0:y1, x0:x1] = 0 if values is None else values[y0 - top : y1 - top, x0 - left : x1 - left]
    return out


def from_pyramid(window: Window, base: Grid, levels: int, grid: Grid) -> tuple[Array, Array]:
    """(rgb, mask) of any grid, from the levels of a pyramid on `base`."""
    level = int(np.clip(np.log2(grid.gsd_m / base.gsd_m) + 1e-9, 0, levels - 1))
    box = max(1, int(grid.gsd_m / (base.gsd_m * 2**level) + 1e-9))  # more than 1 only beyond the last level
    source = base.coarser(2**level * box)
    ratio = grid.gsd_m / source.gsd_m

    def boxed(row: int, column: int, rows: int, columns: int) -> Array | None:
        rgba = window(level, row * box, column * box, rows * box, columns * box)
        return None if rgba is None else shrink(rgba, box, box)

    def read(part: Grid) -> Array | None:
        first = source.to_pixels(part.to_ground(np.zeros(2)))
        if abs(ratio - 1) < 1e-9 and np.abs(first - np.round(first)).max() < 1e-4:
            return boxed(round(first[1]), round(first[0]), *part.shape)
        left, top = np.floor(first).astype(int) - REACH_PX
        rgba = boxed(int(top), int(left), *(int(side * ratio) + 2 * REACH_PX + 2 for side in part.shape))
        if rgba is None:
            return None
        matrix = np.array([[ratio, 0, first[0] - left], [0, ratio, first[1] - top]])
        flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        return np.asarray(cv2.warpAffine(soften(rgba, ratio, ratio), matrix, part.shape[::-1], flags=flags))

    return by_tiles(grid, read, max(1, _TILE_PX // box))

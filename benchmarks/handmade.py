"""The baseline for the dense network: hand-made channels, put through the same search and the same gate."""

from functools import cache

import cv2
import numpy as np

from geoloc_ros.maps.map import Map
from geoloc_ros.registration.features import CHANNELS, STRIDE


def orientation(grey: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The structure tensor's (gx² − gy², 2·gx·gy) / |g|, blurred and contrast-normalised, in the first two channels."""
    smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.7)
    gx, gy = cv2.Sobel(smooth, -1, 1, 0), cv2.Sobel(smooth, -1, 0, 1)
    inside = cv2.erode(mask.astype(np.uint8), np.ones((5, 5), np.uint8))
    strength = np.hypot(gx, gy) + 1e-3
    tensor = np.dstack([gx * gx - gy * gy, 2 * gx * gy, strength**2]) * (inside / strength)[..., None]
    tensor = cv2.resize(
        cv2.GaussianBlur(tensor, (0, 0), 1), None, fx=1 / STRIDE, fy=1 / STRIDE, interpolation=cv2.INTER_AREA
    )
    pair = tensor[..., :2] / (cv2.GaussianBlur(tensor[..., 2], (0, 0), 3)[..., None] + 8)
    pair -= cv2.GaussianBlur(pair, (0, 0), 4)
    cells = np.zeros((*pair.shape[:2], CHANNELS), np.float32)
    cells[..., :2] = pair / np.sqrt((pair * pair).sum(-1, keepdims=True) + 1) + 1e-6
    return cells * mask[::STRIDE, ::STRIDE, None]


class HandMadeMap:
    """A map whose features are `orientation`'s, worked out from its imagery."""

    def __init__(self, area: Map) -> None:
        self._area, self.describe = area, orientation
        self._level = cache(self._describe_level)

    def __getattr__(self, name: str):
        return getattr(self._area, name)

    def _describe_level(self, level: int) -> np.ndarray:
        rgb, mask = self._area.read(self.grid.coarser(2**level))
        return orientation(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), mask)

    def features(self, level: int, row: int, column: int, rows: int, columns: int) -> np.ndarray:
        whole = self._level(level)
        ys, xs = np.arange(row, row + rows), np.arange(column, column + columns)
        inside = np.outer((ys >= 0) & (ys < whole.shape[0]), (xs >= 0) & (xs < whole.shape[1]))
        return whole.take(ys, 0, mode="clip").take(xs, 1, mode="clip") * inside[..., None]

"""Where each patch of a view lies on the map, and how much that says."""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from geoloc_ros.arrays import Array
from geoloc_ros.registration.features import CHANNELS
from geoloc_ros.registration.view import PATCH

RADIUS = 5  # cells searched to each side
_SIDE = 2 * RADIUS + 1
_LINE, _REACH = PATCH * CHANNELS, PATCH + 2 * RADIUS
# (map row and patch row) → the mean over the pairs of rows that lie each dy apart.
_DIAGONALS = (np.subtract(*np.divmod(np.arange(_REACH * PATCH), PATCH))[:, None] == range(_SIDE)) / np.float32(PATCH**2)
_BATCH = 10  # patches whose map rows fit in the CPU's cache
_STEPS = np.arange(-RADIUS, RADIUS + 1, dtype=np.float32)
_GAIN = 20.0  # nats for a mean dot product of 1
_RIGHT_SHARE = 0.35  # of patches that find their place in a right match across seasons
_SCATTER_CELLS = 0.3  # that no sharpness of a peak removes: parallax, shadows and the map's seams
_NEIGHBOURS = (np.arange(-1, 2)[:, None] * _SIDE + np.arange(-1, 2)).ravel()
# A 3 x 3 neighbourhood → its slope in x and y, and its curvature, negated, in xx, yy and xy.
_DERIVATIVES = np.array(
    [
        [0, 0, 0, -0.5, 0, 0.5, 0, 0, 0],
        [0, -0.5, 0, 0, 0, 0, 0, 0.5, 0],
        [0, 0, 0, -1, 2, -1, 0, 0, 0],
        [0, -1, 0, 0, 2, 0, 0, -1, 0],
        [-0.25, 0, 0.25, 0, 0, 0, 0.25, 0, -0.25],
    ]
)


def _correlate(view: Array, window: Array) -> tuple[Array, Array]:
    """For each patch that shows anything: its (x, y) among the patches, and its mean dot products by (dy, dx)."""
    patches = view.reshape(view.shape[0] // PATCH, PATCH, -1, _LINE)
    rows, columns = np.nonzero(patches[..., ::CHANNELS].any((1, 3)))
    # One row of one patch is contiguous, so rows meet rows in a matrix product: every map row, at every dx.
    row, cell, item = window.strides
    shape = (len(patches), patches.shape[2], _SIDE, _REACH, _LINE)
    map_rows = as_strided(window, shape, (PATCH * row, PATCH * cell, cell, row, item))
    patch_rows = np.ascontiguousarray(patches[rows, :, columns].swapaxes(1, 2))
    products = np.empty((len(rows), _SIDE * _REACH, PATCH), np.float32)
    for start in range(0, len(rows), _BATCH):
        some = slice(start, start + _BATCH)
        np.matmul(
            map_rows[rows[some], columns[some]].reshape(-1, _SIDE * _REACH, _LINE), patch_rows[some], products[some]
        )
    scores = products.reshape(-1, _REACH * PATCH) @ _DIAGONALS
    return np.column_stack([columns, rows]), scores.reshape(-1, _SIDE, _SIDE).swapaxes(1, 2)


class Patches:
    """The patches that both the view and the map show. Offsets are (x, y) cells from the view to the map."""

    def __init__(self, view: Array, window: Array) -> None:
        places, scores = _correlate(view, np.ascontiguousarray(window))
        shared = scores[:, RADIUS, RADIUS] != 0
        self.centres = places[shared] * PATCH + (PATCH - 1) / 2
        self._logits = np.multiply(scores[shared], np.float32(_GAIN), order="C")
        odds = np.exp(self._logits)
        self._odds = odds / odds.mean((1, 2), keepdims=True)

    def common_offset(self) -> Array:
        """The one offset that suits all patches best."""
        y, x = divmod(int(self._logits.sum(0).argmax()), _SIDE)
        return np.array([x - RADIUS, y - RADIUS], float)

    def _support(self, expected: Array, tolerance: float) -> tuple[Array, Array]:
        """How many times likelier each patch lies near `expected` than anywhere, and the closeness of each step."""
        closeness = (_STEPS - expected.astype(np.float32)[:, :, None]) ** 2 * np.float32(-0.5 / tolerance**2)
        bells = np.exp(np.maximum(closeness, -30)) / np.float32(tolerance * np.sqrt(2 * np.pi))
        return (bells[:, 1, None] @ self._odds @ bells[:, 0, :, None])[:, 0, 0], closeness

    def evidence(self, expected: Array) -> float:
        """The log of how much likelier the patches are if `expected` (N, 2) is right than if the place is wrong."""
        support, _ = self._support(expected, 0.6)
        return float(np.log(1 - _RIGHT_SHARE + _RIGHT_SHARE * support).sum())

    def peaks(self, expected: Array, tolerance: float) -> tuple[Array, Array]:
        """Each patch's best offset (N, 2) near `expected`, below a cell, and its information (N, 2, 2).

        A patch on a straight edge says nothing along it, and one that is probably wrong says little at all.
        """
        support, closeness = self._support(expected, tolerance)
        inner = self._logits[:, 1:-1, 1:-1] + closeness[:, 1, 1:-1, None] + closeness[:, 0, None, 1:-1]
        y, x = np.divmod(inner.reshape(len(inner), -1).argmax(1), _SIDE - 2)
        middle = np.arange(len(inner)) * _SIDE**2 + (y + 1) * _SIDE + x + 1
        gx, gy, xx, yy, xy = _DERIVATIVES @ self._logits.ravel()[middle + _NEIGHBOURS[:, None]]
        xx, yy = np.maximum(xx, 0.02), np.maximum(yy, 0.02)
        limit = 0.95 * np.sqrt(xx * yy)
        xy = np.minimum(np.maximum(xy, -limit), limit)
        determinant = xx * yy - xy * xy
        step = np.array([yy * gx - xy * gy, xx * gy - xy * gx]) / determinant
        offsets = (np.minimum(np.maximum(step, -1), 1) + np.array([x, y]) + (1 - RADIUS)).T
        # The inverse of (the curvature's inverse + the scatter), times the chance that the patch is right.
        floor = determinant * _SCATTER_CELLS**2
        right = support / (support + (1 - _RIGHT_SHARE) / _RIGHT_SHARE)
        weight = right / (1 + (xx + yy + floor) * _SCATTER_CELLS**2)
        return offsets, (np.array([xx + floor, xy, xy, yy + floor]) * weight).T.reshape(-1, 2, 2)

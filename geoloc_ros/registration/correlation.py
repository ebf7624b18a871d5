"""A whole view against large parts of the map, by FFT."""

from collections.abc import Sequence

import cv2
import numpy as np
from scipy import fft

from geoloc_ros.arrays import Array
from geoloc_ros.registration.features import CHANNELS
from geoloc_ros.registration.view import FeatureMap, cell_grid

_FFT = 128
_MARGIN = 20  # cells. A wider view wraps round near a sector's edge, which costs it a little score and nothing else.
SECTOR = _FFT - 2 * _MARGIN
_APART = 4  # cells between two peaks that count as different places


def sector_count(area: FeatureMap, level: int) -> tuple[int, int]:
    """Rows and columns of the squares into which a level is cut for searching."""
    return cell_grid(area, level).coarser(SECTOR).shape


def sectors_at(area: FeatureMap, level: int, places: Array) -> list[tuple[int, int]]:
    """The sectors of (N, 2) places as (north, east), in their order, each once."""
    pixels = np.rint(cell_grid(area, level).coarser(SECTOR).to_pixels(places)).astype(int)
    rows, columns = sector_count(area, level)
    return list(dict.fromkeys((y, x) for x, y in pixels.tolist() if 0 <= y < rows and 0 <= x < columns))


def spectrum(area: FeatureMap, level: int, sector: tuple[int, int]) -> Array:
    """(CHANNELS, _FFT, _FFT / 2 + 1)."""
    cells = area.features(level, sector[0] * SECTOR - _MARGIN, sector[1] * SECTOR - _MARGIN, _FFT, _FFT)
    return np.asarray(fft.rfft2(np.ascontiguousarray(cells.transpose(2, 0, 1))))


def correlate(cells: Array, spectra: Sequence[Array]) -> Array:
    """(sectors, SECTOR, SECTOR) scores for the view's cell (rows / 2, columns / 2) lying on each cell of each sector.

    They are scaled by the view's own energy, so that views of different size compare.
    """
    top, left = (max(side - _FFT, 0) // 2 for side in cells.shape[:2])
    cells = cells[top : top + _FFT, left : left + _FFT]
    rows, columns = cells.shape[:2]
    planes = np.ascontiguousarray(cells.transpose(2, 0, 1)) / np.float32(cv2.norm(cells.reshape(-1, CHANNELS)) + 1e-6)
    view = np.conj(fft.fft(fft.rfft(planes, _FFT, axis=2), _FFT, axis=1, overwrite_x=True))
    products = np.stack([(view * sector).sum(0) for sector in spectra])
    ys, xs = (np.arange(_MARGIN, _MARGIN + SECTOR) - side // 2 for side in (rows, columns))
    return np.asarray(fft.irfft(fft.ifft(products, axis=1, overwrite_x=True)[:, ys], axis=2)[:, :, xs])


def best_peaks(scores: Array, count: int) -> list[tuple[float, int, int, int]]:
    """The highest separate peaks as (score, sector's index, row, column). They are wiped from `scores`."""
    tops = scores.max((1, 2))
    found = []
    for _ in range(count):
        index = int(tops.argmax())
        surface = scores[index]
        row, column = divmod(int(surface.argmax()), SECTOR)
        found.append((float(tops[index]), index, row, column))
        surface[max(row - _APART, 0) : row + _APART + 1, max(column - _APART, 0) : column + _APART + 1] = -np.inf
        tops[index] = surface.max()
    return found

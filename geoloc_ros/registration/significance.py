"""How far a registered view stands above chance, on a scale that holds for any kind of land."""

import math

import cv2
import numpy as np
from scipy import fft

from geoloc_ros.arrays import Array

_WHITENING_FLOOR = 2.0  # in mean powers: weaker frequencies are not lifted, since they hold mostly noise


def significance(view: Array, window: Array, window_from_view: Array, evidence: float) -> float:
    """For (rows, columns, CHANNELS) cells, a larger `window` of the map's, and the homography between their cells.

    The patches' `evidence` takes them as independent, so one long road that lies on any other road scores highly.
    A road fills few spatial frequencies, though, so the larger part here is the correlation in standard deviations once
    no frequency may count for much more than the rest. The best wrong place on a map scores about 5, and seldom over 7.
    """
    size = view.shape[1], view.shape[0]
    under = cv2.warpPerspective(window, window_from_view, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    shared = (view[..., 0] != 0) & (under[..., 0] != 0)
    ours, theirs = (fft.rfft2(np.ascontiguousarray(cells.transpose(2, 0, 1)) * shared) for cells in (view, under))
    power = np.sqrt(_power(ours) * _power(theirs)) + 1e-9
    cross = (ours * theirs.conj()).sum(0) / (power + _WHITENING_FLOOR * power.mean())
    deviations = cross.real.sum() * math.sqrt(shared.mean() / (np.vdot(cross, cross).real + 1e-9))
    return float(deviations + math.sqrt(max(evidence, 0)) / 2)


def _power(spectra: Array) -> Array:
    return np.asarray((spectra.real**2 + spectra.imag**2).sum(0))

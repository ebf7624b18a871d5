"""How far a registered view stands above chance, on a scale that holds for any kind of land."""

import math

import cv2
import numpy as np
from scipy import fft

from geoloc_ros.arrays import Array

PER_NAT = 0.35  # of significance, for each nat by which the odds of a wrong place reaching it fall
# In mean powers: weaker frequencies are not lifted, since they hold mostly noise.
_FEATURES_FLOOR, _COLOUR_FLOOR = 2.0, 0.5
_SHADING_CELLS = 5  # broader changes of colour are the light's or the season's
# Fitted to tell right places from wrong ones. The last is what the best wrong places gain on average.
_LIGHTNESS_WEIGHT, _HUE_WEIGHT, _COLOUR_BY_CHANCE = 0.25, 0.2, 0.5


def significance(view: Array, window: Array, window_from_view: Array, evidence: float) -> float:
    """For (rows, columns, CHANNELS) cells, a larger `window` of the map's, and the homography between their cells.

    The patches' `evidence` takes them as independent, so one long road that lies on any other road scores highly.
    A road fills few spatial frequencies, though, so the larger part here is `_deviations`. The best wrong place on a
    map scores about 6, and more on ground that repeats.
    """
    size = view.shape[1], view.shape[0]
    under = cv2.warpPerspective(window, window_from_view, size, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
    shared = (view[..., 0] != 0) & (under[..., 0] != 0)
    return _deviations(view, under, shared, _FEATURES_FLOOR) + math.sqrt(max(evidence, 0)) / 2


def colour_agreement(view: Array, ground: Array, shared: Array) -> float:
    """What colour adds to a significance, for two aligned RGB images and the mask of what both show."""
    weight = shared.astype(np.float32)[..., None]
    share = weight / (cv2.GaussianBlur(weight, (0, 0), _SHADING_CELLS)[..., None] + np.float32(1e-6))
    ours, theirs = (
        lab - cv2.GaussianBlur(lab, (0, 0), _SHADING_CELLS) * share
        for lab in (cv2.cvtColor(rgb, cv2.COLOR_RGB2LAB) * weight for rgb in (view, ground))
    )
    lightness = _deviations(ours[..., :1], theirs[..., :1], shared, _COLOUR_FLOOR)
    hue = _deviations(ours[..., 1:], theirs[..., 1:], shared, _COLOUR_FLOOR) if np.ptp(view, axis=2).any() else 0
    return _LIGHTNESS_WEIGHT * lightness + _HUE_WEIGHT * hue - _COLOUR_BY_CHANCE


def _deviations(first: Array, second: Array, shared: Array, floor: float) -> float:
    """The correlation of two images in standard deviations, once no frequency counts for much more than the rest."""
    ours, theirs = (fft.rfft2(np.ascontiguousarray(each.transpose(2, 0, 1)) * shared) for each in (first, second))
    power = np.sqrt(_power(ours) * _power(theirs)) + 1e-9
    cross = (ours * theirs.conj()).sum(0) / (power + floor * power.mean())
    return float(cross.real.sum() * math.sqrt(shared.mean() / (np.vdot(cross, cross).real + 1e-9)))


def _power(spectra: Array) -> Array:
    return np.asarray((spectra.real**2 + spectra.imag**2).sum(0))

"""Pixels → directions, from a camera's numbers alone.

The localiser has its own lens code. None of it is used here, so that an error in either cannot cancel.
"""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.camera import Camera

_STEPS = 30
_SETTLED = 1e-7  # of the focal length
_NUDGE = 1e-6
_TABLE = 4096


def directions(camera: Camera, x: Array, y: Array, zoom: float = 1.0) -> Array:
    """Pixels (...) → (..., 3) as forward, right and down, for a camera that looks down with its image's top forward.

    They are not unit vectors. Where a lens model folds back short of a pixel, the pixel looks along the fold.
    """
    seen = (x - camera.cx) / (camera.fx * zoom) + 1j * (y - camera.cy) / (camera.fy * zoom)
    terms = np.pad(np.array(camera.distortion, float), (0, 14 - len(camera.distortion)))
    depth = np.ones(seen.shape)
    if camera.fisheye:
        angles = np.linspace(0, math.pi, _TABLE)
        angle = _inverse(angles, angles * np.polyval([*terms[3::-1], 1], angles**2), np.abs(seen))
        seen, depth = np.sin(angle) * np.exp(1j * np.angle(seen)), np.cos(angle)
    elif terms.any():
        seen = _undistorted(_untilted(seen, *terms[12:]), terms)
    return np.stack([-seen.imag, seen.real, depth], -1)


def _inverse(inputs: Array, outputs: Array, wanted: Array) -> Array:
    """Of a tabulated function, as far as it rises."""
    end = np.argmin(np.r_[np.diff(outputs) > 0, False]) + 1
    return np.asarray(np.interp(wanted, outputs[:end], inputs[:end]))


def _distorted(point: Array, terms: Array) -> Array:
    """The radial-tangential model with its rational and thin-prism terms, on x + iy."""
    _, _, p1, p2, _, _, _, _, s1, s2, s3, s4 = terms[:12]
    squared, decentring = point.real**2 + point.imag**2, p2 + 1j * p1
    prism = squared * (s1 + 1j * s3 + squared * (s2 + 1j * s4))
    return np.asarray(
        point * (_gain(squared, terms) + point * decentring.conjugate()) + 2 * squared * decentring + prism
    )


def _gain(squared: Array, terms: Array) -> Array:
    k1, k2, _, _, k3, k4, k5, k6 = terms[:8]
    above = 1 + squared * (k1 + squared * (k2 + squared * k3))
    return np.asarray(above / (1 + squared * (k4 + squared * (k5 + squared * k6))))


def _undistorted(seen: Array, terms: Array) -> Array:
    """A table inverts the radial part, and Newton's method then takes in the rest."""
    radii = np.tan(np.linspace(0, math.radians(89), _TABLE))
    radius = _inverse(radii, radii * _gain(radii**2, terms), np.abs(seen))
    point = radius * np.exp(1j * np.angle(seen))
    miss = seen - _distorted(point, terms)
    for _ in range(_STEPS):
        along_x, along_y = ((_distorted(point + step, terms) - seen + miss) / _NUDGE for step in (_NUDGE, 1j * _NUDGE))
        area = np.maximum((along_x.conjugate() * along_y).imag, _NUDGE)
        tried = point + ((miss.conjugate() * along_y).imag + 1j * (along_x.conjugate() * miss).imag) / area
        left = seen - _distorted(tried, terms)
        better = (np.abs(left) < np.abs(miss)) & (np.abs(tried - point) < 0.5 * radius + _NUDGE)
        point, miss = np.where(better, tried, point), np.where(better, left, miss)
        if not (better & (np.abs(miss) > _SETTLED)).any():
            break
    return np.asarray(point)


def _untilted(seen: Array, about_x: float, about_y: float) -> Array:
    """From a sensor that is tilted by these radians to one that is square to the axis."""
    cx, sx, cy, sy = math.cos(about_x), math.sin(about_x), math.cos(about_y), math.sin(about_y)
    x = seen.real / cx
    y = (seen.imag + sx * sy * x) / cy
    return np.asarray((x + 1j * y) * cx * cy / (1 - sy * x + sx * cy * y))

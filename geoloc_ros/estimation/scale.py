"""What becomes of the scale of the camera's world as it passes from landmark to landmark."""

import math

import numpy as np

from geoloc_ros.estimation import state as at
from geoloc_ros.estimation.state import State

_FITTED_AT_M = 100.0
_LINEAR = 0.03  # the scale's sigma, beyond which its bias grows no faster


def swell(state: State, heights: float) -> None:
    """Move every landmark along its ray, as `at.SWELL` says that it seems to in a flight of so many heights.

    An error of 0.01 pixel that all features share, as from a lens or a slope, changes the scale by 0.1% in each view.
    """
    arms = np.zeros(at.SIZE)
    from_camera = state.landmarks + np.append(state.x[at.CARRIED], 0) - state.x[at.POSITION]
    arms[at.LANDMARKS] = (from_camera * state.active[:, None]).ravel() * heights
    state.shift(arms * state.x[at.SWELL])
    half = np.outer(arms, state.p[at.SWELL] + arms * (state.p[at.SWELL, at.SWELL] / 2))
    state.p += half + half.T


def unbias(state: State, dt_s: float) -> None:
    """Take off the growth in scale that the IMU's noise causes.

    That noise is motion which the camera did not see, so the ground seems further away: regression dilution. The
    growth is in proportion to the scale's variance, and slower high up, where the camera follows less of the noise.
    """
    depth = np.zeros(at.SIZE)
    depth[at.LANDMARKS][2::3], depth[at.DOWN] = state.active / max(state.active.sum(), 1), -1
    depth_m = float(depth @ state.x)
    if state.active.any() and depth_m > at.MIN_DROP_M:
        across = state.p @ depth / depth_m
        variance = max(float(across @ depth) / depth_m, _LINEAR**2)
        rate = state.noise.dilution_per_s * min(math.sqrt(_FITTED_AT_M / depth_m), 1) * _LINEAR**2 / variance
        state.shift(across * (-rate * dt_s))

"""How wrong each thing is taken to be: one standard deviation, unless the name says otherwise."""

import math
from functools import lru_cache

import numpy as np
from scipy.linalg import expm

from geoloc_ros.arrays import Array
from geoloc_ros.registration.pose import Match

# Motion. A multicopter holds an acceleration for a couple of seconds.
SPEED_M_S, CLIMB_M_S = 15.0, 3.0
ACCELERATION_M_S2 = np.array([3.0, 3.0, 0.8])
_ACCELERATION_S = 2.0

# Sensors.
BAROMETER_M = 0.3
BAROMETER_M2_PER_S = 0.003  # a metre in five minutes
HEIGHT_SCALE = 0.03  # air 9 degrees from the standard atmosphere
COMPASS_RAD = math.radians(5)
COMPASS_RAD2_PER_S = math.radians(0.1) ** 2
COMPASS_RAD2_PER_RAD = math.radians(2) ** 2  # its error changes with the heading
FREE_TURN_RAD_S = math.radians(30)  # with neither compass nor flow
MOUNT_RAD = math.radians(1.5)  # mounted by eye. `Track` widens it when the images keep disagreeing.
LEAST_MOUNT_RAD = math.radians(0.3)  # after a calibration
# Ground misleads the filter about the mount in ways that it does not model. So it learns only a share of the first
# doubt, and the other is always reported. That and the focal length's doubt weigh most on an oblique camera.
LEARNED_MOUNT, UNLEARNED_MOUNT = 0.55, 0.85
FOCAL_SCALE, CALIBRATED_FOCAL_SCALE = 0.03, 0.01
FLOW_RAD = math.radians(0.06)  # the attitude's jitter from frame to frame is most of it
FLOW_FLOOR_M = 0.03
STAMP_S = 0.008  # between the image and its attitude
LENS_HEIGHT_M = 0.25  # above the ground, when landed

# The ground.
RELIEF_M2_PER_M = 0.08  # with no elevation model: 3 m of rise or fall in 100 m
RELIEF_ON_MODEL_M2_PER_M = 0.02  # what a model misses
LANDMARK_DEPTH_HEIGHTS = 0.03  # flow follows roofs and trees as well as the ground
SHIFT_HEIGHTS, SHIFT_SPAN_HEIGHTS = 0.008, 1.0  # leaning roofs, shadows and seams in the map
# A hillside looks like a tilted camera, and so do tall buildings on one side of the view.
SLOPE_RAD, SLOPE_ON_MODEL_RAD, SLOPE_SPAN_HEIGHTS = math.radians(4), math.radians(2), 1.5
WEAK_HEIGHTS = 0.05  # for a track with the least support that is reported
WARP_SHARE = 0.4  # where ground seems tilted the map is bent too, by this share of what such a tilt would do

_MATCH_FLOOR = np.array([0.3, 0.3, 0.008, math.radians(1.5), math.radians(1.5), math.radians(0.3)])  # shift in cells
_FAINT_EVIDENCE, _FAINT_SHIFT_RANGES = 14.0, 0.03  # in nats: the floor is then about twice as high
_MATCH_INFLATION = 3.0  # neighbouring patches share their errors


def drift(tilt_known: bool) -> tuple[float, float]:
    """The tilt's passing error in radians, and the seconds that it lasts. An unknown tilt is taken as level."""
    return (math.radians(0.4), 20.0) if tilt_known else (math.radians(10), 10.0)


def of_match(match: Match) -> Array:
    """(6, 6): what the patches leave open, and what they cannot show."""
    narrow = max(match.range_m / match.span_m, 1) ** 2  # a strip fixes no scale or angle
    faint = (_FAINT_EVIDENCE / max(match.evidence, _FAINT_EVIDENCE / 3)) ** 2
    shift_m = match.grid.gsd_m + faint * _FAINT_SHIFT_RANGES * match.range_m
    floor = _MATCH_FLOOR * (shift_m, shift_m, *[narrow * (1 + faint)] * 4)
    return np.asarray(match.covariance * _MATCH_INFLATION + np.diag(floor**2))


def sliding_share(match: Match) -> float:
    """Of a match's error in place, what the next one will repeat. A faint match slides along a road or a hedge."""
    return max(1 - match.evidence / _FAINT_EVIDENCE, 0) * 0.7


@lru_cache(maxsize=256)
def motion(dt_s: float) -> tuple[Array, Array]:
    """The (9, 9) transition and added covariance of position, velocity and acceleration (Singer's model)."""
    if dt_s > 2 * _ACCELERATION_S:  # the exponential below loses precision over long steps
        step, added = motion(dt_s / 2)
        return step @ step, step @ added @ step.T + added
    rates = np.array([[0, 1, 0], [0, 0, 1], [0, 0, -1 / _ACCELERATION_S]])
    both = expm(np.block([[-rates, np.diag([0, 0, 2 / _ACCELERATION_S])], [np.zeros((3, 3)), rates.T]]) * dt_s)
    step = both[3:, 3:].T
    return np.kron(step, np.eye(3)), np.kron(step @ both[:3, 3:], np.diag(ACCELERATION_M_S2**2))

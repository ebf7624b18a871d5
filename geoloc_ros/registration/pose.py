"""From a rough pose to an exact one, with its covariance and the evidence that the place is right.

A pose is corrected about its anchor, the middle of the ground that matched. The six corrections are a shift north and
east, the log of a change in range, and a turn about north, east and down. An image fixes these almost independently,
whereas it cannot tell the camera's own position from its tilt.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.attitude import turn
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import Picture, Pose, footprint
from geoloc_ros.registration.patches import RADIUS, Patches
from geoloc_ros.registration.significance import significance
from geoloc_ros.registration.view import PATCH, FeatureMap, describe

_MIN_PATCHES = 4
_TOLERANCES_CELLS = (2.0, 1.0, 0.7)
_SCALE_SIGMA = 0.1
_YAW_SIGMA_RAD = 0.1


@dataclass(frozen=True)
class Match:
    """`anchor` is (north, east, down), and `covariance` (6, 6) is that of the corrections about it."""

    pose: Pose
    anchor: Array
    covariance: Array
    evidence: float  # in nats, against the rest of the window searched
    significance: Callable[[], float]  # against the rest of the map. It costs as much again as the match.
    grid: Grid  # of the view's cells
    span_m: float  # the side of a square as large as the ground that was compared

    @property
    def range_m(self) -> float:
        return math.dist(self.anchor, self.pose.position)


def corrected(pose: Pose, anchor: Array, correction: Array) -> Pose:
    """`pose` after the six corrections about `anchor`."""
    rotation = turn(correction[3:])
    arm = rotation @ (pose.position - anchor) * math.exp(correction[2])
    return Pose(anchor + arm + (correction[0], correction[1], 0), rotation @ pose.ned_from_body)


def _ground_motion(arms: Array, slants: Array) -> Array:
    """(N, 2, 6): how far north and east each correction moves the points that lie at `arms` from the anchor."""
    n, e, d = arms.T
    moved = np.zeros((3, 6, len(arms)))
    moved[0, 0] = moved[1, 1] = 1
    moved[:, 2] = arms.T
    moved[1, 3], moved[2, 3], moved[0, 4], moved[2, 4], moved[0, 5], moved[1, 5] = -d, e, d, -n, -e, n
    return np.ascontiguousarray((moved[:2] - slants.T[:, None] * moved[2]).transpose(2, 0, 1))


def register(area: FeatureMap, picture: Picture, guess: Pose, level: int, tilt_sigma_rad: float) -> Match | None:
    """Match within RADIUS cells of `guess`. None if the view and the map share too little ground."""
    terrain = area.terrain
    outline = footprint(picture.camera, guess.ned_from_body)
    outline = terrain.intersect(guess.position, np.column_stack([outline, np.ones(len(outline))]))[:, :2]
    view = describe(area, picture, guess, terrain, outline, level)
    rows, columns = view.grid.shape
    window = area.features(level, view.row - RADIUS, view.column - RADIUS, rows + 2 * RADIUS, columns + 2 * RADIUS)
    patches = Patches(view.cells, window)
    if len(patches.centres) < _MIN_PATCHES:
        return None
    cell_m = view.grid.gsd_m
    ground = view.grid.to_ground(patches.centres)
    points = np.column_stack([ground, -terrain.elevation(ground)])
    anchor, rays = points.mean(0), points - guess.position
    if rays[:, 2].min() <= 0:
        return None
    slants = rays[:, :2] / rays[:, 2:]
    to_cells = np.array([[0, 1], [-1, 0]]) / cell_m
    motion = to_cells @ _ground_motion(points - anchor, slants)
    stacked = motion.reshape(-1, 6)
    sigmas = np.array([RADIUS * cell_m, RADIUS * cell_m, _SCALE_SIGMA, tilt_sigma_rad, tilt_sigma_rad, _YAW_SIGMA_RAD])
    prior = np.diag(sigmas**-2)
    expected = np.tile(patches.common_offset(), (len(points), 1))
    for tolerance in _TOLERANCES_CELLS:
        offsets, information = patches.peaks(expected, tolerance)
        if terrain.known:  # a peak that lies uphill is nearer along its ray
            rise = terrain.elevation(view.grid.to_ground(patches.centres + offsets)) + points[:, 2]
            offsets += (slants * rise[:, None]) @ to_cells.T
        weighted = (information @ motion).reshape(-1, 6).T
        covariance = np.linalg.inv(weighted @ stacked + prior)
        correction = covariance @ (weighted @ offsets.ravel())
        expected = (stacked @ correction).reshape(-1, 2)
    pose = corrected(guess, anchor, correction)
    anchor[:2] += correction[:2]
    evidence, centres = patches.evidence(expected), patches.centres

    @cache
    def standing() -> float:
        homography = cv2.findHomography(centres, centres + expected + RADIUS)[0]
        return 0.0 if homography is None else significance(view.cells, window, homography, evidence)

    return Match(pose, anchor, covariance, evidence, standing, view.grid, math.sqrt(len(points)) * PATCH * cell_m)

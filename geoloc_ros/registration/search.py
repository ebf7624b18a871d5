"""Finding a view with no position: correlate it at several headings and heights, then register the best places."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.rectify import Picture, Pose, area, footprint
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.registration import correlation
from geoloc_ros.registration.pose import Match, register
from geoloc_ros.registration.view import FeatureMap, cell_grid, describe, level_for

# The most cells in a view, for each use. A level coarser has a quarter as many.
SEARCH_CELLS = 2400
TRACK_CELLS = 6000
FINE_CELLS = 24000
_KEPT_SPECTRA = 128  # half a megabyte each
_PEAKS_PER_GUESS = 4


@dataclass(frozen=True)
class Candidate:
    score: float
    pose: Pose
    place: Array  # (north, east) of the view's middle


class Matcher:
    """Registration on one map."""

    def __init__(self, area: FeatureMap) -> None:
        self._area = area
        self._spectrum = lru_cache(_KEPT_SPECTRA)(partial(correlation.spectrum, area))

    def level(self, picture: Picture, ned_from_body: Array, height_m: float, most_cells: int) -> int:
        return level_for(self._area, area(footprint(picture.camera, ned_from_body)) * height_m**2, most_cells)

    def load(self, level: int, sector: tuple[int, int]) -> bool:
        """Make a sector ready to search, and say whether that took any work."""
        misses = self._spectrum.cache_info().misses
        self._spectrum(level, sector)
        return self._spectrum.cache_info().misses > misses

    def candidates(
        self, picture: Picture, ned_from_body: Array, height_m: float, level: int, sectors: list[tuple[int, int]]
    ) -> list[Candidate]:
        """The best places in these sectors for one attitude and one height above the ground."""
        pose = Pose(np.array([0, 0, -height_m]), ned_from_body)
        view = describe(self._area, picture, pose, FLAT, footprint(picture.camera, ned_from_body) * height_m, level)
        middle = view.grid.to_ground(np.array([view.grid.columns // 2, view.grid.rows // 2]))
        scores = correlation.correlate(view.cells, [self._spectrum(level, sector) for sector in sectors])
        found = []
        for score, index, row, column in correlation.best_peaks(scores, _PEAKS_PER_GUESS):
            cell = np.array(sectors[index][::-1]) * correlation.SECTOR + (column, row)
            place = cell_grid(self._area, level).to_ground(cell)
            down = -height_m - self._area.terrain.elevation(place)
            found.append(Candidate(score, Pose(np.append(place - middle, down), ned_from_body), place))
        return found

    def refine(self, picture: Picture, guess: Pose, levels: Iterable[int], tilt_sigma_rad: float) -> Match | None:
        """Register at each level in turn, from the last one's pose. A level with too little ground is passed over."""
        match = None
        for level in levels:
            match = register(self._area, picture, guess, level, tilt_sigma_rad)
            guess = match.pose if match else guess
        return match


def distinct(candidates: list[Candidate], apart_m: float, count: int) -> list[Candidate]:
    """The best candidate of each place, best first."""
    kept: list[Candidate] = []
    for candidate in sorted(candidates, key=lambda each: -each.score):
        if len(kept) < count and all(math.dist(candidate.place, other.place) > apart_m for other in kept):
            kept.append(candidate)
    return kept

"""Searching the map for a frame: retrieval says where to look, and correlation says exactly where.

A search is a generator that yields the cost of each piece of work, so that it can be spread over several frames and
still be deterministic. Costs are roughly milliseconds on one desktop core.
"""

import itertools
import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.attitude import rotation, yaw_between
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import Picture, Pose, footprint, rectify
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.integrity import Finding
from geoloc_ros.registration import correlation
from geoloc_ros.registration.pose import Match
from geoloc_ros.registration.search import FINE_CELLS, SEARCH_CELLS, Candidate, Matcher, distinct
from geoloc_ros.registration.significance import PER_NAT, colour_agreement
from geoloc_ros.registration.view import cell_grid

_GUESS_COST, _SECTOR_COST, _RETRIEVAL_COST, _REFINE_COST, _FINE_COST = 1.0, 0.15, 7.0, 3.0, 12.0
_LOAD_COST = 1.0
_RETRIEVED_PER_SECTOR = 3
_FAN_DEG = 30  # headings that share one retrieval
_TILT_SIGMA_RAD = 0.1
_APART_HEIGHTS = 0.08
_RIVAL_SHARE = 0.8
_LEAST_EVIDENCE, _LEAST_SHARE = 4.0, 0.4  # for a place to be tried at the finest level; the share is of the best one's
# Sensors are usually within their sigma, and the ceilings allow for the times when they are not.
_HEADING_SIGMA_RAD, _HEADING_NATS, _ANY_HEADING_NATS = math.radians(8), 4.5, 2.5
_SCALE_SIGMA, _SCALE_NATS = 0.1, 2.5


@dataclass(frozen=True)
class Sweep:
    """Guesses about the expected heading and height. Correlation bears 3 degrees and 5%."""

    turns_deg: tuple[int, ...]
    scales: tuple[float, ...]
    sectors: int  # at most
    places: int  # that are registered
    skipped: int = 0  # sectors that retrieval ranks higher, and another sweep has tried


_CIRCLE = tuple(range(-12, 348, 6))
SECOND_OPINION = Sweep((0,), (1.0,), 2, 2)
NEAR = Sweep((0, -5, 5), (1.0, 0.91, 1.1), 64, 8)
FURTHER = tuple(Sweep((-2, 2), (0.96, 1.04), 120, 4, skipped) for skipped in (64, 184, 304))  # on a large map
HEIGHTS = Sweep((-3, 3), (0.62, 0.68, 0.75, 0.83, 1.21, 1.33, 1.46, 1.6), 32, 4)
ROUND = tuple(Sweep(_CIRCLE, (scale,), 24, 4) for scale in (1.0, 1.1, 0.91, 1.21, 0.83, 1.33, 0.75))


@dataclass(frozen=True)
class Expected:
    """What is believed of a frame before the search."""

    ned_from_camera: Array
    height_m: float  # above the ground
    hint: Array | None  # (north, east) to look at whatever retrieval says
    heading_known: bool
    held: bool = False  # the hint is where a track matches well: only a place that rivals it is of interest

    def upheld(self, scored: list[tuple[float, Pose]]) -> bool:
        """Whether the held place is the best by so much that no other is worth a closer look."""
        if not self.held or self.hint is None or not scored:
            return False
        (score, pose), *others = sorted(scored, key=lambda each: -each[0])
        ours = math.dist(pose.position[:2], self.hint) < 2 * _APART_HEIGHTS * self.height_m
        return ours and all(other < _RIVAL_SHARE * score for other, _ in others)

    def surprise(self, match: Match, height_m: float) -> float:
        """What a match's heading and height cost it in significance: the more guesses, the luckier the best one."""
        heading = (yaw_between(self.ned_from_camera, match.pose.ned_from_body) / _HEADING_SIGMA_RAD) ** 2 / 2
        scale = (math.log(max(height_m / self.height_m, 1e-3)) / _SCALE_SIGMA) ** 2 / 2
        heading = min(heading, _HEADING_NATS) if self.heading_known else _ANY_HEADING_NATS
        return PER_NAT * (heading + min(scale, _SCALE_NATS))


Work = Generator[float, None, list[Finding]]


class Acquisition:
    def __init__(self, area: Map, matcher: Matcher) -> None:
        self._area, self._matcher, self._retriever = area, matcher, area.retriever

    def search(self, picture: Picture, expected: Expected, sweep: Sweep) -> Work:
        """The places that the picture could be, best first."""
        middle_m = expected.height_m * float(np.median(sweep.scales))
        level = self._matcher.level(picture, expected.ned_from_camera, middle_m, SEARCH_CELLS)
        rows, columns = correlation.sector_count(self._area, level)
        candidates: list[Candidate] = []
        for fan, turns in itertools.groupby(sweep.turns_deg, lambda turn: round(turn / _FAN_DEG)):
            if rows * columns <= (sweep.skipped or sweep.sectors):
                sectors = list(itertools.product(range(rows), range(columns)))[sweep.skipped :]
            else:
                attitude = rotation(fan * _FAN_DEG, 0, 0) @ expected.ned_from_camera
                places = self._retrieve(picture, attitude, middle_m, level, expected, sweep.skipped + sweep.sectors)
                sectors = correlation.sectors_at(self._area, level, places)[sweep.skipped :][: sweep.sectors]
                yield _RETRIEVAL_COST
            yield from (_LOAD_COST for sector in sectors if self._matcher.load(level, sector))
            for turn, scale in itertools.product(turns, sweep.scales if sectors else ()):
                attitude = rotation(turn, 0, 0) @ expected.ned_from_camera
                candidates += self._matcher.candidates(picture, attitude, expected.height_m * scale, level, sectors)
                yield _GUESS_COST + _SECTOR_COST * len(sectors)
        best = distinct(candidates, _APART_HEIGHTS * middle_m, sweep.places)
        if expected.upheld([(each.score, each.pose) for each in best]):
            return []
        return (yield from self._verify(picture, best, level, expected))

    def _retrieve(
        self, picture: Picture, ned_from_camera: Array, height_m: float, level: int, expected: Expected, sectors: int
    ) -> Array:
        """(N, 2) places for about this many sectors, in the order of their likeness, after those at the hint."""
        retriever = self._retriever
        outline = footprint(picture.camera, ned_from_camera) * height_m
        middle = (outline.min(0) + outline.max(0)) / 2
        grid = Grid.around(middle[0], middle[1], retriever.view_gsd_m, retriever.view_px, retriever.view_px)
        view = rectify(picture, Pose(np.array([0, 0, -height_m]), ned_from_camera), FLAT, grid, colour=True)
        places = retriever.locate(*view, sectors * _RETRIEVED_PER_SECTOR)[0]
        if expected.hint is not None:
            reach_m = 0 if expected.held else correlation.SECTOR * cell_grid(self._area, level).gsd_m / 2
            around = np.array([(0, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)]) * reach_m
            places = np.concatenate([expected.hint + middle + around, places])
        return places

    def _verify(self, picture: Picture, candidates: list[Candidate], level: int, expected: Expected) -> Work:
        rough = []
        for candidate in candidates:
            height_m = candidate.pose.height_m(self._area.terrain)
            finest = self._matcher.level(picture, candidate.pose.ned_from_body, height_m, FINE_CELLS)
            match = self._matcher.refine(picture, candidate.pose, range(level, finest, -1) or [finest], _TILT_SIGMA_RAD)
            if match is not None:
                rough.append((match, finest))
            yield _REFINE_COST
        if expected.upheld([(match.evidence, match.pose) for match, _ in rough]):
            return []
        least = max(_LEAST_EVIDENCE, _LEAST_SHARE * max((match.evidence for match, _ in rough), default=0))
        findings: list[Finding] = []
        for first, finest in rough:
            if first.evidence >= least:
                match = self._matcher.refine(picture, first.pose, [finest], _TILT_SIGMA_RAD)
                if match is not None:
                    surprise = expected.surprise(match, match.pose.height_m(self._area.terrain))
                    findings.append(Finding(match, match.significance() + self._colour(picture, match), surprise))
                yield _FINE_COST
        kept: list[Finding] = []
        for finding in sorted(findings, key=lambda each: -each.support):
            apart_m = _APART_HEIGHTS * finding.match.pose.height_m(self._area.terrain)
            if all(math.dist(_seen_by(finding, other), other.match.anchor[:2]) > apart_m for other in kept):
                kept.append(finding)
        return kept

    def _colour(self, picture: Picture, match: Match) -> float:
        grid = match.grid
        view, seen = rectify(picture, match.pose, self._area.terrain, grid, colour=True)
        ground, mapped = self._area.read(grid)
        return colour_agreement(view, ground, seen & mapped)


def _seen_by(finding: Finding, other: Finding) -> Array:
    """Where `finding` puts the ground that is the anchor of `other`."""
    ours, theirs = finding.match, other.match
    ray = ours.pose.ned_from_body @ ((theirs.anchor - theirs.pose.position) @ theirs.pose.ned_from_body)
    return np.asarray(ours.pose.position[:2] + ray[:2] * (ours.anchor[2] - ours.pose.position[2]) / max(ray[2], 1e-6))

"""The built-in world's plan: what stands where, whatever the season. Places are (x east, y south) in metres."""

import math
from dataclasses import dataclass, field
from functools import cache
from itertools import pairwise

import cv2
import numpy as np

from geoloc_ros.arrays import Array

SIDE_M = 800
PAD = np.array([400.0, 400.0])  # a clearing at the centre, to take off from
_SEED = 11
_ROAD_WIDTHS_M = (7.0, 6.0, 4.5, 3.0)  # by the depth of the cut that made the road; deeper cuts are hedges
_VILLAGE, _VILLAGE_M = np.array([455.0, 345.0]), 150.0
_OUTSIDE_M = 60


@dataclass(frozen=True)
class Parcel:
    outline: Array
    along: Array  # the unit vector of its rows
    use: str  # crop, pasture, wood or orchard


@dataclass(frozen=True)
class Building:
    centre: Array
    along: Array  # the unit vector of its ridge
    length_m: float
    width_m: float
    gate: Array  # where its drive meets the road
    barn: bool


@dataclass
class Landscape:
    parcels: list[Parcel] = field(default_factory=list)
    roads: list[tuple[Array, float]] = field(default_factory=list)  # centre line and width
    hedges: list[Array] = field(default_factory=list)
    waters: list[Array] = field(default_factory=list)  # outlines
    plots: list[Array] = field(default_factory=list)  # gardens and farmyards
    buildings: list[Building] = field(default_factory=list)
    trees: list[tuple[float, float, float, bool]] = field(default_factory=list)  # x, y, radius, evergreen


def rectangle(centre: Array, along: Array, length_m: float, width_m: float) -> Array:
    corners = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) * (length_m / 2, width_m / 2)
    return np.asarray(centre + corners @ np.array([along, across(along)]))


def across(along: Array) -> Array:
    return np.array([-along[1], along[0]])


@cache
def landscape() -> Landscape:
    surveyor = _Surveyor()
    surveyor.flood()
    surveyor.divide(rectangle(PAD, np.array([1.0, 0]), *(SIDE_M + 2 * _OUTSIDE_M,) * 2), 0)
    surveyor.build()
    surveyor.plant()
    return surveyor.land


class _Surveyor:
    def __init__(self) -> None:
        self.land = Landscape()
        self._rng = np.random.default_rng(_SEED)
        self._taken = np.zeros((SIDE_M, SIDE_M), np.uint8)  # square metres where nothing more may stand
        cv2.circle(self._taken, tuple(map(int, PAD)), 12, 1, -1)

    def flood(self) -> None:
        """A river from the north-west to the south, and a lake."""
        y = np.arange(-20.0, SIDE_M + 20, 4)
        x = 130 + 0.22 * y + 42 * np.sin(y / 68) + 15 * np.sin(y / 29 + 1)
        half = (6.5 + 2 * np.sin(y / 41) + 0.8 * np.sin(y / 9)) * np.hypot(1, np.gradient(x, y))
        turn = np.linspace(0, math.tau, 90)
        radius = 40 + 9 * np.sin(2 * turn + 1) + 6 * np.sin(3 * turn) + 2 * np.sin(7 * turn)
        self.land.waters = [
            np.vstack([np.column_stack([x - half, y]), np.column_stack([x + half, y])[::-1]]),
            np.column_stack([560 + 1.25 * radius * np.cos(turn), 505 + radius * np.sin(turn)]),
        ]
        for water in self.land.waters:
            self._take(water)

    def divide(self, corners: Array, depth: int) -> None:
        """Cut a convex piece of land across its length, again and again. The first cuts become roads."""
        rng = self._rng
        sides = np.roll(corners, -1, 0) - corners
        along = _unit(max(sides, key=np.linalg.norm))
        area = cv2.contourArea(corners.astype(np.float32))
        if area < rng.uniform(3000, 13000):
            use = rng.choice(["crop", "pasture", "wood", "orchard"], p=[0.6, 0.25, 0.09, 0.06])
            centre = corners.mean(0)
            if math.sin(centre[0] / 95 + 4.2) + math.sin(centre[1] / 80 + 5.6) > 1.35:
                use = "wood"
            if np.linalg.norm(centre - _VILLAGE) < _VILLAGE_M * 0.8:
                use = "pasture"
            self.land.parcels.append(Parcel(_bent(np.vstack([corners, corners[:1]])), along, str(use)))
            return
        strips = area < 22000 and rng.random() < 0.3 and np.ptp(corners @ across(along)) > 70
        normal = _unit(
            (across(along) if strips else along) + across(along) * rng.normal(0, 0.16 if depth < 4 else 0.06)
        )
        reach = corners @ normal
        cut = reach.min() + np.ptp(reach) * rng.uniform(0.36, 0.64)
        if depth < 2 and reach.min() < _VILLAGE @ normal < reach.max():
            cut = _VILLAGE @ normal + depth * rng.uniform(-45, 45)
        halves, ends = _split(corners, reach - cut)
        line = _bent(ends)
        in_village = np.linalg.norm(line - _VILLAGE, axis=1).max() < _VILLAGE_M * 1.45
        if depth < len(_ROAD_WIDTHS_M) or (in_village and depth < 6):
            width = 4.5 if in_village and depth > 2 else _ROAD_WIDTHS_M[depth]
            self.land.roads.append((line, width))
            cv2.polylines(self._taken, [np.rint(line).astype(np.int32)], False, 1, round(width) + 1)
        else:
            self.land.hedges.append(line)
        for half in halves:
            self.divide(half, depth + 1)

    def build(self) -> None:
        """Houses along the village's roads, and now and then a farm."""
        rng = self._rng
        for line, width in self.land.roads:
            for side in (-1, 1):
                for gate, ahead in pairwise(line):
                    remote = np.linalg.norm(gate - _VILLAGE) / _VILLAGE_M
                    farm = remote > 1.2
                    if rng.random() > (0.022 if farm else 1.5 - remote):
                        continue
                    along = _unit(ahead - gate)
                    inward = across(along) * side
                    front, depth = rng.uniform(38, 50, 2) if farm else (rng.uniform(15, 23), rng.uniform(24, 38))
                    plot = rectangle(gate + inward * (width / 2 + 3 + depth / 2), along, front, depth)
                    if self._claim(plot):
                        self._settle(plot, gate, along, inward, width / 2 + 3, bool(farm))

    def _settle(self, plot: Array, gate: Array, along: Array, inward: Array, verge_m: float, farm: bool) -> None:
        rng = self._rng
        self.land.plots.append(plot)
        house = gate + inward * (verge_m + rng.uniform(7, 11)) - along * (11 if farm else 0)
        ridge = along if rng.random() < 0.6 else inward
        parts = [(house, ridge, rng.uniform(10, 14), rng.uniform(7, 9.5), False)]
        if rng.random() < 0.5:  # a wing
            wing = house + ridge * rng.uniform(-3, 3) + across(ridge) * rng.choice([-4, 4])
            parts.insert(0, (wing, across(ridge), 8, 5.5, False))
        if farm:
            parts.append((house + along * 21 + inward * 10, inward, rng.uniform(22, 30), rng.uniform(11, 15), True))
            parts.append((house + inward * 21, along, rng.uniform(12, 18), 8, True))
        elif rng.random() < 0.6:  # a shed
            parts.append((house + inward * 13 + along * rng.uniform(-5, 5), along, rng.uniform(4, 6), 3.5, True))
        self.land.buildings += [Building(*part[:4], gate, part[4]) for part in parts]
        for corner in plot[rng.random(4) < 0.45]:
            x, y = corner + rng.normal(0, 1, 2)
            self.land.trees.append((x, y, rng.uniform(1.8, 4), rng.random() < 0.3))

    def plant(self) -> None:
        rng = self._rng
        for parcel in self.land.parcels:
            if parcel.use in ("wood", "orchard"):
                wood, evergreen = parcel.use == "wood", rng.choice([0.1, 0.3, 0.85])
                steps = np.arange(-110, 110, 5.5 if wood else 7.5)
                places = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
                places = places @ np.array([parcel.along, across(parcel.along)]) + parcel.outline.mean(0)
                outline = parcel.outline.astype(np.float32)
                for place in places + rng.normal(0, 1.7 if wood else 0.25, places.shape):
                    if cv2.pointPolygonTest(outline, place.tolist(), True) > (0 if wood else 4) and rng.random() < 0.92:
                        self._tree(place, *((2.8, 5.4, evergreen) if wood else (1.5, 2.4, 0)))
            elif parcel.use == "pasture":
                for place in parcel.outline.mean(0) + rng.normal(0, 20, (rng.integers(4), 2)):
                    self._tree(place, 3, 6.5, 0.1)
        for hedge in self.land.hedges:
            for place in np.linspace(hedge[:-1], hedge[1:], 3)[:2].reshape(-1, 2) if rng.random() < 0.45 else ():
                spot = place + rng.normal(0, 0.5, 2)
                smallest_m, largest_m = (3, 5.5) if rng.random() < 0.1 else (1.3, 2.3)
                self._tree(spot, smallest_m, largest_m, 0.05)
        for edge in self.land.waters:
            for place in edge[rng.random(len(edge)) < 0.8]:
                self._tree(place + rng.normal(0, 4, 2), 2, 5.5, 0.05)
        for line, width in self.land.roads:
            for place, ahead in pairwise(line):
                if rng.random() < 0.16:
                    self._tree(place + across(_unit(ahead - place)) * (width / 2 + 3) * rng.choice([-1, 1]), 2, 5, 0)

    def _tree(self, place: Array, smallest_m: float, largest_m: float, evergreen: float) -> None:
        x, y = place
        if 0 <= x < SIDE_M and 0 <= y < SIDE_M and not self._taken[int(y), int(x)]:
            self.land.trees.append((x, y, self._rng.uniform(smallest_m, largest_m), self._rng.random() < evergreen))

    def _claim(self, plot: Array) -> bool:
        inside = np.linspace(np.linspace(plot[0], plot[1], 12), np.linspace(plot[3], plot[2], 12), 12).astype(int)
        free = inside.min() >= 0 and inside.max() < SIDE_M and self._taken[inside[..., 1], inside[..., 0]].mean() < 0.05
        if free:
            self._take(plot)
        return bool(free)

    def _take(self, outline: Array) -> None:
        cv2.fillPoly(self._taken, [np.rint(outline).astype(np.int32)], 1)


def _unit(vector: Array) -> Array:
    return np.asarray(vector / np.linalg.norm(vector))


def _split(corners: Array, beyond: Array) -> tuple[list[Array], Array]:
    """A convex polygon, and how far each corner lies beyond a line → its two parts, and the ends of the cut."""
    parts: tuple[list[Array], list[Array]] = [], []
    ends = []
    for (corner, here), (following, there) in pairwise([*zip(corners, beyond, strict=True), (corners[0], beyond[0])]):
        parts[int(here > 0)].append(corner)
        if (here > 0) != (there > 0):
            ends.append(corner + (following - corner) * here / (here - there))
            for part in parts:
                part.append(ends[-1])
    return [np.array(part) for part in parts], np.array(ends)


def _bent(corners: Array) -> Array:
    """Straight sides → points 5 m apart, moved by one smooth field, so that neighbours still share their borders."""
    sides = [np.linspace(a, b, int(np.linalg.norm(b - a) / 5) + 2)[:-1] for a, b in pairwise(corners)]
    x, y = np.vstack([*sides, corners[-1:]]).T
    return np.column_stack(
        [
            x + 20 * np.sin(y / 105 + 1) + 7 * np.sin((x + y) / 57),
            y + 18 * np.sin(x / 120 + 2) + 6 * np.sin((x - y) / 49),
        ]
    )

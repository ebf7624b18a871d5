"""Paints the built-in landscape as it looks from above in one season."""

import math
from dataclasses import dataclass
from itertools import pairwise

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sim.landscape import SIDE_M, Building, Landscape, Parcel, across, rectangle
from geoloc_ros.sim.noise import fractal, tiled

SIDE_PX = 2560
_PX_PER_M = SIDE_PX / SIDE_M
_SHIFT = 4  # bits of a pixel in OpenCV's drawing coordinates
_ROOFS = [(158, 92, 70), (134, 80, 66), (176, 112, 84), (96, 98, 104), (122, 118, 114), (76, 76, 82)]
_BARN_ROOFS = [(176, 180, 182), (142, 148, 150), (198, 196, 188), (112, 128, 120)]
_CARS = [(228, 228, 228), (40, 42, 48), (160, 40, 36), (60, 84, 136), (166, 170, 174)]
_SNOW = (226, 230, 238)
_HAZE = np.column_stack([0.8 * np.eye(3) + 0.05, (12, 12, 13)])  # air takes out some colour, and lifts the blacks

Colour = tuple[int, int, int]


@dataclass(frozen=True)
class Look:
    """What a season changes. Its seed also changes the crops, the cars and which houses have been built."""

    seed: int
    shadow: tuple[float, float]  # (east, south) metres of shadow for a metre of height
    crops: list[Colour]
    grass: Colour
    leaves: Colour
    water: Colour
    wintry: bool


class Painter:
    def __init__(self, land: Landscape, look: Look) -> None:
        self._land, self._look = land, look
        self._rng = np.random.default_rng(look.seed)
        self._rgb = np.full((SIDE_PX, SIDE_PX, 3), look.grass, np.uint8)
        self._rows = np.zeros((SIDE_PX, SIDE_PX), np.float32)  # the relief of furrows and crop rows
        self._shadows = np.zeros((SIDE_PX, SIDE_PX), np.uint8)
        self._to_sun = -np.array(look.shadow) / math.hypot(*look.shadow)

    def paint(self) -> Array:
        """(SIDE_PX, SIDE_PX, 3) RGB, from the soil upward."""
        land, rng = self._land, self._rng
        for parcel in land.parcels:
            self._field(parcel)
        for hedge in land.hedges:
            self._line(hedge, self._vary(self._look.grass, 0.85), rng.uniform(1, 2.5))
        for water in land.waters:
            self._line(water, self._vary(self._look.grass, 0.95), 22)
        for line, width in land.roads:
            self._line(line, self._look.grass, width + 5)
        for plot in land.plots:
            self._fill(plot, self._vary(self._look.grass))
            cv2.fillPoly(self._rows, [_fixed(plot)], 0, shift=_SHIFT)
            self._line(np.vstack([plot, plot[:1]]), self._vary(self._look.leaves, 0.8), rng.uniform(0.3, 1.1))
        fine = tiled(fractal(rng, 1024, 40, 0.75), 0, 0, SIDE_PX, SIDE_PX)
        self._weather(fine)
        self._water()
        self._roads()
        built = [building for building in land.buildings if self._stands(building)]
        for building in built:
            self._yard(building)
        self._trees_and_buildings(built)
        self._shade(1 + 0.025 * fine[::-1])
        return np.asarray(cv2.transform(cv2.GaussianBlur(self._rgb, (3, 3), 0.55), _HAZE))

    def _field(self, parcel: Parcel) -> None:
        rng, look = self._rng, self._look
        crop = parcel.use == "crop"
        colour = self._vary(look.crops[rng.integers(len(look.crops))] if crop else look.grass)
        self._fill(parcel.outline, (84, 76, 56) if parcel.use == "wood" else colour)
        left, top, columns, rows = cv2.boundingRect(
            np.clip(parcel.outline * _PX_PER_M, 0, SIDE_PX - 1).astype(np.int32)
        )
        if parcel.use == "wood" or (not crop and rng.random() < 0.6):
            return
        inside = np.zeros((rows, columns), np.uint8)
        cv2.fillPoly(inside, [_fixed(parcel.outline)], 1, shift=_SHIFT, offset=(-left << _SHIFT, -top << _SHIFT))
        normal = across(parcel.along) if rng.random() < 0.8 else parcel.along
        x, y = (np.arange(count, dtype=np.float32) / _PX_PER_M for count in (columns, rows))
        edge_m = cv2.distanceTransform(np.pad(inside, 1), cv2.DIST_L2, 5)[1:-1, 1:-1] / _PX_PER_M
        # On the headland, where the tractor turns, the rows follow the edge.
        offset_m = np.where(edge_m < rng.uniform(4, 10), edge_m, x * normal[0] + y[:, None] * normal[1] + 400)
        along_m = np.arange(0, 900, 0.1)
        passes = rng.normal(0, 0.02, 400)[(along_m / rng.uniform(3, 6)).astype(int)]
        relief = passes + rng.uniform(0.01, 0.055) * crop * np.sin(along_m * math.tau / rng.uniform(1.2, 2.6))
        if crop and rng.random() < 0.6:  # tramlines
            relief -= 0.11 * (np.abs(np.abs(along_m % rng.uniform(12, 20) - 5) - 0.9) < 0.28)
        np.copyto(self._rows[top:, left:][:rows, :columns], relief[(offset_m * 10).astype(int)], where=inside > 0)

    def _weather(self, fine: Array) -> None:
        """Damp and dry patches, and in winter the snow that lies on some fields and in the furrows."""
        rng = self._rng
        broad, dry, drifts = (fractal(rng, SIDE_PX // 4, 90, slope) for slope in (1.25, 1.35, 1.5))
        tint = 1 + 0.045 * broad[..., None] + dry[..., None] * np.array([0.035, 0.008, 0.012], np.float32)
        self._rgb = cv2.multiply(self._rgb, cv2.resize(tint, None, fx=4, fy=4), dtype=cv2.CV_8U)
        self._shade(1 + self._rows + 0.035 * fine)
        if self._look.wintry:
            lying = np.zeros_like(drifts)
            for parcel in self._land.parcels:
                cv2.fillPoly(lying, [_fixed(parcel.outline / 4)], rng.normal(-0.3, 0.7), shift=_SHIFT)
            depth = cv2.resize(0.42 * drifts + lying, None, fx=4, fy=4) + 0.2 * fine - 4 * self._rows
            cover = np.clip(0.3 + 0.6 * depth, 0, 0.93)
            self._rgb = cv2.blendLinear(self._rgb, np.full_like(self._rgb, _SNOW), 1 - cover, cover)

    def _water(self) -> None:
        for water in self._land.waters:
            self._line(water, (188, 198, 208) if self._look.wintry else (124, 120, 92), 2.6)
            self._fill(water, self._look.water)
            self._line(water, (150, 166, 180) if self._look.wintry else (74, 92, 76), 1.3)

    def _roads(self) -> None:
        rng, roads = self._rng, sorted(self._land.roads, key=lambda road: road[1])
        for line, width in roads:
            self._line(line, (150, 146, 138) if self._look.wintry else (168, 158, 134), width + (width > 4))
        for line, width in roads:
            if width < 4:
                self._line(line, self._look.grass, 0.6)
                continue
            self._line(line, self._vary((92, 92, 96) if self._look.wintry else (122, 121, 120)), width - 0.6)
            for start, end in pairwise(line):
                if width >= 6:
                    self._line(np.array([start, (start + end) / 2]), (196, 196, 190), 0.2)
        for line, width in roads:
            for start, end in pairwise(line):
                if width > 4 and rng.random() < 0.03:
                    along = (end - start) / np.linalg.norm(end - start)
                    self._car(start + across(along) * width / 4 * rng.choice([-1, 1]), along)

    def _stands(self, building: Building) -> bool:
        """One plot in twelve is built on between the seasons."""
        return self._look.wintry or int(building.gate.sum() * 100) % 12 != 0

    def _yard(self, building: Building) -> None:
        if building.barn and building.length_m < 8:
            return
        door = building.centre + across(building.along) * (building.width_m / 2 + 1)
        self._line(np.array([building.gate, building.centre]), (164, 158, 148), 3)
        self._fill(rectangle(door, building.along, building.length_m, 9 if building.barn else 4), (168, 162, 150))
        if self._rng.random() < 0.35:
            drive = building.centre - building.gate
            self._car(building.gate + drive * 0.4, drive / np.linalg.norm(drive))

    def _car(self, centre: Array, along: Array) -> None:
        self._cast(rectangle(centre, along, 4.3, 1.8), 1.2)
        self._fill(rectangle(centre, along, 4.3, 1.8), _CARS[self._rng.integers(len(_CARS))])
        self._fill(rectangle(centre + along * 0.7, along, 0.4, 1.3), (44, 50, 58))

    def _trees_and_buildings(self, buildings: list[Building]) -> None:
        for building in buildings:
            self._cast(
                rectangle(building.centre, building.along, building.length_m, building.width_m), building.width_m * 0.6
            )
        for x, y, radius, evergreen in self._land.trees:
            shadow = np.array([(x, y), (x, y)]) + np.outer((0.3, 1.5), self._look.shadow) * radius
            bare = self._look.wintry and not evergreen
            self._line(shadow, 110 if bare else 255, radius * (1.1 if bare else 1.6), self._shadows)
        dark = cv2.GaussianBlur(self._shadows, (5, 5), 0)
        self._rgb = cv2.multiply(
            self._rgb, 255 - cv2.transform(dark, np.array([[0.56], [0.52], [0.42]])), scale=1 / 255
        )
        for building in buildings:
            self._roof(building)
        crowns: dict[tuple[int, bool, int], tuple[Array, Array]] = {}
        for x, y, radius, evergreen in sorted(self._land.trees, key=lambda tree: tree[2]):
            kind = round(radius * _PX_PER_M * 1.15), evergreen, int(self._rng.integers(6))
            if kind not in crowns:
                crowns[kind] = self._crown(*kind[:2])
            rgb, cover = crowns[kind]
            left, top = round(x * _PX_PER_M) - kind[0], round(y * _PX_PER_M) - kind[0]
            under = self._rgb[max(top, 0) :, max(left, 0) :][: len(rgb), : len(rgb)]
            if min(left, top) >= 0 and under.shape == rgb.shape:
                under[:] = cv2.blendLinear(under, rgb, 1 - cover, cover)

    def _crown(self, radius_px: int, evergreen: bool) -> tuple[Array, Array]:
        """One tree's colours and opacity: a lumpy dome in the sun, or bare branches."""
        rng, side = self._rng, 2 * radius_px + 1
        y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
        lumps = cv2.GaussianBlur(rng.normal(size=(side, side)), (0, 0), 0.9 if evergreen else 1.4)
        lumps /= lumps.std()
        cover = np.clip((0.84 - np.hypot(x, y) + 0.075 * lumps) * radius_px * 0.7 + 0.5, 0, 1)
        light = 1 + 0.42 * (x * self._to_sun[0] + y * self._to_sun[1]) - 0.25 * (x * x + y * y) + 0.13 * lumps
        if self._look.wintry and not evergreen:
            branches = np.zeros((side, side), np.uint8)
            for tip in rng.uniform(0, side, (radius_px + 6, 2)).astype(int):
                cv2.line(branches, (radius_px, radius_px), tip.tolist(), 255, 1, cv2.LINE_AA)
            cover *= 0.3 + branches / 500
        colour = self._vary((44, 68, 50) if evergreen else self._look.leaves, spread=0.11)
        return np.clip(light[..., None] * colour, 0, 255).astype(np.uint8), cover.astype(np.float32)

    def _roof(self, building: Building) -> None:
        own = np.random.default_rng(int(building.gate.sum() * 100))  # a roof keeps its colour from season to season
        colour = np.array(own.choice(_BARN_ROOFS if building.barn else _ROOFS)) * own.uniform(0.9, 1.1)
        for side in (-1, 1):
            facing = across(building.along) * side
            sunny = facing @ self._to_sun
            snowy = 0.75 * (self._look.wintry and sunny < 0 and self._rng.random() < 0.7)
            shade = (colour + snowy * (_SNOW - colour)) * (1 + 0.22 * sunny)
            centre = building.centre + facing * building.width_m / 4
            self._fill(rectangle(centre, building.along, building.length_m, building.width_m / 2), tuple(shade))
        if not building.barn:
            self._fill(rectangle(centre + building.along * own.uniform(-3, 3), building.along, 0.9, 0.7), (58, 56, 58))

    def _cast(self, footprint: Array, height_m: float) -> None:
        corners = np.vstack([footprint, footprint + np.multiply(self._look.shadow, height_m)])
        cv2.fillConvexPoly(self._shadows, cv2.convexHull(_fixed(corners)), 255, cv2.LINE_AA, _SHIFT)

    def _shade(self, gain: Array) -> None:
        self._rgb = cv2.multiply(self._rgb, cv2.cvtColor(gain, cv2.COLOR_GRAY2RGB), dtype=cv2.CV_8U)

    def _vary(self, colour: Colour, gain: float = 1.0, spread: float = 0.06) -> tuple[float, ...]:
        return tuple(np.multiply(colour, gain * (1 + self._rng.normal(0, spread) + self._rng.normal(0, spread / 4, 3))))

    def _fill(self, outline: Array, colour: tuple[float, ...]) -> None:
        cv2.fillPoly(self._rgb, [_fixed(outline)], colour, cv2.LINE_AA, _SHIFT)

    def _line(self, points: Array, colour: tuple[float, ...] | int, width_m: float, on: Array | None = None) -> None:
        thickness = max(1, round(width_m * _PX_PER_M))
        cv2.polylines(self._rgb if on is None else on, [_fixed(points)], False, colour, thickness, cv2.LINE_AA, _SHIFT)


def _fixed(points_m: Array) -> Array:
    return np.asarray(np.rint(points_m * (_PX_PER_M * (1 << _SHIFT))), np.int32)

"""Generated trees, buildings and solar panels: their shapes, and how they look from above."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.sim.compiled import compiled, inlined
from geoloc_ros.sim.noise import fractal

TREE, BUILDING, PANEL, LAWN = range(4)
THING = np.dtype(
    [
        ("kind", "i8"),
        ("place", "f8", 2),  # north, east
        ("bearing", "f8"),  # of its length, in radians
        ("half", "f8", 2),  # of its length and of its width
        ("height", "f8"),
        ("rise", "f8"),  # the part of the height that is crown, pitched roof or tilt
        ("rgb", "f8", 3),
        ("pattern", "f8"),  # things with the same pattern have the same texture
    ]
)
TALLEST_M = 25.0
REACH_M = 50.0  # from the middle of a thing to the end of its shadow, at most

_NOISE_PX = 256
_WALL_M = 0.7  # a rim round a roof, which a slanting view stretches into its walls
_WALL_RGB = (176, 168, 156)
_SHADOW = 0.45  # the share of the light that a shadow takes
_PANEL_M = 2.0  # from one module's frame to the next


class Light(NamedTuple):
    """One date: where a shadow falls for each metre of height, and the gains of red, green and blue."""

    north: float
    east: float
    gains: tuple[float, float, float]
    season: float  # moves the textures that do not last

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Light":
        bearing, length = rng.uniform(-1.3, 1.3), rng.uniform(0.4, 1.0)
        red, green, blue = map(float, rng.uniform(0.88, 1.12) * rng.uniform(0.95, 1.05, 3))
        return cls(length * math.cos(bearing), length * math.sin(bearing), (red, green, blue), rng.uniform(0, 200))


def things_at(places: Array, kind: int, **fields: object) -> Array:
    """(N,) of `THING`, at (N, 2) places. Each field is one value for all, or one for each."""
    things = np.zeros(len(places), THING)
    for name, value in {"kind": kind, "place": places, **fields}.items():
        things[name] = value
    return things


def stand(heights: Array, grid: Grid, things: Array) -> None:
    """Raise float32 heights above the earth to the tops of the things."""
    _stand(heights, (float(grid.north_m), float(grid.east_m), float(grid.gsd_m)), things)


def paint(image: Array, grid: Grid, things: Array, light: Light) -> None:
    """Paint the things and their shadows on RGB or RGBA, as seen from straight above."""
    corner, lawn = (float(grid.north_m), float(grid.east_m), float(grid.gsd_m)), things["kind"] == LAWN
    standing = things[~lawn]
    _paint(image, corner, things[lawn], light, _noise())
    _shade(image, corner, standing, light)
    _paint(image, corner, standing[np.argsort(standing["height"], kind="stable")], light, _noise())


@cache
def _noise() -> Array:
    """With features about 4 pixels wide."""
    return fractal(np.random.default_rng(4), _NOISE_PX, 8, slope=2)


@inlined
def _box(thing: np.void, corner: tuple[float, ...], shape: tuple[int, ...], north: float, east: float) -> tuple:
    """The rows and columns round a thing, and round its copy this far away."""
    cos, sin = abs(math.cos(thing["bearing"])), abs(math.sin(thing["bearing"]))
    length, width = thing["half"][0] + 0.6 + corner[2], thing["half"][1] + 0.6 + corner[2]
    tall, wide = length * cos + width * sin, length * sin + width * cos
    y, x = corner[0] - thing["place"][0], thing["place"][1] - corner[1]
    top, bottom = (y - tall - max(north, 0)) / corner[2], (y + tall - min(north, 0)) / corner[2]
    left, right = (x - wide + min(east, 0)) / corner[2], (x + wide + max(east, 0)) / corner[2]
    return max(int(top), 0), min(int(bottom + 1), shape[0]), max(int(left), 0), min(int(right + 1), shape[1])


@inlined
def _local(thing: np.void, corner: tuple[float, ...], row: int, column: int, cos: float, sin: float) -> tuple:
    """A pixel's metres along a thing, and to its right."""
    north = corner[0] - (row + 0.5) * corner[2] - thing["place"][0]
    east = corner[1] + (column + 0.5) * corner[2] - thing["place"][1]
    return north * cos + east * sin, east * cos - north * sin


@inlined
def _overlap(away: float, half: float, gsd: float) -> float:
    """The share of a pixel that lies in a strip, whose middle is this far away."""
    return max(min(abs(away) + gsd / 2, half) - max(abs(away) - gsd / 2, -half), 0.0) / gsd


@compiled
def _stand(heights: Array, corner: tuple[float, ...], things: Array) -> None:
    gsd = corner[2]
    for thing in things:
        length, width, kind = thing["half"][0] - _WALL_M / 2, thing["half"][1] - _WALL_M / 2, thing["kind"]
        cos, sin = _turn(thing["bearing"])
        top, bottom, left, right = _box(thing, corner, heights.shape, 0.0, 0.0)
        for row in range(top, bottom):
            for column in range(left, right):
                u, v = _local(thing, corner, row, column, cos, sin)
                if kind == TREE:
                    out = math.sqrt(u * u + v * v)
                    cover, fall = _overlap(out, length, gsd), min(out / length, 1.0) ** 2
                else:
                    cover = _overlap(u, length, gsd) * _overlap(v, width, gsd)
                    fall = min(max(abs(v) / width if kind == BUILDING else (v / width + 1) / 2, 0.0), 1.0)
                if cover > 0:
                    heights[row, column] = max(heights[row, column], (thing["height"] - thing["rise"] * fall) * cover)


@compiled
def _shade(image: Array, corner: tuple[float, ...], things: Array, light: Light) -> None:
    shade, gsd = np.zeros(image.shape[:2], np.float32), corner[2]
    per_edge = 1 / max(gsd, 0.5)
    for thing in things:
        height, length, width = thing["height"] - thing["rise"] / 2, thing["half"][0], thing["half"][1]
        north, east = light.north * height, light.east * height
        cos, sin = _turn(thing["bearing"])
        du, dv = north * cos + east * sin, east * cos - north * sin
        per_squared, per_m = 1 / (du * du + dv * dv), 1 / math.hypot(du, dv)
        side = (abs(dv) * length + abs(du) * width) * per_m
        top, bottom, left, right = _box(thing, corner, image.shape, north, east)
        strength = min(1.0, 2 * width / gsd)
        for row in range(top, bottom):
            for column in range(left, right):
                u, v = _local(thing, corner, row, column, cos, sin)
                if thing["kind"] == TREE:
                    share = min(max((u * du + v * dv) * per_squared, 0.0), 1.0)
                    inside = 0.9 * length - math.sqrt((u - share * du) ** 2 + (v - share * dv) ** 2)
                else:  # a box swept along a line is where three strips meet
                    inside = min(length + abs(du) / 2 - abs(u - du / 2), width + abs(dv) / 2 - abs(v - dv / 2))
                    inside = min(inside, side - abs(u * dv - v * du) * per_m)
                shade[row, column] = max(shade[row, column], min(inside * per_edge + 0.5, strength))
    for row, column in np.ndindex(shade.shape):
        if shade[row, column] > 0:
            for channel in range(3):
                image[row, column, channel] *= 1 - _SHADOW * shade[row, column]


@inlined
def _turn(bearing: float) -> tuple[float, float]:
    return math.cos(bearing), math.sin(bearing)


@inlined
def _mottle(noise: Array, u: float, v: float, size_m: float, gsd: float) -> float:
    """Noise with features of this size, which fades where a pixel is too large to show them."""
    y, x = u * (4 / size_m), v * (4 / size_m)
    j, i, wrap = math.floor(y), math.floor(x), _NOISE_PX - 1
    upper = noise[j & wrap, i & wrap] * (i + 1 - x) + noise[j & wrap, (i + 1) & wrap] * (x - i)
    lower = noise[(j + 1) & wrap, i & wrap] * (i + 1 - x) + noise[(j + 1) & wrap, (i + 1) & wrap] * (x - i)
    return (upper + (lower - upper) * (y - j)) * min(1.0, size_m / gsd / 2)


@compiled
def _paint(image: Array, corner: tuple[float, ...], things: Array, light: Light, noise: Array) -> None:
    gsd = corner[2]
    for thing in things:
        length, width, kind, shift = thing["half"][0], thing["half"][1], thing["kind"], thing["pattern"]
        cos, sin = _turn(thing["bearing"])
        sun_u, sun_v = -light.north * cos - light.east * sin, light.north * sin - light.east * cos
        top, bottom, left, right = _box(thing, corner, image.shape, 0.0, 0.0)
        for row in range(top, bottom):
            for column in range(left, right):
                u, v = _local(thing, corner, row, column, cos, sin)
                cover, wall = _overlap(u, length, gsd) * _overlap(v, width, gsd), 0.0
                if cover <= 0:
                    continue
                if kind == TREE:
                    boughs, out = _mottle(noise, u + shift, v - shift, 1.8, gsd), math.sqrt(u * u + v * v)
                    cover = min(cover, _overlap(out, length * (0.97 + 0.04 * boughs), gsd))
                    lit = 0.4 * (u * sun_u + v * sun_v) / max(length, gsd) - 0.35 * min(out / length, 1.0) ** 2
                    tone = 1.15 + lit + 0.13 * boughs + 0.1 * _mottle(noise, v + light.season, u + shift, 0.7, gsd)
                elif kind == BUILDING:
                    wall = 1 - _overlap(u, length - _WALL_M, gsd) * _overlap(v, width - _WALL_M, gsd) / cover
                    facing = min(max(2 * v / gsd, -1.0), 1.0) * thing["rise"] / width
                    vent = _overlap(u - (shift % 1 - 0.5) * length, 0.7, gsd) * _overlap(v - width / 3, 0.5, gsd)
                    tone = 1 + 0.45 * facing * sun_v - 0.5 * vent + 0.03 * _mottle(noise, u + shift, v / 4, 0.8, gsd)
                elif kind == PANEL:
                    joint = (u + _PANEL_M / 2) % _PANEL_M - _PANEL_M / 2
                    tone = 1 + 1.5 * max(_overlap(joint, 0.08, min(gsd, _PANEL_M)), _overlap(v, 0.06, gsd))
                else:
                    tone = 1 + 0.025 * _mottle(noise, u + light.season, v - light.season, 1.3, gsd)
                side = sun_u * math.copysign(1, u) if length - abs(u) < width - abs(v) else sun_v * math.copysign(1, v)
                for channel in range(3):
                    colour = thing["rgb"][channel] * tone * (1 - wall) + _WALL_RGB[channel] * (0.7 + 0.3 * side) * wall
                    under = image[row, column, channel]
                    colour = min(max(colour * light.gains[channel], 0.0), 255.0)
                    image[row, column, channel] = under + (colour - under) * cover + 0.5

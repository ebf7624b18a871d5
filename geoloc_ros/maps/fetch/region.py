"""The ground to download, and the tiles that cover it."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyproj
from scipy.spatial import KDTree

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.geodesy import LocalFrame, offset_m
from geoloc_ros.maps.fetch.services import Level
from geoloc_ros.maps.georeference import Georeference, parse_crs
from geoloc_ros.maps.imagery import MAX_SPAN_M

MAX_TILES = 100_000
_MAX_CANDIDATES = 4_000_000  # tiles in the box round a route: 100 km each way at 0.2 m


@dataclass(frozen=True)
class Region:
    """All within `reach_m` of the line through `points` (N, 2), as (north, east), and if `filled` all inside it."""

    frame: LocalFrame
    points: Array
    reach_m: float
    filled: bool = False

    @classmethod
    def along(cls, places: Sequence[tuple[float, float]], reach_m: float, filled: bool = False) -> "Region":
        """A corridor through these (lat, lon), or a circle about one."""
        if not (reach_m > 0 or filled):
            raise InputError("--radius must be more than 0 m.")
        offsets = np.array([offset_m(*places[0], *place) for place in places])
        span_m = np.ptp(offsets, axis=0).max() + 2 * reach_m
        if not span_m <= MAX_SPAN_M:
            raise InputError(
                f"The area spans {span_m / 1000:,.0f} km, and a map's limit is {MAX_SPAN_M / 1000:.0f} km. "
                "Give a smaller one."
            )
        frame = LocalFrame(*LocalFrame(*places[0]).to_geodetic(*(offsets.min(0) + offsets.max(0)) / 2))
        # The last place twice, so that a single one makes a line too.
        return cls(frame, np.column_stack(frame.to_local(*np.array([*places, places[-1]]).T)), reach_m, filled)

    @classmethod
    def box(cls, corner: tuple[float, float], opposite: tuple[float, float]) -> "Region":
        """Between two (lat, lon), the short way round."""
        (lat, lon), (far_lat, far_lon) = corner, opposite
        if lat == far_lat or lon == far_lon:
            raise InputError("The box has no area. Give two opposite corners.")
        middle = lon + ((far_lon - lon + 180) % 360 - 180) / 2  # a parallel bows away from a straight line
        ring = [corner, (lat, middle), (lat, far_lon), opposite, (far_lat, middle), (far_lat, lon)]
        return cls.along(ring, 0, filled=True)

    def pixel_m(self, level: Level) -> float:
        return float((self._locate(level)[2] / level.size).max())

    def tiles(self, level: Level) -> list[tuple[int, int]]:
        """(column, row), nearest to the middle first."""
        first, place, side_m = self._locate(level)
        line = place.to_pixels(self.points, self.frame) / level.size + first
        low = np.floor(line.min(0) - self.reach_m / side_m).astype(int)
        span = np.floor(line.max(0) + self.reach_m / side_m).astype(int) + 1 - low
        if span.prod(dtype=float) > _MAX_CANDIDATES:
            raise _too_many()
        tiles = np.indices(tuple(span)).reshape(2, -1).T + low
        if not self.filled:
            step_m = side_m.min() / 4
            legs = [
                np.linspace(start, end, int(math.dist(start, end) / step_m) + 2)
                for start, end in itertools.pairwise(line * side_m)
            ]
            limit_m = self.reach_m + (math.hypot(*side_m) + step_m) / 2
            distances_m = KDTree(np.concatenate(legs)).query((tiles + 0.5) * side_m, distance_upper_bound=limit_m)[0]
            tiles = tiles[np.isfinite(distances_m)]
        if len(tiles) > MAX_TILES:
            raise _too_many()
        tiles = tiles[np.argsort(np.hypot(*(tiles - first).T), kind="stable")]
        if level.tiling.wrap:
            tiles[:, 0] %= level.tiling.wrap
        if level.span:
            tiles = tiles[((tiles >= 0) & (tiles < level.span)).all(1)]
        return list(dict.fromkeys((column, row) for column, row in tiles.tolist()))

    def _locate(self, level: Level) -> tuple[Array, Georeference, Array]:
        """Where the region's middle is in tiles, a georeference that starts there, and a tile's sides in metres."""
        tiling, crs = level.tiling, parse_crs(level.tiling.crs)
        x, y = pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(self.frame.lon, self.frame.lat)
        first = np.array([(x - tiling.left) / tiling.width, (tiling.top - y) / tiling.height])
        try:
            place = Georeference("", crs, tiling.transform(first[0], first[1], level.size), (1, 1))
        except InputError:
            raise InputError("The service does not cover this area. Give latitude first, or another source.") from None
        return first, place, place.pixel_m * level.size


def _too_many() -> InputError:
    return InputError(f"The area is past the limit of {MAX_TILES:,} tiles. Give a smaller one, or a greater --height.")

"""Where a raster's pixels lie on the Earth, whatever its coordinate system."""

import math
from functools import cached_property, lru_cache

import numpy as np
import pyproj
from affine import Affine

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.geometry.grid import Grid

EARTH_RADIUS_M = 6378137.0
_AREA_SLACK_DEG = 15.0  # countries stretch one UTM zone over their whole width: 13 degrees past its edge in Norway
_MIN_GSD_M = 0.001  # finer than any orthophoto: these are degrees read as metres


def parse_crs(text: str) -> pyproj.CRS:
    try:
        return pyproj.CRS.from_user_input(text)
    except pyproj.exceptions.CRSError:
        raise InputError(f"{text!r} is not a coordinate system. Give one such as EPSG:32633.") from None


@lru_cache
def _from_wgs84(wkt: str) -> pyproj.Transformer:
    crs = pyproj.CRS(wkt).to_2d()
    # With no known shift between two datums PROJ assumes none, which on an old ellipsoid is hundreds of metres wrong.
    modern = crs.ellipsoid is not None and abs(crs.ellipsoid.semi_major_metre - EARTH_RADIUS_M) < 1
    return pyproj.Transformer.from_crs("EPSG:4326", crs, always_xy=True, allow_ballpark=modern)


class Georeference:
    """Pixels here are (x, y) with (0, 0) at the outer corner of the top left one, as in GDAL."""

    def __init__(self, name: str, crs: pyproj.CRS, transform: Affine, shape: tuple[int, int]) -> None:
        self.name, self.crs, self.transform, self.shape = name, crs, transform, shape
        try:
            self._transformer = _from_wgs84(crs.to_wkt())
        except pyproj.exceptions.ProjError:
            raise InputError(
                f"{name} is in {crs.name!r}, which is not tied to WGS84. Export it in a UTM zone, or georeference it."
            ) from None
        self._middle = np.array(shape[::-1]) / 2
        self.centre = LocalFrame(*map(float, self._to_geodetic(self._middle)))
        if not self._possible():
            x, y = _apply(transform, self._middle)
            raise InputError(
                f"{name} lies at ({x:.8g}, {y:.8g}), which is impossible in {crs.name!r}. Name its true coordinate "
                "system, with --crs if the file has none or else with gdal_edit -a_srs."
            )

    def _possible(self) -> bool:
        lat, lon = self.centre.lat, self.centre.lon
        if self.transform.is_degenerate or not (abs(lat) < 90 and abs(lon) <= 360):
            return False
        if not np.abs(self._to_pixels(np.array(lat), np.array(lon)) - self._middle).max() < max(self.shape):
            return False
        # GDAL's definitions leave out the area of use, which the EPSG entry has.
        code = self.crs.to_json_dict().get("id", {})
        area = pyproj.CRS.from_epsg(code["code"]).area_of_use if code.get("authority") == "EPSG" else None
        if area:
            width = area.east - area.west + 360 * (area.east < area.west)
            lon_off = abs((lon - area.west - width / 2 + 180) % 360 - 180) - width / 2
            if max(lon_off, area.south - lat, lat - area.north) > _AREA_SLACK_DEG:
                return False
        return bool(self.pixel_m.min() >= _MIN_GSD_M)

    @cached_property
    def pixel_m(self) -> Array:
        """A pixel's (width, height) on the ground, at the raster's centre."""
        steps = self.to_ground(self._middle + np.eye(2), self.centre)
        return np.asarray(np.linalg.norm(steps, axis=1))

    def outline(self, frame: LocalFrame) -> Array:
        """(N, 2) points round the raster's edge, as (north, east)."""
        rise, top = np.arange(8) / 8, np.ones(8)
        share = np.column_stack([np.r_[rise, top, 1 - rise, 0 * top], np.r_[0 * top, rise, top, 1 - rise]])
        return self.to_ground(share * self.shape[::-1], frame)

    def to_ground(self, pixels: Array, frame: LocalFrame) -> Array:
        """(..., 2) pixels → (..., 2) as (north, east)."""
        return np.stack(frame.to_local(*self._to_geodetic(pixels)), -1)

    def to_pixels(self, ground: Array, frame: LocalFrame) -> Array:
        """The inverse of `to_ground`."""
        return self._to_pixels(*frame.to_geodetic(ground[..., 0], ground[..., 1]))

    def _to_geodetic(self, pixels: Array) -> tuple[Array, Array]:
        lon, lat = self._transformer.transform(*_apply(self.transform, pixels), direction="INVERSE")
        return lat, lon

    def _to_pixels(self, lat: Array, lon: Array) -> Array:
        x, y = self._transformer.transform(lon, lat)
        if self._round_the_world:  # a raster may run on past the antimeridian
            x = (
                x
                - np.round((x - _apply(self.transform, self._middle)[0]) / self._round_the_world)
                * self._round_the_world
            )
        return np.stack(_apply(~self.transform, np.stack([x, y], -1)), -1)

    @cached_property
    def _round_the_world(self) -> float:
        """How far x runs before it repeats, in a system whose meridians are upright lines; else 0."""
        crs = self.crs.to_2d()
        if crs.is_geographic:
            return math.tau / crs.axis_info[0].unit_conversion_factor
        method = crs.coordinate_operation.method_name if crs.coordinate_operation else ""
        if not method.startswith(("Mercator", "Popular Visualisation", "Equidistant Cylindrical")):
            return 0.0
        x, _ = self._transformer.transform(self.centre.lon + np.array([-1.0, 0, 1]), [self.centre.lat] * 3)
        return 360 * float(np.abs(np.diff(x)).min())


def _apply(transform: Affine, points: Array) -> tuple[Array, Array]:
    x, y = points[..., 0], points[..., 1]
    return transform.a * x + transform.b * y + transform.c, transform.d * x + transform.e * y + transform.f


def lattice(grid: Grid, rows: Array, columns: Array) -> Array:
    """(rows, columns, 2) as (north, east), of the pixels in these rows and columns."""
    return grid.to_ground(np.stack(np.meshgrid(columns, rows), -1))

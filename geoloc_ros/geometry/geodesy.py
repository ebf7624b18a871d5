"""Latitude and longitude to local metres, and back."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import pyproj

from geoloc_ros.arrays import Array

LatLon = tuple[float, float]

_Values = TypeVar("_Values", float, Array)
_WGS84 = pyproj.Geod(ellps="WGS84")


@dataclass(frozen=True)
class LocalFrame:
    """A transverse Mercator plane about one point. Its scale is within 3 parts in 100,000 out to 50 km."""

    lat: float
    lon: float

    @property
    def crs(self) -> str:
        """For rasterio and pyproj, with x east and y north."""
        return f"+proj=tmerc +lat_0={self.lat:.10f} +lon_0={self.lon:.10f} +datum=WGS84 +units=m"

    @cached_property
    def _projection(self) -> pyproj.Proj:
        return pyproj.Proj(self.crs)

    def to_local(self, lat: _Values, lon: _Values) -> tuple[_Values, _Values]:
        """(north, east) in metres."""
        east, north = self._projection(lon, lat)
        return north, east

    def to_geodetic(self, north_m: _Values, east_m: _Values) -> tuple[_Values, _Values]:
        """WGS84 (lat, lon) in degrees."""
        lon, lat = self._projection(east_m, north_m, inverse=True)
        return lat, lon

    def convergence_deg(self, lat: float, lon: float) -> float:
        """The true bearing of the plane's north at a place: add it to a bearing on the plane to get a true one."""
        return ((lon - self.lon + 180) % 360 - 180) * math.sin(math.radians(lat))


def is_place(lat: float, lon: float) -> bool:
    """False for NaN, and for the (0, 0) that receivers report before they have a fix."""
    return abs(lat) <= 90 and abs(lon) <= 180 and (lat, lon) != (0, 0)


def offset_m(lat: float, lon: float, to_lat: float, to_lon: float) -> tuple[float, float]:
    """Metres (north, east) from the first place to the second."""
    bearing, _, distance = _WGS84.inv(lon, lat, to_lon, to_lat)
    return distance * math.cos(math.radians(bearing)), distance * math.sin(math.radians(bearing))


def moved(lat: float, lon: float, north_m: float, east_m: float) -> tuple[float, float]:
    """The (lat, lon) that lies this far from a place."""
    lon, lat, _ = _WGS84.fwd(lon, lat, math.degrees(math.atan2(east_m, north_m)), math.hypot(north_m, east_m))
    return lat, lon

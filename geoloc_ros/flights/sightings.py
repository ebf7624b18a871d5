"""A flight's map matches beside its GPS: what a calibration is fitted to."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.flights.flight import Flight
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.localizer import Localizer

MAX_GAP_S = 2.5  # across which a rate means anything
_MOST = 3000  # sightings: more would add time and nothing else

Progress = Callable[[int, int], None]  # frames done, and in all


@dataclass(frozen=True)
class Series:
    """(N, K) values at rising times."""

    t_s: Array
    values: Array

    def earlier(self, t_s: Array, delay_s: float) -> Array:
        """The values `delay_s` before each time; for a still with no near neighbour, its own."""
        index = np.searchsorted(self.t_s, t_s).clip(0, len(self.t_s) - 1)
        gaps = np.diff(self.t_s, prepend=-math.inf, append=math.inf)
        near = (gaps[index] if delay_s > 0 else gaps[index + 1]) <= MAX_GAP_S
        return np.column_stack([np.interp(t_s - delay_s * near, self.t_s, column) for column in self.values.T])


@dataclass(frozen=True)
class Sightings:
    """One row for each match. Places are on the map's plane."""

    t_s: Array
    anchors: Array  # (N, 3) as (north, east, down)
    arms: Array  # (N, 3) from the camera to the anchor, in the camera's frame
    attitudes: Array  # (N, 3, 3) ned_from_camera, as the image has it
    has_compass: Array
    has_tilt: Array
    readings: Series  # height, yaw on the plane, pitch and roll, at every frame
    gps: Series  # north and east


def collect(flight: Flight, area: Map, localizer: Localizer, progress: Progress) -> Sightings | None:
    """Fly the flight as replay does, and only afterwards look at its GPS. None if no frame has both."""
    rows: list[tuple[float, Array, Array, Array, bool, bool]] = []
    for done, (name, frame) in enumerate(flight.frames(), 1):
        localizer.step(frame)
        progress(done, len(flight.records))
        if localizer.match and name in flight.truth and (not rows or frame.t_s > rows[-1][0]):
            match, tilted = localizer.match, frame.pitch_deg is not None and frame.roll_deg is not None
            arm = (match.anchor - match.pose.position) @ match.pose.ned_from_body
            rows.append((frame.t_s, match.anchor, arm, match.pose.ned_from_body, frame.yaw_deg is not None, tilted))
    if not rows:
        return None
    t_s, anchors, arms, attitudes, has_compass, has_tilt = map(
        np.array, zip(*rows[:: len(rows) // _MOST + 1], strict=True)
    )
    records = [flight.records[i] for i in np.unique([record.t_s for record in flight.records], return_index=True)[1]]
    times = np.array([record.t_s for record in records])
    readings = np.array([(r.height_m, r.yaw_deg, r.pitch_deg, r.roll_deg) for r in records], float)
    for index, column in enumerate(readings.T):
        known = np.isfinite(column)
        smooth = np.unwrap(column[known], period=360) if index else column[known]
        column[:] = np.interp(times, times[known], smooth) if known.any() else 0
    fixed = [record for record in records if record.name in flight.truth]
    lat, lon = np.array([flight.truth[record.name] for record in fixed]).T
    gps = Series(np.array([record.t_s for record in fixed]), np.column_stack(area.frame.to_local(lat, lon)))
    readings[:, 1] -= area.frame.convergence_deg(lat[0], lon[0])
    return Sightings(t_s, anchors, arms, attitudes, has_compass, has_tilt, Series(times, readings), gps)

"""The track as GeoJSON, GPX and KML."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.replay import Result
from geoloc_ros.flights.templating import render

TRACKS = ("fixes.geojson", "fixes.gpx", "fixes.kml")
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = {"fix": "#009e73", "coast": "#e69f00", "lost": "#d55e00", "truth": "#56b4e9"}


@dataclass
class _Run:
    """Frames in a row that have one status."""

    status: str
    first: str
    last: str = ""
    points: list[tuple[float, float]] = field(default_factory=list)  # (lon, lat)


def write_tracks(out: Path, flight: Flight, results: list[Result]) -> None:
    placed = [(result.name, result.estimate.status.value, result.estimate.position) for result in results]
    runs = _runs([(name, status, (at.lat, at.lon) if at else None) for name, status, at in placed])
    runs += _runs([(result.name, "truth", flight.truth.get(result.name)) for result in results])
    features = [
        {
            "type": "Feature",
            "properties": {"status": run.status, "first": run.first, "last": run.last, "stroke": COLOURS[run.status]},
            "geometry": {"type": "LineString", "coordinates": run.points}
            if run.points[1:]
            else {"type": "Point", "coordinates": run.points[0]},
        }
        for run in runs
    ]
    geojson, *others = TRACKS
    (out / geojson).write_text(json.dumps({"type": "FeatureCollection", "features": features}), encoding="utf-8")
    for name in others:
        render(f"{name}.jinja", out / name, name=flight.path.resolve().name, runs=runs, colours=COLOURS)


def _runs(frames: list[tuple[str, str, tuple[float, float] | None]]) -> list[_Run]:
    runs: list[_Run] = []
    joined = False
    for name, status, place in frames:
        if place is not None:
            lat, lon = (round(float(degrees), 8) for degrees in place)
            # A line across the antimeridian would be drawn the long way round.
            if not joined or runs[-1].status != status or abs(lon - runs[-1].points[-1][0]) > 180:
                runs.append(_Run(status, name))
            runs[-1].last = name
            runs[-1].points.append((lon, lat))
        joined = place is not None
    return runs

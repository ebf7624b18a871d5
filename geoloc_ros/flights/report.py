"""The HTML report: one file, whose size stops growing after a few minutes of flight.

The page draws in metres, with x east and y south of the map's centre.
"""

import base64
import math
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.flights.flight import Flight
from geoloc_ros.flights.images import decode_image, encode_image
from geoloc_ros.flights.replay import Result, preview_stride
from geoloc_ros.flights.score import ELLIPSE_95, Miss, Score
from geoloc_ros.flights.templating import render
from geoloc_ros.flights.tracks import COLOURS, TRACKS
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.map import Map

_STRETCHES = 1000  # about one for each pixel of a chart
_OVERVIEW_PX = 2048
_CLOSE_UP_PX = 192
_QUALITY = 55
_SMALL_MAP_PX, _SMALL_MAP_QUALITY = 1000, 90  # a small map is shown enlarged, where JPEG's blocks would show
_BLANK = (32, 36, 41)  # the page's colour behind the map
_SQUARE = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)


def write_report(path: Path, flight: Flight, results: list[Result], area: Map, scored: Score, lines: list[str]) -> None:
    stride = preview_stride(len(results))
    stops = {index for index, result in enumerate(results) if result.preview or index % stride == 0}
    shown = sorted(stops | _notable(results, scored.misses))
    frames = [_frame(flight, area, results[index], scored.misses[index]) for index in shown]
    overview = _overview(area, frames)
    for index, frame in zip(shown, frames, strict=True):
        frame |= {"index": index, "stop": index in stops}
        if index in stops:
            frame |= _pictures(flight.camera, area, results[index], overview)
    quality = _SMALL_MAP_QUALITY if max(overview.shape) < _SMALL_MAP_PX else _QUALITY
    render(
        "report.html",
        path,
        name=flight.path.resolve().name,
        lines=lines,
        refusals=scored.reasons.most_common(),
        total=len(results),
        stride=stride,
        credits=area.manifest.credits,
        tracks=TRACKS,
        data={
            "frames": frames,
            "map": _picture(area, overview, quality),
            "colours": COLOURS,
            "edge": _edge(flight.camera),
        },
    )


def _notable(results: list[Result], misses: list[Miss | None]) -> set[int]:
    """From each stretch: a frame of each status, the worst and the slowest, so that thinning hides no fault."""
    notable: set[int] = set()
    length = -(-len(results) // _STRETCHES) or 1
    for start in range(0, len(results), length):
        stretch = range(start, min(start + length, len(results)))
        notable |= set({(results[index].estimate.status, results[index].sent): index for index in stretch}.values())
        notable.add(max(stretch, key=lambda index: results[index].ms))
        notable.add(
            max(stretch, key=lambda index: (miss.false, miss.error_m) if (miss := misses[index]) else (False, 0))
        )
    return notable


def _frame(flight: Flight, area: Map, result: Result, miss: Miss | None) -> dict[str, Any]:
    estimate, position = result.estimate, result.estimate.position
    frame: dict[str, Any] = {"name": result.name, "status": estimate.status.value, "ms": round(result.ms, 1)}
    frame["t"] = round(estimate.t_s, 3)
    frame["sent"] = result.sent
    if result.reason:
        frame["reason"] = result.reason
    if result.name in flight.truth and np.isfinite(truth := _on_page(area, np.array(flight.truth[result.name]))).all():
        frame["truth"] = truth.tolist()
    if position:
        variances, axes = np.linalg.eigh(position.covariance_ne)
        minor, major = np.sqrt(ELLIPSE_95 * np.maximum(variances, 0))
        frame |= {
            "at": _on_page(area, np.array([position.lat, position.lon])).tolist(),
            "place": f"{position.lat:.7f}, {position.lon:.7f}",
            "height": round(float(position.height_m), 1),
            "sigma": round(float(position.sigma_m), 2),
            "ellipse": np.round([major, minor, math.atan2(-axes[0, 1], axes[1, 1])], 2).tolist(),
        }
    if miss:
        frame |= {"error": round(miss.error_m, 2), "false": bool(miss.false)}
    return frame


def _on_page(area: Map, places: Array) -> Array:
    """(..., 2) as (lat, lon) → (..., 2) as (x, y)."""
    north, east = area.frame.to_local(places[..., 0], places[..., 1])
    return np.asarray(np.stack([east, -np.asarray(north)], -1).round(2))


def _overview(area: Map, frames: list[dict[str, Any]]) -> Grid:
    """The part of the map that was flown over, with room for what the camera saw. Else the whole map."""
    grid = area.grid
    corners = np.array([grid.east_m, -grid.north_m]) + np.array([[0, 0], [grid.columns, grid.rows]]) * grid.gsd_m
    points = np.array([frame[key] for frame in frames for key in ("at", "truth") if key in frame]).reshape(-1, 2)
    points = points[((points > corners[0]) & (points < corners[1])).all(1)]
    if len(points):
        margin_m = 2 * max(area.height_m, *(frame.get("height", 0) for frame in frames))
        corners = np.clip([points.min(0) - margin_m, points.max(0) + margin_m], *corners)
    return _grid(area, corners, _OVERVIEW_PX)


def _grid(area: Map, points: Array, longest_px: int) -> Grid:
    (left, top), (width_m, height_m) = points.min(0).tolist(), np.ptp(points, axis=0).tolist()
    gsd_m = max(area.grid.gsd_m, max(width_m, height_m) / longest_px)
    return Grid(-top, left, gsd_m, max(1, round(height_m / gsd_m)), max(1, round(width_m / gsd_m)))


def _picture(area: Map, grid: Grid, quality: int = _QUALITY) -> dict[str, Any]:
    rgb, mask = area.read(grid)
    jpeg = encode_image(np.where(mask[..., None], rgb, np.array(_BLANK, np.uint8)), quality=quality)
    return {"url": _url(jpeg), "box": [grid.east_m, -grid.north_m, grid.columns * grid.gsd_m, grid.rows * grid.gsd_m]}


def _url(jpeg: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(jpeg).decode()


def _pictures(camera: Camera, area: Map, result: Result, overview: Grid) -> dict[str, Any]:
    """The frame, how to lay it on the ground, and a close-up of that ground if the overview is too coarse."""
    position = result.estimate.position
    if result.preview is None:
        return {}
    if position is None or position.footprint is None:
        return {"image": _url(result.preview)}
    corners = _on_page(area, position.footprint)
    straight = _undistorted(camera, result.preview) if camera.fisheye or any(camera.distortion) else result.preview
    pictures: dict[str, Any] = {"image": _url(straight), "corners": corners.tolist()}
    # From the first corner, since OpenCV solves in single precision.
    pictures["homography"] = cv2.getPerspectiveTransform(_SQUARE, np.float32(corners - corners[0])).tolist()
    close_up = _grid(area, corners, _CLOSE_UP_PX)
    if close_up.gsd_m < overview.gsd_m / 2:
        pictures["closeUp"] = _picture(area, close_up)
    return pictures


def _square_from_rays(camera: Camera) -> Array:
    """The homography that takes the image's corners to the unit square's."""
    return np.asarray(cv2.getPerspectiveTransform(np.float32(camera.outline[::4, :2]), _SQUARE))


def _edge(camera: Camera) -> str:
    """Where an undistorted picture ends, as a CSS shape."""
    points = cv2.perspectiveTransform(camera.outline[None, :, :2].copy(), _square_from_rays(camera))[0]
    return "polygon(" + ", ".join(f"{x:.1%} {y:.1%}" for x, y in points) + ")"


def _undistorted(camera: Camera, jpeg: bytes) -> bytes:
    """With straight lines straight and the corners where they were, so that a homography lays it on flat ground."""
    image = decode_image(jpeg)
    assert image is not None
    size, nodes = np.array(image.shape[1::-1]), 32  # the lens is smooth, so a coarse mesh of it is enough
    mesh = (np.mgrid[:nodes, :nodes][::-1].transpose(1, 2, 0).astype(float) + 0.5) / nodes
    plane = cv2.perspectiveTransform(mesh, np.linalg.inv(_square_from_rays(camera)))
    pixels = camera.project(np.column_stack([plane.reshape(-1, 2), np.ones(nodes**2)])).reshape(mesh.shape)
    # As a displacement, which unlike a position stays right where the mesh is stretched past its outermost nodes.
    shift = np.nan_to_num((pixels + 0.5) / (camera.width, camera.height) - mesh) * size
    source = cv2.resize(np.float32(shift), size.tolist()) + np.float32(
        np.mgrid[: size[1], : size[0]][::-1].transpose(1, 2, 0)
    )
    return encode_image(
        cv2.remap(image, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), quality=_QUALITY
    )

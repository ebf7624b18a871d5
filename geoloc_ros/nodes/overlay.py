"""The debug image: the camera's view laid on the map where the localizer believes it is. No ROS here."""

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.maps.map import Map
from geoloc_ros.navigation.messages import Estimate, Status

_SIDE_PX = 480
_SQUARE_PX = 60
_COLOURS = {Status.FIX: (60, 230, 90), Status.COAST: (255, 190, 40), Status.LOST: (255, 70, 70)}


def overlay(area: Map, image: Array, estimate: Estimate) -> Array:
    """RGB, north up. View and map alternate in squares, so roads run unbroken when the position is right."""
    view = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2RGB)
    view = cv2.resize(view, (_SIDE_PX, round(_SIDE_PX * view.shape[0] / view.shape[1])), interpolation=cv2.INTER_AREA)
    position, colour = estimate.position, _COLOURS[estimate.status]
    label = estimate.status.value + (f"  sigma {position.sigma_m:.1f} m" if position else "")
    if position is not None and position.footprint is not None:
        aircraft = np.array(area.frame.to_local(position.lat, position.lon))
        corners = np.column_stack(area.frame.to_local(*position.footprint.T))
        low, high = np.min([*corners, aircraft], axis=0), np.max([*corners, aircraft], axis=0)
        gsd_m = max(1.2 * float((high - low).max()) / _SIDE_PX, area.grid.gsd_m / 2)
        north_m, east_m = (low + high) / 2
        grid = Grid.around(north_m, east_m, gsd_m, _SIDE_PX, _SIDE_PX)
        outline = grid.to_pixels(corners).astype(np.float32)
        view = _laid_on(np.array(area.read(grid)[0]), view, outline)
        cv2.polylines(view, [outline.round().astype(np.int32)], True, colour, 2, cv2.LINE_AA)
        centre = tuple(map(round, grid.to_pixels(aircraft)))
        cv2.circle(view, centre, max(round(2 * position.sigma_m / gsd_m), 2), colour, 2, cv2.LINE_AA)
    cv2.rectangle(view, (0, 0), (_SIDE_PX, 26), (0, 0, 0), cv2.FILLED)
    label += f"  {estimate.reason.value}" if estimate.reason else ""
    cv2.putText(view, label, (8, 19), cv2.FONT_HERSHEY_SIMPLEX, 0.6, colour, 1, cv2.LINE_AA)
    return view


def _laid_on(ground: Array, view: Array, outline: Array) -> Array:
    bottom, right = view.shape[0] - 1, view.shape[1] - 1
    warp = cv2.getPerspectiveTransform(
        np.array([[0, 0], [right, 0], [right, bottom], [0, bottom]], np.float32), outline
    )
    laid = cv2.warpPerspective(view, warp, (_SIDE_PX, _SIDE_PX), dst=ground.copy(), borderMode=cv2.BORDER_TRANSPARENT)
    rows, columns = np.indices(ground.shape[:2]) // _SQUARE_PX
    return np.where(((rows + columns) % 2 == 0)[..., None], laid, ground)

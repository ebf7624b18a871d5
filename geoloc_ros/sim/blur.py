"""Motion blur from one render: each part of the image is smeared along its own motion."""

import math

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.sim.compiled import compiled
from geoloc_ros.sim.render import Pose, View
from geoloc_ros.sim.tracer import MESH_PX

_NODES = 4  # of the mesh, along the side of a patch that moves as one
_LONGEST_PX = 120  # keeps the cost bounded. Nothing is left to track well before it


def blurred(view: View, middle: Pose, end: Pose) -> Array:
    """The view's image, with a shutter that is half-way through at `middle` and closes at `end`."""
    flow = _flow(view.mesh, view.inverse_depth, middle[1] @ end[1].T, np.asarray(end[0] - middle[0], float))
    margin = math.ceil(np.abs(flow).max() - 0.5)
    if margin <= 0:
        return view.image
    padded = cv2.copyMakeBorder(view.image, margin, margin, margin, margin, cv2.BORDER_REFLECT)
    image = np.empty_like(view.image)
    _smear(padded.reshape(len(padded), -1), margin, flow, image.reshape(len(image), -1))
    return image


@compiled
def _flow(mesh: Array, inverse_depth: Array, turn: Array, moved: Array) -> Array:
    """(rows, columns, 2): the pixels, as (x, y), by which the middle of each patch moves in half the exposure."""
    flow = np.empty((-(-(mesh.shape[0] - 1) // _NODES), -(-(mesh.shape[1] - 1) // _NODES), 2))
    for row, column in np.ndindex(flow.shape[:2]):
        j, i = min(row * _NODES + _NODES // 2, len(mesh) - 2), min(column * _NODES + _NODES // 2, mesh.shape[1] - 2)
        ray = mesh[j, i, 3], mesh[j, i, 4], mesh[j, i, 5]
        right = mesh[j, i + 1, 3] - ray[0], mesh[j, i + 1, 4] - ray[1], mesh[j, i + 1, 5] - ray[2]
        down = mesh[j + 1, i, 3] - ray[0], mesh[j + 1, i, 4] - ray[1], mesh[j + 1, i, 5] - ray[2]
        near = inverse_depth[j, i]
        x, y, z = ray[0] - moved[0] * near, ray[1] - moved[1] * near, ray[2] - moved[2] * near
        later = (
            turn[0, 0] * x + turn[0, 1] * y + turn[0, 2] * z,
            turn[1, 0] * x + turn[1, 1] * y + turn[1, 2] * z,
            turn[2, 0] * x + turn[2, 1] * y + turn[2, 2] * z,
        )
        # Cramer's rule for `later` in terms of the ray and its two neighbours.
        scale = MESH_PX / max(_volume(later, right, down), 1e-12)
        across, along = _volume(ray, later, down) * scale, _volume(ray, right, later) * scale
        shrink = min(1.0, _LONGEST_PX / 2 / max(abs(across), abs(along), 1e-12))
        flow[row, column, 0], flow[row, column, 1] = across * shrink, along * shrink
    return flow


@compiled
def _volume(a: tuple[float, ...], b: tuple[float, ...], c: tuple[float, ...]) -> float:
    return a[0] * (b[1] * c[2] - b[2] * c[1]) + a[1] * (b[2] * c[0] - b[0] * c[2]) + a[2] * (b[0] * c[1] - b[1] * c[0])


@compiled
def _smear(padded: Array, margin: int, flow: Array, image: Array) -> None:
    """Both images are (rows, 3 × columns). The taps lie one pixel apart along the flow's longer axis."""
    side = _NODES * MESH_PX
    total = np.empty((side, 3 * side), np.float32)
    for j, i in np.ndindex(flow.shape[:2]):
        top, left = j * side, 3 * i * side
        rows, count = min(side, image.shape[0] - top), min(3 * side, image.shape[1] - left)
        half = max(abs(flow[j, i, 0]), abs(flow[j, i, 1]), 0.5)
        taps = min(math.ceil(half - 0.5), margin)
        total[:] = 0.5
        for tap in range(-taps, taps + 1):
            weight = np.float32(min(half + 0.5 - abs(tap), 1.0) / (2 * half))
            x, y = round(tap * flow[j, i, 0] / half), round(tap * flow[j, i, 1] / half)
            for row in range(rows):
                line, start = np.uint64(top + row + margin + y), np.uint64(left + 3 * (margin + x))
                for k in range(count):
                    total[row, k] += weight * np.float32(padded[line, start + np.uint64(k)])
        for row in range(rows):
            for k in range(count):
                image[np.uint64(top + row), np.uint64(left + k)] = np.uint8(np.int32(total[row, k]))

"""A calibrated camera: pixels to rays in the body frame, and back."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError

_BODY_FROM_OPTICAL = np.array([[0.0, -1, 0], [1, 0, 0], [0, 0, 1]])
_MAX_OFF_AXIS_DEG = 75.0
_ITERATE = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 40, 1e-6)


@dataclass(frozen=True)
class Camera:
    """OpenCV's lens models, with (0, 0) at the centre of the top left pixel."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    def __post_init__(self) -> None:
        numbers = (self.fx, self.fy, self.cx, self.cy, *self.distortion)
        if not all(map(math.isfinite, numbers)) or min(self.width, self.height, self.fx, self.fy) <= 0:
            raise InputError("The camera has no valid size or focal length. Calibrate it with camera_calibration.")
        if len(self.distortion) not in ((0, 4) if self.fisheye else (0, 4, 5, 8, 12, 14)):
            raise InputError(f"No lens model has {len(self.distortion)} distortion coefficients. Calibrate it again.")

    @classmethod
    def from_field_of_view(cls, width: int, height: int, horizontal_deg: float) -> "Camera":
        """A lens with no distortion."""
        if not 1 <= horizontal_deg <= 170:
            raise InputError(f"A field of view of {horizontal_deg:g} degrees is impossible. Give one from 1 to 170.")
        focal = width / 2 / math.tan(math.radians(horizontal_deg) / 2)
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2)

    def zoomed(self, factor: float) -> "Camera":
        """The same camera with its focal length multiplied."""
        return replace(self, fx=self.fx * factor, fy=self.fy * factor)

    @cached_property
    def matrix(self) -> Array:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    @cached_property
    def _coefficients(self) -> Array:
        return np.array(self.distortion or (0.0,) * 4, float)

    def rays(self, pixels: Array) -> Array:
        """(N, 2) pixels as (x, y) → (N, 3) directions in the body frame, whose down part is 1."""
        points = np.asarray(pixels, float).reshape(-1, 1, 2)
        lens = (points, self.matrix, self._coefficients)
        if self.fisheye:
            plane = cv2.fisheye.undistortPoints(*lens)
        else:
            plane = cv2.undistortPointsIter(*lens, np.eye(3), np.eye(3), _ITERATE)
        return np.asarray(np.column_stack([plane[:, 0], np.ones(len(points))]) @ _BODY_FROM_OPTICAL.T)

    def project(self, points_body: Array) -> Array:
        """(N, 3) points in the body frame → (N, 2) pixels, NaN where the lens model no longer holds."""
        optical = points_body @ _BODY_FROM_OPTICAL
        plane = optical[:, :2] / np.maximum(optical[:, 2:], 1e-9)
        plane[np.einsum("ij,ij->i", plane, plane) > self._reach**2] = np.nan
        return self._distort(plane)

    def _distort(self, plane: Array) -> Array:
        if self.fisheye:
            return np.asarray(cv2.fisheye.distortPoints(plane[:, None], self.matrix, self._coefficients)[:, 0])
        if not any(self.distortion):
            return np.asarray(plane * (self.fx, self.fy) + (self.cx, self.cy))
        points, still = np.column_stack([plane, np.ones(len(plane))]), np.zeros(3)
        return np.asarray(cv2.projectPoints(points, still, still, self.matrix, self._coefficients)[0][:, 0])

    @cached_property
    def _reach(self) -> float:
        """The tangent of the angle off the axis at which the lens model folds back into the image."""
        tangents = np.tan(np.radians(np.arange(_MAX_OFF_AXIS_DEG + 1)))
        columns = self._distort(np.column_stack([tangents, np.zeros_like(tangents)]))[:, 0]
        folds = np.flatnonzero(np.diff(columns) <= 0)
        return float(tangents[folds[0] if len(folds) else -1])

    @cached_property
    def outline(self) -> Array:
        """(16, 3) rays round the image's border, clockwise from its top left corner."""
        rise, top = np.arange(4) / 4, np.ones(4)
        share = np.column_stack([np.r_[rise, top, 1 - rise, 0 * top], np.r_[0 * top, rise, top, 1 - rise]])
        pixels = share * (self.width - 1, self.height - 1)
        centre = np.array([self.cx, self.cy])
        for _ in range(30):  # draw in the corners that a wide lens's model cannot reach
            rays = self.rays(pixels)
            beyond = ~(np.abs(self.project(rays) - pixels).max(1) < 1)
            if not beyond.any():
                break
            pixels[beyond] += (centre - pixels[beyond]) * 0.05
        return rays

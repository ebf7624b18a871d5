"""Optical flow from a keyframe, on views rectified to level ground, so that turns and climbs cost it nothing."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import Picture, Pose, area, footprint, rectify
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.registration.features import normalise
from geoloc_ros.registration.pose import corrected

_VIEW_PIXELS = 128 * 96
_CORNERS, _MIN_CORNERS = 40, 8
_WINDOW = (11, 11)
_GREY_LEVELS = 40.0  # for a local contrast of 1
_MIN_CONTRAST = 0.35 * _GREY_LEVELS  # round a corner; sensor noise alone gives under half of this
_MAX_MISFIT = 0.8  # of a corner's contrast; unrelated texture gives 1.1 or more
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.03)
_BORDER = np.ones(_WINDOW, np.uint8)


@dataclass(frozen=True)
class Fit:
    """A frame's pose in the keyframe's world, whose unit is the keyframe's height above the ground."""

    pose: Pose
    yaw_rad: float  # by which the guess had to be turned
    share: float  # of the keyframe's corners that agreed
    sigma: float  # of the landmark's place


class Keyframe:
    """A view from (0, 0, -1), and its corners. Their middle is the landmark."""

    def __init__(self, picture: Picture, ned_from_camera: Array) -> None:
        self.pose = Pose(np.array([0.0, 0, -1]), ned_from_camera)
        outline = footprint(picture.camera, ned_from_camera)
        low, high = outline.min(0), outline.max(0)
        gsd = math.sqrt(max(area(outline), 1e-4) / _VIEW_PIXELS)
        rows, columns = np.clip((high - low) / gsd, 16, 320).astype(int).tolist()
        north, east = (low + high) / 2
        self._grid = Grid.around(north, east, gsd, rows, columns)
        self._view, mask = self._level(picture, self.pose)
        contrast = cv2.blur(cv2.absdiff(self._view, (128.0,)), _WINDOW)
        inside = cv2.erode(mask.view(np.uint8), _BORDER, borderValue=(0,)) & (contrast > _MIN_CONTRAST)
        corners = cv2.goodFeaturesToTrack(self._view, _CORNERS, 0.05, 9, mask=inside, blockSize=5)
        self._corners = np.zeros((0, 2), np.float32) if corners is None else corners[:, 0]
        self._contrast = contrast[tuple(self._corners.astype(int).T[::-1])]
        self.usable = len(self._corners) >= _MIN_CORNERS
        self._middle = self._corners.mean(0).astype(float) if self.usable else np.zeros(2)
        self.landmark = np.append(self._grid.to_ground(self._middle), 0)

    def _level(self, picture: Picture, pose: Pose) -> tuple[Array, Array]:
        grey, mask = rectify(picture, pose, FLAT, self._grid)
        detail = normalise(grey, mask)
        return cv2.addWeighted(detail, _GREY_LEVELS, detail, 0, 128, dtype=cv2.CV_8U), mask

    def ray(self, pose: Pose) -> Array:
        """The unit ray to the landmark, in the frame of a camera at `pose`."""
        arm = self.landmark - pose.position
        return np.asarray(arm @ pose.ned_from_body / math.hypot(*arm.tolist()))

    def follow(self, picture: Picture, guess: Pose) -> Fit | None:
        """The picture's pose, if `guess` is within a few pixels of it."""
        view = self._level(picture, guess)[0]
        found, tracked, misfit = cv2.calcOpticalFlowPyrLK(
            self._view, view, self._corners, None, winSize=_WINDOW, maxLevel=1, criteria=_STOP
        )
        good = (tracked[:, 0] == 1) & (misfit[:, 0] < _MAX_MISFIT * self._contrast)
        if np.count_nonzero(good) < _MIN_CORNERS:
            return None
        before, after = self._corners[good], found[good]
        parallax_px = 0.7 + 0.05 * math.hypot(*guess.position[:2].tolist()) / self._grid.gsd_m
        model, agreed = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=parallax_px, refineIters=3)
        count = 0 if model is None else int(np.count_nonzero(agreed))
        if count < _MIN_CORNERS:
            return None
        scatter_px = cv2.norm((before @ model[:, :2].T + model[:, 2] - after) * agreed) / math.sqrt(2 * count)
        seen = np.append(self._grid.to_ground(model[:, :2] @ self._middle + model[:, 2]), 0)
        yaw, scale = -math.atan2(model[1, 0], model[0, 0]), math.hypot(model[0, 0], model[1, 0])
        pose = corrected(guess, seen, np.array([*(self.landmark - seen)[:2], -math.log(scale), 0, 0, yaw]))
        return Fit(pose, yaw, count / len(self._corners), scatter_px * self._grid.gsd_m / math.sqrt(count))

    def recover(self, picture: Picture, guesses: Iterable[Pose]) -> Pose | None:
        """A pose to follow from, found by phase correlation, when the picture may have moved by half its width."""
        shape = [cv2.getOptimalDFTSize(side * 5 // 4 // 2) * 2 for side in self._grid.shape]

        def padded(view: Array) -> Array:
            whole = np.zeros(shape, np.float32)
            whole[: view.shape[0], : view.shape[1]] = view - np.float32(128)
            return whole

        key, best, best_response = padded(self._view), None, 0.0
        for guess in guesses:
            (x, y), response = cv2.phaseCorrelate(key, padded(self._level(picture, guess)[0]))
            if response > best_response:
                best_response = response
                best = Pose(guess.position + np.array([y, -x, 0]) * self._grid.gsd_m, guess.ned_from_body)
        return best

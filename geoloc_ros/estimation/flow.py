"""Optical flow from a keyframe, on views rectified to level ground, so that turns and climbs cost it nothing."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.grid import Grid
from geoloc_ros.geometry.rectify import Picture, Pose, area, footprint, rectify
from geoloc_ros.geometry.terrain import FLAT
from geoloc_ros.registration.features import normalise
from geoloc_ros.registration.pose import corrected

_CORNERS, MIN_CORNERS = 48, 8
_VIEW_PIXELS = 128 * 96
_APART_PX = 10
_WINDOW = (11, 11)
_GREY_LEVELS = 40.0  # for a local contrast of 1
_MIN_CONTRAST = 0.35 * _GREY_LEVELS  # round a corner; sensor noise alone gives under half of this
_MAX_MISFIT = 0.8  # of a corner's contrast; unrelated texture gives 1.1 or more
_STOP = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.01)
_BORDER = np.ones(_WINDOW, np.uint8)
_AGREE_PX, _LEVEL, _RUGGED = 0.7, 0.05, 0.4  # the last two are parallax, as shares of the camera's motion


@dataclass(frozen=True)
class Fit:
    """A frame's pose in the keyframe's world, whose unit is the keyframe's height above the ground."""

    pose: Pose
    yaw_rad: float  # by which the guess had to be turned
    found: Array  # the indices of the keyframe's corners that were found
    rays: Array  # (N, 3) to them, in the camera's frame
    parallax: Array  # (N, 2) pixels by which they are off level ground


class Keyframe:
    """A view from (0, 0, -1), and its corners."""

    def __init__(self, picture: Picture, ned_from_camera: Array, rays: Array, vet: Callable[[Array], Array]) -> None:
        """It keeps the features on `rays` (N, 3) and adds new ones, after `vet` has said which of all are sound."""
        self.pose = Pose(np.array([0.0, 0, -1]), ned_from_camera)
        outline = footprint(picture.camera, ned_from_camera)
        low, high = outline.min(0), outline.max(0)
        self.gsd = math.sqrt(max(area(outline), 1e-4) / _VIEW_PIXELS)
        rows, columns = np.clip((high - low) / self.gsd, 16, 320).astype(int).tolist()
        north, east = (low + high) / 2
        self._grid = Grid.around(north, east, self.gsd, rows, columns)
        self._view, inside = self._level(picture, self.pose)
        contrast = cv2.blur(cv2.absdiff(self._view, (128.0,)), _WINDOW)
        inside &= contrast > _MIN_CONTRAST
        old = self._grid.to_pixels(FLAT.intersect(self.pose.position, rays @ ned_from_camera.T)[:, :2])
        shown = np.flatnonzero(_at(inside, old))
        for x, y in old[shown].round().astype(int).tolist():
            cv2.circle(inside, (x, y), _APART_PX, (0,), -1)
        new = cv2.goodFeaturesToTrack(self._view, _CORNERS * 3 // 2, 0.05, _APART_PX, mask=inside, blockSize=5)
        corners = np.concatenate([old[shown], np.zeros((0, 2)) if new is None else new[:, 0]]).astype(np.float32)
        sound = np.flatnonzero(vet(self._rays(corners, self.pose)))[:_CORNERS]
        self.kept = shown[sound[sound < len(shown)]]  # the indices into `rays` of its first corners
        self._corners = corners[sound]
        self._contrast, self._parallax = _at(contrast, self._corners), np.zeros_like(self._corners)
        self.alive = np.ones(len(sound), bool)
        self._last = self.pose.position

    @property
    def rays(self) -> Array:
        return self._rays(self._corners, self.pose)

    def _rays(self, pixels: Array, pose: Pose) -> Array:
        arms = np.column_stack([self._grid.to_ground(pixels), np.zeros(len(pixels))]) - pose.position
        rays = arms @ pose.ned_from_body
        return np.asarray(rays / rays[:, 2:])

    def _level(self, picture: Picture, pose: Pose) -> tuple[Array, Array]:
        """The view, and the uint8 mask of the pixels whose whole window it shows."""
        grey, mask = rectify(picture, pose, FLAT, self._grid)
        detail = normalise(grey, mask)
        view = cv2.addWeighted(detail, _GREY_LEVELS, detail, 0, 128, dtype=cv2.CV_8U)
        return view, cv2.erode(mask.view(np.uint8), _BORDER, borderValue=(0,))

    def follow(self, picture: Picture, guess: Pose) -> Fit | None:
        """The picture's pose, if `guess` is within a few pixels of it."""
        alive = np.flatnonzero(self.alive)
        if len(alive) < MIN_CORNERS:
            return None
        view, inside = self._level(picture, guess)
        corners, expected = self._corners[alive], (self._corners + self._parallax)[alive]
        found, tracked, misfit = cv2.calcOpticalFlowPyrLK(
            self._view, view, corners, expected.copy(), None, None, _WINDOW, 1, _STOP, cv2.OPTFLOW_USE_INITIAL_FLOW
        )
        good = (tracked[:, 0] == 1) & (misfit[:, 0] < _MAX_MISFIT * self._contrast[alive]) & (_at(inside, found) > 0)
        if np.count_nonzero(good) < MIN_CORNERS:
            return None
        alive, corners, before, after = alive[good], corners[good], expected[good], found[good]
        moved_px = math.dist(guess.position, self._last) / self.gsd
        tolerance = _AGREE_PX + _LEVEL * moved_px
        model, agreed = cv2.estimateAffinePartial2D(before, after, ransacReprojThreshold=tolerance, refineIters=3)
        if model is None or np.count_nonzero(agreed) < MIN_CORNERS:
            return None
        astray = after - (before @ model[:, :2].T + model[:, 2])
        near = np.hypot(*astray.T) < 3 * _AGREE_PX + _RUGGED * moved_px
        middle = corners.mean(0).astype(float)
        was, seen = (np.append(self._grid.to_ground(each), 0) for each in (middle, model[:, :2] @ middle + model[:, 2]))
        yaw, scale = -math.atan2(model[1, 0], model[0, 0]), math.hypot(model[0, 0], model[1, 0])
        pose = corrected(guess, seen, np.array([*(was - seen)[:2], -math.log(scale), 0, 0, yaw]))
        return Fit(pose, yaw, alive[near], self._rays(after[near], guess), (before - corners + astray)[near])

    def take(self, fit: Fit) -> None:
        """Expect the next frame to be like this one. A corner that was not found is not looked for again."""
        self.alive[:] = False
        self.alive[fit.found], self._parallax[fit.found], self._last = True, fit.parallax, fit.pose.position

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
                best = Pose(guess.position + np.array([y, -x, 0]) * self.gsd, guess.ned_from_body)
        return best


def _at(image: Array, pixels: Array) -> Array:
    """The values nearest to (N, 2) pixels as (x, y). Those outside take the edge's."""
    x, y = np.minimum(np.maximum(pixels + 0.5, 0), (image.shape[1] - 1, image.shape[0] - 1)).astype(int).T
    return np.asarray(image[y, x])

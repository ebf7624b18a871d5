"""What must not be believed: blank, blurred and frozen frames, and things on the lens."""

import math

import cv2
import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import Refusal
from geoloc_ros.geometry.rectify import Picture

_BLANK_LEVELS = 1.0  # the standard deviation of a covered lens or a white-out, after noise is averaged away
_BLURRED_RATIO = 0.3  # of fine detail to coarse. Sharp real frames give 0.6 or more.
_STILL_RATIO = 0.2  # of the change that the expected movement would make
_MUST_MOVE_PX = 0.25
_LENS_DETAIL, _LENS_WINDOW = (5, 5), (13, 13)
_LENS_CORRELATION = 0.45  # at one place in two images. Unrelated ground gives 0, give or take 0.15.
_FEWEST_CHANGED = 10


def _halvings(picture: Picture, width_px: int) -> int:
    return max(round(math.log2(max(picture.camera.width, picture.camera.height) / width_px)), 0)


def _detail(image: Array) -> float:
    return cv2.norm(cv2.Laplacian(image, cv2.CV_16S)) / math.sqrt(image.size)


def _slope(image: Array) -> float:
    """The change that a shift of one pixel makes, along the axis where that is least."""
    return min(cv2.norm(image[1:], image[:-1], cv2.NORM_L1), cv2.norm(image[:, 1:], image[:, :-1], cv2.NORM_L1))


def is_blurred(picture: Picture) -> bool:
    """Whether there are shapes but no edges. At a finer scale, sensor noise would pass for edges."""
    times = _halvings(picture, 80)
    return _detail(picture.halved(times)) < _BLURRED_RATIO * _detail(picture.halved(times + 2))


class Health:
    def __init__(self) -> None:
        self._last: Array | None = None
        self._owed_px = 0.0  # the movement that a frozen image has yet to show

    def check(self, picture: Picture, expected_rad: float) -> Refusal | None:
        """`expected_rad` is how far the ground should have moved in the image since the last frame.

        A frozen camera repeats an image exactly or, behind an analogue link, with fresh noise. The second looks like a
        hover, except that no aircraft stops dead between two frames.
        """
        times = _halvings(picture, 160)
        image, last = picture.halved(times), self._last
        if cv2.meanStdDev(image)[1][0, 0] < _BLANK_LEVELS:
            return Refusal.BLANK_FRAME
        if last is not None:
            change = cv2.norm(image, last, cv2.NORM_L1)
            expected_px = max(min(expected_rad * picture.camera.fx / 2**times, 1), self._owed_px)
            if change == 0 or (expected_px > _MUST_MOVE_PX and change < _STILL_RATIO * expected_px * _slope(image)):
                self._owed_px = expected_px
                return Refusal.FROZEN_FRAME
        self._last, self._owed_px = image.copy(), 0.0
        return None


def off_the_lens(picture: Picture, earlier: Picture | None, rays: Array) -> Array:
    """Which of (N, 3) rays show the scene, and not drops, legs or text, which stay put as the rest of the image moves.

    If too little of the image has changed to tell, all of them.
    """
    if earlier is None or not len(rays):
        return np.ones(len(rays), bool)
    times = _halvings(picture, 160)
    now, before = (each.halved(times).astype(np.float32) for each in (picture, earlier))
    now, before = (each - cv2.blur(each, _LENS_DETAIL) for each in (now, before))
    pixels = np.nan_to_num((picture.camera.project(rays) + 0.5) / 2**times).astype(int)
    x, y = pixels.clip(0, (now.shape[1] - 1, now.shape[0] - 1)).T
    both, first, second = (
        cv2.blur(a * b, _LENS_WINDOW)[y, x] for a, b in ((now, before), (now, now), (before, before))
    )
    changed = both < _LENS_CORRELATION * np.sqrt(np.abs(first * second))
    return np.asarray(changed if np.count_nonzero(changed) >= _FEWEST_CHANGED else np.ones(len(rays), bool))

"""Frames as they come, made fit to use: unknowns as None, and attitude from the image's own instant."""

import math
from collections import deque
from dataclasses import replace

import numpy as np

from geoloc_ros.errors import Refusal
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.messages import Frame

_READINGS = ("height_m", "yaw_deg", "pitch_deg", "roll_deg")
_MAX_HEIGHT_M = 50_000.0
_MAX_GAP_S = 1.5  # readings further apart than this say nothing of the time between them
_KEPT = 128  # frames: two seconds of the fastest camera


def image_fault(frame: Frame, camera: Camera) -> Refusal | None:
    image = frame.image
    if image is None or image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)):
        return Refusal.UNREADABLE_FRAME
    return None if image.shape[:2] == (camera.height, camera.width) else Refusal.WRONG_SIZE


def known_only(frame: Frame) -> Frame:
    """With None for each reading that cannot be one."""
    bad = [name for name in _READINGS if not abs(getattr(frame, name) or 0) < _MAX_HEIGHT_M]
    return replace(frame, **dict.fromkeys(bad)) if bad else frame  # type: ignore[arg-type]


class Delay:
    """Gives each frame the readings of `delay_s` before its stamp."""

    def __init__(self, delay_s: float) -> None:
        self._delay_s = delay_s
        self._frames: deque[Frame] = deque(maxlen=_KEPT)

    def __call__(self, frame: Frame) -> Frame:
        if not self._delay_s:
            return frame
        frames, t_s = self._frames, frame.t_s - self._delay_s
        frames.append(replace(frame, image=None))
        while len(frames) > 2 and frames[1].t_s <= t_s:
            frames.popleft()
        return between(frames[0], frames[1], t_s, frame) if len(frames) > 1 else frame


def between(before: Frame, after: Frame, t_s: float, frame: Frame) -> Frame:
    """`frame` with the readings that a straight line through two others gives at `t_s`, where they have them."""
    gap_s = after.t_s - before.t_s
    if gap_s > _MAX_GAP_S:
        return frame
    share, readings = min(max((t_s - before.t_s) / gap_s, -1), 2), {}
    for name in _READINGS:
        first, second = getattr(before, name), getattr(after, name)
        if first is not None and second is not None:
            change = second - first if name == "height_m" else math.remainder(second - first, 360)
            readings[name] = first + change * share
    return replace(frame, **readings)

"""Frames as they come, made fit to use: unknowns as None, and attitude from the image's own instant."""

import math
from bisect import bisect_left, insort
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from geoloc_ros.errors import Refusal
from geoloc_ros.geometry.camera import Camera
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sensors.samples import IMU_DECIMALS, READING_DECIMALS

_READINGS = ("height_m", "yaw_deg", "pitch_deg", "roll_deg", "airspeed_m_s")
_MAX_HEIGHT_M = 50_000.0
_MAX_GAP_S = 1.5  # readings further apart than this say nothing of the time between them
_HELD_S = 0.2  # after the last ones
_KEPT = 128  # frames: two seconds of the fastest camera
_stamp = attrgetter("t_s")


def image_fault(frame: Frame, camera: Camera) -> Refusal | None:
    image = frame.image
    if image is None or image.dtype != np.uint8 or image.shape[2:] not in ((), (3,)):
        return Refusal.UNREADABLE_FRAME
    return None if image.shape[:2] == (camera.height, camera.width) else Refusal.WRONG_SIZE


def as_stored(frame: Frame, epoch_s: float) -> Frame:
    """Stamped from `epoch_s`, rounded as a flight folder stores it, and with None for each reading that cannot be one.

    Which features are tracked turns on the last digit. So without this, a replay would drift from its flight.
    """
    readings: dict[str, Any] = {name: _rounded(getattr(frame, name)) for name in _READINGS}
    if frame.airframe_deg:
        readings["airframe_deg"] = tuple(round(angle, READING_DECIMALS) for angle in frame.airframe_deg)
    return replace(frame, t_s=round(frame.t_s - epoch_s, IMU_DECIMALS), zoom=_rounded(frame.zoom) or 0.0, **readings)


def _rounded(reading: float | None) -> float | None:
    return round(reading, READING_DECIMALS) if reading is not None and abs(reading) < _MAX_HEIGHT_M else None


class Readings:
    """The last frames' readings, to be asked for at any instant."""

    def __init__(self) -> None:
        self._frames: list[Frame] = []

    def add(self, frame: Frame) -> None:
        if any(getattr(frame, name) is not None for name in _READINGS):
            insort(self._frames, replace(frame, image=None), key=_stamp)
            del self._frames[:-_KEPT]

    def at(self, t_s: float, frame: Frame) -> tuple[Frame, float]:
        """`frame` with the readings of `t_s`, where there are any, and the seconds to the nearest that were logged."""
        frames = self._frames
        if t_s == frame.t_s or len(frames) < 2:
            return frame, 0.0
        index = min(max(bisect_left(frames, t_s, key=_stamp), 1), len(frames) - 1)
        before, after = frames[index - 1 : index + 1]
        if not 0 < after.t_s - before.t_s <= _MAX_GAP_S or t_s > after.t_s + _HELD_S:
            return frame, 0.0
        return between(before, after, t_s, frame), min(abs(t_s - before.t_s), abs(t_s - after.t_s))


def between(before: Frame, after: Frame, t_s: float, frame: Frame) -> Frame:
    """`frame` with the readings that a straight line through two others gives at `t_s`, where they have them."""
    gap_s = after.t_s - before.t_s
    if gap_s > _MAX_GAP_S:
        return frame
    share = min(max((t_s - before.t_s) / gap_s, -1), 2)

    def along(first: float, second: float, angle: bool = True) -> float:
        return first + (math.remainder(second - first, 360) if angle else second - first) * share

    pairs = {name: (getattr(before, name), getattr(after, name)) for name in _READINGS}
    readings: dict[str, Any] = {
        name: along(*pair, angle=name.endswith("_deg")) for name, pair in pairs.items() if None not in pair
    }
    if before.airframe_deg and after.airframe_deg:
        readings["airframe_deg"] = tuple(map(along, before.airframe_deg, after.airframe_deg))
    return replace(frame, **readings)

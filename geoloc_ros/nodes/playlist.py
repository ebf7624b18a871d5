"""A recorded flight as the player publishes it, tick by tick. No ROS here."""

import dataclasses
import math
from collections.abc import Iterator

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.autopilot.sender import PERIOD_S
from geoloc_ros.errors import InputError
from geoloc_ros.flights.flight import Flight
from geoloc_ros.navigation.messages import Frame
from geoloc_ros.sensors.samples import Playback
from geoloc_ros.sensors.telemetry import SAME_INSTANT_S

_LEAD_IN_S = 0.5
_HOVERS_APART_S = 10.0  # at any flying speed, views this far apart share too little for odometry
HOVER_S = 3.0
_SENSOR_NOISE = 2.0  # grey levels; a camera never gives the same image twice, and one that does is refused as frozen


def is_hovered(flight: Flight) -> bool:
    """Whether every frame is far enough from the next to be held as a hover. Not all flights of stills are."""
    gaps_s = np.diff([record.t_s for record in flight.records])
    return bool(np.all(gaps_s >= _HOVERS_APART_S))


def playlist(flight: Flight) -> Iterator[Frame]:
    """Frames at the flight's own times. If it begins in the air, a moment on the ground comes first, for the barometer.

    A flight of stills gives no velocity, so nothing that an autopilot could use. Each is therefore held as a hover.
    """
    for record in flight.records:
        if record.height_m is None or not record.has_attitude:
            raise InputError(
                f"{record.name} lacks a height or an angle, which an autopilot would always report. "
                "Use geoloc replay for this flight."
            )
    return _frames(flight)


def with_imu(flight: Flight, frames: Iterator[Frame]) -> Iterator[tuple[Array, float, Frame | None]]:
    """Instants, each with the IMU's samples since the one before, and its frame. Made-up hovers get no samples.

    While the IMU runs between frames, each tick is an instant too, as the nodes then have work at each.
    """
    imu = Playback([] if is_hovered(flight) else [flight.imu])
    imu.until(flight.records[0].t_s - _LEAD_IN_S - SAME_INSTANT_S)
    t_s = math.inf
    for frame in frames:
        while (t_s := t_s + PERIOD_S) < frame.t_s - PERIOD_S / 2 and len(samples := imu.until(t_s)):
            yield samples, t_s, None
        yield imu.until(t_s := frame.t_s), t_s, frame


def _frames(flight: Flight) -> Iterator[Frame]:
    first = flight.records[0]
    for before_s in np.arange(0 if first.landed else _LEAD_IN_S, PERIOD_S / 2, -PERIOD_S):
        yield Frame(
            first.t_s - float(before_s), None, 0.0, first.yaw_deg, 0.0, 0.0, True, airframe_deg=first.airframe_deg
        )
    random, hovered = np.random.default_rng(0), is_hovered(flight)
    for _, frame in flight.frames():
        yield frame
        if hovered and frame.image is not None:
            for held_s in np.arange(PERIOD_S, HOVER_S - PERIOD_S / 2, PERIOD_S):
                noise = random.standard_normal(frame.image.shape[:2], np.float32) * _SENSOR_NOISE
                image = (frame.image.T + noise.T).T.round().clip(0, 255).astype(np.uint8, order="C")
                yield dataclasses.replace(frame, t_s=frame.t_s + float(held_s), image=image)

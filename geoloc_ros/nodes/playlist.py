"""A recorded flight as the player publishes it, tick by tick. No ROS here."""

import dataclasses
from collections.abc import Iterator

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.errors import InputError
from geoloc_ros.flights.flight import Flight
from geoloc_ros.navigation.messages import Frame

_TICK_S = 0.1
_LEAD_IN_S = 0.5
STILLS_APART_S = 10.0  # at any flying speed, views this far apart share too little for odometry
HOVER_S = 3.0
_SENSOR_NOISE = 2.0  # grey levels; a camera never gives the same image twice, and one that does is refused as frozen


def has_stills(flight: Flight) -> bool:
    gaps_s = np.diff([record.t_s for record in flight.records])
    return bool(np.all(gaps_s >= STILLS_APART_S))


def playlist(flight: Flight) -> Iterator[Frame]:
    """Frames at the flight's own times. If it begins in the air, a moment on the ground comes first, for the barometer.

    A flight of stills gives no velocity, so nothing that an autopilot could use. Each is therefore held as a hover.
    """
    for record in flight.records:
        if None in (record.height_m, record.yaw_deg, record.pitch_deg, record.roll_deg):
            raise InputError(
                f"{record.name} lacks a height or an angle, which an autopilot would always report. "
                "Use geoloc replay for this flight."
            )
    return _frames(flight)


def with_imu(flight: Flight, frames: Iterator[Frame]) -> Iterator[tuple[Array, Frame]]:
    """Each frame, after the IMU's samples since the frame before. Stills get none, as their hovers are made up."""
    imu = flight.imu[:0] if has_stills(flight) else flight.imu
    stamps = np.ascontiguousarray(imu[:, 0])
    done = int(np.searchsorted(stamps, flight.records[0].t_s - _LEAD_IN_S))
    for frame in frames:
        due = max(done, int(np.searchsorted(stamps, frame.t_s, "right")))
        yield imu[done:due], frame
        done = due


def _frames(flight: Flight) -> Iterator[Frame]:
    first = flight.records[0]
    for before_s in np.arange(0 if first.landed else _LEAD_IN_S, _TICK_S / 2, -_TICK_S):
        yield Frame(first.t_s - float(before_s), None, 0.0, first.yaw_deg, 0.0, 0.0, landed=True)
    random, stills = np.random.default_rng(0), has_stills(flight)
    for _, frame in flight.frames():
        yield frame
        if stills and frame.image is not None:
            for held_s in np.arange(_TICK_S, HOVER_S - _TICK_S / 2, _TICK_S):
                noise = random.standard_normal(frame.image.shape[:2], np.float32) * _SENSOR_NOISE
                image = (frame.image.T + noise.T).T.round().clip(0, 255).astype(np.uint8, order="C")
                yield dataclasses.replace(frame, t_s=frame.t_s + float(held_s), image=image)

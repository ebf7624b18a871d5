"""What a GPS receiver reports: the truth with its errors, until it is jammed or spoofed."""

import math

import numpy as np

from geoloc_ros.arrays import Array
from geoloc_ros.geometry.geodesy import LocalFrame
from geoloc_ros.sim.motion import Motion
from geoloc_ros.sim.noise import Wander
from geoloc_ros.sim.options import Faults

_RATE_HZ = 5.0
_SIGMA_M, _PERIOD_S = 1.0, 120.0  # along each axis; it changes as the satellites move
_VELOCITY_M_S = 0.08
_FADING_S = 2.0  # before a jammer silences it, its error grows
_FADED_SIGMA_M = 12.0
_PULL_S = 5.0  # that a spoofer takes to reach its speed


def gps_samples(motion: Motion, frame: LocalFrame, faults: Faults, duration_s: float, seed: int) -> Array:
    """Rows as `GPS_COLUMNS`. A spoofed receiver stays as sure of itself as a sound one."""
    rng, t_s = np.random.default_rng([seed, 6]), np.arange(0, duration_s, 1 / _RATE_HZ)
    since_s, bearing = np.maximum(t_s - faults.fault_at_s, 0), rng.uniform(0, math.tau)
    sigma_m, false_m, false_m_s = np.full(len(t_s), _SIGMA_M), np.zeros(len(t_s)), np.zeros(len(t_s))
    heard = np.ones(len(t_s), bool)
    if faults.receiver == "jammed":
        sigma_m += np.where(faults.lasting(t_s), (_FADED_SIGMA_M - _SIGMA_M) * since_s / _FADING_S, 0)
        heard = sigma_m < _FADED_SIGMA_M
    elif faults.receiver == "stepped":
        false_m = faults.spoof_m * faults.lasting(t_s)
    elif faults.receiver == "drawn":
        false_m_s = faults.spoof_m_s * np.minimum(since_s / _PULL_S, 1) * faults.lasting(t_s)
        false_m = np.cumsum(false_m_s) / _RATE_HZ * faults.lasting(t_s)
    toward = np.array([math.cos(bearing), math.sin(bearing), 0])
    places = motion.position(t_s) + Wander(rng, _PERIOD_S, 3)(t_s) * sigma_m[:, None] + np.outer(false_m, toward)
    velocities = motion.velocity(t_s) + rng.normal(0, _VELOCITY_M_S, places.shape) + np.outer(false_m_s, toward)
    lat, lon = frame.to_geodetic(places[:, 0], places[:, 1])
    return np.asarray(np.column_stack([t_s, lat, lon, sigma_m, velocities])[heard])

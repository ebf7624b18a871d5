"""Samples that come at their own rate, as the rows of an array. The columns are those of imu.csv and gps.csv."""

import numpy as np

from geoloc_ros.arrays import Array

GRAVITY = 9.80665
# rad/s, and m/s² of specific force, about forward, right and down. A row is the mean over a period centred on t_s.
IMU_COLUMNS = ("t_s", "gx", "gy", "gz", "ax", "ay", "az")
# One standard deviation in metres, and m/s toward north, east and down. A velocity that is unknown is NaN.
GPS_COLUMNS = ("t_s", "lat", "lon", "sigma_m", "vn", "ve", "vd")
UNSTATED_SIGMA_M = 5.0  # of a receiver that gives no accuracy: a consumer one under an open sky does better

Velocity = tuple[float, float, float]  # m/s toward north, east and down


def no_samples() -> Array:
    return np.zeros((0, 7))


def receiver_samples(rows: Array) -> Array:
    """Those rows of `GPS_COLUMNS` that hold a fix, in order of time, each with an accuracy."""
    rows = rows[np.isfinite(rows[:, 0]) & (np.abs(rows[:, 1:3]) <= (90, 180)).all(axis=1) & rows[:, 1:3].any(axis=1)]
    rows[~(rows[:, 3] > 0), 3] = UNSTATED_SIGMA_M
    return np.asarray(rows[np.argsort(rows[:, 0], kind="stable")])

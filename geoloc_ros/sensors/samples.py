"""Samples that come at their own rate, as the rows of an array. The columns are those of imu.csv and gps.csv."""

import numpy as np

from geoloc_ros.arrays import Array

GRAVITY = 9.80665
# rad/s, and m/s² of specific force, about forward, right and down. A row is the mean over a period centred on t_s.
IMU_COLUMNS = ("t_s", "gx", "gy", "gz", "ax", "ay", "az")
# One standard deviation in metres, and m/s toward north, east and down. A velocity that is unknown is NaN.
GPS_COLUMNS = ("t_s", "lat", "lon", "sigma_m", "vn", "ve", "vd")


def no_samples() -> Array:
    return np.zeros((0, 7))

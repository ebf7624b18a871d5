"""The coarse search for the camera's delay, on a camera that is fixed to a rocking gyro."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from geoloc_ros.estimation.delay import DelaySearch
from geoloc_ros.sensors.preintegration import ImuBuffer

MOUNT = Rotation.from_euler("Z", 90, degrees=True)
HZ, PHASES = np.array([[0.4, 0.9, 1.7], [0.5, 1.1, 1.4]]), np.array([[0, 2, 4], [1, 3, 5]])


def searched(delay_s, rocking_rad=0.01):
    """Four seconds at 10 Hz, in level flight at a tenth of the height a second."""
    rng, imu = np.random.default_rng(0), ImuBuffer()

    def angles(t_s):
        return np.append(rocking_rad * np.sin(2 * np.pi * HZ * t_s + PHASES).sum(1), 0)

    def image(t_s):
        ray = (Rotation.from_rotvec(angles(t_s)) * MOUNT).apply((0, 0, 1), inverse=True)
        return ray[:2] / ray[2] + (0.1 * t_s, 0) + rng.normal(0, 3e-4, 2)

    search = DelaySearch(imu, MOUNT.as_matrix(), 0.0)
    for stamp_s in np.arange(0, 5, 0.1):
        times_s = stamp_s + np.arange(-9, 1) / 100
        rates = [(angles(t_s + 0.005) - angles(t_s - 0.005)) * 100 + rng.normal(0.01, 0.01, 3) for t_s in times_s]
        imu.add(np.column_stack([times_s, rates, np.zeros((10, 3))]))
        search.hear(image(stamp_s - delay_s) - image(stamp_s - 0.1 - delay_s), stamp_s - 0.1, stamp_s)
    return search


@pytest.mark.parametrize(("delay_s", "believed_s"), [(0.25, 0), (0.48, -0.15), (0.03, 0.4), (-0.12, 0.1)])
def test_a_delay_far_from_the_believed_one_is_found(delay_s, believed_s):
    assert searched(delay_s).better_than(believed_s) == pytest.approx(delay_s, abs=0.02)


def test_a_delay_that_is_nearly_right_is_left_to_the_filter():
    assert searched(0.25).better_than(0.22) is None


def test_an_aircraft_that_does_not_rock_shows_no_delay():
    assert searched(0.4, rocking_rad=0).better_than(0) is None

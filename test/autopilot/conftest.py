import sys
from pathlib import Path

import pytest

from geoloc_ros.autopilot.sender import Solution

sys.path.append(str(Path(__file__).parent))  # for wire.py

METRES_PER_DEGREE = 110_574  # of latitude, at the equator


@pytest.fixture
def solution():
    """Makes one near 0°, 0°, given metres north."""

    def make(t_s, north_m=0.0, **changes):
        place = {"lat": north_m / METRES_PER_DEGREE, "lon": 0.0, "altitude_m": 100.0, "velocity_ned": (0.0, 0.0, 0.0)}
        return Solution(t_s, **place | {"sigma_m": 3.0, "sigma_height_m": 2.0, "sigma_velocity": 0.3} | changes)

    return make

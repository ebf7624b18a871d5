"""Ten minutes with the autopilot's estimator in the loop. The built-in world serves, so it needs no outside data."""

import pytest

from benchmarks.closed_loop.estimator import Tuning
from benchmarks.closed_loop.loop import fly
from benchmarks.closed_loop.plain import PlainFilter
from benchmarks.closed_loop.verdict import faults, thirds


@pytest.mark.parametrize("height_m", [100, 500, 2000])
def test_the_loop_through_the_autopilot_s_attitude_and_biases_is_steady(height_m):
    flight = fly(PlainFilter(Tuning.of_px4()), height_m, minutes=10, seed=0, built_in=True)
    assert faults(flight) == [], thirds(flight)

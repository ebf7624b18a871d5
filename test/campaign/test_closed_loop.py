"""The stand-in for the autopilot's estimator, and the loop as an instrument."""

import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.campaign.flying import SAMPLE
from benchmarks.campaign.sites import FRAME
from benchmarks.closed_loop.estimator import FIELD_GAUSS, Fix, Readings, Tuning
from benchmarks.closed_loop.loop import Looped, fly
from benchmarks.closed_loop.plain import PlainFilter
from benchmarks.closed_loop.verdict import faults
from geoloc_ros.autopilot.settings import BridgeSettings
from geoloc_ros.sensors.samples import GRAVITY

TUNING = Tuning(0.2, 1, 10, 2, 50)
BIASES = np.array([0.004, -0.003, 0.002, 0.1, -0.15, 0.08])


def weaving(t_s):
    """Position, velocity, acceleration, heading and its rate, going north at 20 m/s with the nose swinging."""
    sine, cosine = math.sin(0.2 * t_s), math.cos(0.2 * t_s)
    track = np.array([(20 * t_s, 60 * (1 - cosine), -100), (20, 12 * sine, 0), (0, 2.4 * cosine, 0)])
    return *track, 1.5 * math.sin(0.1 * t_s), 0.15 * math.cos(0.1 * t_s)


def states(seconds, east_m=lambda t_s: 0, sigma_m=1.0):
    """The filter's state after each tenth of a second. Its fixes are 0.2 s late, and `east_m` wrong."""
    estimator, found = PlainFilter(TUNING), []
    for t_s in np.arange(1, 10 * seconds + 1) / 10:
        rows = []
        for stamp_s in t_s - np.array([0.09, 0.07, 0.05, 0.03, 0.01]):
            _, _, acceleration, heading, rate = weaving(stamp_s)
            force = Rotation.from_euler("Z", -heading).apply(acceleration - (0, 0, GRAVITY))
            rows.append([stamp_s, *(np.r_[0, 0, rate, force] + BIASES)])
        field = Rotation.from_euler("Z", -weaving(t_s)[3]).apply(FIELD_GAUSS)
        estimator.hear_readings(Readings(t_s, np.array(rows), field, 100))
        (north, east, _), velocity = weaving(t_s - 0.2)[:2]
        estimator.hear_fix(Fix(t_s, *FRAME.to_geodetic(north, east + east_m(t_s)), sigma_m, velocity))
        found.append(estimator.state())
    return found


def error_m(state):
    return math.dist(FRAME.to_local(*state.place), weaving(state.t_s)[0][:2])


def test_the_filter_finds_its_place_tilt_and_biases_from_late_fixes_and_a_start_in_a_turn():
    last = states(180)[-1]
    assert error_m(last) < 0.2
    assert math.degrees(math.acos(last.ned_from_body[2, 2])) < 0.2
    assert last.biases[:3] == pytest.approx(BIASES[:3], abs=3e-4)
    assert last.biases[3:] == pytest.approx(BIASES[3:], abs=0.04)
    assert last.resets == 0


def test_a_brief_jump_is_rejected_and_one_that_lasts_seven_seconds_wins():
    brief = states(55, lambda t_s: 80 * (40 < t_s < 45))
    assert max(map(error_m, brief[390:])) < 3
    assert brief[-1].resets == 0
    lasting = states(55, lambda t_s: 80 * (t_s > 40))
    assert next(state.t_s for state in lasting if state.resets) == pytest.approx(47, abs=0.3)
    assert lasting[-1].resets == 1
    assert error_m(lasting[-1]) == pytest.approx(80, abs=2)


def test_a_fix_that_states_too_large_an_error_is_discarded():
    assert math.isnan(states(2, sigma_m=51)[-1].place[0])


def test_the_tuning_is_read_from_the_parameter_file():
    tuning = Tuning.of_px4()
    assert tuning.delay_s == BridgeSettings().delay_s
    assert 0 < tuning.least_position_m < tuning.most_position_m <= tuning.worst_sigma_m


def looped(error_m=(2, 2), tilt_deg=0.4, sent_s=600, resets=0):
    samples = np.zeros(6000, SAMPLE)
    samples["t_s"], samples["error_m"] = np.arange(6000) / 10, np.linspace(*error_m, 6000)
    return Looped(500, "world", 600, samples[: 10 * sent_s], samples, np.full(6000, tilt_deg), resets)


@pytest.mark.parametrize(
    ("flight", "expected"),
    [
        ({}, []),
        ({"error_m": (0.2, 2)}, []),
        ({"error_m": (1, 9)}, ["growing"]),
        ({"error_m": (30, 30)}, ["our error", "the estimator's error"]),
        ({"error_m": (2, math.nan)}, ["the estimator's error"]),
        ({"tilt_deg": 4}, ["tilt"]),
        ({"sent_s": 0}, ["too little sent"]),
        ({"resets": 1}, ["reset"]),
    ],
)
def test_each_way_to_be_unsteady_is_named(flight, expected):
    assert faults(looped(**flight)) == expected


def test_a_borrowed_tilt_is_steady_low_down_and_runs_away_high_up():
    low, high = (fly(PlainFilter(Tuning.of_px4()), height_m, 1, 0, True, imu=False) for height_m in (100, 400))
    assert faults(low) == []
    assert "tilt" in faults(high)

"""`make sim` is only worth its verdict if each bad flight fails it."""

import importlib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from geoloc_ros.sim.demo import tour

ROUTE = tour()


@pytest.fixture
def flown(monkeypatch):
    """A perfect flight, one waypoint a tenth of a second, and a function that lists what it fails."""
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "gazebo")
    judge, pilot = map(importlib.import_module, ("judge", "pilot"))
    places = np.vstack([np.linspace((0, 0, 0), (0, 0, -100), 50), ROUTE * (1, 1, -1), np.zeros((1, 3))])
    times = np.arange(len(places)) / 10
    frames = [pilot.Gps(t, t, True, at[:2].copy(), 400 - at[2], 0 * at, 3) for t, at in zip(times, places, strict=True)]
    log = judge.Log(times, places, ["climb"] * 50 + ["route"] * len(ROUTE) + ["done"], frames)
    return log, lambda: " ".join(line for passed, line in judge.judge(log, ROUTE) if not passed)


def test_the_tour_is_a_round_trip_of_a_kilometre():
    assert np.linalg.norm(np.diff(ROUTE, axis=0), axis=1).sum() > 1000
    assert ROUTE[[0, -1]] == pytest.approx(np.array([(0, 0, 100)] * 2))


def test_a_perfect_flight_passes_and_an_unfinished_one_does_not(flown):
    log, failures = flown
    assert failures() == ""
    log.phases[-1] = "descent"
    assert "stopped in its descent" in failures()


@pytest.mark.parametrize(("index", "offset", "words"), [(20, (4, -5, 0), "route"), (-1, (3.5, 0, 0), "from the pad")])
def test_straying_and_missing_the_pad_fail(flown, index, offset, words):
    log, failures = flown
    log.true_ned[index] += offset
    assert words in failures()


def test_a_mission_at_500_m_may_stray_five_times_as_far(flown):
    log, _ = flown
    judge = importlib.import_module("judge").judge
    log.true_ned[20, 1] -= 15
    log.frames[20].place[1] -= 15
    assert [all(passed for passed, _ in judge(log, tour(height_m))) for height_m in (100, 500)] == [False, True]


def test_one_false_fix_fails_unless_its_stated_error_covers_it(flown):
    log, failures = flown
    log.frames[200].place[0] += 16
    assert "1 false fixes" in failures()
    log.frames[200] = replace(log.frames[200], eph_m=16)
    assert failures() == ""


@pytest.mark.parametrize("fault", [None, "talks on", "pad", "zero", "never back"])
def test_a_kill_passes_only_with_silence_and_a_clean_return(flown, fault):
    log, failures = flown
    log.kills["localizer"] = (15, 19)
    before, after = log.frames[: 175 if fault == "talks on" else 155], log.frames[200:]
    if fault == "pad":
        after[0] = replace(after[0], place=np.zeros(2), eph_m=500)
    if fault == "zero":
        after = [replace(gps, altitude_m=gps.altitude_m - 100) for gps in after]
    log.frames = before + after * (fault != "never back")
    assert ("localizer" in failures()) == bool(fault)


def test_a_drift_that_the_frames_do_not_show_fails(flown):
    log, failures = flown
    log.drift_s = [0, 2]
    log.true_ned[:21, 0] = np.linspace(0, 8, 21)
    assert "showed 0.0 m" in failures()
    for gps, place in zip(log.frames[:21], log.true_ned, strict=False):
        gps.place[0] = place[0]
    assert failures() == ""


@pytest.mark.parametrize(("wrong_frames", "passes"), [(30, True), (90, False), (500, False)])
def test_a_wrong_start_must_be_caught_in_the_climb(flown, wrong_frames, passes):
    log, failures = flown
    log.wrong_start = True
    for gps in log.frames[:wrong_frames]:
        gps.place[0] += 30
    assert (failures() == "") == passes

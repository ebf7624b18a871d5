"""Each row of the inertial benchmark flies what it names, and a bad flight fails it."""

import numpy as np
import pytest

from benchmarks import inertial
from benchmarks.campaign.flying import SAMPLE, Flown
from benchmarks.campaign.staging import stage


def staged(row, folder):
    return stage(inertial.draw_plan(inertial.seed_of(row)), True, folder)


@pytest.mark.parametrize("row", inertial.ROWS)
def test_each_row_outlasts_its_stretch_and_turns_in_time(row, tmp_path):
    simulation, judged = staged(row, tmp_path).simulation, inertial.ROWS[row]
    assert simulation.times_s[-1] > judged.to_s
    angles_deg = np.degrees(simulation.motion.angles(np.arange(0, judged.to_s, 0.1)))
    if row.startswith("wing"):
        assert (np.abs(angles_deg[:, 2]) > 33).sum() > 50
    elif judged.from_s > 40:
        assert np.ptp(angles_deg[: round(judged.from_s * 10), 0]) > 70


def test_only_water_is_in_view_throughout_the_stretch_over_waves(tmp_path):
    simulation = staged("waves", tmp_path).simulation
    simulation.times_s = np.array([45.0, 55, 65])
    assert min(np.mean(frame.image[..., 2] > frame.image[..., 0]) for frame, _ in simulation) > 0.97


def test_the_map_ends_before_the_unmapped_kilometre_begins(tmp_path):
    flight = staged("unmapped", tmp_path)
    grid, places = flight.mapped.grid, flight.simulation.motion.position(np.array([0, 35, 45, 125]))[:, :2]
    x, y = np.rint(grid.to_pixels(places[:3])).astype(int).T
    assert flight.mapped.read(grid)[1][y, x].tolist() == [True, True, False]
    assert np.linalg.norm(places[3] - places[2]) == pytest.approx(1000, abs=5)


def flown(row, error_m, lost_s=(0, 0)):
    """At 12.5 m/s, with one error throughout."""
    t_s = np.arange(1300) / 10
    t_s = t_s[(t_s < lost_s[0]) | (t_s >= lost_s[1])]
    sent = np.zeros(len(t_s), SAMPLE)
    sent["t_s"], sent["flown_m"], sent["error_m"], sent["sigma_m"] = t_s, 12.5 * t_s, error_m, 4
    return Flown(0, row, False, sent=sent)


def passes(flights):
    return inertial.line(flights)[3] == "met"


@pytest.mark.parametrize(
    ("row", "error_m", "lost_s", "met"),
    [
        ("fog", 14, (0, 44), True),
        ("fog", 16, (0, 0), False),
        ("fog", 1, (64.9, 65), False),
        ("wing-900", 8, (0, 10.5), True),
        ("wing-900", 8, (30, 31), False),
        ("unmapped", 9.9, (0, 0), True),
        ("unmapped", 10.1, (0, 0), False),
        ("unmapped-hills", 21, (0, 0), False),
        ("uncalibrated", 1, (60, 70), False),
        ("vibration", 1, (0, 130), False),
    ],
)
def test_a_row_is_judged_on_its_stretch_where_silence_is_no_escape(row, error_m, lost_s, met):
    assert passes([flown(row, error_m, lost_s)]) == met


def test_one_blind_flight_in_twenty_may_stray():
    def flights(strays):
        return [flown("fog", 18)] * strays + [flown("fog", 5)] * (20 - strays)

    assert (passes(flights(1)), passes(flights(2))) == (True, False)

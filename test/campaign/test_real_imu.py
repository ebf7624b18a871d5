"""The smoother that makes a real log's truth, and the flights that are built on it."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from benchmarks.real_imu.flying import CASES, fly, stage
from benchmarks.real_imu.logs import LOGS, Logged
from benchmarks.real_imu.smoother import AT, smooth
from geoloc_ros.sim.imu import imu_samples
from geoloc_ros.sim.options import Errors
from geoloc_ros.sim.wing import Wing


def test_the_smoother_recovers_a_known_flight_and_the_receiver_s_delay_across_lost_samples():
    motion = Wing(np.array([(0, 0, 80), (400, 0, 100), (400, 400, 60), (0, 300, 80), (200, -200, 90), (0, 0, 80)]))
    imu = np.vstack(list(imu_samples(motion, motion.attitude, Errors(imu_dropouts=0), 50, motion.duration_s, 0)))
    t_s = np.arange(0, motion.duration_s, 0.2)
    late = motion.velocity(t_s - 0.25), motion.position(t_s - 0.25), motion.position(t_s)[:, 2] + 7
    measured = np.column_stack([t_s, *late])
    measured[:, 1:] += np.random.default_rng(0).normal(0, 0.2, (len(t_s), 7))
    wrong = Rotation.from_rotvec((0.05, -0.03, 0.3)) * motion.attitude(0.0)
    found = smooth(np.delete(imu, np.s_[2000:2020], axis=0), measured, wrong, resting_s=0)

    errors_deg = np.degrees((Rotation.from_quat(found.quaternions) * motion.attitude(found.t_s).inv()).as_rotvec())
    assert np.percentile(np.hypot(*errors_deg.T[:2]), 95) < 0.5
    assert np.percentile(np.abs(errors_deg[:, 2]), 95) < 2  # straight flight does not show the heading
    assert np.hypot(*(found.position_ned - motion.position(found.t_s)).T[:2]).max() < 1.5
    assert found.states[0, AT["delays"]][:2] == pytest.approx(0.25, abs=0.04)


@pytest.mark.parametrize("name", LOGS)
def test_a_log_s_truth_turns_with_its_gyroscope_and_stays_with_its_receiver(name, data):
    log, motion = LOGS[name], Logged(LOGS[name])
    imu = log.table("imu")
    imu = imu[imu[:, 0] < motion.duration_s]
    between_s = (imu[1:, 0] + imu[:-1, 0]) / 2
    turns = (motion.attitude(between_s[:-1]).inv() * motion.attitude(between_s[1:])).as_rotvec()
    assert np.percentile(np.abs(turns / np.diff(between_s)[:, None] - imu[1:-1, 1:4]), 99) < 0.02
    gps = log.table("gps")[5:-15]
    assert np.median(np.hypot(*(motion.velocity(gps[:, 0] - 0.23) - gps[:, 4:]).T[:2])) < 0.4


def test_the_localiser_gets_the_log_s_own_numbers_and_no_receiver(data):
    staged = stage(CASES["wing"], 5, 0)
    frame, _ = next(iter(staged.simulation))
    imu, attitude, air = (
        np.loadtxt(data / "logs" / "wing" / f"{name}.csv", delimiter=",", skiprows=1)
        for name in ("imu", "attitude", "air")
    )
    assert np.array_equal(next(staged.simulation.imu())[:5000], (imu[imu[:, 0] >= 180] - (180, *[0] * 6))[:5000])
    assert [frame.yaw_deg, frame.pitch_deg, frame.roll_deg] == attitude[attitude[:, 0] >= 180][0, 1:].tolist()
    assert frame.height_m == pytest.approx(np.interp(frame.t_s + 180, *air.T[:2]), abs=0.3)
    assert frame.landed
    assert not staged.plan.gps


def test_a_lifted_quad_is_placed_near_its_smoothed_path(data):
    flown, heights_m = fly(CASES["quad-a-lifted"], 15, 0)
    assert len(flown.sent) > 75
    assert np.median(flown.sent["error_m"]) < 5
    assert 60 < np.median(heights_m) < 65


def test_without_the_outside_data_it_names_what_it_skipped(monkeypatch):
    monkeypatch.delenv("GEOLOC_DATA", raising=False)
    command = [sys.executable, "-m", "benchmarks.real_imu"]
    printed = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True, check=True).stdout
    assert printed.startswith("Skipped: wing, ")

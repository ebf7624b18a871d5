import numpy as np
import pytest

from geoloc_ros.geometry.attitude import rotation
from geoloc_ros.sensors.imu.monitor import ImuMonitor
from geoloc_ros.sensors.preintegration import ImuBuffer


def verdicts(samples, attitudes):
    """At 10 Hz, for rows of time, yaw, pitch and roll."""
    imu, monitor, found = ImuBuffer(), ImuMonitor(), []
    for before, (t_s, *angles) in zip(attitudes[:-1, 0], attitudes[1:], strict=True):
        imu.add(samples[(before < samples[:, 0]) & (samples[:, 0] <= t_s)])
        if increments := imu.between(before, t_s):
            found.append(monitor.faulty(increments, rotation(*angles)))
        else:
            monitor.pause()
    return np.array(found)


@pytest.fixture
def rocking():
    """It rolls by 15 degrees each way, every 3 s."""
    t_s = np.arange(0, 12, 0.01)
    samples = np.column_stack([t_s, np.random.default_rng(0).normal(0, 0.01, (len(t_s), 6))])
    samples[:, 1] += np.radians(15) * np.cos(2 * t_s) * 2
    return samples, np.column_stack([t_s, 0 * t_s, 0 * t_s + 4, 15 * np.sin(2 * t_s)])[::10]


def test_an_imu_that_follows_the_attitude_is_sound(rocking):
    assert not verdicts(*rocking).any()


@pytest.mark.parametrize("fault", [lambda rows: rows[0], lambda rows: -rows], ids=["stuck", "reversed"])
def test_a_fault_is_found_within_a_second_and_forgiven_after_it_ends(rocking, fault):
    samples, attitudes = rocking
    samples[200:400, 1:] = fault(samples[200:400, 1:])
    found = verdicts(samples, attitudes)
    assert not found[:18].any() and found[30:80].all() and not found[-10:].any()


@pytest.mark.parametrize("name", ["wing", "quad-a", "quad-b"])
def test_real_imus_raise_no_alarm(data, name):
    samples, attitudes = (
        np.loadtxt(data / "logs" / name / f"{each}.csv", delimiter=",", skiprows=1) for each in ("imu", "attitude")
    )
    assert not verdicts(samples, attitudes[::5]).any()

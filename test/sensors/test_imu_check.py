"""Flights are drawn as paths, and their IMU is found by differences, so nothing is shared with the check."""

import contextlib
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from geoloc_ros.sensors.imu.check import check_imu
from geoloc_ros.sensors.imu.fault import ImuFault

HZ, G = 100, 9.81


def sway(random, shape, over):
    """Smooth noise of unit size."""
    return gaussian_filter1d(random.normal(size=shape), over, axis=0, mode="wrap") * np.sqrt(3.55 * over)


@cache
def flown(kind, seconds=120, seed=0):
    """An IMU with a consumer's bias and noise, and the true (t_s, yaw, pitch, roll) at its rate."""
    random, t_s = np.random.default_rng(seed), np.arange(0, seconds, 1 / HZ)
    zero, drag = np.zeros(len(t_s)), 0.15
    if kind == "circling":  # a wing at 35° of bank
        yaw, drag = t_s * G * np.tan(np.radians(35)) / 18, 0
        velocity = 18 * np.column_stack([np.cos(yaw), np.sin(yaw), zero])
    elif kind == "orbit":  # a multicopter that looks in and ahead
        yaw, velocity = 0.12 * t_s + 0.9, 15 * np.column_stack([np.cos(0.12 * t_s), np.sin(0.12 * t_s), zero])
    elif kind == "survey":
        yaw = 1.5 * sway(random, len(t_s), 4 * HZ)
        velocity = (6, 6, 0.5) * sway(random, (len(t_s), 3), 6 * HZ) + 0.3 * sway(random, (len(t_s), 3), 0.5 * HZ)
    else:
        yaw, velocity = zero + 1, np.column_stack([zero + {"hover": 0, "straight": 12}[kind], zero, zero])
    force = np.gradient(velocity, t_s, axis=0) - (0, 0, G)
    heading = Rotation.from_rotvec(np.outer(yaw, (0, 0, 1)))
    ahead, right, down = heading.inv().apply(-force - drag * velocity).T
    angles = np.column_stack([yaw, np.arctan2(ahead, down), np.arctan2(-right, np.hypot(ahead, down))])
    body = Rotation.from_euler("ZYX", angles)
    sensed = np.column_stack([(body[:-2].inv() * body[2:]).as_rotvec() * HZ / 2, body.inv().apply(force)[1:-1]])
    sensed += (random.normal(size=sensed.shape) + random.normal(size=6)) * np.repeat([0.005, 0.1], 3)
    return np.column_stack([t_s[1:-1], sensed]), np.column_stack([t_s, np.degrees(angles)])[1:-1]


def real_log(data, name):
    return (np.loadtxt(data / "logs" / name / file, delimiter=",", skiprows=1) for file in ("imu.csv", "attitude.csv"))


def logged(attitudes, hz=10, wander_deg=1.0, seed=0):
    frames, random = attitudes[:: round(HZ / hz)].copy(), np.random.default_rng(seed + 1000)
    frames[:, 1:] += wander_deg * sway(random, (len(frames), 3), 3 * hz) + random.normal(0, 0.2, (len(frames), 3))
    frames[:, 1] %= 360
    return frames


def verdict(imu, frames):
    try:
        return "; ".join(check_imu(imu, frames[:, 0], frames).remarks)
    except ImuFault as fault:
        return f"{fault.cause}. {fault.remedy}"


def scaled(**factors):
    return lambda imu: imu * [factors.get(name, 1) for name in ("t", "gx", "gy", "gz", "ax", "ay", "az")]


def shifted(seconds):
    return lambda imu: imu + np.eye(7)[0] * seconds


FAULTS = {
    "in degrees a second": scaled(gx=57.3, gy=57.3, gz=57.3),
    "in g.": scaled(ax=1 / G, ay=1 / G, az=1 / G),
    "in mg.": scaled(ax=102, ay=102, az=102),
    "in ft/s².": scaled(ax=3.28, ay=3.28, az=3.28),
    "a sensor's counts": scaled(ax=418, ay=418, az=418),
    "forward-left-up": scaled(gy=-1, gz=-1, ay=-1, az=-1),
    **{f"{name} is reversed": scaled(**{name: -1}) for name in ("gx", "gy", "gz", "ax", "az")},
    "gx and gy are swapped": lambda imu: imu[:, [0, 2, 1, 3, 5, 4, 6]],
    "gx and gz are swapped": lambda imu: imu[:, [0, 3, 2, 1, 6, 5, 4]],
    "probably removed": lambda imu: imu + np.eye(7)[6] * G,
    "in milliseconds": scaled(t=1e3),
    "in microseconds": scaled(t=1e6),
    "in nanoseconds": scaled(t=1e9),
    "probably on another clock": shifted(1.7e9),
    "later than the recorded angles, so it is on another clock. Add -18.0": shifted(18.02),
    "earlier than the recorded angles, so it is on another clock. Add 0.5": shifted(-0.55),
    "out of order": lambda imu: np.vstack([imu[500:], imu[:500]]),
    "probably rounded": lambda imu: np.column_stack([imu[:, 0].round(1), imu[:, 1:]]),
    "covers only": lambda imu: imu[: len(imu) // 2],
    "Hz from": lambda imu: imu[::4],
    "gx, gy and gz at 0": scaled(gx=0, gy=0, gz=0),
}


@pytest.mark.parametrize("hz", [1, 25])
@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_is_named(cause, hz):
    imu, attitudes = flown("survey")
    assert cause in verdict(FAULTS[cause](imu), logged(attitudes, hz))


@pytest.mark.parametrize("name", ["wing", "quad-a", "quad-b"])
def test_a_real_log_passes_and_each_fault_made_in_it_is_named(data, name):
    imu, attitudes = real_log(data, name)
    headless, slow = attitudes * (1, np.nan, 1, 1), attitudes[np.unique(attitudes[:, 0] // 1, return_index=True)[1]]
    assert [verdict(imu, frames) for frames in (attitudes, headless, slow)] == [""] * 3
    assert {verdict(imu, part) for part in np.array_split(attitudes, 30)} == {""}  # the wing pulls 3 g in some
    assert [cause for cause, spoil in FAULTS.items() if cause not in verdict(spoil(imu), attitudes)] == []


@pytest.mark.parametrize("cause", ["in degrees a second", "in g.", "forward-left-up", "in milliseconds"])
@pytest.mark.parametrize("kind", ["survey", "circling"])
def test_units_and_an_upturned_imu_are_named_with_no_angles_and_in_a_few_seconds(kind, cause):
    imu, attitudes = flown(kind)
    assert cause in verdict(FAULTS[cause](imu), logged(attitudes) * (1, np.nan, np.nan, np.nan))
    assert cause in verdict(FAULTS[cause](imu[:400]), logged(attitudes[:400]))


@pytest.mark.parametrize(
    ("cause", "spoil"),
    [("ay is reversed", scaled(ay=-1)), ("ax and ay are swapped", lambda imu: imu[:, [0, 1, 2, 3, 5, 4, 6]])],
)
def test_a_multicopter_s_drag_shows_its_level_axes(cause, spoil):
    imu, attitudes = flown("survey")
    assert cause in verdict(spoil(imu), logged(attitudes))


def test_gravity_that_was_removed_in_a_steep_turn_is_named():
    imu, attitudes = flown("circling")
    down = Rotation.from_euler("ZYX", attitudes[:, 1:], degrees=True).inv().apply((0, 0, G))
    assert "probably removed" in verdict(np.column_stack([imu[:, :4], (imu[:, 4:] + down) * 1.3]), logged(attitudes))


def test_gaps_and_a_slow_stretch_are_placed():
    imu, attitudes = flown("survey")
    frames, t_s = logged(attitudes), imu[:, 0]
    assert verdict(imu[(t_s <= 30) | (t_s >= 33)], frames) == "has a gap from 30.0 to 33.0 s"
    thinned = imu[(t_s <= 40) | (t_s >= 80) | (np.arange(len(imu)) % 10 == 9)]
    assert verdict(thinned, frames).startswith("comes at 10 Hz from 40.1 to 80.0 s")


def test_a_camera_s_delay_is_a_remark_and_another_flight_s_imu_is_a_doubt():
    imu, attitudes = flown("survey")
    frames = logged(attitudes)
    assert "earlier" in check_imu(shifted(-0.2)(imu), frames[:, 0], frames).remarks[0]
    with pytest.raises(ImuFault, match="another flight") as raised:
        check_imu(flown("survey", seed=1)[0], frames[:, 0], frames)
    assert not raised.value.certain


def shaken(imu, frames, random):
    return imu + random.normal(size=imu.shape) * (0, 1, 1, 1, 15, 15, 15), frames


def powered_off(imu, frames, random):
    half_s = imu[-1, 0] / 2
    return [np.column_stack([each[:, 0] + 300 * (each[:, 0] > half_s), each[:, 1:]]) for each in (imu, frames)]


HARMLESS = {
    "as it is": lambda imu, frames, random: (imu, frames),
    "vibration": shaken,
    "lost samples": lambda imu, frames, random: (imu[::2][random.random(len(imu[::2])) > 0.05], frames),
    "repeated rows": lambda imu, frames, random: (np.repeat(imu, 2, axis=0), frames),
    "a power-off": powered_off,
    "a reversed compass": lambda imu, frames, random: (imu, frames + np.eye(4)[1] * 180),
    "no heading": lambda imu, frames, random: (imu, frames * (1, np.nan, 1, 1)),
}


@pytest.mark.parametrize("change", HARMLESS)
@pytest.mark.parametrize("kind", ["survey", "hover", "straight", "circling", "orbit"])
def test_good_data_raises_no_alarm(kind, change):
    for seed, (seconds, hz) in enumerate([(3, 25), (8, 1), (120, 5)]):
        imu, attitudes = flown(kind, seconds, seed)
        frames = logged(attitudes, hz, wander_deg=3, seed=seed)
        assert verdict(*HARMLESS[change](imu, frames, np.random.default_rng(seed))) == ""


GIMBALS = {
    "level": lambda frames: frames * (1, 1, 0, 0),
    "tilted": lambda frames: frames * (1, 1, 0, 0) + (0, 0, 30, 0),
    "nodding": lambda frames: frames * (1, 1, 0, 0) + np.outer(25 * np.sin(frames[:, 0]), (0, 0, 1, 0)),
}


@pytest.mark.parametrize(
    ("kind", "gimbal"), [*(("survey", name) for name in GIMBALS), ("hover", "tilted"), ("hover", "nodding")]
)
def test_an_airframe_s_imu_does_not_pass_for_that_of_its_gimbal(kind, gimbal):
    imu, attitudes = flown(kind)
    assert "if the angles are a gimbal's" in verdict(imu, GIMBALS[gimbal](logged(attitudes)))


@pytest.mark.parametrize("name", ["wing", "quad-a", "quad-b"])
def test_a_real_log_does_not_pass_for_that_of_a_gimbal(data, name):
    imu, attitudes = real_log(data, name)
    for gimbal in GIMBALS.values():
        with pytest.raises(ImuFault):
            check_imu(imu, attitudes[:, 0], gimbal(attitudes))


def test_with_no_pitch_and_roll_the_imu_cannot_be_tied_to_the_camera():
    imu, attitudes = flown("survey")
    with pytest.raises(ImuFault, match="cannot be tied") as raised:
        check_imu(imu, attitudes[:, 0], attitudes * (1, 1, np.nan, np.nan))
    assert not raised.value.certain


def test_a_damaged_number_is_a_lost_sample():
    imu, attitudes = flown("survey")
    (damaged := imu.copy())[[100, 200], [1, 6]] = 1e30, np.nan
    checked = check_imu(damaged, attitudes[:, 0], attitudes)
    assert (np.array_equal(checked.imu, np.delete(imu, [100, 200], axis=0)), checked.remarks) == (True, [])


@pytest.mark.filterwarnings("error")
@given(
    arrays(float, st.tuples(st.integers(0, 9), st.just(7)), elements=st.floats(width=32) | st.floats(-2, 2)),
    arrays(float, st.tuples(st.integers(1, 9), st.just(4)), elements=st.floats(-3, 3) | st.floats(-1e12, 1e12)),
    st.integers(0, 400),
)
def test_any_numbers_give_ordered_samples_or_a_fault(rows, frames, kept):
    imu = np.vstack([flown("hover")[0][:kept], rows[np.argsort(rows[:, 0])]])
    with contextlib.suppress(ImuFault):
        checked = check_imu(imu, frames[:, 0], frames).imu
        assert np.isfinite(checked).all()
        assert (np.diff(checked[:, 0]) > 0).all()

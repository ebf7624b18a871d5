import math

import numpy as np
import pytest

from geoloc_ros.autopilot.sender import NoFix, Sender, Solution


def north_m(output):
    return output.lat * 110_574


def fly(estimate, seconds, landed=False):
    """What is sent at each tick, given `estimate(t)` for a frame taken 50 ms before it."""
    sender, outputs = Sender(0.2), []
    for tick in range(round(seconds * 10)):
        if found := estimate(tick / 10 - 0.05):
            sender.update(found, tick / 10)
        outputs.append(sender.tick(tick / 10, landed))
    return outputs


@pytest.fixture
def cruise(solution):
    return lambda t: solution(t, 15 * t, velocity_ned=(15, 0, -1), altitude_m=100 + t)


def test_each_message_describes_the_instant_one_delay_ago(cruise):
    last = fly(cruise, 3.1)[-1]
    assert (last.t_s, north_m(last), last.altitude_m) == pytest.approx((2.8, 42, 102.8), abs=0.01)


def test_nothing_is_sent_before_the_first_position():
    sender = Sender(0.2)
    sender.lose()
    assert [sender.tick(t, False) for t in range(10)] == [None] * 10


def test_every_tick_is_valid_while_matching_stalls_for_300_ms(cruise):
    outputs = fly(lambda t: None if 1 < t < 1.3 else cruise(t), 3)
    assert [north_m(output) for output in outputs] == pytest.approx([1.5 * tick - 3 for tick in range(30)], abs=0.01)


def test_a_dead_localizer_gives_a_growing_error_then_silence_then_no_fix(cruise):
    outputs = fly(lambda t: cruise(t) if t < 1 else None, 10)[10:]
    kinds = "".join({Solution: "v", NoFix: "n"}.get(type(output), "-") for output in outputs)
    assert kinds.rstrip("n") in ("v" * 8 + "-" * 8, "v" * 8 + "-" * 9)
    assert np.all(np.diff([output.sigma_m for output in outputs[2:8]]) > 0)
    assert np.diff([north_m(output) for output in outputs[:8]]) == pytest.approx(1.5, abs=0.01)


def test_lost_is_reported_at_the_next_tick(cruise):
    sender = Sender(0.2)
    sender.update(cruise(1), 1)
    assert isinstance(sender.tick(1.1, False), Solution)
    sender.lose()
    assert isinstance(sender.tick(1.2, False), NoFix)


def test_an_old_estimate_is_not_current_again_after_the_clock_is_reset(cruise):
    sender = Sender(0.2)
    sender.update(cruise(5), 5)
    sender.tick(5.1, False)
    assert all(isinstance(sender.tick(tick / 10, False), NoFix) for tick in range(70))


@pytest.mark.parametrize("stamp", [2.0, 9.0, 11.0, 1e9])
def test_an_estimate_on_another_clock_is_never_sent(stamp, cruise):
    sender = Sender(0.2)
    assert not sender.update(cruise(stamp), 10)
    assert not any(sender.tick(10 + tick / 10, False) for tick in range(30))


@pytest.mark.parametrize(
    "fault",
    [{"lat": math.nan}, {"lon": 200}, {"velocity_ned": (0, math.inf, 0)}, {"sigma_m": 0}, {"altitude_m": math.nan}],
)
def test_unsound_numbers_are_never_sent(fault, solution):
    assert not any(fly(lambda t: solution(t, **fault), 1))


def test_a_correction_is_slewed_in_with_an_error_that_covers_what_is_left(solution):
    outputs = fly(lambda t: solution(t, 30 if t < 2 else 0), 25)[23:]
    left = np.array([north_m(output) for output in outputs])
    assert left[0] > 29
    assert np.abs(np.diff(left)).max() < 0.16
    assert all(output.sigma_m >= north_m(output) for output in outputs)
    assert (left[-1], outputs[-1].sigma_m) == pytest.approx((0, 3), abs=0.01)


def test_slewing_never_takes_the_stated_error_past_what_px4_accepts(solution):
    outputs = fly(lambda t: solution(t, 40 if t < 2 else 0, sigma_m=40), 5)
    assert max(output.sigma_m for output in outputs) < 50


def after_a_gap(before, after):
    sender = Sender(0.2)
    sender.update(before, before.t_s)
    sender.tick(before.t_s + 0.2, False)
    sender.lose()
    sender.update(after, after.t_s)
    return sender.tick(after.t_s + 0.2, False)


def test_a_correction_is_also_slewed_in_after_a_moment_of_being_lost(solution):
    output = after_a_gap(solution(1, 30), solution(3, 0))
    assert output.sigma_m >= north_m(output) > 26
    assert north_m(after_a_gap(solution(1, 30), solution(9, 0))) == 0


def test_a_turn_made_during_a_gap_is_not_taken_for_a_correction(solution):
    radius_m = 10 * 4 / (math.pi / 2)  # a quarter turn in 4 s at 10 m/s
    turned = solution(5, radius_m, lon=radius_m / 111_319, velocity_ned=(0, 10, 0))
    assert north_m(after_a_gap(solution(1, velocity_ned=(10, 0, 0)), turned)) == pytest.approx(radius_m)


@pytest.mark.parametrize("wrong_m", [5, 15, 30, 44])
@pytest.mark.parametrize("cap_m", [10, 50])
def test_a_filter_tuned_as_px4_s_follows_the_slew_inside_its_gate(wrong_m, cap_m, solution):
    """Position and velocity along one axis, with the noises of config/autopilot/px4.params and EKF2's cap on them."""
    state, covariance, worst = np.array([wrong_m, 0.0]), np.eye(2), 0
    step = np.array([[1, 0.1], [0, 1]])
    for output in fly(lambda t: solution(t, wrong_m if t < 30 else 0), 90):
        state, covariance = step @ state, step @ covariance @ step.T + np.diag([0, 0.35**2 * 0.001])
        for axis, measured, sigma in ((1, 0.0, 2.0), (0, north_m(output), min(output.sigma_m, cap_m))):
            innovation, variance = measured - state[axis], covariance[axis, axis] + sigma**2
            worst = max(worst, abs(innovation) / math.sqrt(variance))
            gain = covariance[axis] / variance
            state, covariance = state + gain * innovation, covariance - np.outer(gain, covariance[axis])
    assert worst < 5
    assert abs(state[0]) < 1


@pytest.mark.parametrize(("apart_m", "landed"), [(200, False), (30, True)])
def test_a_huge_correction_or_a_new_start_is_made_at_once(apart_m, landed, solution):
    assert north_m(fly(lambda t: solution(t, apart_m if t < 2 else 0), 2.5, landed)[-1]) == 0
